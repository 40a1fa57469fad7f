// Draws the rows that are in view, on a canvas that is no larger than the window.
import { freshContext } from '../dom.js';

/**
 * @typedef {import('./layout.js').Box} Box
 * @typedef {import('../model/selection.js').Selection} Selection
 */

export const ROW_PX = 20;
const PADDING_PX = 5;
const NARROWEST_LABEL_PX = 30;
const NARROWEST_LETTER_PX = 3;
const COLOURS = ['app', 'gem', 'core', 'gc', 'other', 'same', 'grew', 'shrank', 'text'];

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} name
 * @param {number} room
 * @returns {string} as much as fits, without the modules and then the class if that helps
 */
function fitted(context, name, room) {
  let text = name.slice(0, room / NARROWEST_LETTER_PX);
  if (text === name && context.measureText(text).width <= room) return text;
  text = name.slice(0, 1000).replace(/(?:\b[A-Z]\w*::)+/, '');
  if (context.measureText(text).width > room) text = text.replace(/^(?:block (?:\(\d+ levels\) )?in )/, '{} ');
  // A short method's name, such as `call` or `index`, says less than its class.
  if (context.measureText(text).width > room) text = text.replace(/^({} )?[A-Z]\w*(?=[#.]\S{7,}$)|^\S*\//, '$1');
  let width = context.measureText(text).width;
  for (let { length } = text; width > room && length > 0; width = context.measureText(text).width) {
    length = Math.min(length - 1, Math.floor(length * room / width));
    text = `${text.slice(0, length)}…`;
  }
  return text === '…' ? '' : text;
}

/**
 * @param {import('../model/branches.js').Branch} branch
 * @returns {string}
 */
export function nameOf(branch) {
  const { frames } = branch.scale.weights.tree.stacks;
  return branch.isCrowd ? `${branch.members().length} more` : frames[branch.frame].name;
}

/**
 * @param {import('../model/stacks.js').Frame} frame
 * @param {Selection} selection
 * @returns {string}
 */
export function colourOf({ name, kind, isCode }, selection) {
  if (!selection.data.ofHolders || !isCode) return kind;
  return name.startsWith('(') ? 'other' : name.startsWith('[') ? 'core' : name.startsWith('@') ? 'gem' : 'app';
}

/**
 * @param {import('../model/branches.js').Branch} branch
 * @param {Selection} selection
 * @returns {[colour: string, opacity: number][]} from the bottom up
 */
function fillsOf({ value, base, frame: number, scale }, selection) {
  const frame = scale.weights.tree.stacks.frames[number];
  if (selection.comparing) {
    const change = selection.changes.has(frame.name) ? Math.abs(value - base) / Math.max(value, base) : 0;
    return [['same', 1], [value > base ? 'grew' : 'shrank', change && Math.min(1, 0.2 + 1.5 * change)]];
  }
  // Neighbours of one kind differ a little, so that they can be told apart.
  return [[colourOf(frame, selection), 1 - (number * 3 % 5) * 0.05]];
}

/**
 * @param {Box} box
 * @param {Uint8Array | null} matches
 * @param {number} focusRow
 * @returns {number} from 0 to 1
 */
function emphasisOf({ branch, row }, matches, focusRow) {
  if (matches) return branch.members().some(({ frame }) => matches[frame]) ? 1 : 0.22;
  return branch.isCrowd || row < focusRow ? 0.45 : 1;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {import('./layout.js').Layout} layout
 * @param {Selection} selection
 * @param {{top: number, width: number, height: number}} area in CSS pixels
 */
export function paint(canvas, layout, selection, { top, width, height }) {
  const ratio = window.devicePixelRatio;
  const snap = (/** @type {number} */ length) => Math.round(length * ratio) / ratio;
  const context = freshContext(canvas, width, height);
  const style = getComputedStyle(canvas);
  const colours = Object.fromEntries(COLOURS.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  const matches = selection.matches();
  context.font = `12px ${style.fontFamily}`;
  context.textBaseline = 'middle';

  for (const box of layout.rows.slice(Math.floor(top / ROW_PX), Math.ceil((top + height) / ROW_PX)).flat()) {
    const x = snap(box.left);
    const y = snap(box.row * ROW_PX - top);
    const gap = box.width > 3 ? 1 : 1 / ratio / 2;
    const emphasis = emphasisOf(box, matches, layout.focus.depth);
    for (const [colour, opacity] of fillsOf(box.branch, selection)) {
      context.fillStyle = colours[colour];
      context.globalAlpha = opacity * emphasis;
      context.fillRect(x, y, snap(box.left + box.width) - x - gap, snap(ROW_PX - 1));
    }
    if (box.width < NARROWEST_LABEL_PX) continue;
    context.fillStyle = colours.text;
    context.globalAlpha = emphasis < 1 ? 0.7 : 1;
    context.fillText(fitted(context, nameOf(box.branch), box.width - 2 * PADDING_PX), x + PADDING_PX, y + ROW_PX / 2);
  }
}
