// The view is what the address says after its #, and nothing else. So Back, a reload and a link all restore it.

/** @typedef {Record<string, string | string[] | null>} Changes null, or no value, takes a name out */

export const VIEWS = ['overview', 'flame', 'inverted', 'table', 'lines', 'groups', 'method'];
export const GRAPHS = ['flame', 'inverted'];
export const ZOOMED_VIEWS = [...GRAPHS, 'table', 'lines'];

export class Address {
  /** @param {string} text */
  constructor(text) {
    this.parameters = new URLSearchParams(text);
  }

  /** @returns {Address} */
  static current() {
    return new Address(location.hash.slice(1));
  }

  /**
   * @param {string} name
   * @returns {string} empty if it has none
   */
  get(name) {
    return this.parameters.get(name) || '';
  }

  /**
   * @param {string} name
   * @returns {string[]}
   */
  all(name) {
    return this.parameters.getAll(name);
  }

  /** @returns {import('./model/labels.js').Condition[]} from `only.KEY` and `not.KEY` */
  conditions() {
    return [...new Set(this.parameters.keys())].filter((name) => /^(only|not)\./.test(name)).map((name) => (
      { key: name.slice(name.indexOf('.') + 1), values: this.all(name), wanted: name.startsWith('only') }
    ));
  }

  /**
   * @param {Changes} changes
   * @returns {Address}
   */
  with(changes) {
    const changed = new Address(this.toString());
    for (const [name, value] of Object.entries(changes)) {
      if (value && typeof value === 'string') {
        changed.parameters.set(name, value);
      } else {
        changed.parameters.delete(name);
        for (const each of value || []) changed.parameters.append(name, each);
      }
    }
    return changed;
  }

  /** @param {boolean} replace the last step, and not add one */
  store(replace) {
    if (`#${this}` !== location.hash) history[replace ? 'replaceState' : 'pushState'](null, '', `#${this}`);
  }

  /** @returns {string} */
  toString() {
    return this.parameters.toString();
  }
}
