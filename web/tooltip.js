// What a box says of itself.
import { byId, element, swatch } from './dom.js';
import { amountsOf } from './paint.js';
import { KIND_NAMES, amountText, changeText, differenceText, placeText } from './words.js';
import { WHOLE, estimateOf, estimateText, estimatedShareText } from './estimates.js';

const TOOLTIP_MARGIN_PX = 8;

/**
 * @param {import('./layout.js').Box} box
 * @param {import('./paint.js').Scene} scene
 * @returns {Node[]}
 */
function headingOf({ branch, crowd }, scene) {
  if (crowd) return [element('strong', '', `${crowd.length} frames that are too narrow to draw`)];
  const frame = scene.frames[branch.frame];
  const origin = [frame.kind === 'other' ? '' : KIND_NAMES[frame.kind], placeText(frame)].filter(Boolean).join(' · ');
  return [
    element('strong', '', frame.name),
    element('p', 'quiet', scene.comparing || !origin ? '' : swatch(frame.kind), origin),
  ];
}

/**
 * @param {import('./layout.js').Box} box
 * @param {import('./paint.js').Scene} scene
 * @param {import('./branches.js').Branch} focus
 * @returns {Node[]}
 */
export function describeBox(box, scene, focus) {
  const { unit } = scene;
  const { weights } = focus.tree;
  const { value, base } = amountsOf(box);
  const whole = estimateOf(weights, WHOLE);
  const withShare = (/** @type {import('./estimates.js').Estimate} */ part) => (
    `${estimateText(part, unit)} (${estimatedShareText(part, whole)})`
  );
  const figures = [];
  if (scene.comparing) {
    figures.push(['Base', amountText(base, unit)], ['New', amountText(value, unit)],
      ['Change', `${differenceText(value - base, unit)} (${changeText({ value, base })})`]);
  } else {
    const { callers, depth, source } = box.branch;
    const nodes = (box.crowd || [box.branch]).flatMap((branch) => branch.source.nodes);
    const own = estimateOf(weights, { ...source, nodes });
    const invertedTerm = box.row === 1 ? 'Self' : 'Through here';
    figures.push([callers && box.row > 0 ? invertedTerm : 'Total', withShare(own)]);
    if (!callers && depth > 0 && !box.crowd) {
      figures.push(['Self', withShare(estimateOf(weights, { ...source, part: 'self' }))]);
    }
    if (focus.depth > 0 && box.row > focus.depth) {
      figures.push(['Of the zoom', estimatedShareText(own, estimateOf(weights, focus.source))]);
    }
  }
  const list = figures.flatMap(([term, figure]) => [element('dt', '', term), element('dd', '', figure)]);
  return [...headingOf(box, scene), element('dl', '', ...list)];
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
