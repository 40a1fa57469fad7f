// What the colours mean.
import { byId, element, swatch } from '../dom.js';
import { sumByName } from '../model/samples.js';
import { KIND_NAMES, shareText } from '../words.js';

const CHANGE_COLOURS = { grew: 'Grew, or is new', same: 'Within noise', shrank: 'Shrank, or is gone' };
const HOLDER_COLOURS = { app: 'Root or key', gem: 'Instance variable', core: 'Element', other: 'The VM, or a group' };

/**
 * @param {Record<string, string>} names by colour
 * @returns {HTMLElement[]}
 */
export function legendOf(names) {
  return Object.entries(names).map(([colour, name]) => element('span', '', swatch(colour), name));
}

/** @param {import('../model/selection.js').Selection} selection */
export function showLegend(selection) {
  const legend = byId('legend', HTMLElement);
  if (selection.comparing || selection.data.ofHolders) {
    legend.replaceChildren(...legendOf(selection.comparing ? CHANGE_COLOURS : HOLDER_COLOURS));
    return;
  }
  const { tree } = selection.weights();
  const sums = selection.keep('legend', selection.treeInputs(), () => (
    sumByName(tree.samples, (sample) => tree.stacks.frames[tree.frame(tree.leaf[sample])].kind)));
  const whole = sums.reduce((sum, { value }) => sum + value, 0);
  legend.replaceChildren(...Object.entries(KIND_NAMES).map(([kind, title]) => {
    const { value } = sums.find(({ name }) => name === kind) || { value: 0 };
    return element('span', '', swatch(kind), `${title} `, element('span', 'quiet', shareText(value, whole)));
  }));
  legend.title = 'The share of the samples that end in each kind of code';
}
