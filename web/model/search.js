// Which frames a search means, and where they are in a tree.

const HASH_PRIME = 1099511627689; // below 2^40, so that a product stays exact
const MOST_PLACES = 100;

/**
 * @param {string} query text in a name or a file, a "whole name", or a /regular expression/
 * @returns {(name: string, file: string) => number} 2 if the name matches, 1 if the file does, and else 0
 * @throws {SyntaxError}
 */
function matcherOf(query) {
  const inner = query.slice(1, -1);
  if (/^".+"$/.test(query)) return (name) => (name === inner ? 2 : 0);
  const source = /^\/.+\/$/.test(query) ? inner : query.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  const pattern = new RegExp(source, 'i');
  return (name, file) => (pattern.test(name) ? 2 : Number(file !== '' && pattern.test(file)));
}

/**
 * @param {string} query
 * @returns {ReturnType<matcherOf> | null} null if it is empty, or not valid
 */
export function parseQuery(query) {
  try {
    return query ? matcherOf(query) : null;
  } catch (error) {
    if (error instanceof SyntaxError) return null;
    throw error;
  }
}

/**
 * @param {import('./tree.js').Tree} tree
 * @param {ArrayLike<number | boolean>} wanted by site
 * @returns {number[]} the nodes of those sites that are under no other such node
 */
export function outermostOf(tree, wanted) {
  const nearest = tree.nearest(wanted);
  const nodes = [];
  for (let node = 1; node < tree.size; node++) if (nearest[node] && !nearest[tree.parent[node]]) nodes.push(node);
  return nodes;
}

/**
 * @param {import('./weights.js').Weights} weights
 * @param {number[]} nodes
 * @returns {{path: string, size: number}[]} where they are in the flame graph, with the widest first
 */
export function placesOf(weights, nodes) {
  const { tree } = weights;
  /** @type {Map<number, number>} a hash of the frames above, by node */
  const hashes = new Map([[0, 0]]);
  /** @type {Map<number, {node: number, size: number}>} */
  const places = new Map();
  for (const node of nodes) {
    const waiting = [];
    let at = node;
    for (; !hashes.has(at); at = tree.parent[at]) waiting.push(at);
    let hash = hashes.get(at) || 0;
    for (const below of waiting.reverse()) hashes.set(below, hash = (hash * 8191 + tree.frame(below) + 1) % HASH_PRIME);
    const place = places.get(hash) || { node, size: 0 };
    /** @type {import('./weights.js').Source} */
    const source = { part: 'total', nodes: [node] };
    place.size += weights.sum('value', source) + weights.sum('base', source);
    places.set(hash, place);
  }
  return [...places.values()].sort((a, b) => b.size - a.size).slice(0, MOST_PLACES).map(({ node, size }) => (
    { path: tree.framesTo(node).map((frame) => tree.stacks.frames[frame].step).join('.'), size }
  ));
}

/**
 * @param {import('./tree.js').Tree} tree
 * @param {number[]} frames a path in a tree that hides other frames
 * @returns {number[]} the nodes at which a stack has passed through all of them that this tree has, in their order
 */
export function counterpartsOf(tree, frames) {
  const present = new Uint8Array(tree.stacks.frames.length);
  for (let node = 1; node < tree.size; node++) present[tree.frame(node)] |= tree.firstChild[node] ? 3 : 1;
  const wanted = frames.filter((frame, index) => present[frame] > (index + 1 < frames.length ? 1 : 0));
  const passed = new Uint32Array(tree.size);
  /** @type {number[]} */
  let nodes = [];
  let most = 1;
  for (let node = 1; node < tree.size; node++) {
    const before = passed[tree.parent[node]];
    passed[node] = before + Number(before < wanted.length && wanted[before] === tree.frame(node));
    if (passed[node] > most) [nodes, most] = [[], passed[node]];
    if (passed[node] === most && before < most) nodes.push(node);
  }
  return nodes;
}
