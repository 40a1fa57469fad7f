// The menus and chips that choose samples and frames. Each is set from the address, and changes only that.
import { actionButton, byId, fillMenu, showLabelled } from '../dom.js';
import { GEM, NO_VALUE } from '../model/selection.js';
import { shareText } from '../words.js';

const IDLE = 'idle';
const MOST_VALUES = 300; // in a menu; the table of groups has them all

// These come first in the menus, in this order.
const USUAL_KEYS = ['trace endpoint', 'allocation class', 'activity', 'state', 'thread name', 'process name'];

export class Controls {
  /** @param {import('../viewer.js').Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    this.selection = viewer.selection;
    /** @type {(id: string, changed: (value: string) => void) => HTMLSelectElement} */
    const menu = (id, changed) => {
      const made = byId(id, HTMLSelectElement);
      made.setAttribute('autocomplete', 'off'); // or the browser restores a choice after Back, without its effect
      made.addEventListener('change', () => changed(made.value));
      return made;
    };
    this.typeMenu = menu('type', (type) => viewer.go({ type }));
    this.stacksMenu = menu('stacks', (stacks) => viewer.go({ stacks, zoom: null, method: null }));
    this.widthMenu = menu('widths', (widths) => viewer.go({ widths }));
    this.groupMenu = menu('group', (group) => viewer.go({ group, zoom: null }));
    this.keyMenu = menu('label', (label) => viewer.go({ label }, true));
    this.valueMenu = menu('value', (value) => viewer.go(
      { [`only.${this.keyMenu.value}`]: value ? [value.slice(1)] : null, [`not.${this.keyMenu.value}`]: null }));
    this.foldBox = byId('fold', HTMLInputElement);
    this.foldBox.addEventListener('change', () => viewer.fold(this.foldBox.checked));
    this.idleBox = byId('busy', HTMLInputElement);
    this.idleBox.addEventListener('change', () => {
      const others = this.selection.address.all('not.activity').filter((activity) => activity !== IDLE);
      viewer.go({ 'not.activity': this.idleBox.checked ? [...others, IDLE] : others });
    });
  }

  /** @returns {boolean} some of the chosen samples are of idle threads */
  hasIdle() {
    const { rows, row } = this.selection.samples();
    const activities = this.selection.stacks().labels.values('activity');
    return activities.includes(IDLE) && row.some((each) => activities[rows.set[each]] === IDLE);
  }

  /**
   * @param {string} chosen
   * @returns {string[]} the labels of this type, and that one
   */
  keys(chosen) {
    const place = (/** @type {string} */ key) => (USUAL_KEYS.indexOf(key) + 1 || USUAL_KEYS.length + 1);
    return [...new Set([...this.selection.keys(), chosen])].filter((key) => key && key !== GEM)
      .sort((a, b) => place(a) - place(b) || (a < b ? -1 : 1));
  }

  /** @returns {string} by which the table of groups goes */
  groupKey() {
    return this.selection.address.get('group') || this.keys('')[0] || GEM;
  }

  /** @param {string} view */
  show(view) {
    const { selection } = this;
    const { address, data, comparing } = selection;
    fillMenu(this.typeMenu, data.types.map(({ name }) => [name, name === 'timeline' ? 'timeline (GC pauses)' : name]),
      selection.type().name);
    showLabelled(this.typeMenu, !comparing);
    this.stacksMenu.value = selection.ofFiles() ? 'requires' : '';
    showLabelled(this.stacksMenu, data.requires !== null);
    this.widthMenu.value = ['new', 'base'].includes(address.get('widths')) ? address.get('widths') : '';
    showLabelled(this.widthMenu, comparing);
    const groups = [...this.keys(address.get('group')), ...data.ofHolders ? [] : [GEM]];
    if (view !== 'groups') groups.unshift('');
    fillMenu(this.groupMenu, groups.map((key) => [key, key || 'nothing']),
      view === 'groups' ? this.groupKey() : address.get('group'));
    this.foldBox.checked = selection.hiding().app;
    showLabelled(this.foldBox, selection.foldable());
    this.idleBox.checked = address.all('not.activity').includes(IDLE);
    showLabelled(this.idleBox, this.idleBox.checked || this.hasIdle());
    this.showFilterMenus();
    this.showChips();
  }

  /** In a comparison, a value that one side lacks cannot be chosen: all under it would seem new, or gone. */
  showFilterMenus() {
    const { address, comparing } = this.selection;
    const keys = this.keys(address.get('label'));
    const key = address.get('label') || keys[0];
    showLabelled(this.keyMenu, keys.length > 0);
    if (keys.length === 0) return;
    fillMenu(this.keyMenu, keys.map((each) => [each, each]), key);
    const groups = this.selection.groups(key);
    const whole = groups.reduce((sum, { value }) => sum + value, 0);
    const chosen = address.all(`only.${key}`);
    const listed = groups.filter(({ name }, place) => place < MOST_VALUES || name === chosen[0]);
    const lacking = (/** @type {typeof groups[number]} */ { value, base }) => (
      !comparing || (value && base) ? '' : `only in the ${value ? 'new side' : 'base'}`);
    /** @type {[string, string][]} */
    const options = listed.map((group) => (
      [`=${group.name}`, `${group.name || NO_VALUE} · ${lacking(group) || shareText(group.value, whole)}`]));
    const several = chosen.length > 1 || address.all(`not.${key}`).length > 0 ||
      (chosen.length === 1 && !listed.some(({ name }) => name === chosen[0]));
    if (several) options.push(['*', 'some']);
    fillMenu(this.valueMenu, [['', 'all'], ...options], several ? '*' : chosen.length > 0 ? `=${chosen[0]}` : '');
    [...this.valueMenu.options].slice(1).forEach((option, index) => {
      option.disabled = !listed[index] || lacking(listed[index]) !== '';
    });
    this.valueMenu.classList.toggle('chosen', this.valueMenu.value !== '');
  }

  showChips() {
    const { viewer, selection } = this;
    const { address } = selection;
    const chip = (/** @type {string} */ text, /** @type {() => void} */ remove) => (
      Object.assign(actionButton(text, `Remove: ${text}`, remove), { className: 'chip' }));
    const own = address.conditions().filter(({ key, values, wanted }) => ( // that one has a checkbox
      wanted || key !== 'activity' || values.join() !== IDLE));
    const chips = own.map(({ key, values, wanted }) => chip(
      `${key} ${wanted ? '=' : '≠'} ${values.map((value) => value || NO_VALUE).join(', ')}`,
      () => viewer.go({ [`${wanted ? 'only' : 'not'}.${key}`]: null })));
    const span = selection.askedSpan();
    if (span) {
      const times = `${span[0] / 1e9}s to ${span[1] < Infinity ? `${span[1] / 1e9}s` : 'the end'}`;
      chips.push(chip(selection.hasTimes() ? times : `${times}: not applied, as ${selection.type().name} has no times`,
        () => viewer.go({ since: null, until: null })));
    }
    for (const [name, words] of [['hide', 'hidden'], ['hidegem', 'hidden gem']]) {
      chips.push(...address.all(name).map((value) => chip(`${words}: ${value}`,
        () => viewer.reshape({ [name]: address.all(name).filter((other) => other !== value) }))));
    }
    if (selection.inverted() && selection.method()) {
      chips.push(chip(`all paths to ${address.get('method')}`, () => viewer.go({ method: null, zoom: null })));
    }
    byId('chips', HTMLElement).replaceChildren(...chips);
  }
}
