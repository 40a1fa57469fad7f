// The table of methods, which sorts by any column and shows its rows a batch at a time.
import { byId, element, linkButton, swatch } from './dom.js';
import { estimateOf, estimateText, estimatedShareText } from './estimates.js';
import { amountText, changeText, differenceText, placeText } from './words.js';

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(frame: number) => number | string} key
 * @property {(frame: number) => HTMLElement} cell
 * @property {boolean} numeric
 * @property {boolean} [wide] for a margin
 */

const ROWS_PER_BATCH = 200;

/**
 * @param {string} title
 * @param {(frame: number) => number} key
 * @param {(frame: number) => string} text
 * @returns {Column}
 */
function numberColumn(title, key, text) {
  return { title, key, numeric: true, cell: (frame) => element('td', 'number', text(frame)) };
}

/**
 * @param {import('./stacks.js').Weights} weights by frame
 * @param {import('./estimates.js').Estimate} whole
 * @param {string} unit
 * @returns {Column[]}
 */
export function profileColumns(weights, whole, unit) {
  /** @type {(title: string, part: 'self' | 'total') => Column[]} */
  const pair = (title, part) => {
    const key = (/** @type {number} */ frame) => weights.value[part][frame];
    const estimate = (/** @type {number} */ frame) => estimateOf(weights, { part, nodes: [frame] });
    const cell = (/** @type {number} */ frame) => {
      const share = element('td', 'number share', estimatedShareText(estimate(frame), whole));
      share.style.setProperty('--share', `${100 * key(frame) / whole.value}%`);
      return share;
    };
    return [
      { ...numberColumn(title, key, (frame) => estimateText(estimate(frame), unit)), wide: weights.errors !== null },
      { title: `${title} %`, key, cell, numeric: true },
    ];
  };
  return [...pair('Self', 'self'), ...pair('Total', 'total')];
}

/**
 * @param {import('./stacks.js').Weights} weights by frame
 * @param {string} unit
 * @returns {Column[]}
 */
export function comparisonColumns({ value, base }, unit) {
  /** @type {(title: string, part: 'self' | 'total') => Column} */
  const difference = (title, part) => {
    const key = (/** @type {number} */ frame) => value[part][frame] - base[part][frame];
    const cell = (/** @type {number} */ frame) => {
      const trend = ['shrank', 'same', 'grew'][Math.sign(key(frame)) + 1];
      return element('td', `number ${trend}`, differenceText(key(frame), unit));
    };
    return { title, key, cell, numeric: true };
  };
  return [
    difference('Δ self', 'self'),
    difference('Δ total', 'total'),
    numberColumn('Base', (frame) => base.total[frame], (frame) => amountText(base.total[frame], unit)),
    numberColumn('New', (frame) => value.total[frame], (frame) => amountText(value.total[frame], unit)),
    numberColumn('Change', (frame) => value.total[frame] / base.total[frame],
      (frame) => changeText({ value: value.total[frame], base: base.total[frame] })),
  ];
}

export class Table {
  /**
   * @param {import('./stacks.js').Frame[]} frames
   * @param {(name: string) => void} reveal shows a method in the graph
   */
  constructor(frames, reveal) {
    /** @type {Column[]} */
    this.nameColumns = [{
      title: 'Method',
      numeric: false,
      key: (frame) => frames[frame].name,
      cell: (frame) => {
        const { name, kind } = frames[frame];
        return Object.assign(element('td', '', swatch(kind), linkButton(name, () => reveal(name))), { title: name });
      },
    }, {
      title: 'File',
      numeric: false,
      key: (frame) => frames[frame].file,
      cell: (frame) => {
        const place = placeText(frames[frame]);
        return Object.assign(element('td', 'quiet path', element('bdi', '', place)), { title: place });
      },
    }];
    this.container = byId('table', HTMLElement);
    this.columns = this.nameColumns;
    /** @type {number[]} */
    this.listed = [];
    this.sortedBy = 0;
    this.descending = true;
  }

  /**
   * @param {Column[]} figures
   * @param {number[]} listed frames
   */
  show(figures, listed) {
    this.columns = [...figures, ...this.nameColumns];
    this.listed = listed;
    this.render();
  }

  /** @param {number} index of a column */
  sortBy(index) {
    this.descending = index === this.sortedBy ? !this.descending : this.columns[index].numeric;
    this.sortedBy = index;
    this.render();
    /** @type {HTMLElement} */ (this.container.querySelector('[aria-sort] button')).focus();
  }

  /** @returns {HTMLElement} */
  heading() {
    return element('tr', '', ...this.columns.map(({ title, numeric, wide }, index) => {
      const cell = element('th', numeric ? 'number' : '', linkButton(title, () => this.sortBy(index)));
      cell.classList.toggle('wide', wide === true);
      if (index === this.sortedBy) cell.setAttribute('aria-sort', this.descending ? 'descending' : 'ascending');
      return cell;
    }));
  }

  render() {
    const { key } = this.columns[this.sortedBy];
    const sign = this.descending ? -1 : 1;
    const waiting = this.listed.map((frame) => ({ frame, order: key(frame) }))
      .sort((a, b) => sign * (Number(a.order > b.order) - Number(a.order < b.order)));
    const body = element('tbody', '');
    const more = Object.assign(element('button', ''), { id: 'more' });
    const addBatch = () => {
      for (const { frame } of waiting.splice(0, ROWS_PER_BATCH)) {
        body.append(element('tr', '', ...this.columns.map(({ cell }) => cell(frame))));
      }
      more.textContent = `Show more (${amountText(waiting.length, 'count')} left)`;
      more.hidden = waiting.length === 0;
    };
    more.addEventListener('click', addBatch);
    addBatch();
    this.container.replaceChildren(element('table', '', element('thead', '', this.heading()), body), more);
    this.container.scrollTop = 0;
  }
}
