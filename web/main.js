// Starts the page, and gives it the keys that work everywhere.
import { byId } from './dom.js';
import { followTheme } from './theme.js';
import { showVerdict } from './verdict.js';
import { VIEWS, Viewer } from './viewer.js';

/**
 * @param {Viewer} viewer
 * @param {KeyboardEvent} event
 */
function pressAnywhere(viewer, event) {
  const { key, target } = event;
  const { searchBox, graph } = viewer;
  const view = VIEWS[Number(key) - 1];
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (target instanceof HTMLSelectElement && key !== '/') return; // typing picks an option there
  if (key === 'Escape') {
    if (searchBox.value) viewer.search('');
    else if (target !== searchBox) graph.reset();
    searchBox.blur();
    graph.viewport.focus();
  } else if (target === searchBox) {
    if (key !== 'Enter') return;
    graph.pointAtNextMatch();
  } else if (key === '/') {
    searchBox.focus();
    searchBox.select();
  } else if (key === 'd') {
    byId('theme', HTMLElement).click();
  } else if (view) {
    viewer.open(view);
  } else {
    return;
  }
  event.preventDefault();
}

function start() {
  /** @type {import('./data.js').PageData} */
  const data = JSON.parse(byId('data', HTMLScriptElement).text);
  const viewer = new Viewer(data);
  byId('facts', HTMLElement).textContent = data.facts.join(' · ');
  Object.assign(byId('filter', HTMLElement), { textContent: data.stacks.filter, hidden: !data.stacks.filter });
  if (data.verdict) showVerdict(data.verdict, (name) => viewer.reveal(name));
  followTheme(() => viewer.graph.draw());
  document.addEventListener('keydown', (event) => pressAnywhere(viewer, event));
  viewer.open(VIEWS[0]);
}

start();
