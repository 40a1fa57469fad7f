// The first screen: what the program found in the whole profile, each a link into the graph.
import { element, linkButton } from '../dom.js';
import { legendOf } from '../graph/legend.js';

/** @typedef {import('../model/data.js').Finding} Finding */

const SECTION_TITLES = {
  problems: 'Findings',
  holders: 'Who holds the heap',
  endpoints: 'Endpoints and jobs',
  lines: 'The app\'s dearest lines, by CPU time with the libraries that they call',
  retained: 'The lines that made what is still alive',
  growth: 'The lines that made the RSS grow',
  copied: 'The lines that broke copy-on-write after a fork',
  methods: 'Hottest methods',
};

const PART_NAMES = { running: 'CPU', collecting: 'GC', gvl: 'GVL', database: 'Database', resting: 'Other waits' };

/**
 * @param {Finding} finding
 * @param {number} largest fraction in its section
 * @returns {HTMLElement}
 */
function barOf({ figure, parts }, largest) {
  const names = Object.entries(PART_NAMES);
  const bar = element('span', 'bar', ...(parts || [1]).map((part, index) => {
    const piece = element('span', '');
    Object.assign(piece.style, { width: `${100 * part}%`, background: `var(--${parts ? names[index][0] : 'app'})` });
    return piece;
  }));
  bar.style.width = `${100 * (figure ? figure.fraction : 0) / largest}%`;
  if (parts) bar.title = parts.map((part, index) => `${names[index][1]} ${Math.round(100 * part)}%`).join(', ');
  bar.setAttribute('role', 'img');
  return bar;
}

/**
 * @param {Finding} finding
 * @param {number} largest
 * @param {(link: import('../model/data.js').Link) => void} follow
 * @returns {HTMLElement}
 */
function findingRow(finding, largest, follow) {
  const { text: [title, ...details], figure, link, section } = finding;
  const button = linkButton(title, () => follow(link));
  const kind = section === 'problems' ? title.indexOf(':') + 1 : 0;
  button.replaceChildren(element('strong', '', title.slice(0, kind)), title.slice(kind));
  const name = element('td', 'name', button,
    ...details.filter(Boolean).map((detail) => element('span', 'quiet at', detail.trim())));
  if (!figure) return element('tr', '', name);
  return element('tr', '', name,
    element('td', 'number wide', figure.amount, element('span', 'quiet', ` ${figure.margin}`)),
    element('td', 'number percent', figure.share), element('td', 'bars', barOf(finding, largest)));
}

/**
 * @param {import('../model/data.js').Overview} overview
 * @param {(link: import('../model/data.js').Link) => void} follow
 * @returns {HTMLElement}
 */
export function overviewOf({ totals, findings }, follow) {
  const sections = Object.entries(SECTION_TITLES).flatMap(([id, title]) => {
    const own = findings.filter(({ section }) => section === id);
    const largest = Math.max(...own.map(({ figure }) => (figure ? figure.fraction : 0)));
    const legend = id === 'endpoints' ? [element('span', 'legend', ...legendOf(PART_NAMES))] : [];
    const card = element('section', 'card', element('div', 'title', element('h2', '', title), ...legend),
      element('table', '', element('tbody', '', ...own.map((finding) => findingRow(finding, largest, follow)))));
    return own.length > 0 ? [Object.assign(card, { id: `found-${id}` })] : [];
  });
  return element('div', 'overview', ...totals.map((line) => element('p', 'note', line)),
    element('div', 'cards', ...sections));
}
