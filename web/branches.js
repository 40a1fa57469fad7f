// The trees that are drawn. A branch finds its children only when it is first wide enough to show them, so the
// inverted tree, which can be many times the size of the other, is never built whole.

/**
 * @typedef {import('./stacks.js').Stacks} Stacks
 * @typedef {import('./stacks.js').Weights} Weights
 * @typedef {{value: number, base: number}} Amounts
 * @typedef {(amounts: Amounts) => number} Measure what a width stands for
 * @typedef {{part: 'self' | 'total', nodes: number[]}} Source the nodes whose values make up a branch's
 * @typedef {Amounts & {leaves: number[], nodes: number[]}} Bundle stacks, and how far up each has been followed
 */

export class Branch {
  /**
   * @param {Branch | null} parent
   * @param {number} frame
   * @param {Amounts & {self: number | null, source: Source}} amounts
   * @param {Measure} measure
   * @param {(branch: Branch) => Branch[]} grow
   */
  constructor(parent, frame, amounts, measure, grow) {
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.frame = frame;
    this.value = amounts.value;
    this.base = amounts.base;
    this.self = amounts.self;
    this.source = amounts.source;
    this.size = measure(amounts);
    /** @type {Branch[] | ((branch: Branch) => Branch[])} */
    this.subtrees = grow;
  }

  /** @returns {Branch[]} with the widest first */
  children() {
    if (typeof this.subtrees === 'function') {
      this.subtrees = this.subtrees(this).filter((child) => child.size > 0)
        .sort((a, b) => b.size - a.size || a.frame - b.frame);
    }
    return this.subtrees;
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
 * From the roots to what they call.
 * @param {Stacks} stacks
 * @param {Weights} weights
 * @param {Measure} measure
 * @returns {Branch}
 */
export function calleeTree(stacks, { value, base }, measure) {
  /** @type {(parent: Branch | null, node: number) => Branch} */
  const branchAt = (parent, node) => {
    /** @type {Source} */
    const source = { part: 'total', nodes: [node] };
    const amounts = { value: value.total[node], base: base.total[node], self: value.self[node], source };
    return new Branch(parent, stacks.frame[node], amounts, measure, (branch) => {
      const children = [];
      for (let child = stacks.firstChild[node]; child; child = stacks.nextSibling[child]) {
        if (value.total[child] || base.total[child]) children.push(branchAt(branch, child));
      }
      return children;
    });
  };
  return branchAt(null, 0);
}

/**
 * @param {Stacks} stacks
 * @param {Weights} weights
 * @param {number[]} leaves
 * @param {number[]} nodes
 * @returns {Map<number, Bundle>} by the frame at each node, and moved on to the callers
 */
function bundleByFrame(stacks, weights, leaves, nodes) {
  /** @type {Map<number, Bundle>} */
  const bundles = new Map();
  nodes.forEach((node, index) => {
    if (node === 0) return;
    let bundle = bundles.get(stacks.frame[node]);
    if (!bundle) {
      bundle = { value: 0, base: 0, leaves: [], nodes: [] };
      bundles.set(stacks.frame[node], bundle);
    }
    bundle.value += weights.value.self[leaves[index]];
    bundle.base += weights.base.self[leaves[index]];
    bundle.leaves.push(leaves[index]);
    bundle.nodes.push(stacks.parent[node]);
  });
  return bundles;
}

/**
 * From the leaves to their callers.
 * @param {Stacks} stacks
 * @param {Weights} weights
 * @param {Measure} measure
 * @returns {Branch}
 */
export function callerTree(stacks, weights, measure) {
  /** @type {(parent: Branch | null, frame: number, bundle: Bundle) => Branch} */
  const branchOf = (parent, frame, { value, base, leaves, nodes }) => {
    /** @type {Source} */
    const source = { part: 'self', nodes: leaves };
    return new Branch(parent, frame, { value, base, self: null, source }, measure, (branch) => (
      [...bundleByFrame(stacks, weights, leaves, nodes)].map(([caller, bundle]) => branchOf(branch, caller, bundle))
    ));
  };
  const leaves = [];
  for (let node = 1; node < stacks.frame.length; node++) {
    if (weights.value.self[node] || weights.base.self[node]) leaves.push(node);
  }
  return branchOf(null, 0, { value: weights.value.total[0], base: weights.base.total[0], leaves, nodes: leaves });
}
