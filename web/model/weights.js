// What the nodes of a tree weigh. Each quantity is added up when it is first needed.
import { QUANTITIES } from './samples.js';

/** @typedef {{part: 'self' | 'total', nodes: number[]}} Source what is added up */

/** @type {Source} */
export const WHOLE = { part: 'total', nodes: [0] };

/**
 * @param {import('./tree.js').Tree} tree
 * @param {Float64Array} values by sample
 * @param {Source['part']} part
 * @returns {Float64Array} by node
 */
function addUp({ size, parent, leaf }, values, part) {
  const sums = new Float64Array(size);
  for (let sample = 0; sample < leaf.length; sample++) sums[leaf[sample]] += values[sample];
  if (part === 'total') for (let node = size - 1; node > 0; node--) sums[parent[node]] += sums[node];
  return sums;
}

export class Weights {
  /**
   * @param {import('./tree.js').Tree} tree
   * @param {import('./samples.js').Samples['quantities']} quantities by sample
   */
  constructor(tree, quantities) {
    this.tree = tree;
    this.quantities = quantities;
    /** @type {Record<Source['part'], import('./samples.js').Samples['quantities']>} by node */
    this.tallies = { self: {}, total: {} };
  }

  /**
   * @param {import('./samples.js').Quantity} quantity
   * @param {Source['part']} part
   * @returns {Float64Array | undefined} by node
   */
  tally(quantity, part) {
    const values = this.quantities[quantity];
    const tallies = this.tallies[part];
    if (values && !tallies[quantity]) tallies[quantity] = addUp(this.tree, values, part);
    return tallies[quantity];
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
    const tally = values && this.tally(quantity, source.part);
    for (let index = 0; tally && index < source.nodes.length; index++) sum += tally[source.nodes[index]];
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
