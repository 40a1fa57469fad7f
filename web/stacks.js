// Every stack, as one tree in typed arrays. Node 0 is the root, and a node comes after its parent, so a sum over the
// tree is one loop. Nothing recurses, since a stack may be deeper than JavaScript's own.
import { numberReader } from './data.js';

/**
 * @typedef {{name: string, file: string, line: number, kind: import('./data.js').Kind}} Frame
 * @typedef {{self: Float64Array, total: Float64Array}} Tally by node, or by frame
 * @typedef {{value: Tally, base: Tally, errors: Tally[] | null}} Weights outside a comparison the base is all zero.
 *   The errors are the independent and the correlated part, as in profile/analysis/sampling_error.h.
 */

const STEPS_PER_OCTAVE = 16; // an error is packed as this times log2(1 + deviation)

/**
 * @param {number} length
 * @returns {Tally}
 */
function emptyTally(length) {
  return { self: new Float64Array(length), total: new Float64Array(length) };
}

export class Stacks {
  /**
   * @param {import('./data.js').PackedStacks} packed
   * @param {number} typeCount
   */
  constructor(packed, typeCount) {
    /** @type {Frame[]} */
    this.frames = packed.frames.map(([name, file, line, kind]) => ({ name, file: packed.files[file], line, kind }));
    this.groups = packed.groups;
    this.parent = new Uint32Array(packed.nodeCount);
    this.frame = new Uint32Array(packed.nodeCount);
    this.firstChild = new Uint32Array(packed.nodeCount); // in these two, 0 is none
    this.nextSibling = new Uint32Array(packed.nodeCount);
    this.rowNode = new Uint32Array(packed.rowCount);
    this.rowGroup = new Uint32Array(packed.rowCount);
    const columns = () => Array.from({ length: typeCount }, () => new Float64Array(packed.rowCount));
    this.rowValues = columns();
    this.rowErrors = packed.hasErrors ? [columns(), columns()] : null; // independent, and correlated
    /** @type {Uint8Array | null} */
    this.outermost = null;
    this.readNodes(numberReader(packed.nodes));
    this.readRows(numberReader(packed.rows));
  }

  /** @param {() => number} next */
  readNodes(next) {
    for (let node = 0; node < this.parent.length; node++) {
      const parent = node - next();
      this.parent[node] = parent;
      this.frame[node] = next();
      this.nextSibling[node] = this.firstChild[parent];
      this.firstChild[parent] = node;
    }
  }

  /** @param {() => number} next */
  readRows(next) {
    const deviation = () => 2 ** (next() / STEPS_PER_OCTAVE) - 1;
    for (let row = 0; row < this.rowNode.length; row++) {
      this.rowNode[row] = next();
      this.rowGroup[row] = next();
      this.rowValues.forEach((values, type) => {
        values[row] = next();
        if (!this.rowErrors || values[row] === 0) return;
        this.rowErrors[0][type][row] = deviation() ** 2;
        this.rowErrors[1][type][row] = deviation();
      });
    }
  }

  /**
   * @param {number} type
   * @returns {Float64Array} by group
   */
  groupTotals(type) {
    const totals = new Float64Array(this.groups.length);
    this.rowValues[type].forEach((value, row) => { totals[this.rowGroup[row]] += value; });
    return totals.map((total, group) => total * this.groups[group].scale);
  }

  /**
   * @param {Float64Array} values by row
   * @param {(group: import('./data.js').Group) => boolean} counts
   * @returns {Tally} by node
   */
  tally(values, counts) {
    const { self, total } = emptyTally(this.parent.length);
    const scales = this.groups.map((group) => (counts(group) ? group.scale : 0));
    if (scales.every((scale) => scale === 0)) return { self, total };
    for (let row = 0; row < values.length; row++) self[this.rowNode[row]] += values[row] * scales[this.rowGroup[row]];
    total.set(self);
    for (let node = total.length - 1; node > 0; node--) total[this.parent[node]] += total[node];
    return { self, total };
  }

  /** @returns {Uint8Array} 1 for each node that has no ancestor with the same frame */
  findOutermost() {
    const outermost = new Uint8Array(this.parent.length);
    const open = new Uint32Array(this.frames.length);
    let node = this.firstChild[0];
    while (node) {
      outermost[node] = open[this.frame[node]]++ === 0 ? 1 : 0;
      let next = this.firstChild[node];
      for (; !next && node; node = this.parent[node]) {
        open[this.frame[node]]--;
        next = this.nextSibling[node];
      }
      node = next;
    }
    return outermost;
  }

  /**
   * A method that recurses counts once in each stack.
   * @param {Tally} byNode
   * @returns {Tally}
   */
  byFrame(byNode) {
    this.outermost = this.outermost || this.findOutermost();
    const { self, total } = emptyTally(this.frames.length);
    for (let node = 1; node < this.frame.length; node++) {
      self[this.frame[node]] += byNode.self[node];
      if (this.outermost[node]) total[this.frame[node]] += byNode.total[node];
    }
    return { self, total };
  }

  /**
   * @param {Uint8Array} wanted by frame
   * @returns {number[]} the nodes of those frames that are under no other such node
   */
  outermostOf(wanted) {
    const inside = new Uint8Array(this.frame.length);
    const nodes = [];
    for (let node = 1; node < inside.length; node++) {
      if (inside[this.parent[node]]) {
        inside[node] = 1;
      } else if (wanted[this.frame[node]]) {
        inside[node] = 1;
        nodes.push(node);
      }
    }
    return nodes;
  }
}
