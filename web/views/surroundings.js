// What is around the view: the tabs, the totals, and the bar that names the zoom.
import { GRAPHS, VIEWS } from '../address.js';
import { actionButton, byId, element } from '../dom.js';
import { showLegend } from '../graph/legend.js';
import { nameOf } from '../graph/paint.js';
import { mainFigureOf } from '../graph/tooltip.js';
import { estimateText, estimatedShareText } from '../model/estimates.js';
import { outermostOf } from '../model/search.js';
import { amountText, termsOf } from '../words.js';
import { hidingButtons } from './method.js';

/** @typedef {import('../viewer.js').Viewer} Viewer */

/**
 * @param {Viewer} viewer
 * @param {import('../model/samples.js').Sums | null} whole null on the first screen, which no filter changes
 */
export function showSurroundings(viewer, whole) {
  const { selection, view } = viewer;
  const terms = termsOf(selection);
  for (const other of VIEWS) {
    byId(`view-${other}`, HTMLElement).setAttribute('aria-pressed', String(other === view));
    byId(`view-${other}`, HTMLElement).hidden = !viewer.offers(other);
  }
  byId('view-table', HTMLElement).textContent = terms.frames;
  byId('view-method', HTMLElement).textContent = selection.address.get('method');
  const query = selection.address.get('search');
  if (viewer.searchBox.value !== query) viewer.searchBox.value = query;
  for (const id of ['controls', 'chips', 'total', 'matched']) byId(id, HTMLElement).hidden = !whole;
  byId('footer', HTMLElement).hidden = !GRAPHS.includes(view);
  viewer.timeline.show(whole !== null && view !== 'method');
  if (!whole) return;
  const { name, unit, counted } = selection.type();
  const { conditions, span } = selection.filters();
  const exact = counted && conditions.length === 0 && !span;
  const value = exact ? amountText(whole.value, unit) : estimateText(whole, unit);
  const text = selection.comparing ? `${name}: ${amountText(whole.base, unit)} → ${value}` : `${name}: ${value}`;
  byId('total', HTMLElement).textContent = text;
  document.title = `${text} · rbprof-bpf`;
  byId('matched', HTMLElement).textContent = view === 'groups' ? '' : matchedText(selection, whole);
  viewer.controls.show(view);
  if (GRAPHS.includes(view)) showLegend(selection);
}

/**
 * @param {Viewer['selection']} selection
 * @param {import('../model/samples.js').Sums} whole
 * @returns {string}
 */
function matchedText(selection, whole) {
  const matches = selection.matches();
  if (!matches) return selection.address.get('search') ? 'not a valid pattern' : '';
  if (!matches.includes(1) && !matches.includes(2)) return 'no match';
  const weights = selection.weights();
  const nodes = outermostOf(weights.tree, weights.tree.frameOfSite.map((frame) => matches[frame]));
  if (nodes.length === 0) return selection.hiding().app ? 'folded, or filtered out' : 'hidden, or filtered out';
  const { unit } = selection.type();
  const matched = weights.sums({ part: 'total', nodes });
  return selection.comparing ? `${amountText(matched.base, unit)} → ${amountText(matched.value, unit)}`
    : `${estimatedShareText(matched, whole)} · ${estimateText(matched, unit)}`;
}

/**
 * @param {Viewer} viewer
 * @param {boolean} shown
 */
export function showZoom(viewer, shown) {
  const { selection } = viewer;
  const focus = shown ? selection.focus() : null;
  byId('zoom', HTMLElement).hidden = !focus || (focus.depth === 0 && !GRAPHS.includes(viewer.view));
  if (!focus) return;
  const { frame, depth } = focus;
  const hint = selection.inverted() && !selection.method()
    ? 'Each stack\'s leaf, above its callers there. Zoom in on one for all its callers.'
    : 'Click a frame to zoom in.';
  byId('reset', HTMLButtonElement).disabled = depth === 0;
  byId('zoomed', HTMLElement).replaceChildren(...depth === 0 ? [element('span', 'quiet', hint)] : [
    element('strong', '', nameOf(focus)), ' ', element('span', 'quiet', mainFigureOf(focus, selection).join(' '))]);
  const { name, isCode, step } = selection.stacks().frames[frame];
  const everyCaller = actionButton('All callers', 'Also where it is not the leaf',
    () => viewer.go({ method: name, zoom: step }));
  byId('actions', HTMLElement).replaceChildren(...!isCode ? [] : [
    ...selection.inverted() && frame !== selection.method() ? [everyCaller] : [],
    actionButton(termsOf(selection).details, 'In every stack (m)', () => viewer.openMethod(frame)),
    ...hidingButtons(viewer, frame)]);
}
