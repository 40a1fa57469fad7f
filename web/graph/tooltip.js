// What a box says of itself.
import { byId, element, swatch } from '../dom.js';
import { estimateText, estimatedShareText } from '../model/estimates.js';
import { sourceLines } from '../model/rankings.js';
import { WHOLE } from '../model/weights.js';
import { KIND_NAMES, amountText, changeText, differenceText, shareText, shortPlace, termsOf } from '../words.js';
import { nameOf } from './paint.js';

/**
 * @typedef {import('../model/branches.js').Branch} Branch
 * @typedef {import('../model/selection.js').Selection} Selection
 */

const TOOLTIP_MARGIN_PX = 8;
const MOST_LINES = 3;

/**
 * @param {Branch} branch
 * @param {Selection} selection
 * @returns {Node[]}
 */
function headingOf(branch, selection) {
  if (branch.isCrowd) return [element('strong', '', `${nameOf(branch)}, too narrow to draw. Zoom in to see them.`)];
  const { name, kind, file } = selection.stacks().frames[branch.frame];
  const origin = [kind === 'other' ? '' : KIND_NAMES[kind], file].filter(Boolean).join(' · ');
  const mark = selection.comparing || !origin ? '' : swatch(kind);
  return [element('strong', '', name), element('p', 'quiet', mark, origin)];
}

/**
 * @param {Branch} branch
 * @returns {string} the lines at which its frame was running or calling, with their shares
 */
function linesText(branch) {
  const { weights } = branch.scale;
  const { tree } = weights;
  if (branch.isCrowd || !tree.stacks.frames[branch.frame].file) return '';
  const bySite = sourceLines(tree);
  const values = weights.tally('value', branch.source.part) || [];
  /** @type {Map<number, number>} */
  const sums = new Map();
  branch.source.nodes.forEach((node, index) => {
    let own = node; // in the inverted tree, that is the leaf, and the frame is further up
    while (branch.callers && tree.parent[own] !== branch.callers[index]) own = tree.parent[own];
    const line = bySite[tree.site[own]];
    if (line >= 0 && tree.stacks.lines[line].number > 0) sums.set(line, (sums.get(line) || 0) + values[node]);
  });
  return [...sums].sort((a, b) => b[1] - a[1]).slice(0, MOST_LINES).map(([line, sum], place) => {
    const text = place === 0 ? shortPlace(tree.stacks.placeOf(line)) : `:${tree.stacks.lines[line].number}`;
    return sum < branch.value ? `${text} (${shareText(sum, branch.value)})` : text;
  }).join(', ');
}

/**
 * @param {Branch} branch
 * @param {Selection} selection
 * @returns {[term: string, figure: string]} what its width stands for
 */
export function mainFigureOf(branch, selection) {
  const { unit } = selection.type();
  const { value, base, callers, depth, source, scale: { weights } } = branch;
  if (selection.comparing) return ['Change', `${differenceText(value - base, unit)} (${changeText(branch)})`];
  const terms = termsOf(selection);
  const first = selection.method() ? terms.total : terms.self;
  const own = weights.sums(source);
  return [callers && depth > 0 ? (depth === 1 ? first : 'Through here') : terms.total,
    `${estimateText(own, unit)} (${estimatedShareText(own, weights.sums(WHOLE))})`];
}

/**
 * @param {Branch} branch
 * @param {Selection} selection
 * @param {Branch} focus
 * @returns {Node[]}
 */
export function describeBranch(branch, selection, focus) {
  const { unit } = selection.type();
  const { value, base, callers, depth, source, scale: { weights } } = branch;
  const figures = [mainFigureOf(branch, selection)];
  if (selection.comparing) {
    const { name, isCode } = selection.stacks().frames[branch.frame];
    figures.unshift(['Base', amountText(base, unit)], ['New', amountText(value, unit)]);
    if (isCode && !selection.changes.has(name)) figures.push(['Verdict', 'within noise, or too small to judge']);
  } else {
    if (!callers && depth > 0 && !branch.isCrowd) {
      const self = weights.sums({ ...source, part: 'self' });
      figures.push([termsOf(selection).self,
        `${estimateText(self, unit)} (${estimatedShareText(self, weights.sums(WHOLE))})`]);
    }
    if (focus.depth > 0 && depth > focus.depth) {
      figures.push(['Of the zoom', estimatedShareText(weights.sums(source), weights.sums(focus.source))]);
    }
    figures.push(['At', linesText(branch)]);
  }
  const list = figures.filter(([, figure]) => figure)
    .flatMap(([term, figure]) => [element('dt', '', term), element('dd', '', figure)]);
  return [...headingOf(branch, selection), element('dl', '', ...list)];
}

/**
 * Under a row, or over it if there is no room.
 * @param {Node[]} content
 * @param {number} x
 * @param {number} top
 * @param {number} bottom
 */
export function showTooltip(content, x, top, bottom) {
  const tooltip = byId('tooltip', HTMLElement);
  tooltip.replaceChildren(...content);
  tooltip.hidden = false;
  const height = tooltip.offsetHeight + TOOLTIP_MARGIN_PX;
  const rightmost = window.innerWidth - tooltip.offsetWidth - TOOLTIP_MARGIN_PX;
  const y = bottom + height <= window.innerHeight ? bottom + TOOLTIP_MARGIN_PX : top - height;
  tooltip.style.left = `${Math.max(0, Math.min(x + TOOLTIP_MARGIN_PX, rightmost))}px`;
  tooltip.style.top = `${Math.max(0, y)}px`;
}

export function hideTooltip() {
  byId('tooltip', HTMLElement).hidden = true;
}
