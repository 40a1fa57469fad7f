// What the nodes of a tree weigh. Each quantity is added up when it is first needed.
import { QUANTITIES } from './samples.js';

/**
 * @typedef {{self: Float64Array, total: Float64Array}} Tally
 * @typedef {{part: 'self' | 'total', nodes: number[]}} Source what is added up
 */

/** @type {Source} */
export const WHOLE = { part: 'total', nodes: [0] };

/**
 * @param {import('./tree.js').Tree} tree
 * @param {Float64Array} values by sample
 * @returns {Tally}
 */
function addUp({ size, parent, leaf }, values) {
  const self = new Float64Array(size);
  for (let sample = 0; sample < leaf.length; sample++) self[leaf[sample]] += values[sample];
  const total = self.slice();
  for (let node = size - 1; node > 0; node--) total[parent[node]] += total[node];
  return { self, total };
}

export class Weights {
  /**
   * @param {import('./tree.js').Tree} tree
   * @param {import('./samples.js').Samples['quantities']} quantities by sample
   */
  constructor(tree, quantities) {
    this.tree = tree;
    this.quantities = quantities;
    /** @type {Partial<Record<import('./samples.js').Quantity, Tally>>} */
    this.tallies = {};
  }

  /**
   * @param {import('./samples.js').Quantity} quantity
   * @returns {Tally | undefined}
   */
  tally(quantity) {
    const values = this.quantities[quantity];
    this.tallies[quantity] = this.tallies[quantity] || (values && addUp(this.tree, values));
    return this.tallies[quantity];
  }

  /**
   * @param {import('./samples.js').Quantity} quantity
   * @param {Source} source
   * @returns {number}
   */
  sum(quantity, source) {
    const values = this.quantities[quantity];
    let sum = 0;
    if (values && source === WHOLE) {
      for (let sample = 0; sample < this.tree.leaf.length; sample++) sum += values[sample];
      return sum;
    }
    const tally = this.tally(quantity);
    for (let index = 0; tally && index < source.nodes.length; index++) sum += tally[source.part][source.nodes[index]];
    return sum;
  }

  /**
   * @param {Source} source
   * @returns {import('./samples.js').Sums}
   */
  sums(source) {
    const [value, base, independent, correlated] = QUANTITIES.map((quantity) => this.sum(quantity, source));
    return { value, base, independent, correlated };
  }

  /**
   * @param {Source} source
   * @returns {Weights} of those samples alone, with their whole stacks
   */
  within({ part, nodes }) {
    const { size, parent, leaf } = this.tree;
    const inside = new Uint8Array(size);
    for (const node of nodes) inside[node] = 1;
    for (let node = 1; part === 'total' && node < size; node++) inside[node] |= inside[parent[node]];
    const entries = Object.entries(this.quantities).map(([quantity, all]) => {
      const values = new Float64Array(leaf.length);
      for (let sample = 0; sample < leaf.length; sample++) values[sample] = all[sample] * inside[leaf[sample]];
      return [quantity, values];
    });
    return new Weights(this.tree, Object.fromEntries(entries));
  }
}
