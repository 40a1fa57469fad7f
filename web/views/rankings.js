// The tables of methods, of lines and of a label's values.
import { actionButton, element, linkButton, swatch } from '../dom.js';
import { colourOf } from '../graph/paint.js';
import { rankLines, rankMethods } from '../model/rankings.js';
import { QUANTITIES } from '../model/samples.js';
import { parseQuery } from '../model/search.js';
import { GEM, NO_VALUE } from '../model/selection.js';
import { WHOLE } from '../model/weights.js';
import { shortPlace, termsOf } from '../words.js';
import { amountColumns, changeColumns, placeColumn, tableOf } from './table.js';

/**
 * @typedef {import('../model/rankings.js').Ranked} Ranked
 * @typedef {import('../viewer.js').Viewer} Viewer
 */

/**
 * @param {Viewer} viewer
 * @param {string} title
 * @returns {import('./table.js').Column<Ranked>} each of which opens its method
 */
export function methodColumn(viewer, title) {
  const { selection } = viewer;
  const { frames } = selection.stacks();
  const cell = (/** @type {Ranked} */ { frame }) => element('td', '', swatch(colourOf(frames[frame], selection)),
    linkButton(frames[frame].name, () => viewer.openMethod(frame)));
  return { title, style: 'name', key: ({ frame }) => frames[frame].name, cell };
}

/**
 * @param {Viewer} viewer
 * @param {('self' | 'total')[]} parts
 * @param {import('../model/samples.js').Sums} whole
 * @returns {import('./table.js').Column<Ranked>[]}
 */
export function figureColumns({ selection }, parts, whole) {
  const { unit } = selection.type();
  const { frames } = selection.stacks();
  if (selection.comparing) {
    return changeColumns((row) => row.total, (row) => selection.changes.has(frames[row.frame].name), unit);
  }
  return parts.flatMap((part) => amountColumns(termsOf(selection)[part], (row) => row[part], whole, unit));
}

/**
 * @param {Viewer} viewer
 * @param {string} usual
 * @returns {Parameters<typeof tableOf>[3]}
 */
function sortOf(viewer, usual) {
  return { by: viewer.selection.address.get('sort') || usual, change: (by) => viewer.go({ sort: by }) };
}

/**
 * Ties go by the total. A comparison starts with what the verdict found, in its order, and then goes by growth.
 * @param {Viewer} viewer
 * @returns {(a: Ranked, b: Ranked) => number}
 */
export function usualOrder({ selection }) {
  const { frames } = selection.stacks();
  const { changes } = selection;
  const place = (/** @type {Ranked} */ { frame }) => changes.get(frames[frame].name) ?? changes.size;
  return (a, b) => (changes.size && place(a) - place(b)) ||
    b.total.value - b.total.base - a.total.value + a.total.base ||
    (a.frame === b.frame ? a.line - b.line : frames[a.frame].name < frames[b.frame].name ? -1 : 1);
}

/**
 * @param {Viewer} viewer
 * @returns {HTMLElement}
 */
export function methodsView(viewer) {
  const { selection } = viewer;
  const { frames } = selection.stacks();
  const weights = selection.zoomed();
  const matches = selection.matches();
  const terms = termsOf(selection);
  const rows = rankMethods(weights).filter(({ frame }) => !matches || matches[frame]);
  const columns = [methodColumn(viewer, terms.frame), ...figureColumns(viewer, ['self', 'total'], weights.sums(WHOLE))];
  const ofCode = !selection.data.ofHolders && !selection.ofFiles();
  if (!selection.data.ofHolders) columns.push(placeColumn(ofCode ? 'File' : 'Path', ({ frame }) => frames[frame].file));
  const usual = selection.comparing ? '' : ofCode ? terms.self : terms.total;
  return tableOf(columns, rows, usualOrder(viewer), sortOf(viewer, usual));
}

/**
 * @param {Viewer} viewer
 * @returns {HTMLElement}
 */
export function linesView(viewer) {
  const { selection } = viewer;
  const stacks = selection.stacks();
  const weights = selection.zoomed();
  const matcher = parseQuery(selection.address.get('search'));
  const placeOf = (/** @type {Ranked} */ { line }) => stacks.placeOf(line);
  const rows = rankLines(weights).filter((row) => !matcher || matcher(stacks.frames[row.frame].name, placeOf(row)));
  const cell = (/** @type {Ranked} */ row) => Object.assign(
    element('td', '', linkButton(shortPlace(placeOf(row)) || stacks.frames[row.frame].name,
      () => viewer.openMethod(row.frame))), { title: placeOf(row) });
  const columns = [{ title: 'Line', style: 'name', key: placeOf, cell },
    ...figureColumns(viewer, ['self', 'total'], weights.sums(WHOLE)),
    placeColumn('Method', (/** @type {Ranked} */ { frame }) => stacks.frames[frame].name)];
  return tableOf(columns, rows, usualOrder(viewer), sortOf(viewer, 'Self'));
}

/**
 * @param {Viewer} viewer
 * @returns {HTMLElement}
 */
export function groupsView(viewer) {
  const { selection } = viewer;
  const { address } = selection;
  const key = viewer.controls.groupKey();
  const groups = selection.groups(key);
  const whole = { value: 0, base: 0, independent: 0, correlated: 0 };
  for (const group of groups) for (const quantity of QUANTITIES) whole[quantity] += group[quantity];
  /** @typedef {typeof groups[number]} Group */
  const toggle = (/** @type {string} */ relation, /** @type {Group} */ { name }, /** @type {string[]} */ texts) => {
    const values = address.all(`${relation}.${key}`);
    const on = values.includes(name);
    const button = actionButton(texts[0], texts[1], () => viewer.go({
      [`only.${key}`]: null, [`not.${key}`]: null,
      [`${relation}.${key}`]: on ? values.filter((value) => value !== name) : [...values, name],
    }));
    button.setAttribute('aria-pressed', String(on));
    return button;
  };
  const { unit } = selection.type();
  /** @type {import('./table.js').Column<Group>[]} */
  const columns = [{
    title: key,
    style: 'name',
    key: ({ name }) => name,
    cell: ({ name }) => element('td', '', linkButton(name || NO_VALUE, () => viewer.openGroup(key, name))),
  }, ...selection.comparing ? changeColumns((/** @type {Group} */ group) => group, () => false, unit)
    : amountColumns('Total', (/** @type {Group} */ group) => group, whole, unit)];
  if (key !== GEM) {
    const cell = (/** @type {Group} */ group) => element('td', '',
      toggle('only', group, ['Keep', 'Keep these samples, and any others that are marked so']),
      toggle('not', group, ['Drop', 'Leave these samples out']));
    columns.push({ title: '', style: 'actions', key: () => 0, cell });
  }
  const matcher = parseQuery(address.get('search'));
  return tableOf(columns, groups.filter(({ name }) => !matcher || matcher(name, '')), () => 0, sortOf(viewer, ''));
}
