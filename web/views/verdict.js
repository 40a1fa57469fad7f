// What the gate decided, in the words of its other formats.
import { byId, element, linkButton } from '../dom.js';

/**
 * @param {import('../model/data.js').Verdict} verdict
 * @param {(name: string) => void} reveal shows a method in the graph
 */
export function showVerdict({ outcome, headline, method, rows, omitted }, reveal) {
  const heading = element('tr', '', element('th', '', 'Method'),
    ...['Base', 'New', 'Change', 'Noise'].map((title) => element('th', `number ${title.toLowerCase()}`, title)),
    element('th', 'place', 'Finding'));
  const body = rows.map((row) => element('tr', '',
    element('td', 'name', row.total ? row.name : linkButton(row.name, () => reveal(row.name))),
    element('td', 'number base', row.base),
    element('td', 'number', row.new),
    element('td', `number ${row.trend}`, row.change),
    element('td', 'number quiet noise', `±${row.noise}`),
    element('td', `place ${row.trend}`, row.finding)));

  const findings = byId('findings', HTMLElement);
  findings.append(element('table', '', element('thead', '', heading), element('tbody', '', ...body)));
  findings.hidden = rows.length === 0;
  byId('headline', HTMLElement).textContent = headline;
  byId('method', HTMLElement).textContent = omitted > 0 ? `${omitted} more regressed with these. ${method}` : method;
  Object.assign(byId('verdict', HTMLElement), { className: outcome, hidden: false });
}
