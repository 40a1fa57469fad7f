// The trees that are drawn. A branch finds its children only when it is first wide enough to show them, so the
// inverted tree, which can be many times the size of the other, is never built whole.
import { WHOLE, sumOf } from './estimates.js';

/**
 * @typedef {{value: number, base: number}} Amounts
 * @typedef {(amounts: Amounts) => number} Measure what a width stands for
 * @typedef {{stacks: import('./stacks.js').Stacks, weights: import('./stacks.js').Weights, measure: Measure}} Tree
 */

export class Branch {
  /**
   * @param {Tree} tree
   * @param {Branch | null} parent
   * @param {number} frame
   * @param {import('./estimates.js').Source} source a node's total; or in the inverted tree, the self of some leaves
   * @param {number[]} [callers] in the inverted tree, the node up to which each leaf's stack has been followed
   */
  constructor(tree, parent, frame, source, callers) {
    this.tree = tree;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.frame = frame;
    this.source = source;
    this.callers = callers;
    this.value = sumOf(tree.weights.value, source);
    this.base = sumOf(tree.weights.base, source);
    this.size = tree.measure(this);
    /** @type {Branch[] | null} */
    this.subtrees = null;
  }

  /** @returns {Branch[]} with the widest first */
  children() {
    this.subtrees = this.subtrees || (this.callers ? this.byCaller(this.callers) : this.byCallee())
      .filter((child) => child.size > 0).sort((a, b) => b.size - a.size || a.frame - b.frame);
    return this.subtrees;
  }

  /** @returns {Branch[]} */
  byCallee() {
    const { stacks, weights } = this.tree;
    const children = [];
    for (let node = stacks.firstChild[this.source.nodes[0]]; node; node = stacks.nextSibling[node]) {
      if (!weights.value.total[node] && !weights.base.total[node]) continue;
      children.push(new Branch(this.tree, this, stacks.frame[node], { part: 'total', nodes: [node] }));
    }
    return children;
  }

  /**
   * @param {number[]} nodes
   * @returns {Branch[]} one for each frame among them
   */
  byCaller(nodes) {
    const { stacks } = this.tree;
    /** @type {Map<number, {leaves: number[], callers: number[]}>} */
    const bundles = new Map();
    nodes.forEach((node, index) => {
      if (node === 0) return;
      const bundle = bundles.get(stacks.frame[node]) || { leaves: [], callers: [] };
      if (bundle.leaves.length === 0) bundles.set(stacks.frame[node], bundle);
      bundle.leaves.push(this.source.nodes[index]);
      bundle.callers.push(stacks.parent[node]);
    });
    return [...bundles].map(([frame, { leaves, callers }]) => (
      new Branch(this.tree, this, frame, { part: 'self', nodes: leaves }, callers)
    ));
  }

  /** @returns {Branch[]} from the root to this one */
  lineage() {
    const lineage = [];
    for (let /** @type {Branch | null} */ branch = this; branch; branch = branch.parent) lineage.push(branch);
    return lineage.reverse();
  }

  /**
   * @param {Branch} other of another tree
   * @returns {Branch} the one under this root that comes nearest to having the same frames above it
   */
  counterpart(other) {
    /** @type {Branch} */
    let found = this;
    for (const { frame } of other.lineage().slice(1)) {
      const next = found.children().find((child) => child.frame === frame);
      if (!next) break;
      found = next;
    }
    return found;
  }
}

/**
 * @param {Tree} tree
 * @param {boolean} inverted from the leaves to their callers, and not from the roots to what they call
 * @returns {Branch}
 */
export function rootOf(tree, inverted) {
  if (!inverted) return new Branch(tree, null, 0, WHOLE);
  const { value, base } = tree.weights;
  const leaves = []; // node 0 is one if some samples have no stack
  for (let node = 0; node < value.self.length; node++) if (value.self[node] || base.self[node]) leaves.push(node);
  return new Branch(tree, null, 0, { part: 'self', nodes: leaves }, leaves);
}
