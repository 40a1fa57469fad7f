// Amounts and frames as text. The units are those of the tables in a terminal (src/format/amounts.c).

const TIME_SUFFIXES = ['ns', 'µs', 'ms', 's'];

/** @type {Map<string, [size: number, suffixes: string[]]>} */
const SCALES = new Map([
  ['nanoseconds', [1, TIME_SUFFIXES]],
  ['microseconds', [1e3, TIME_SUFFIXES]],
  ['milliseconds', [1e6, TIME_SUFFIXES]],
  ['seconds', [1e9, TIME_SUFFIXES]],
  ['bytes', [1, ['B', 'kB', 'MB', 'GB']]],
]);

const COUNTS = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });

/** @type {Record<import('./model/data.js').Kind, string>} */
export const KIND_NAMES = { app: 'App', gem: 'Gem', core: 'Ruby core', gc: 'GC', other: 'Other' };

/**
 * The margin keeps two digits if it begins with 1 or 2, and else one. The value ends at the same place.
 * @param {number} value
 * @param {number} margin
 * @param {number} mostDecimals
 * @returns {{decimals: number, step: number}}
 */
function precisionOf(value, margin, mostDecimals) {
  const wanted = margin > 0 && value !== 0 ? Math.floor(Math.log10(Math.min(margin / 3, Math.abs(value)))) : -Infinity;
  const power = Math.max(wanted, -mostDecimals);
  return { decimals: Math.max(-power, 0), step: 10 ** power };
}

/**
 * @param {number} value
 * @param {string} unit
 * @param {number} [margin]
 * @returns {string}
 */
export function amountText(value, unit, margin = 0) {
  const scale = SCALES.get(unit);
  if (value === 0 || (!scale && margin === 0)) return COUNTS.format(value);
  const [size, suffixes] = scale || [1, ['']];
  let scaled = Math.abs(value) * size;
  let rank = 0;
  for (; scaled >= 1000 && rank + 1 < suffixes.length; rank++) scaled /= 1000;
  const scaledMargin = margin * scaled / Math.abs(value);
  const mostDecimals = rank === 0 || scaled >= 1000 ? 0 : scaled >= 100 ? 1 : 2;
  const { decimals, step } = precisionOf(scaled, scaledMargin, mostDecimals);
  const text = (/** @type {number} */ number) => {
    const rounded = Math.round(number / step) * step;
    return scale ? `${rounded.toFixed(decimals)}${suffixes[rank]}` : COUNTS.format(rounded);
  };
  return `${value < 0 ? '-' : ''}${text(scaled)}${margin > 0 ? ` ±${text(Math.max(scaledMargin, step))}` : ''}`;
}

/**
 * @param {number} part
 * @param {number} whole
 * @param {number} [margin] of the share
 * @returns {string}
 */
export function shareText(part, whole, margin = 0) {
  const percent = whole ? 100 * part / whole : 0;
  const { decimals } = precisionOf(percent, 100 * margin, 1);
  return percent > 0 && percent < 0.05 ? '<0.1%' : `${percent.toFixed(decimals)}%`;
}

/**
 * @param {number} difference
 * @param {string} unit
 * @returns {string}
 */
export function differenceText(difference, unit) {
  return `${difference > 0 ? '+' : ''}${amountText(difference, unit)}`;
}

/**
 * @param {import('./model/branches.js').Amounts} amounts
 * @returns {string}
 */
export function changeText({ value, base }) {
  if (base === 0) return value === 0 ? 'none' : 'new';
  if (value === 0) return 'gone';
  return `${value >= base ? '+' : ''}${(100 * (value - base) / base).toFixed(1)}%`;
}

/**
 * @param {import('./model/selection.js').Selection} selection
 * @returns {Record<'frame' | 'frames' | 'self' | 'total' | 'callers' | 'callees' | 'details', string>}
 */
export function termsOf(selection) {
  if (selection.data.ofHolders) {
    return {
      frame: 'Holder', frames: 'Holders', self: 'Own', total: 'Holds', callers: 'Held through', callees: 'Holds',
      details: 'Who holds it',
    };
  }
  const [frame, callers, callees, details] = selection.ofFiles() ? ['File', 'Loaded by', 'Loads', 'Who loads it']
    : ['Method', 'Callers', 'Callees', selection.comparing ? 'Callers' : 'Callers and lines'];
  return { frame, frames: `${frame}s`, self: 'Self', total: 'Total', callers, callees, details };
}

/**
 * @param {string} place a path, and perhaps a line
 * @returns {string} its last three parts
 */
export function shortPlace(place) {
  return place.split('/').slice(-3).join('/');
}
