// The flame graph as a control: zooming, scrolling, and a cursor that follows the mouse or the arrow keys.
import { byId } from '../dom.js';
import { Layout } from './layout.js';
import { ROW_PX, paint } from './paint.js';
import { describeBranch, hideTooltip, showTooltip } from './tooltip.js';

const ROWS_AHEAD = 10; // these two are laid out beyond what can be seen
const AHEAD_SHARE = 0.5;
const LOWEST_FOCUS = 0.75; // of the height, so that what it calls is in view

export class Graph {
  /**
   * @param {import('../model/selection.js').Selection} selection
   * @param {(branch: import('../model/branches.js').Branch) => void} zoom
   */
  constructor(selection, zoom) {
    this.selection = selection;
    this.zoom = zoom;
    this.viewport = byId('graph', HTMLElement);
    this.sheet = byId('sheet', HTMLElement);
    this.canvas = byId('canvas', HTMLCanvasElement);
    this.cursor = byId('cursor', HTMLElement);
    /** @type {Layout | null} */
    this.layout = null;
    /** @type {import('./layout.js').Box | undefined} */
    this.current = undefined;

    this.canvas.addEventListener('mousemove', (event) => this.point(this.boxUnder(event), event));
    this.canvas.addEventListener('mouseleave', () => this.point(undefined));
    this.canvas.addEventListener('click', (event) => {
      const box = this.boxUnder(event);
      if (box) this.zoom(box.branch);
    });
    this.viewport.addEventListener('wheel', () => this.point(undefined), { passive: true });
    this.viewport.addEventListener('scroll', () => this.draw());
    this.viewport.addEventListener('keydown', (event) => this.press(event));
    new ResizeObserver(() => this.refit()).observe(this.viewport);
    this.watchResolution();
  }

  /** A window that moves to another screen keeps its size, but not its pixels. */
  watchResolution() {
    matchMedia(`(resolution: ${window.devicePixelRatio}dppx)`).addEventListener('change', () => {
      this.draw();
      this.watchResolution();
    }, { once: true });
  }

  /** @param {import('../model/branches.js').Branch} focus */
  show(focus) {
    const moved = !this.layout || this.layout.focus.path() !== focus.path();
    this.layout = new Layout(focus, this.sheet.clientWidth);
    this.point(undefined);
    const top = focus.depth * ROW_PX - this.viewport.scrollTop;
    if (moved && (top < 0 || top > this.viewport.clientHeight * LOWEST_FOCUS)) this.scrollToRow(focus.depth);
    else this.draw();
  }

  refit() {
    if (!this.layout || this.viewport.hidden) return;
    if (this.layout.rows[0][0].width === this.sheet.clientWidth) this.draw();
    else this.show(this.layout.focus);
  }

  /** @param {number} row */
  scrollToRow(row) {
    this.draw(); // which makes the sheet as long as the layout
    this.viewport.scrollTop = row * ROW_PX - this.viewport.clientHeight / 3;
    this.draw();
  }

  draw() {
    const { layout, viewport } = this;
    if (!layout || viewport.hidden) return;
    const lastRow = Math.max(viewport.scrollTop / ROW_PX, layout.focus.depth) + viewport.clientHeight / ROW_PX;
    layout.extend(lastRow * (1 + AHEAD_SHARE) + ROWS_AHEAD);
    this.sheet.style.height = `${layout.rows.length * ROW_PX}px`;
    this.canvas.style.height = '0'; // or a canvas from a taller window would hold the scrolling open
    paint(this.canvas, layout, this.selection,
      { top: viewport.scrollTop, width: this.sheet.clientWidth, height: viewport.clientHeight });
  }

  /**
   * @param {MouseEvent} event
   * @returns {import('./layout.js').Box | undefined}
   */
  boxUnder({ clientX, clientY }) {
    const { left, top } = this.sheet.getBoundingClientRect();
    return this.layout ? this.layout.boxAt(Math.floor((clientY - top) / ROW_PX), clientX - left) : undefined;
  }

  /**
   * @param {import('./layout.js').Box | undefined} box
   * @param {MouseEvent} [mouse] without it, the box is brought into view
   */
  point(box, mouse) {
    this.current = box;
    this.cursor.hidden = !box;
    this.canvas.style.cursor = box ? '' : 'default';
    if (!box || !this.layout) {
      hideTooltip();
      return;
    }
    Object.assign(this.cursor.style, {
      left: `${box.left}px`, top: `${box.row * ROW_PX}px`, width: `${box.width - 1}px`, height: `${ROW_PX - 1}px`,
    });
    if (!mouse) this.cursor.scrollIntoView({ block: 'nearest' });
    const { left, top } = this.cursor.getBoundingClientRect();
    const content = describeBranch(box.branch, this.selection, this.layout.focus);
    const view = this.viewport.getBoundingClientRect();
    // For the keys, it keeps clear of the rows below, where the cursor goes next.
    if (mouse) showTooltip(content, mouse.clientX, top, top + ROW_PX);
    else showTooltip(content, left, top < view.top + view.height / 2 ? view.bottom : top, Infinity);
  }

  /** @param {import('../model/branches.js').Branch} focus */
  zoomAndPoint(focus) {
    this.zoom(focus);
    this.pointAtFocus();
  }

  pointAtFocus() {
    if (this.layout && !this.viewport.hidden) this.point(this.layout.rows[this.layout.focus.depth][0]);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { layout, current } = this;
    if (!layout || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key.startsWith('Arrow')) {
      this.point(current ? layout.neighbour(current, event.key) || current : layout.rows[layout.focus.depth][0]);
    } else if (event.key === 'Enter' && current) {
      this.zoomAndPoint(current.branch);
    } else if (event.key === 'Backspace' && layout.focus.parent) {
      this.zoomAndPoint(layout.focus.parent);
    } else {
      return;
    }
    event.preventDefault();
  }
}
