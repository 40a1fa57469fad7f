// A profile as the program packed it. Every stack is in one tree of typed arrays, whose node 0 is the root.
import { numberReader } from './data.js';
import { Labels } from './labels.js';

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {string} file
 * @property {string} gem that its file is in, or empty
 * @property {import('./data.js').Kind} kind
 * @property {boolean} keptByApp
 * @property {string} gemGroup of a stack that ends here; empty if that is up to its callers
 * @property {string} step what stands for it in the address of a zoom
 * @property {boolean} isCode and not the root or a group
 *
 * @typedef {{frame: number, file: number, number: number, inSource: boolean, inApp: boolean}} Line
 *
 * @typedef {object} Rows the samples of one type
 * @property {Uint32Array} node
 * @property {Uint32Array} appLeaf
 * @property {Uint32Array} set
 * @property {Float64Array} end -1 for no time
 * @property {Float64Array} value
 * @property {Float64Array[]} errors the independent and the correlated part, as in sampling_error.h; or neither
 * @property {boolean} timed some have a time
 */

export const HIDDEN_SITE = 1;
const STEPS_PER_OCTAVE = 1024; // an error is packed as this times log2(1 + deviation)

/**
 * @param {import('./data.js').PackedStacks['columns'][number]} column
 * @returns {Rows}
 */
function readRows({ count, rows, hasErrors }) {
  const next = numberReader(rows);
  const [node, appLeaf, set] = [0, 0, 0].map(() => new Uint32Array(count));
  const [end, value, ...errors] = Array.from({ length: hasErrors ? 4 : 2 }, () => new Float64Array(count));
  let timed = false;
  for (let row = 0; row < count; row++) {
    node[row] = next();
    appLeaf[row] = node[row] - next();
    set[row] = next();
    end[row] = next() - 1;
    value[row] = next();
    timed = timed || end[row] >= 0;
    if (!hasErrors) continue;
    errors[0][row] = (2 ** (next() / STEPS_PER_OCTAVE) - 1) ** 2;
    errors[1][row] = 2 ** (next() / STEPS_PER_OCTAVE) - 1;
  }
  return { node, appLeaf, set, end, value, errors, timed };
}

/**
 * @param {string} text
 * @param {Uint32Array} parent
 * @param {Uint32Array} site
 */
function readNodes(text, parent, site) {
  const next = numberReader(text);
  for (let node = 0; node < parent.length; node++) {
    parent[node] = node - next();
    site[node] = next();
  }
}

export class Stacks {
  /** @param {import('./data.js').PackedStacks} packed */
  constructor(packed) {
    this.packed = packed;
    this.labels = new Labels(packed);
    /** @type {Frame[]} */
    this.frames = packed.frames.map(([name, file, kind, kept, gemGroup], number) => ({
      name, file: packed.files[file][0], gem: packed.files[file][1], kind, keptByApp: kept > 0, gemGroup,
      step: number.toString(36), isCode: number > 0,
    }));
    const ofLine = numberReader(packed.lines);
    /** @type {Line[]} */
    this.lines = Array.from({ length: packed.lineCount }, () => {
      const [frame, file, number, place] = [ofLine(), ofLine(), ofLine(), ofLine()];
      return { frame, file, number, inSource: place > 0, inApp: place > 1 };
    });
    const ofSite = numberReader(packed.sites);
    this.sites = Array.from({ length: packed.siteCount },
      () => ({ frame: ofSite(), line: ofSite(), hasLine: ofSite() > 0 }));
    this.parent = new Uint32Array(packed.nodeCount);
    this.site = new Uint32Array(packed.nodeCount);
    readNodes(packed.nodes, this.parent, this.site);
    this.foldable = !packed.appOnly && this.frames.some(({ kind }) => kind === 'app') &&
      this.frames.slice(HIDDEN_SITE + 1).some(({ keptByApp }) => !keptByApp);
    /** @type {Rows[]} */
    this.rowsByType = [];
    /** @type {Map<string, number>} */
    this.groupSites = new Map();
  }

  /**
   * @param {number} type
   * @returns {Rows}
   */
  rows(type) {
    this.rowsByType[type] = this.rowsByType[type] || readRows(this.packed.columns[type]);
    return this.rowsByType[type];
  }

  /**
   * @param {string} name
   * @returns {number} 0 if there is none
   */
  frameNamed(name) {
    return name ? Math.max(this.frames.findIndex((frame) => frame.isCode && frame.name === name), 0) : 0;
  }

  /**
   * @param {number} line
   * @returns {string} as PATH:LINE, or the path alone if the line is not known
   */
  placeOf(line) {
    const { file, number } = this.lines[line];
    return `${this.packed.files[file][0]}${number > 0 ? `:${number}` : ''}`;
  }

  /**
   * @param {string} name
   * @returns {number} the site of a frame that stands for a group. Its step is a hash, as its number may vary.
   */
  groupSite(name) {
    const known = this.groupSites.get(name);
    if (known) return known;
    const hash = [...name].reduce((sum, letter) => Math.imul(sum ^ letter.charCodeAt(0), 0x01000193) >>> 0, 1);
    this.frames.push({
      name, file: '', gem: '', kind: 'other', keptByApp: true, gemGroup: '', step: `G${hash.toString(36)}`,
      isCode: false,
    });
    this.groupSites.set(name, this.sites.length);
    return this.sites.push({ frame: this.frames.length - 1, line: 0, hasLine: true }) - 1;
  }
}
