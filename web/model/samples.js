// Choosing the samples of a type by their labels and their time, as the filters of `report` do.

/**
 * @typedef {[start: number, end: number]} Span in nanoseconds from the profile's start; the end is not included
 * @typedef {'value' | 'base' | 'independent' | 'correlated'} Quantity
 *
 * @typedef {object} Samples
 * @property {import('./stacks.js').Rows} rows
 * @property {Uint32Array} row of each
 * @property {Partial<Record<Quantity, Float64Array>>} quantities any that is missing is 0 throughout
 * @property {number} leftOut the value that may be in the span, but has no time to tell by
 *
 * @typedef {Record<Quantity, number>} Sums
 */

/** @type {Quantity[]} */
export const QUANTITIES = ['value', 'base', 'independent', 'correlated'];
const TIME_SLACK = 0.02; // as in profile/transform/coverage.h

/**
 * @param {import('./stacks.js').Stacks} stacks
 * @param {number} set
 * @returns {Span} in which its samples without a time are
 */
export function periodOf({ packed, labels }, set) {
  return labels.period[set] < 0 ? [0, packed.duration] : packed.periods[labels.period[set]];
}

/**
 * @param {import('./stacks.js').Stacks} stacks
 * @param {import('./stacks.js').Rows} rows
 * @returns {boolean} whether a span can choose among them
 */
export function haveTimes({ packed, labels }, rows) {
  return packed.duration > 0 && rows.set.length > 0 &&
    (rows.timed || (packed.periods.length > 1 && rows.set.every((set) => labels.period[set] >= 0)));
}

/**
 * @param {Span} period
 * @param {Span} span
 * @param {boolean} timed other samples of the type have a time, so these do not widen the span
 * @returns {number} 1 if the period's samples count, 0 if it is outside the span, and -1 if they are left out
 */
export function countsIn([start, end], [since, until], timed) {
  const overlap = Math.min(end, until) - Math.max(start, since);
  if (overlap <= TIME_SLACK * Math.min(end - start, until - since)) return 0;
  return !timed || overlap >= (1 - TIME_SLACK) * (end - start) ? 1 : -1;
}

/**
 * @param {import('./stacks.js').Stacks} stacks
 * @param {import('./stacks.js').Rows} rows
 * @param {Span} span
 * @param {boolean} lasting a value is the time that its sample lasted, and is cut at the span's ends
 * @returns {(row: number) => number} the value that counts, or minus one that is left out
 */
function cutter(stacks, { end, value, set, timed }, span, lasting) {
  const [since, until] = span;
  return (row) => {
    if (end[row] < 0) return value[row] * countsIn(periodOf(stacks, set[row]), span, timed);
    if (lasting) return Math.max(Math.min(end[row], until) - Math.max(end[row] - value[row], since), 0);
    return end[row] >= since && end[row] < until ? value[row] : 0;
  };
}

/**
 * @param {import('./stacks.js').Stacks} stacks
 * @param {import('./stacks.js').Rows} rows
 * @param {{conditions: import('./labels.js').Condition[], span: Span | null, lasting: boolean}} filters
 * @returns {Samples}
 */
export function chooseSamples(stacks, rows, { conditions, span, lasting }) {
  const { labels, packed: { sources } } = stacks;
  const passes = labels.passing(conditions);
  const valueOf = span ? cutter(stacks, rows, span, lasting) : (/** @type {number} */ row) => rows.value[row];
  const chosen = new Uint32Array(rows.set.length);
  const [value, base, independent, correlated] = QUANTITIES.map(() => new Float64Array(chosen.length));
  const hasErrors = rows.errors.length > 0;
  let count = 0;
  let leftOut = 0;
  for (let row = 0; row < chosen.length; row++) {
    const amount = passes[rows.set[row]] ? valueOf(row) : 0;
    leftOut -= Math.min(amount, 0);
    if (amount <= 0) continue;
    const source = sources[labels.source[rows.set[row]]];
    (source.base ? base : value)[count] = amount * source.scale;
    if (hasErrors) {
      independent[count] = rows.errors[0][row] * amount / rows.value[row];
      correlated[count] = rows.errors[1][row] * amount / rows.value[row];
    }
    chosen[count++] = row;
  }
  const quantities = {
    value, ...sources.length > 1 && { base }, ...hasErrors && { independent },
    ...hasErrors && correlated.some((part) => part > 0) && { correlated },
  };
  return { rows, row: chosen.subarray(0, count), quantities, leftOut };
}

/**
 * @param {Samples} samples
 * @param {(sample: number) => string} nameOf
 * @returns {(Sums & {name: string})[]} with the largest first
 */
export function sumByName({ row, quantities: { value, base, independent, correlated } }, nameOf) {
  /** @type {Map<string, Sums & {name: string}>} */
  const groups = new Map();
  for (let sample = 0; sample < row.length; sample++) {
    const name = nameOf(sample);
    let sums = groups.get(name);
    if (!sums) groups.set(name, sums = { name, value: 0, base: 0, independent: 0, correlated: 0 });
    if (value) sums.value += value[sample];
    if (base) sums.base += base[sample];
    if (independent) sums.independent += independent[sample];
    if (correlated) sums.correlated += correlated[sample];
  }
  return [...groups.values()].sort((a, b) => b.value + b.base - a.value - a.base || (a.name < b.name ? -1 : 1));
}
