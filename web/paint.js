// Draws the rows that are in view, on a canvas that is no larger than the window.

/**
 * @typedef {import('./layout.js').Box} Box
 *
 * @typedef {object} Scene
 * @property {import('./stacks.js').Frame[]} frames
 * @property {Uint8Array | null} matches by frame, during a search
 * @property {boolean} comparing
 * @property {string} unit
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
 * @returns {string} as much as fits, without the modules if that helps
 */
function fitted(context, name, room) {
  let text = name.slice(0, room / NARROWEST_LETTER_PX);
  if (text === name && context.measureText(text).width <= room) return text;
  text = name.slice(0, 1000).replace(/(?:\b[A-Z]\w*::)+/, '');
  let width = context.measureText(text).width;
  for (let { length } = text; width > room && length > 0; width = context.measureText(text).width) {
    length = Math.min(length - 1, Math.floor(length * room / width));
    text = `${text.slice(0, length)}…`;
  }
  return text === '…' ? '' : text;
}

/**
 * @param {Box} box
 * @returns {import('./branches.js').Amounts}
 */
export function amountsOf({ branch, crowd }) {
  if (!crowd) return branch;
  return crowd.reduce((sum, { value, base }) => ({ value: sum.value + value, base: sum.base + base }),
    { value: 0, base: 0 });
}

/**
 * @param {Box} box
 * @param {Scene} scene
 * @returns {[colour: string, opacity: number][]} from the bottom up
 */
function fillsOf(box, scene) {
  if (scene.comparing) {
    const { value, base } = amountsOf(box);
    const change = Math.abs(value - base) / Math.max(value, base);
    return [['same', 1], [value > base ? 'grew' : 'shrank', Math.min(1, 1.5 * change)]];
  }
  // Neighbours of one kind differ a little, so that they can be told apart.
  return box.crowd ? [['other', 1]] : [[scene.frames[box.branch.frame].kind, 1 - (box.branch.frame * 3 % 5) * 0.05]];
}

/**
 * @param {Box} box
 * @param {Scene} scene
 * @param {number} focusRow
 * @returns {number} from 0 to 1
 */
function emphasisOf({ branch, crowd, row }, { matches }, focusRow) {
  if (matches) return (crowd || [branch]).some(({ frame }) => matches[frame]) ? 1 : 0.22;
  return crowd || row < focusRow ? 0.45 : 1;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {import('./layout.js').Layout} layout
 * @param {Scene} scene
 * @param {{top: number, width: number, height: number}} area in CSS pixels
 */
export function paint(canvas, layout, scene, { top, width, height }) {
  const ratio = window.devicePixelRatio;
  const snap = (/** @type {number} */ length) => Math.round(length * ratio) / ratio;
  canvas.width = Math.round(width * ratio);
  canvas.height = Math.round(height * ratio);
  canvas.style.width = `${canvas.width / ratio}px`;
  canvas.style.height = `${canvas.height / ratio}px`;

  const style = getComputedStyle(canvas);
  const colours = Object.fromEntries(COLOURS.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  context.scale(ratio, ratio);
  context.font = `12px ${style.fontFamily}`;
  context.textBaseline = 'middle';

  for (const box of layout.rows.slice(Math.floor(top / ROW_PX), Math.ceil((top + height) / ROW_PX)).flat()) {
    const x = snap(box.left);
    const y = snap(box.row * ROW_PX - top);
    const gap = box.width > 3 ? 1 : 1 / ratio / 2;
    const emphasis = emphasisOf(box, scene, layout.focus.depth);
    for (const [colour, opacity] of fillsOf(box, scene)) {
      context.fillStyle = colours[colour];
      context.globalAlpha = opacity * emphasis;
      context.fillRect(x, y, snap(box.left + box.width) - x - gap, snap(ROW_PX - 1));
    }
    if (box.width < NARROWEST_LABEL_PX) continue;
    const name = box.crowd ? `${box.crowd.length} more` : scene.frames[box.branch.frame].name;
    context.fillStyle = colours.text;
    context.globalAlpha = emphasis < 1 ? 0.6 : 1;
    context.fillText(fitted(context, name, box.width - 2 * PADDING_PX), x + PADDING_PX, y + ROW_PX / 2);
  }
}
