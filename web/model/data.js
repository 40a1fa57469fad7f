// What the program writes into the page: see src/format/html/ and src/diff/formats/html.c.

/**
 * @typedef {'app' | 'gem' | 'core' | 'gc' | 'other'} Kind
 *
 * @typedef {object} PackedStacks its strings of numbers are for numberReader, and its times are in nanoseconds
 * @property {[name: string, file: number, kind: Kind, keptByApp: number, gemGroup: string][]} frames
 * @property {[path: string, gem: string, source: Record<string, string>][]} files
 * @property {boolean} withSource
 * @property {number} lineCount
 * @property {string} lines for each: its frame, its file, its number, and 1 if it is in source or 2 if in the app's
 * @property {number} siteCount
 * @property {string} sites for each: its frame, its line, and 0 if its calls are made at its caller's line
 * @property {number} nodeCount
 * @property {string} nodes for each: how far back its parent is, and its site
 * @property {string[]} keys of labels
 * @property {[key: number, value: string][]} pairs
 * @property {number} setCount
 * @property {string} sets for each: its source, its track, 1 + its period or else 0, 1 + each of its pairs, and 0
 * @property {{scale: number, base: boolean}[]} sources
 * @property {{name: string, pid: string, id: string}[]} tracks
 * @property {[start: number, end: number][]} periods from the start
 * @property {{count: number, rows: string, hasErrors: boolean}[]} columns by type. A row is its node, how far back its
 *   leaf is after --app, its set, 1 + its time or else 0, its value, and with errors their two parts.
 * @property {number} start since the epoch
 * @property {number} duration
 * @property {boolean} appOnly library frames have been left out already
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
 * @property {{name: string, origin: boolean}[]} changes all that are beyond noise, from where the growth starts
 *
 * @typedef {object} Link what shows a finding; any text may be empty
 * @property {string} type
 * @property {Record<string, string[]>} only
 * @property {boolean} inEndpoints
 * @property {string} group
 * @property {string} line as PATH:LINE
 * @property {string} method
 *
 * @typedef {object} Finding
 * @property {string} section
 * @property {string[]} text what it is, and then details
 * @property {{amount: string, margin: string, share: string, fraction: number}} [figure]
 * @property {number[]} [parts] of an endpoint's time: CPU, GC, the GVL, the database, and the rest
 * @property {Link} link
 *
 * @typedef {{totals: string[], findings: Finding[]}} Overview
 *
 * @typedef {object} Type
 * @property {string} name
 * @property {string} unit
 * @property {boolean} [counted] so its whole has no error
 * @property {boolean} [held] it is what a process has at the end, and so belongs to no time
 *
 * @typedef {object} PageData
 * @property {string[]} facts
 * @property {Type[]} types
 * @property {number} type the one to start on
 * @property {string} group the label to start grouped by, or empty
 * @property {boolean} ofHolders its stacks are the paths of a heap
 * @property {PackedStacks} stacks
 * @property {PackedStacks | null} requires the same samples, under the files that they are loading
 * @property {Overview | null} overview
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
