// A strip of all threads over the whole time, and a track for each thread over the range. A drag on either sets it.
import { byId, element, freshContext, linkButton, swatch } from '../dom.js';
import { legendOf } from '../graph/legend.js';
import { hideTooltip, showTooltip } from '../graph/tooltip.js';
import { countsIn, haveTimes } from '../model/samples.js';
import { STATES, STATE_NAMES, Tracks } from '../model/tracks.js';
import { amountText, shareText } from '../words.js';

/** @typedef {import('../model/samples.js').Span} Span */

const STRIP_PX = 30;
const TRACK_PX = 18; // as in page.css
const MOST_TRACKS = 64;
const LEAST_DRAG_PX = 3;
const NARROW_PX = 760;

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Float64Array[]} columns
 * @param {{top: number, height: number, least: number}} area `least` threads fill its height, or as many as there are
 */
function paintColumns(context, columns, { top, height, least }) {
  const style = getComputedStyle(context.canvas);
  const width = columns[0].length - 2;
  const sums = new Float64Array(width).map((_, x) => columns.reduce((sum, heights) => sum + heights[x], 0));
  const most = least ? 0 : Math.max(...sums);
  const bottoms = new Float64Array(width).fill(top + height);
  columns.forEach((heights, state) => {
    context.fillStyle = style.getPropertyValue(`--${STATES[state]}`);
    const tall = (/** @type {number} */ x) => height * heights[x] / Math.max(most, least, sums[x]);
    for (let x = 0, start = 0; x < width; x++) { // columns that are alike share a rectangle
      if (Math.abs(tall(x + 1) - tall(start)) + Math.abs(bottoms[x + 1] - bottoms[start]) < 0.05) continue;
      const filled = tall(start) || 0;
      if (filled > 0.05) context.fillRect(start, bottoms[start] - filled, x + 1 - start, filled);
      for (; start <= x; start++) bottoms[start] -= filled;
    }
  });
}

export class Timeline {
  /** @param {import('../viewer.js').Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    this.selection = viewer.selection;
    this.panel = byId('timeline', HTMLDetailsElement);
    this.strip = byId('strip', HTMLCanvasElement);
    this.lanes = byId('lanes', HTMLCanvasElement);
    this.inputs = ['since', 'until'].map((id) => byId(id, HTMLInputElement));
    /** @type {Float64Array[][]} of each track that is drawn */
    this.drawn = [];
    this.drawnFor = '';
    this.panel.open = window.innerWidth > NARROW_PX;
    this.panel.addEventListener('toggle', () => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.panel);
    for (const input of this.inputs) {
      input.addEventListener('change', () => {
        const [since, until] = this.inputs.map(({ valueAsNumber }) => valueAsNumber * 1e9);
        this.choose([since || 0, Number.isNaN(until) ? Infinity : until]);
      });
    }
    this.listen(this.strip, () => this.whole());
    this.listen(this.lanes, () => this.range());
    this.lanes.addEventListener('mousemove', (event) => this.describe(event));
    this.lanes.addEventListener('mouseleave', hideTooltip);
  }

  /** @returns {Span} */
  whole() {
    return [0, this.selection.stacks().packed.duration];
  }

  /** @returns {Span} */
  range() {
    const [since, until] = this.selection.askedSpan() || this.whole();
    return since < this.whole()[1] ? [since, Math.min(until, this.whole()[1])] : this.whole();
  }

  /** @returns {Tracks | null} of wall time, or else of CPU time */
  tracks() {
    const { selection } = this;
    const conditions = selection.address.conditions();
    return selection.keep('tracks', [conditions], () => {
      const names = selection.data.types.map(({ name }) => name);
      const type = names.indexOf(names.includes('wall-time') ? 'wall-time' : 'cpu-time');
      const stacks = selection.stacks();
      if (type < 0 || stacks.packed.tracks.length === 0 || !haveTimes(stacks, stacks.rows(type))) return null;
      const keys = stacks.labels.keysOf(stacks.rows(type).set);
      return new Tracks(stacks, stacks.rows(type), conditions.filter(({ key }) => keys.includes(key)));
    });
  }

  /**
   * A period without times counts whole, so the range grows to the ends of those that it reaches.
   * @param {Span} span
   */
  choose(span) {
    const { periods } = this.selection.stacks().packed;
    const reached = this.selection.rows().timed ? [] : periods.filter((period) => countsIn(period, span, false));
    const [since, until] = reached.length === 0 ? span
      : reached.reduce((all, period) => [Math.min(all[0], period[0]), Math.max(all[1], period[1])]);
    const seconds = (/** @type {number} */ time) => String(Math.round(time / 1e6) / 1e3);
    this.viewer.go({ since: since > 0 ? seconds(since) : '', until: until < this.whole()[1] ? seconds(until) : '' });
  }

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {() => Span} spanOf what it shows
   */
  listen(canvas, spanOf) {
    const marker = /** @type {HTMLElement} */ (canvas.nextElementSibling);
    let from = -1;
    const ends = (/** @type {PointerEvent} */ { offsetX }) => (
      [from, Math.min(Math.max(offsetX, 0), canvas.clientWidth)].sort((a, b) => a - b));
    const stop = () => {
      from = -1;
      marker.hidden = true;
    };
    canvas.addEventListener('pointerdown', (event) => {
      from = Math.max(event.offsetX, 0);
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener('pointermove', (event) => {
      const [left, right] = ends(event);
      marker.hidden = from < 0;
      Object.assign(marker.style, { left: `${left}px`, width: `${right - left}px` });
    });
    canvas.addEventListener('pointercancel', stop);
    canvas.addEventListener('pointerup', (event) => {
      const [left, right] = ends(event);
      const [since, until] = spanOf();
      const timeAt = (/** @type {number} */ x) => since + (until - since) * x / canvas.clientWidth;
      stop();
      if (left >= 0 && right - left >= LEAST_DRAG_PX) this.choose([timeAt(left), timeAt(right)]);
    });
  }

  /** @param {MouseEvent} event */
  describe({ offsetX, offsetY, clientX, clientY, buttons }) {
    const columns = this.drawn[Math.floor(offsetY / TRACK_PX)];
    const heights = columns && !buttons ? columns.map((column) => column[Math.floor(offsetX)]) : [];
    const sum = heights.reduce((all, height) => all + height, 0);
    const states = Object.entries(STATE_NAMES).flatMap(([state, name], index) => (heights[index] > 0.005
      ? [element('p', '', swatch(state), `${name} ${shareText(heights[index], Math.max(sum, 1))}`)] : []));
    const [since, until] = this.range();
    const time = amountText(since + (until - since) * offsetX / this.lanes.clientWidth, 'nanoseconds');
    if (states.length === 0) hideTooltip();
    else showTooltip([element('strong', '', `At ${time}`), ...states], clientX, clientY, clientY + TRACK_PX);
  }

  /** @param {boolean} wanted */
  show(wanted) {
    this.panel.hidden = !wanted || !this.tracks();
    if (this.panel.hidden) return;
    const { selection } = this;
    const span = selection.askedSpan();
    this.inputs.forEach((input, index) => {
      input.value = span && span[index] > 0 && span[index] < Infinity ? String(span[index] / 1e9) : '';
      input.placeholder = (this.whole()[index] / 1e9).toFixed(index);
    });
    const { leftOut } = selection.samples();
    const clock = this.range().map((time) => (
      new Date((selection.stacks().packed.start + time) / 1e6).toISOString().slice(11, 21)));
    byId('covered', HTMLElement).textContent = `${clock.join(' to ')} UTC${
      leftOut > 0 ? `; leaves out ${amountText(leftOut, selection.type().unit)} that has no time` : ''}`;
    this.draw();
  }

  draw() {
    const tracks = this.panel.hidden || !this.panel.open ? null : this.tracks();
    const width = /** @type {HTMLElement} */ (this.lanes.parentElement).clientWidth;
    const inputs = JSON.stringify([this.selection.address.conditions(), this.range(), width, window.devicePixelRatio,
      document.documentElement.dataset.theme]);
    if (!tracks || width === 0 || inputs === this.drawnFor) return;
    this.drawnFor = inputs;
    const all = tracks.columns(tracks.strips, this.whole(), width);
    all[STATES.indexOf('idle')].fill(0);
    paintColumns(freshContext(this.strip, width, STRIP_PX), all, { top: 0, height: STRIP_PX, least: 0 });
    const [left, right] = this.range().map((time) => width * time / this.whole()[1]);
    const outline = byId('range', HTMLElement);
    Object.assign(outline.style, { left: `${left}px`, width: `${right - left}px` });
    outline.hidden = !this.selection.askedSpan();

    const shown = tracks.strips.slice(0, MOST_TRACKS);
    const context = freshContext(this.lanes, width, shown.length * TRACK_PX);
    this.drawn = shown.map((strip) => tracks.columns([strip], this.range(), width));
    this.drawn.forEach((columns, index) => (
      paintColumns(context, columns, { top: index * TRACK_PX + 1, height: TRACK_PX - 2, least: 1 })));
    const used = Object.entries(STATE_NAMES).filter((_, state) => (
      this.drawn.some((columns) => columns[state].some((height) => height > 0.001))));
    byId('states', HTMLElement).replaceChildren(...legendOf(Object.fromEntries(used)));
    this.showNames(shown, tracks.strips.length - shown.length);
  }

  /**
   * @param {import('../model/tracks.js').Strip[]} strips
   * @param {number} omitted
   */
  showNames(strips, omitted) {
    const { tracks } = this.selection.stacks().packed;
    const withPids = tracks.some(({ pid }) => pid !== tracks[0].pid);
    byId('threads', HTMLElement).replaceChildren(...strips.map(({ track }, index) => {
      const { name, pid, id } = tracks[track];
      const only = { 'only.pid': withPids ? [pid] : null, [id ? 'only.thread id' : 'only.thread name']: [id || name] };
      const text = `${name.replace(/^.*\//, '')}${withPids ? ` · ${pid}` : ''}`;
      const button = linkButton(text, () => this.viewer.go(only));
      return element('li', '', Object.assign(button, { title: `Only ${name} (${id})`, tabIndex: index ? -1 : 0 }));
    }), ...omitted > 0 ? [element('li', 'quiet', `${omitted} less busy`)] : []);
  }
}
