// One method in all the samples that pass the filters: its lines, its callers and its callees.
import { actionButton, element } from '../dom.js';
import { estimateText, estimatedShareText } from '../model/estimates.js';
import { rankCalls, rankLines, rankMethod } from '../model/rankings.js';
import { WHOLE } from '../model/weights.js';
import { amountText, changeText, shortPlace, termsOf } from '../words.js';
import { figureColumns, methodColumn, usualOrder } from './rankings.js';
import { tableOf } from './table.js';

/**
 * @typedef {import('../model/rankings.js').Ranked} Ranked
 * @typedef {import('../viewer.js').Viewer} Viewer
 */

const CONTEXT_LINES = 3; // as in format/html/page_frames.c

/**
 * @param {Viewer} viewer
 * @param {number} frame
 * @returns {HTMLElement[]}
 */
export function hidingButtons(viewer, frame) {
  const { gem } = viewer.selection.stacks().frames[frame];
  return [actionButton('Hide', 'Give this frame\'s cost to its caller (h)', () => viewer.hide(frame, false)),
    ...gem ? [actionButton(`Hide ${gem}`, 'Leave out this gem\'s frames (g)', () => viewer.hide(frame, true))] : []];
}

/**
 * @param {Viewer} viewer
 * @param {number} method
 * @param {boolean} callers
 * @returns {HTMLElement}
 */
function callsSection(viewer, method, callers) {
  const { selection } = viewer;
  const stacks = selection.stacks();
  const terms = termsOf(selection);
  const rows = rankCalls(selection.weights(), method, callers);
  const names = methodColumn(viewer, callers ? terms.callers : terms.callees);
  const cell = (/** @type {Ranked} */ row) => {
    const named = names.cell(row);
    const place = selection.ofFiles() || selection.comparing ? '' : stacks.placeOf(row.line);
    if (place) named.append(Object.assign(element('span', 'quiet at', `at ${shortPlace(place)}`), { title: place }));
    return named;
  };
  const figures = figureColumns(viewer, ['total'], selection.weights().sums(WHOLE));
  const table = tableOf([{ ...names, cell }, ...figures], rows, usualOrder(viewer));
  if (rows.length === 0) table.append(element('p', 'quiet note', 'None.'));
  return Object.assign(table, { id: callers ? 'callers' : 'callees', className: 'card' });
}

/**
 * @param {Viewer} viewer
 * @param {Ranked[]} lines of one file
 * @returns {HTMLElement} with the source around them, if the page has it
 */
function listingOf(viewer, lines) {
  const { selection } = viewer;
  const stacks = selection.stacks();
  const [path, , source] = stacks.packed.files[stacks.lines[lines[0].line].file];
  /** @type {Map<number, Ranked | null>} */
  const byNumber = new Map(lines.map((row) => [stacks.lines[row.line].number, row]));
  for (const number of [...byNumber.keys()].filter(Boolean)) {
    for (let near = number - CONTEXT_LINES; near <= number + CONTEXT_LINES; near++) {
      if (near in source && !byNumber.has(near)) byNumber.set(near, null);
    }
  }
  const cell = (/** @type {number} */ number) => element('td', byNumber.has(number - 1) ? '' : 'gap',
    element('span', 'quiet', number ? String(number) : '?'),
    number ? element('code', '', source[number] || '') : element('i', 'quiet', 'the line is not known'));
  const figures = figureColumns(viewer, ['self', 'total'], selection.weights().sums(WHOLE)).map((column) => ({
    ...column,
    key: () => 0,
    cell: (/** @type {number} */ number) => {
      const row = byNumber.get(number);
      return row ? column.cell(row) : element('td', '');
    },
  }));
  const columns = [{ title: shortPlace(path), style: 'name source', key: () => 0, cell }, ...figures];
  return Object.assign(tableOf(columns, [...byNumber.keys()], (a, b) => a - b), { className: 'card' });
}

/**
 * @param {Viewer} viewer
 * @param {number} method
 * @returns {HTMLElement}
 */
function linesSection(viewer, method) {
  const { selection } = viewer;
  const { sites, lines, frames, packed } = selection.stacks();
  const section = Object.assign(element('div', ''), { id: 'listing' });
  if (!frames[method].file || selection.comparing || selection.ofFiles()) return section;
  if (selection.hiding().app && !frames[method].keptByApp) {
    section.append(element('p', 'quiet note', 'Libraries are folded, so these are only the calls from the app. ',
      actionButton('Unfold', 'Show all its callers, callees and lines (f)', () => viewer.fold(false))));
    return section;
  }
  const own = new Set(sites.filter(({ frame }) => frame === method).map(({ line }) => line));
  const rows = rankLines(selection.weights()).filter(({ line }) => own.has(line) && lines[line].inSource);
  for (const file of new Set(rows.map(({ line }) => lines[line].file))) {
    section.append(listingOf(viewer, rows.filter(({ line }) => lines[line].file === file)));
  }
  if (rows.length > 0 && !packed.withSource) {
    section.append(element('p', 'quiet note', 'For the source here, make the page with report --include-source.'));
  }
  return section;
}

/**
 * @param {Viewer} viewer
 * @returns {HTMLElement}
 */
export function methodView(viewer) {
  const { selection } = viewer;
  const method = selection.method();
  const { name, file } = selection.stacks().frames[method];
  const { unit } = selection.type();
  const terms = termsOf(selection);
  const weights = selection.weights();
  const own = rankMethod(weights, method);
  const heading = element('div', 'method', element('h2', '', name), element('p', 'quiet', file));
  if (!own) {
    heading.append(element('p', '', 'It is hidden or folded, or no sample that passes the filters has it.'));
    return heading;
  }
  const figure = (/** @type {'self' | 'total'} */ part) => `${terms[part]} ${selection.comparing
    ? `${amountText(own[part].base, unit)} → ${amountText(own[part].value, unit)} (${changeText(own[part])})`
    : `${estimateText(own[part], unit)} (${estimatedShareText(own[part], weights.sums(WHOLE))})`}`;
  heading.append(Object.assign(element('p', '', `${figure('total')} · ${figure('self')}`), { id: 'figures' }),
    element('p', 'buttons',
      actionButton('Show in the graph', 'Zoom to where it costs most', () => viewer.reveal(name)),
      actionButton(`${terms.callers} as a graph`, 'Every path that leads to it', () => viewer.open('inverted')),
      ...hidingButtons(viewer, method)),
    linesSection(viewer, method),
    element('div', 'cards', callsSection(viewer, method, true), callsSection(viewer, method, false)));
  return heading;
}
