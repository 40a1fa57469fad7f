// Ties the controls to the views. Each change redoes only what depends on it: the weights, then the search, then
// the view.
import { rootOf } from './branches.js';
import { byId, showLabelled } from './dom.js';
import { WHOLE, estimateOf, estimateText, estimatedShareText, sumOf } from './estimates.js';
import { Filters } from './filters.js';
import { Graph } from './graph.js';
import { showChangeLegend, showKindLegend } from './legend.js';
import { findFrames } from './search.js';
import { Stacks } from './stacks.js';
import { Table, comparisonColumns, profileColumns } from './table.js';
import { amountText } from './words.js';

export const VIEWS = ['flame', 'inverted', 'table'];

/** @type {Record<string, import('./branches.js').Measure>} */
const MEASURES = {
  both: ({ value, base }) => value + base, // so that what is new and what is gone both have a width
  new: ({ value }) => value,
  base: ({ base }) => base,
};

export class Viewer {
  /** @param {import('./data.js').PageData} data */
  constructor(data) {
    this.types = data.types;
    this.stacks = new Stacks(data.stacks, data.types.length);
    /** @type {import('./paint.js').Scene} */
    this.scene = { frames: this.stacks.frames, matches: null, comparing: data.verdict !== null, unit: '' };
    this.view = VIEWS[0];
    /** @type {Map<string, import('./branches.js').Branch>} where each graph was last zoomed */
    this.zooms = new Map();
    this.typeMenu = byId('type', HTMLSelectElement);
    this.widthMenu = byId('widths', HTMLSelectElement);
    this.searchBox = byId('search', HTMLInputElement);
    this.filters = new Filters(this.stacks.groups, () => this.reweigh());
    this.table = new Table(this.stacks.frames, (name) => this.reveal(name));
    this.graph = new Graph(this.scene);

    data.types.forEach(({ name }) => this.typeMenu.add(new Option(name)));
    this.typeMenu.selectedIndex = data.type;
    showLabelled(this.typeMenu, !this.scene.comparing);
    showLabelled(this.widthMenu, this.scene.comparing);
    this.typeMenu.addEventListener('change', () => this.reweigh());
    this.widthMenu.addEventListener('change', () => this.show(this.view));
    this.searchBox.addEventListener('input', () => this.search(this.searchBox.value));
    for (const view of VIEWS) byId(`view-${view}`, HTMLElement).addEventListener('click', () => this.open(view));
    this.weights = this.weigh();
    this.showTotals();
  }

  /** @returns {import('./data.js').PageData['types'][number]} */
  type() {
    return this.types[this.typeMenu.selectedIndex];
  }

  /** @returns {import('./stacks.js').Weights} */
  weigh() {
    const { rowValues, rowErrors } = this.stacks;
    const tally = (/** @type {Float64Array[]} */ byType, base = false) => this.stacks.tally(
      byType[this.typeMenu.selectedIndex], (group) => group.base === base && this.filters.passes(group));
    this.scene.unit = this.type().unit;
    const errors = rowErrors && rowErrors.map((part) => tally(part));
    return { value: tally(rowValues), base: tally(rowValues, true), errors };
  }

  reweigh() {
    this.weights = this.weigh();
    this.showTotals();
    this.showMatched();
    this.show(this.view);
  }

  showTotals() {
    const { name, unit, counted } = this.type();
    const whole = estimateOf(this.weights, WHOLE);
    const value = counted && this.filters.chosen.size === 0 ? amountText(whole.value, unit) : estimateText(whole, unit);
    const base = amountText(this.weights.base.total[0], unit);
    const text = this.scene.comparing ? `${name}: ${base} → ${value}` : `${name}: ${value}`;
    byId('total', HTMLElement).textContent = text;
    document.title = `${text} · rbprof-bpf`;
    this.filters.refresh(this.stacks.groupTotals(this.typeMenu.selectedIndex));
    if (this.scene.comparing) showChangeLegend();
    else showKindLegend(this.stacks, this.weights.value);
  }

  /** @param {string} query */
  search(query) {
    if (this.searchBox.value !== query) this.searchBox.value = query;
    this.scene.matches = query ? findFrames(this.stacks.frames, query) : null;
    this.showMatched();
    this.graph.point(undefined);
    if (this.view === 'table') this.show(this.view);
    else this.graph.draw();
  }

  showMatched() {
    const { matches, comparing, unit } = this.scene;
    let text = this.searchBox.value ? 'not a valid pattern' : '';
    if (matches && !matches.includes(1)) {
      text = 'no match';
    } else if (matches) {
      const source = { ...WHOLE, nodes: this.stacks.outermostOf(matches) };
      const matched = estimateOf(this.weights, source);
      text = comparing ? `${amountText(sumOf(this.weights.base, source), unit)} → ${estimateText(matched, unit)}`
        : `${estimatedShareText(matched, estimateOf(this.weights, WHOLE))} · ${estimateText(matched, unit)}`;
    }
    byId('matched', HTMLElement).textContent = text;
  }

  /** @param {string} name of a method */
  reveal(name) {
    if (this.view === 'table') this.open(VIEWS[0]);
    this.graph.reset();
    this.search(`"${name}"`);
    this.graph.pointAtNextMatch();
    this.graph.viewport.focus();
  }

  /** @param {string} view */
  open(view) {
    this.show(view);
    if (this.graph.layout) this.graph.scrollToRow(this.graph.layout.focus.depth);
    this.graph.viewport.focus();
  }

  /** @param {string} view */
  show(view) {
    const { graph, table, weights } = this;
    if (graph.layout && !graph.viewport.hidden) this.zooms.set(this.view, graph.layout.focus);
    this.view = view;
    for (const other of VIEWS) byId(`view-${other}`, HTMLElement).setAttribute('aria-pressed', String(other === view));

    const measure = MEASURES[view === 'table' ? 'both' : this.widthMenu.value];
    const empty = measure({ value: weights.value.total[0], base: weights.base.total[0] }) === 0;
    const filtered = this.filters.chosen.size > 0 ? ' that pass these filters' : '';
    Object.assign(byId('empty', HTMLElement),
      { hidden: !empty, textContent: `There are no samples of ${this.type().name}${filtered}.` });
    table.container.hidden = empty || view !== 'table';
    graph.viewport.hidden = empty || view === 'table';
    graph.resetButton.disabled = true;
    graph.point(undefined);

    if (!table.container.hidden) this.fillTable();
    if (graph.viewport.hidden) return;
    const root = rootOf({ stacks: this.stacks, weights, measure }, view === 'inverted');
    graph.zoom(root.counterpart(this.zooms.get(view) || root));
  }

  fillTable() {
    const { matches, comparing, unit } = this.scene;
    const value = this.stacks.byFrame(this.weights.value);
    const base = comparing ? this.stacks.byFrame(this.weights.base) : value;
    const listed = [...value.total.keys()]
      .filter((frame) => (value.total[frame] || base.total[frame]) && (!matches || matches[frame]));
    const errors = this.weights.errors && this.weights.errors.map((part) => this.stacks.byFrame(part));
    const columns = comparing ? comparisonColumns({ value, base, errors }, unit)
      : profileColumns({ value, base, errors }, estimateOf(this.weights, WHOLE), unit);
    this.table.show(columns, listed);
  }
}
