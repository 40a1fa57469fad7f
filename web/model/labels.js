// The sets of labels that samples have. A sample without a label has the empty value.
import { numberReader } from './data.js';

/** @typedef {{key: string, values: string[], wanted: boolean}} Condition the label has one of the values, or none */

export class Labels {
  /** @param {import('./data.js').PackedStacks} packed */
  constructor({ keys, pairs, setCount, sets }) {
    this.keys = keys;
    this.pairs = pairs;
    this.source = new Uint32Array(setCount);
    this.track = new Uint32Array(setCount);
    this.period = new Int32Array(setCount); // -1 for none
    this.firstMember = new Uint32Array(setCount + 1);
    /** @type {number[]} the pairs of each set in turn */
    this.members = [];
    /** @type {Map<string, string[]>} */
    this.columns = new Map();
    const next = numberReader(sets);
    for (let set = 0; set < setCount; set++) {
      this.source[set] = next();
      this.track[set] = next();
      this.period[set] = next() - 1;
      for (let pair = next(); pair; pair = next()) this.members.push(pair - 1);
      this.firstMember[set + 1] = this.members.length;
    }
  }

  /**
   * @param {string} key
   * @returns {string[]} by set
   */
  values(key) {
    const number = this.keys.indexOf(key);
    const column = this.columns.get(key) || Array.from(this.source, (_, set) => {
      for (let member = this.firstMember[set]; member < this.firstMember[set + 1]; member++) {
        const pair = this.pairs[this.members[member]];
        if (pair[0] === number) return pair[1];
      }
      return '';
    });
    this.columns.set(key, column);
    return column;
  }

  /**
   * @param {Condition[]} conditions
   * @returns {Uint8Array} by set, 1 if it meets them all
   */
  passing(conditions) {
    const passes = new Uint8Array(this.source.length).fill(1);
    for (const { key, values, wanted } of conditions) {
      this.values(key).forEach((value, set) => { passes[set] &= Number(values.includes(value) === wanted); });
    }
    return passes;
  }

  /**
   * @param {Uint32Array} sets of some rows
   * @returns {string[]} the keys that any of those has
   */
  keysOf(sets) {
    const used = new Uint8Array(this.source.length);
    for (let row = 0; row < sets.length; row++) used[sets[row]] = 1;
    const found = new Uint8Array(this.keys.length);
    for (let set = 0; set < used.length; set++) {
      for (let member = this.firstMember[set]; used[set] && member < this.firstMember[set + 1]; member++) {
        found[this.pairs[this.members[member]][0]] = 1;
      }
    }
    return this.keys.filter((_, key) => found[key]);
  }
}
