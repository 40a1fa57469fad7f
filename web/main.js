// Starts the page, and gives it the keys that work everywhere.
import { VIEWS } from './address.js';
import { byId } from './dom.js';
import { followTheme } from './theme.js';
import { Viewer } from './viewer.js';
import { showVerdict } from './views/verdict.js';

/**
 * Moves between the rows of tables and lists.
 * @param {HTMLElement} target
 * @param {number} step
 * @returns {boolean} false if there are none there
 */
function moveAmongRows(target, step) {
  const rows = [...target.closest('#panel, #threads, #findings')?.querySelectorAll('tbody tr, li') || []]
    .filter((row) => row.querySelector('button'));
  const at = rows.findIndex((row) => row.contains(target));
  rows[Math.max(at + step, 0)]?.querySelector('button')?.focus();
  return rows.length > 0;
}

/**
 * @param {Viewer} viewer
 * @returns {Record<string, (() => void) | undefined>} by key
 */
function actionsOf(viewer) {
  const { searchBox, graph, selection } = viewer;
  const frame = () => (graph.viewport.hidden ? selection.method() : (graph.current?.branch || selection.focus()).frame);
  const onFrame = viewer.view === 'method' || !graph.viewport.hidden;
  return {
    ...Object.fromEntries(VIEWS.map((view, number) => [number, () => viewer.open(view)])),
    ...onFrame && {
      m: () => viewer.openMethod(frame()),
      h: () => viewer.hide(frame(), false),
      g: () => viewer.hide(frame(), true),
    },
    '/': () => {
      searchBox.focus();
      searchBox.select();
    },
    'd': () => byId('theme', HTMLElement).click(),
    'f': () => viewer.fold(!selection.hiding().app),
  };
}

/**
 * @param {Viewer} viewer
 * @param {string} key
 * @param {HTMLElement} target
 * @returns {boolean} whether it did anything
 */
function press(viewer, key, target) {
  const { searchBox } = viewer;
  if (key === 'Escape') {
    if (searchBox.value) viewer.search('');
    else if (!target.matches('input, select')) viewer.go({ zoom: null });
    viewer.focus();
  } else if (target === searchBox && key === 'Enter') {
    viewer.goToNextMatch();
  } else if (target === searchBox && key === 'ArrowDown') {
    viewer.focus();
  } else if (target.matches(key === '/' ? '#search' : 'input:not([type="checkbox"]), select')) {
    return false; // keys type, or pick an option, there
  } else if (key === 'ArrowDown' || key === 'ArrowUp') {
    return moveAmongRows(target, key === 'ArrowDown' ? 1 : -1);
  } else {
    const action = actionsOf(viewer)[key];
    action?.();
    return action !== undefined;
  }
  return true;
}

function start() {
  /** @type {import('./model/data.js').PageData} */
  const data = JSON.parse(byId('data', HTMLScriptElement).text);
  const viewer = new Viewer(data);
  byId('facts', HTMLElement).textContent = data.facts.join(' · ');
  Object.assign(byId('filter', HTMLElement), { textContent: data.stacks.filter, hidden: !data.stacks.filter });
  if (data.verdict) showVerdict(data.verdict, (name) => viewer.reveal(name));
  followTheme(() => {
    viewer.graph.draw();
    viewer.timeline.draw();
  });
  document.addEventListener('keydown', (event) => {
    const { key, target, altKey, ctrlKey, metaKey } = event;
    if (altKey || ctrlKey || metaKey || !(target instanceof HTMLElement)) return;
    if (press(viewer, key, target)) event.preventDefault();
  });
  viewer.restore();
}

start();
