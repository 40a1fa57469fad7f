// What the program writes into the page: see src/format/html/ and src/diff/formats/html.c.

/**
 * @typedef {'app' | 'gem' | 'core' | 'gc' | 'other'} Kind
 * @typedef {'process' | 'thread' | 'state'} Label
 * @typedef {Record<Label, string> & {scale: number, base: boolean}} Group samples of one run with the same labels
 *
 * @typedef {object} PackedStacks
 * @property {[name: string, file: number, line: number, kind: Kind][]} frames
 * @property {string[]} files
 * @property {Group[]} groups
 * @property {number} nodeCount
 * @property {string} nodes for each: how far back its parent is, and its frame
 * @property {number} rowCount
 * @property {string} rows for each: its node, its group, and a value for each type
 * @property {boolean} hasErrors each value but 0 is followed by the two parts of its standard error
 * @property {string} filter what the profile was filtered by; empty if it is whole
 *
 * @typedef {Record<'name' | 'base' | 'new' | 'change' | 'noise' | 'finding' | 'trend', string>} FindingCells
 *
 * @typedef {object} Verdict
 * @property {'pass' | 'regression' | 'undecided' | 'ungated'} outcome
 * @property {string} headline
 * @property {string} method
 * @property {(FindingCells & {total: boolean})[]} rows
 * @property {number} omitted regressions that have no row
 *
 * @typedef {object} PageData
 * @property {string[]} facts
 * @property {{name: string, unit: string, counted?: boolean}[]} types the whole of one that is counted has no error
 * @property {number} type the one to start on
 * @property {PackedStacks} stacks
 * @property {Verdict | null} verdict null unless this is a comparison
 */

const DIGITS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_';

/**
 * Five bits to a character, lowest first. The upper half of the digits says that more follow.
 * @param {string} text
 * @returns {() => number} gives the next number at each call
 */
export function numberReader(text) {
  const values = new Uint8Array(128);
  [...DIGITS].forEach((digit, value) => { values[digit.charCodeAt(0)] = value; });
  let at = 0;
  return () => {
    let number = 0;
    for (let weight = 1; ; weight *= 32) {
      const digit = values[text.charCodeAt(at++)];
      number += (digit & 31) * weight;
      if (!(digit & 32)) return number;
    }
  };
}
