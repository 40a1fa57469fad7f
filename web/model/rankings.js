// The sums of a tree by method, by line and by call. A sample counts once in each total, however it recurses.
import { QUANTITIES } from './samples.js';
import { outermostOf } from './search.js';

/**
 * @typedef {import('./samples.js').Sums} Sums
 * @typedef {import('./weights.js').Weights} Weights
 * @typedef {{frame: number, line: number, self: Sums, total: Sums}} Ranked a method's line is -1
 */

/**
 * @param {import('./tree.js').Tree} tree
 * @param {Int32Array} keys by node; -1 for none. That of a node which has an ancestor with the same becomes -1.
 * @param {number} count of keys
 */
function keepOutermost({ parent, firstChild, nextSibling }, keys, count) {
  const owner = new Uint32Array(count); // the open node that has each key
  let node = firstChild[0];
  while (node) {
    if (keys[node] >= 0 && owner[keys[node]]) keys[node] = -1;
    else if (keys[node] >= 0) owner[keys[node]] = node;
    let next = firstChild[node];
    for (; !next && node; node = parent[node]) {
      if (keys[node] >= 0) owner[keys[node]] = 0;
      next = nextSibling[node];
    }
    node = next;
  }
}

/**
 * @param {Int32Array} keys
 * @param {Float64Array | undefined} values
 * @param {number} count
 * @returns {Float64Array} by key
 */
function sumByKey(keys, values, count) {
  const sums = new Float64Array(count);
  for (let index = 0; values && index < keys.length; index++) if (keys[index] >= 0) sums[keys[index]] += values[index];
  return sums;
}

/**
 * @param {Weights} weights
 * @param {Int32Array} keys by node, for totals; it is used up
 * @param {Int32Array} leafKeys by sample, for self
 * @param {number} count of keys
 * @param {(key: number) => [frame: number, line: number]} describe
 * @returns {Ranked[]}
 */
function rankBy(weights, keys, leafKeys, count, describe) {
  keepOutermost(weights.tree, keys, count);
  const selves = QUANTITIES.map((quantity) => sumByKey(leafKeys, weights.quantities[quantity], count));
  const totals = QUANTITIES.map((quantity) => sumByKey(keys, weights.tally(quantity, 'total'), count));
  /** @type {(sums: Float64Array[], key: number) => Sums} */
  const sumsOf = (sums, key) => (
    { value: sums[0][key], base: sums[1][key], independent: sums[2][key], correlated: sums[3][key] });
  const ranking = [];
  for (let key = 0; key < count; key++) {
    const hasTotal = totals[0][key] > 0 || totals[1][key] > 0;
    if (!hasTotal && selves[0][key] === 0) continue;
    const [frame, line] = describe(key);
    ranking.push({ frame, line, self: sumsOf(selves, key), total: sumsOf(hasTotal ? totals : selves, key) });
  }
  return ranking;
}

/**
 * @param {Int32Array} table
 * @param {Uint32Array} indices
 * @param {number} length
 * @returns {Int32Array}
 */
function lookUp(table, indices, length) {
  const found = new Int32Array(length);
  for (let index = 0; index < length; index++) found[index] = table[indices[index]];
  return found;
}

/**
 * @param {Weights} weights
 * @returns {Ranked[]}
 */
export function rankMethods(weights) {
  const { stacks: { sites, frames }, site, size, leaf } = weights.tree;
  const keys = lookUp(Int32Array.from(sites.map(({ frame }) => (frames[frame].isCode ? frame : -1))), site, size);
  return rankBy(weights, keys, lookUp(keys, leaf, leaf.length), frames.length, (frame) => [frame, -1]);
}

/**
 * @param {import('./tree.js').Tree} tree
 * @returns {Int32Array} by site, its line; or -1 if its cost is that of the line that called it
 */
export function sourceLines({ stacks: { sites, lines }, hiding }) {
  return Int32Array.from(sites.map(({ line }) => (lines[line][hiding.app ? 'inApp' : 'inSource'] ? line : -1)));
}

/**
 * A stack with no line in source counts for its top frame alone.
 * @param {Weights} weights
 * @returns {Ranked[]}
 */
export function rankLines(weights) {
  const { tree } = weights;
  const { stacks: { sites, lines }, site, size, leaf } = tree;
  const bySite = sourceLines(tree);
  const nearest = tree.nearest(bySite.map((line) => line + 1));
  const leafKeys = Int32Array.from(leaf).map((node) => sites[site[nearest[node] || node]].line || -1);
  return rankBy(weights, lookUp(bySite, site, size), leafKeys, lines.length, (line) => [lines[line].frame, line]);
}

/**
 * @param {import('./tree.js').Tree} tree
 * @param {number} method its frame
 * @returns {number[]}
 */
function nodesOf({ site, size, frameOfSite }, method) {
  const nodes = [];
  for (let node = 1; node < size; node++) if (frameOfSite[site[node]] === method) nodes.push(node);
  return nodes;
}

/**
 * @param {Weights} weights
 * @param {number} method its frame
 * @returns {Ranked | null}
 */
export function rankMethod(weights, method) {
  const { tree } = weights;
  const nodes = outermostOf(tree, tree.frameOfSite.map((frame) => Number(frame === method)));
  const self = weights.sums({ part: 'self', nodes: nodesOf(tree, method) });
  return nodes.length > 0 ? { frame: method, line: -1, self, total: weights.sums({ part: 'total', nodes }) } : null;
}

/**
 * @param {Weights} weights
 * @param {number} method its frame
 * @param {boolean} callers or else callees
 * @returns {Ranked[]} each with the line that makes the call
 */
export function rankCalls(weights, method, callers) {
  const { tree } = weights;
  const { stacks: { sites, frames }, parent, site, firstChild, nextSibling } = tree;
  const isCode = (/** @type {number} */ node) => frames[tree.frame(node)].isCode;
  /** @type {Map<number, number[]>} the nodes that are called, by a frame and a site */
  const calls = new Map();
  const add = (/** @type {number} */ node) => {
    let from = parent[node];
    while (!sites[site[from]].hasLine && isCode(parent[from])) from = parent[from];
    const call = tree.frame(callers ? parent[node] : node) * sites.length + site[from];
    (calls.get(call) || calls.set(call, []).get(call))?.push(node);
  };
  const own = nodesOf(tree, method);
  for (const node of own) {
    if (callers && isCode(parent[node])) add(node);
    for (let child = callers ? 0 : firstChild[node]; child; child = nextSibling[child]) add(child);
  }
  const lists = [...calls.values()];
  const keys = new Int32Array(tree.size).fill(-1);
  lists.forEach((nodes, key) => nodes.forEach((node) => { keys[node] = key; }));
  if (lists.some((nodes) => nodes.length > 1)) keepOutermost(tree, keys, lists.length);
  return [...calls].map(([call, nodes]) => ({
    frame: Math.floor(call / sites.length),
    line: sites[call % sites.length].line,
    self: weights.sums({ part: 'total', nodes: [] }),
    total: weights.sums({ part: 'total', nodes: nodes.filter((node) => keys[node] >= 0) }),
  }));
}
