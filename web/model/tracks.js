// What each thread was doing over time, as the columns of a picture.
import { periodOf } from './samples.js';

/**
 * @typedef {import('./samples.js').Span} Span
 *
 * @typedef {object} Strip
 * @property {number} track
 * @property {number} busy its time that is not idle
 * @property {number[]} rows
 */

// From the bottom of a track up. Each is a colour in page.css.
export const STATE_NAMES = {
  running: 'Running', collecting: 'GC', gvl: 'Waiting for the GVL', queued: 'Waiting for a CPU', database: 'Database',
  network: 'Network', blocked: 'Lock or pool', resting: 'Other waits', idle: 'Idle',
};
export const STATES = Object.keys(STATE_NAMES);

/** @type {Record<string, string | undefined>} by activity, or for a profile that has none by state */
const STATE_OF = {
  '': 'running', 'cpu': 'running', 'exceptions': 'running', 'had cpu': 'running', 'gc': 'collecting', 'gvl': 'gvl',
  'waiting for gvl': 'gvl', 'run-queue': 'queued', 'waiting for cpu': 'queued', 'database': 'database',
  'network': 'network', 'lock': 'blocked', 'pool': 'blocked', 'blocked': 'blocked', 'idle': 'idle',
};

export class Tracks {
  /**
   * @param {import('./stacks.js').Stacks} stacks
   * @param {import('./stacks.js').Rows} rows of a type that is time
   * @param {import('./labels.js').Condition[]} conditions
   */
  constructor(stacks, rows, conditions) {
    this.stacks = stacks;
    this.rows = rows;
    const { labels } = stacks;
    const states = labels.values('state');
    this.state = Uint8Array.from(labels.values('activity').map((activity, set) => {
      const state = STATES.indexOf(STATE_OF[activity || states[set]] || '');
      return state < 0 ? STATES.indexOf('resting') : state;
    }));
    const passes = labels.passing(conditions);
    /** @type {Strip[]} */
    const strips = stacks.packed.tracks.map((_, track) => ({ track, busy: 0, rows: [] }));
    rows.set.forEach((set, row) => {
      if (!passes[set] || (rows.timed && rows.end[row] < 0)) return;
      strips[labels.track[set]].rows.push(row);
      if (STATES[this.state[set]] !== 'idle') strips[labels.track[set]].busy += rows.value[row];
    });
    this.strips = strips.filter((strip) => strip.rows.length > 0).sort((a, b) => b.busy - a.busy);
  }

  /**
   * A sample without a time is spread over its period.
   * @param {Strip[]} strips that are added together
   * @param {Span} span
   * @param {number} width
   * @returns {Float64Array[]} by state, the mean number of threads in it in each column
   */
  columns(strips, [since, until], width) {
    const { end, value, set } = this.rows;
    const scale = width / (until - since);
    const steps = STATES.map(() => new Float64Array(width + 2)); // from the column before
    /** @type {(state: number, time: number, height: number) => void} */
    const rise = (state, time, height) => {
      const x = Math.min(Math.max((time - since) * scale, 0), width);
      steps[state][Math.floor(x)] += height * (1 - x % 1);
      steps[state][Math.floor(x) + 1] += height * (x % 1);
    };
    for (const { rows } of strips) {
      for (const row of rows) {
        const [from, to] = end[row] < 0 ? periodOf(this.stacks, set[row]) : [end[row] - value[row], end[row]];
        rise(this.state[set[row]], from, value[row] / Math.max(to - from, 1));
        rise(this.state[set[row]], to, -value[row] / Math.max(to - from, 1));
      }
    }
    for (const heights of steps) for (let x = 1; x < width; x++) heights[x] += heights[x - 1];
    return steps;
  }
}
