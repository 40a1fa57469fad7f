// Elements are made of other elements and of text, never of markup, so no name from a profile can become any.

const MOST_NAME_PARTS = 20;

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return found;
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElement}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} text
 * @param {() => void} action
 * @returns {HTMLElement}
 */
export function linkButton(text, action) {
  // A long name wraps between its parts.
  const parts = text.split(/(?<=::|\/)|(?=#)/, MOST_NAME_PARTS);
  const rest = text.slice(parts.join('').length);
  const button = element('button', 'link', ...parts.flatMap((part) => [part, element('wbr', '')]), rest);
  button.addEventListener('click', action);
  return button;
}

/**
 * @param {string} text
 * @param {string} title
 * @param {() => void} action
 * @returns {HTMLElement}
 */
export function actionButton(text, title, action) {
  return Object.assign(linkButton(text, action), { className: 'action', title });
}

/**
 * @param {HTMLSelectElement} menu
 * @param {[value: string, text: string][]} options
 * @param {string} chosen
 */
export function fillMenu(menu, options, chosen) {
  const same = options.length === menu.length && options.every(([value, text], index) => (
    menu.options[index].value === value && menu.options[index].textContent === text));
  if (!same) menu.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  menu.value = chosen;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 * @returns {CanvasRenderingContext2D} that is blank, and draws in CSS pixels on those of the screen
 */
export function freshContext(canvas, width, height) {
  const ratio = window.devicePixelRatio;
  canvas.width = Math.round(width * ratio);
  canvas.height = Math.round(height * ratio);
  canvas.style.width = `${canvas.width / ratio}px`;
  canvas.style.height = `${canvas.height / ratio}px`;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  context.scale(ratio, ratio);
  return context;
}

/**
 * @param {string} colour the name of one in page.css
 * @returns {HTMLElement}
 */
export function swatch(colour) {
  const made = element('span', 'swatch');
  made.style.background = `var(--${colour})`;
  return made;
}

/**
 * @param {HTMLElement} control
 * @param {boolean} shown
 */
export function showLabelled(control, shown) {
  /** @type {HTMLElement} */ (control.parentElement).hidden = !shown;
}
