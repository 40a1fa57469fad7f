// A table that sorts by any column and shows its rows a batch at a time, and the columns that tables share.
import { element, linkButton } from '../dom.js';
import { estimateText, estimatedShareText } from '../model/estimates.js';
import { amountText, changeText, differenceText } from '../words.js';

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {string} style the classes of its cells; with `number`, it sorts from the largest
 * @property {(row: Row) => number | string} key
 * @property {(row: Row) => HTMLElement} cell
 */

/** @typedef {import('../model/samples.js').Sums} Sums */

const ROWS_PER_BATCH = 50;

/**
 * @template Row
 * @param {string} title
 * @param {string} style
 * @param {(row: Row) => number} key
 * @param {(row: Row) => string} text
 * @returns {Column<Row>} whose cells have their exact value as their title
 */
function numberColumn(title, style, key, text) {
  const cell = (/** @type {Row} */ row) => Object.assign(element('td', '', text(row)), { title: String(key(row)) });
  return { title, style: `number ${style}`, key, cell };
}

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => Sums} sumsOf
 * @param {Sums} whole
 * @param {string} unit
 * @returns {Column<Row>[]} the amount, and its share
 */
export function amountColumns(title, sumsOf, whole, unit) {
  const key = (/** @type {Row} */ row) => sumsOf(row).value;
  const cell = (/** @type {Row} */ row) => {
    const share = element('td', '', estimatedShareText(sumsOf(row), whole));
    share.style.setProperty('--share', `${100 * key(row) / whole.value}%`);
    return share;
  };
  return [numberColumn(title, whole.independent > 0 ? 'wide' : '', key, (row) => estimateText(sumsOf(row), unit)),
    { title: `${title} %`, style: 'number share', key, cell }];
}

/**
 * @template Row
 * @param {(row: Row) => Sums} sumsOf
 * @param {(row: Row) => boolean} matters its change is known to be beyond noise
 * @param {string} unit
 * @returns {Column<Row>[]}
 */
export function changeColumns(sumsOf, matters, unit) {
  const difference = (/** @type {Row} */ row) => sumsOf(row).value - sumsOf(row).base;
  const delta = numberColumn('Δ total', '', difference, (row) => differenceText(difference(row), unit));
  const cell = (/** @type {Row} */ row) => Object.assign(delta.cell(row),
    { className: matters(row) && difference(row) ? (difference(row) > 0 ? 'grew' : 'shrank') : 'quiet' });
  return [
    { ...delta, cell },
    numberColumn('Base', 'base', (row) => sumsOf(row).base, (row) => amountText(sumsOf(row).base, unit)),
    numberColumn('New', 'base', (row) => sumsOf(row).value, (row) => amountText(sumsOf(row).value, unit)),
    numberColumn('Change', '', (row) => sumsOf(row).value / sumsOf(row).base, (row) => changeText(sumsOf(row))),
  ];
}

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => string} placeOf
 * @returns {Column<Row>} of paths, which lose their start and not their end
 */
export function placeColumn(title, placeOf) {
  const cell = (/** @type {Row} */ row) => (
    Object.assign(element('td', 'quiet path', element('bdi', '', placeOf(row))), { title: placeOf(row) }));
  return { title, style: 'place', key: placeOf, cell };
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(a: Row, b: Row) => number} compare
 * @param {number} count
 * @returns {Row[]} the first so many in that order, without sorting all
 */
function firstRows(rows, compare, count) {
  /** @type {Row[]} */
  const first = [];
  let last;
  for (const row of rows) {
    if (last !== undefined && compare(row, last) >= 0) continue;
    if (first.push(row) < 2 * count) continue;
    first.sort(compare).length = count;
    last = first[count - 1];
  }
  return first.sort(compare).slice(0, count);
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(a: Row, b: Row) => number} usual the order if no column is sorted by, and of ties
 * @param {{by: string, change: (by: string) => void}} [sort] by a title, after a minus for the other direction
 * @returns {HTMLElement}
 */
export function tableOf(columns, rows, usual, sort) {
  const sorted = sort && columns.find(({ title }) => title === sort.by.replace(/^-/, ''));
  const descending = sorted && sorted.style.startsWith('number') !== sort.by.startsWith('-');
  /** @type {(a: Row, b: Row) => number} */
  const compare = (a, b) => {
    const left = sorted ? sorted.key(a) : 0;
    const right = sorted ? sorted.key(b) : 0;
    return (descending ? -1 : 1) * (Number(left > right) - Number(left < right)) || usual(a, b);
  };
  const heading = columns.map((column) => {
    const { title, style } = column;
    const cell = element('th', style,
      sort && title ? linkButton(title, () => sort.change(sort.by === title ? `-${title}` : title)) : title);
    if (column === sorted) cell.setAttribute('aria-sort', descending ? 'descending' : 'ascending');
    return cell;
  });
  const body = element('tbody', '');
  const more = element('button', 'more');
  const addBatch = () => {
    const shown = body.childElementCount;
    for (const row of firstRows(rows, compare, shown + ROWS_PER_BATCH).slice(shown)) {
      body.append(element('tr', '', ...columns.map((column) => {
        const cell = column.cell(row);
        cell.className += ` ${column.style}`;
        return cell;
      })));
    }
    const left = rows.length - body.childElementCount;
    more.textContent = `Show more (${amountText(left, 'count')} left)`;
    more.hidden = left === 0;
  };
  more.addEventListener('click', addBatch);
  addBatch();
  return element('div', '', element('table', '', element('thead', '', element('tr', '', ...heading)), body), more);
}
