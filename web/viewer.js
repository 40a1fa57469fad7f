// The steps that a reader takes. Each changes the address, and the page is then drawn from that alone.
import { Address, GRAPHS, VIEWS, ZOOMED_VIEWS } from './address.js';
import { byId } from './dom.js';
import { Graph } from './graph/graph.js';
import { hideTooltip } from './graph/tooltip.js';
import { counterpartsOf, outermostOf, placesOf } from './model/search.js';
import { GEM, Selection } from './model/selection.js';
import { WHOLE } from './model/weights.js';
import { Controls } from './views/controls.js';
import { methodView } from './views/method.js';
import { overviewOf } from './views/overview.js';
import { groupsView, linesView, methodsView } from './views/rankings.js';
import { showSurroundings, showZoom } from './views/surroundings.js';
import { Timeline } from './views/timeline.js';

/** @typedef {import('./address.js').Changes} Changes */

export class Viewer {
  /** @param {import('./model/data.js').PageData} data */
  constructor(data) {
    this.data = data;
    this.selection = new Selection(data, Address.current());
    this.searchBox = byId('search', HTMLInputElement);
    this.panel = byId('panel', HTMLElement);
    this.controls = new Controls(this);
    this.timeline = new Timeline(this);
    this.graph = new Graph(this.selection, (branch) => this.go({ zoom: branch.path() }));
    this.view = '';
    this.nextMatch = 0;
    this.searchBox.addEventListener('input', () => this.search(this.searchBox.value));
    byId('reset', HTMLElement).addEventListener('click', () => this.go({ zoom: null }));
    for (const view of VIEWS) byId(`view-${view}`, HTMLElement).addEventListener('click', () => this.open(view));
    window.addEventListener('hashchange', () => this.restore());
  }

  /** An empty address is the first screen. */
  restore() {
    const { overview, group } = this.data;
    const found = overview && !group && overview.findings.some(({ section }) => section !== 'methods');
    const address = Address.current();
    this.selection.address = `${address}` ? address : address.with({ view: found ? 'overview' : 'flame', group });
    this.render();
  }

  /**
   * @param {string} view
   * @returns {boolean}
   */
  offers(view) {
    const { selection, data } = this;
    if (view === 'overview') return data.overview !== null && data.overview.findings.length > 0;
    if (view === 'lines') return !selection.comparing && !data.ofHolders && !selection.ofFiles();
    return view === 'method' ? selection.address.get('method') !== '' && selection.method() > 0 : VIEWS.includes(view);
  }

  /**
   * Changes what is selected, without yet showing it.
   * @param {Changes} changes
   */
  stage(changes) {
    this.selection.address = this.selection.address.with(changes);
  }

  /**
   * @param {Changes} changes
   * @param {boolean} [replace] so that Back passes over this step
   */
  go(changes, replace = false) {
    this.stage(changes);
    const { selection } = this;
    const rest = selection.address.with({ type: null });
    selection.address = new Address(`${new URLSearchParams({ type: selection.type().name })}&${rest}`);
    selection.address.store(replace);
    this.render();
  }

  /** @param {string} view */
  open(view) {
    if (!this.offers(view)) return;
    const inverted = this.selection.inverted();
    const turns = GRAPHS.includes(view) && inverted !== (view === 'inverted');
    const from = inverted && !GRAPHS.includes(view) ? 'inverted' : null;
    this.go({ view, from, sort: null, ...turns && { zoom: null } });
    this.focus();
  }

  /** @param {number} frame */
  openMethod(frame) {
    const { name, isCode } = this.selection.stacks().frames[frame];
    if (!isCode) return;
    this.stage({ method: name, ...this.selection.inverted() && { zoom: null } });
    this.open('method');
  }

  /**
   * @param {string} key
   * @param {string} value
   */
  openGroup(key, value) {
    const { selection } = this;
    const oneSided = selection.comparing && selection.groups(key).some(({ name, ...sums }) => (
      name === value && !(sums.value && sums.base)));
    this.stage({ view: 'flame', from: null, sort: null, search: null, zoom: null, group: key });
    if (key === GEM || oneSided) {
      const stacks = selection.stacks();
      this.go({ zoom: stacks.frames[stacks.sites[stacks.groupSite(selection.groupName(value))].frame].step });
    } else {
      this.go({ group: null, label: key, [`only.${key}`]: [value], [`not.${key}`]: null });
    }
    this.focus();
  }

  /**
   * Changes which frames are shown, and keeps the zoom as near as it can.
   * @param {Changes} changes
   */
  reshape(changes) {
    const { selection } = this;
    const frames = selection.inverted() || !selection.address.get('zoom') ? []
      : selection.focus().lineage().map(({ frame }) => frame).filter(Boolean);
    this.stage(changes);
    const [place] = frames.length === 0 ? []
      : placesOf(selection.weights(), counterpartsOf(selection.weights().tree, frames));
    this.go(selection.inverted() ? {} : { zoom: place ? place.path : null });
  }

  /** @param {boolean} folded */
  fold(folded) {
    this.reshape({ app: folded ? '1' : '0' });
  }

  /**
   * @param {number} frame
   * @param {boolean} wholeGem
   */
  hide(frame, wholeGem) {
    const { address } = this.selection;
    const { name, gem, isCode } = this.selection.stacks().frames[frame];
    const [parameter, value] = wholeGem ? ['hidegem', gem] : ['hide', name];
    if (!isCode || !value) return;
    if (this.view === 'method') this.stage({ view: 'table' });
    if (address.get('method') === name) this.stage({ method: null });
    this.reshape({ [parameter]: [...new Set([...address.all(parameter), value])] });
  }

  /**
   * Libraries are unfolded if nothing else shows them.
   * @param {(site: import('./model/stacks.js').Stacks['sites'][number]) => unknown} isWanted
   * @returns {ReturnType<typeof placesOf>}
   */
  find(isWanted) {
    const { selection } = this;
    const places = () => {
      const weights = selection.weights();
      return placesOf(weights, outermostOf(weights.tree, selection.stacks().sites.map((site) => !!isWanted(site))));
    };
    const { address } = selection;
    let found = places();
    if (found.length > 0 || !selection.hiding().app) return found;
    this.stage({ app: '0' });
    found = places();
    if (found.length === 0) selection.address = address;
    return found;
  }

  /** @param {string | null} path in the flame graph */
  zoomTo(path) {
    this.go({ view: 'flame', from: null, sort: null, zoom: path });
    this.focus();
  }

  /** @param {string} name of a method */
  reveal(name) {
    const stacks = this.selection.stacks();
    const method = stacks.frameNamed(name);
    if (this.selection.comparing && !stacks.frames[method].keptByApp) this.stage({ app: '0' });
    const [place] = this.find(({ frame }) => frame === method);
    this.zoomTo(place ? place.path : null);
    this.graph.pointAtFocus();
  }

  /** @param {import('./model/data.js').Link} link */
  follow({ type, only, inEndpoints, group, line, method }) {
    const { selection } = this;
    selection.address = new Address('').with({ type, group, 'not.trace endpoint': inEndpoints ? [''] : null });
    const stacks = selection.stacks();
    for (const [key, values] of Object.entries(only)) {
      // Of a set of activities, the few that it lacks say more than the many that it has.
      const others = [...new Set(stacks.labels.values(key))].filter((value) => !values.includes(value));
      const excludes = values.length > 2 && others.length < values.length;
      this.stage(excludes ? { [`not.${key}`]: others } : { [`only.${key}`]: values });
    }
    const named = stacks.frameNamed(method);
    if (named && !stacks.frames[named].keptByApp) this.stage({ app: '0' });
    const [place] = !named && !line ? [] : this.find((site) => (
      named ? site.frame === named : stacks.frames[site.frame].file && stacks.placeOf(site.line) === line));
    const frame = place ? selection.root().follow(place.path).frame : 0;
    this.stage({ method: frame ? stacks.frames[frame].name : null });
    this.zoomTo(place ? place.path : null);
    if (place) this.graph.pointAtFocus();
  }

  /** @param {string} query */
  search(query) {
    this.nextMatch = 0;
    const typing = query !== '' && this.selection.address.get('search') !== '';
    this.go({ search: query, ...this.view === 'overview' && { view: 'table' } }, typing);
  }

  /** In a graph, goes from the widest match to the narrowest, and round again. Names come before files. */
  goToNextMatch() {
    const { selection } = this;
    const matches = selection.matches();
    const first = this.panel.querySelector('tbody button');
    if (!GRAPHS.includes(this.view) && first instanceof HTMLElement) first.focus();
    if (!GRAPHS.includes(this.view) || !matches) return;
    const best = matches.includes(2) ? 2 : 1;
    const inverted = selection.inverted();
    const places = this.find(({ frame }) => matches[frame] === best);
    if (places.length === 0) return;
    const { frames } = selection.stacks();
    if (inverted) {
      const methods = [...new Set(places.map(({ path }) => path.slice(path.lastIndexOf('.') + 1)))];
      const step = methods[this.nextMatch++ % methods.length];
      this.go({ method: (frames.find((frame) => frame.step === step) || frames[0]).name, zoom: step });
    } else {
      this.go({ zoom: places[this.nextMatch++ % places.length].path });
    }
    this.graph.pointAtFocus();
  }

  focus() {
    (this.graph.viewport.hidden ? this.panel : this.graph.viewport).focus();
  }

  render() {
    const { selection, graph, panel } = this;
    const { address } = selection;
    const focused = document.activeElement;
    const place = [...panel.querySelectorAll('button')].findIndex((button) => button === focused);
    const before = this.view;
    const view = this.view = this.offers(address.get('view')) ? address.get('view') : 'flame';
    const whole = view === 'overview' ? null : selection.weights().sums(WHOLE);
    hideTooltip();
    showSurroundings(this, whole);

    const empty = whole !== null && view !== 'groups' && selection.root().size === 0;
    const filtered = address.conditions().length > 0 || selection.askedSpan() ? ' that pass these filters' : '';
    Object.assign(byId('empty', HTMLElement),
      { hidden: !empty, textContent: `There are no samples of ${selection.type().name}${filtered}.` });
    graph.viewport.hidden = empty || !GRAPHS.includes(view);
    panel.hidden = empty || GRAPHS.includes(view);
    showZoom(this, !empty && ZOOMED_VIEWS.includes(view));
    panel.replaceChildren(...panel.hidden ? [] : [this.content()]);
    if (!graph.viewport.hidden) graph.show(selection.focus());
    this.restoreFocus(view === before && view !== 'method' ? place : -1);
  }

  /** @param {number} place of the button that had it, among the panel's; or -1 */
  restoreFocus(place) {
    const again = this.panel.querySelectorAll('button')[place];
    const { activeElement } = document;
    if (!again) this.panel.scrollTop = 0;
    if (again) again.focus();
    else if (!activeElement || activeElement.matches('body, :disabled, [hidden], [hidden] *')) this.focus();
  }

  /** @returns {HTMLElement} */
  content() {
    const { view, data: { overview } } = this;
    if (view === 'overview' && overview) return overviewOf(overview, (link) => this.follow(link));
    return (view === 'table' ? methodsView : view === 'lines' ? linesView : view === 'groups' ? groupsView
      : methodView)(this);
  }
}
