// The trees that are drawn, in which a branch is all the nodes that have the same frames above them. It finds its
// children only when it is first wide enough to show them, so the inverted tree, which can be many times the size of
// the other, is never built whole.
import { WHOLE } from './weights.js';

/**
 * @typedef {{value: number, base: number}} Amounts
 * @typedef {(amounts: Amounts) => number} Measure what a width stands for
 * @typedef {{weights: import('./weights.js').Weights, measure: Measure}} Scale
 */

export class Branch {
  /**
   * @param {Scale} scale
   * @param {Branch | null} parent
   * @param {number} frame
   * @param {import('./weights.js').Source} source its nodes' totals; or in the inverted tree, the self of some leaves
   * @param {number[]} [callers] in the inverted tree, the node up to which each leaf's stack has been followed
   */
  constructor(scale, parent, frame, source, callers) {
    this.scale = scale;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.frame = frame;
    this.step = scale.weights.tree.stacks.frames[frame].step;
    this.source = source;
    this.callers = callers;
    this.value = scale.weights.sum('value', source);
    this.base = scale.weights.sum('base', source);
    this.size = scale.measure(this);
    /** @type {Branch[] | null} */
    this.subtrees = null;
    this.isCrowd = false; // it stands for some of its parent's children, which are then its own
  }

  /** @returns {Branch[]} with the widest first */
  children() {
    this.subtrees = this.subtrees || (this.callers ? this.byCaller(this.callers) : this.byCallee())
      .filter((child) => child.size > 0).sort((a, b) => b.size - a.size || a.frame - b.frame);
    return this.subtrees;
  }

  /** @returns {Branch[]} */
  byCallee() {
    const { tree } = this.scale.weights;
    const first = tree.firstChild[this.source.nodes[0]];
    if (this.source.nodes.length === 1 && first && !tree.nextSibling[first]) { // as most are
      return [new Branch(this.scale, this, tree.frame(first), { part: 'total', nodes: [first] })];
    }
    /** @type {Map<number, number[]>} */
    const bundles = new Map();
    for (const parent of this.source.nodes) {
      for (let node = tree.firstChild[parent]; node; node = tree.nextSibling[node]) {
        const bundle = bundles.get(tree.frame(node));
        if (bundle) bundle.push(node);
        else bundles.set(tree.frame(node), [node]);
      }
    }
    return [...bundles].map(([frame, nodes]) => new Branch(this.scale, this, frame, { part: 'total', nodes }));
  }

  /**
   * @param {number[]} nodes
   * @returns {Branch[]} one for each frame among them
   */
  byCaller(nodes) {
    const { tree } = this.scale.weights;
    /** @type {Map<number, {leaves: number[], callers: number[]}>} */
    const bundles = new Map();
    nodes.forEach((node, index) => {
      if (node === 0) return;
      const bundle = bundles.get(tree.frame(node)) || { leaves: [], callers: [] };
      if (bundle.leaves.length === 0) bundles.set(tree.frame(node), bundle);
      bundle.leaves.push(this.source.nodes[index]);
      bundle.callers.push(tree.parent[node]);
    });
    return [...bundles].map(([frame, { leaves, callers }]) => (
      new Branch(this.scale, this, frame, { part: 'self', nodes: leaves }, callers)
    ));
  }

  /**
   * @param {number} from
   * @param {number} to
   * @returns {Branch} that stands for those of its children
   */
  crowd(from, to) {
    const members = this.children().slice(from, to);
    const nodes = [];
    for (const { source } of members) for (const node of source.nodes) nodes.push(node);
    const crowd = new Branch(this.scale, this, 0, { part: this.source.part, nodes }, this.callers && []);
    // Copies, since they are a row deeper here. A crowd that is not opened needs none.
    const children = () => {
      crowd.subtrees = crowd.subtrees ||
        members.map(({ frame, source, callers }) => new Branch(this.scale, crowd, frame, source, callers));
      return crowd.subtrees;
    };
    return Object.assign(crowd, { isCrowd: true, step: `${from}-${to}`, children });
  }

  /** @returns {Branch[]} of a crowd, the branches that it stands for */
  members() {
    const [from, to] = this.step.split('-').map(Number);
    return this.isCrowd && this.parent ? this.parent.children().slice(from, to) : [this];
  }

  /** @returns {Branch[]} from the root to this one */
  lineage() {
    const lineage = [];
    for (let /** @type {Branch | null} */ branch = this; branch; branch = branch.parent) lineage.push(branch);
    return lineage.reverse();
  }

  /** @returns {string} that leads from the root to this one */
  path() {
    return this.lineage().slice(1).map(({ step }) => step).join('.');
  }

  /**
   * @param {string} path
   * @returns {Branch} the one that it leads to from here, or the last on the way that there is
   */
  follow(path) {
    /** @type {Branch} */
    let found = this;
    for (const step of path.split('.')) {
      const range = /^(\d+)-(\d+)$/.exec(step);
      const next = range ? found.crowd(Number(range[1]), Number(range[2]))
        : step && found.children().find((child) => child.step === step);
      if (!next || next.size === 0) break;
      found = next;
    }
    return found;
  }
}

/**
 * @param {Scale} scale
 * @returns {Branch} that leads from the roots to what they call
 */
export function flameRoot(scale) {
  return new Branch(scale, null, 0, WHOLE);
}

/**
 * @param {Scale} scale
 * @param {number} method a frame, wherever in a stack it is; or 0 for each stack's leaf
 * @returns {Branch} that leads from there to the callers
 */
export function invertedRoot(scale, method) {
  const { tree } = scale.weights;
  const starts = method ? tree.nearest(tree.frameOfSite.map((frame) => Number(frame === method))) : null;
  const seen = new Uint8Array(tree.size);
  const leaves = []; // node 0 is one if some samples have no stack
  for (const leaf of tree.leaf) {
    if (!seen[leaf] && (!starts || starts[leaf])) leaves.push(leaf);
    seen[leaf] = 1;
  }
  return new Branch(scale, null, 0, { part: 'self', nodes: leaves }, starts ? leaves.map((at) => starts[at]) : leaves);
}
