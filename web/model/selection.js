// All that an address means for a profile. Each part is worked out when it is asked for, and kept until what it depends
// on changes.
import { flameRoot, invertedRoot } from './branches.js';
import { chooseSamples, haveTimes, sumByName } from './samples.js';
import { parseQuery } from './search.js';
import { Stacks } from './stacks.js';
import { Tree } from './tree.js';
import { Weights } from './weights.js';

export const GEM = 'gem';
export const NO_VALUE = '(none)';
const MOST_GROUPS = 30; // in a graph; the rest share a frame

/** @type {Map<string, import('./branches.js').Measure>} */
const MEASURES = new Map([['new', ({ value }) => value], ['base', ({ base }) => base]]);

export class Selection {
  /**
   * @param {import('./data.js').PageData} data
   * @param {import('../address.js').Address} address
   */
  constructor(data, address) {
    this.data = data;
    this.address = address;
    this.comparing = data.verdict !== null;
    /** @type {Map<string, {key: string, value: any}>} */
    this.kept = new Map();
    /** @type {Map<string, number>} the place of each method that changed beyond noise */
    this.changes = new Map(data.verdict ? data.verdict.changes.map(({ name }, place) => [name, place]) : []);
  }

  /**
   * @template T
   * @param {string} name
   * @param {unknown[]} inputs
   * @param {() => T} make
   * @returns {T}
   */
  keep(name, inputs, make) {
    const key = JSON.stringify(inputs);
    const kept = this.kept.get(name);
    if (kept && kept.key === key) return kept.value;
    const value = make();
    this.kept.set(name, { key, value });
    return value;
  }

  /** @returns {boolean} */
  ofFiles() {
    return this.address.get('stacks') === 'requires' && this.data.requires !== null;
  }

  /** @returns {Stacks} */
  stacks() {
    const { stacks, requires } = this.data;
    const files = this.ofFiles() && requires;
    return this.keep(files ? 'requires' : 'stacks', [], () => new Stacks(files || stacks));
  }

  /** @returns {number} */
  typeNumber() {
    const named = this.data.types.findIndex(({ name }) => name === this.address.get('type'));
    return named < 0 ? this.data.type : named;
  }

  /** @returns {import('./data.js').Type} */
  type() {
    return this.data.types[this.typeNumber()];
  }

  /** @returns {import('./stacks.js').Rows} */
  rows() {
    return this.stacks().rows(this.typeNumber());
  }

  /** @returns {string[]} the labels that samples of this type have */
  keys() {
    return this.keep('keys', [this.ofFiles(), this.typeNumber()], () => this.stacks().labels.keysOf(this.rows().set));
  }

  /** @returns {boolean} */
  hasTimes() {
    return this.keep('times', [this.typeNumber()], () => !this.type().held && haveTimes(this.stacks(), this.rows()));
  }

  /** @returns {import('./samples.js').Span | null} that the address gives, in seconds */
  askedSpan() {
    const [since, until] = ['since', 'until'].map((name) => Math.round(parseFloat(this.address.get(name)) * 1e9));
    /** @type {import('./samples.js').Span} */
    const span = [since || 0, Number.isFinite(until) ? until : Infinity];
    return (span[0] > 0 || span[1] < Infinity) && span[0] < span[1] ? span : null;
  }

  /**
   * @param {string} [ignored] the key of a label whose own filters are not to count
   * @returns {Parameters<typeof chooseSamples>[2]}
   */
  filters(ignored) {
    const conditions = this.address.conditions().filter(({ key }) => key !== ignored);
    return { conditions, span: this.hasTimes() ? this.askedSpan() : null, lasting: this.type().name === 'wall-time' };
  }

  /** @returns {unknown[]} all that samples() depends on */
  sampleInputs() {
    return [this.ofFiles(), this.typeNumber(), this.filters()];
  }

  /** @returns {import('./samples.js').Samples} */
  samples() {
    return this.keep('samples', this.sampleInputs(), () => chooseSamples(this.stacks(), this.rows(), this.filters()));
  }

  /** @returns {boolean} */
  foldable() {
    return this.stacks().foldable && !this.data.ofHolders;
  }

  /** @returns {boolean} a comparison starts unfolded if a change starts in a library */
  foldsAtFirst() {
    const { verdict } = this.data;
    const stacks = this.stacks();
    return this.keep('folds', [], () => !verdict || verdict.changes.every(({ name, origin }) => (
      !origin || stacks.frames[stacks.frameNamed(name)].keptByApp)));
  }

  /** @returns {import('./tree.js').Hiding} */
  hiding() {
    const app = this.address.get('app');
    return {
      app: this.foldable() && (app ? app !== '0' : this.foldsAtFirst()),
      names: this.address.all('hide'),
      gems: this.address.all('hidegem').filter(Boolean),
    };
  }

  /**
   * @param {string} key of a label, or GEM
   * @param {import('./samples.js').Samples} samples for GEM, those of samples()
   * @returns {(sample: number) => string}
   */
  namer(key, samples) {
    const stacks = this.stacks();
    if (key !== GEM) {
      const values = stacks.labels.values(key);
      return (sample) => values[samples.rows.set[samples.row[sample]]];
    }
    const tree = new Tree(stacks, samples, this.hiding(), null);
    const nearest = tree.nearest(stacks.sites.map(({ frame }) => stacks.frames[frame].gemGroup !== ''));
    return (sample) => stacks.frames[tree.frame(nearest[tree.leaf[sample]])].gemGroup || '(ruby)';
  }

  /**
   * @param {string} key
   * @returns {ReturnType<typeof sumByName>} of what the other labels' filters leave
   */
  groups(key) {
    const filters = this.filters(key);
    return this.keep('groups', [key, this.ofFiles(), this.typeNumber(), filters, key === GEM && this.hiding()], () => {
      const samples = chooseSamples(this.stacks(), this.rows(), filters);
      return sumByName(samples, this.namer(key, samples));
    });
  }

  /**
   * @param {string} value
   * @returns {string} the name of its group's frame
   */
  groupName(value) {
    const key = this.address.get('group');
    return `${value || NO_VALUE} · ${key}`;
  }

  /** @returns {import('./tree.js').Group[] | null} */
  roots() {
    const key = this.address.get('group');
    if (!key) return null;
    const samples = this.samples();
    const nameOf = this.namer(key, samples);
    const names = sumByName(samples, nameOf).map(({ name }) => name);
    const groupOf = (/** @type {string} */ name) => (
      { site: this.stacks().groupSite(this.groupName(name)), samples: /** @type {number[]} */ ([]) });
    const groups = new Map(names.slice(0, MOST_GROUPS).map((name) => [name, groupOf(name)]));
    const others = groupOf(`${names.length - groups.size} others`);
    samples.row.forEach((_, sample) => (groups.get(nameOf(sample)) || others).samples.push(sample));
    return [...groups.values(), others].filter((group) => group.samples.length > 0);
  }

  /** @returns {unknown[]} all that weights() depends on */
  treeInputs() {
    return [this.sampleInputs(), this.hiding(), this.address.get('group')];
  }

  /** @returns {Weights} */
  weights() {
    return this.keep('weights', this.treeInputs(), () => (
      new Weights(new Tree(this.stacks(), this.samples(), this.hiding(), this.roots()), this.samples().quantities)));
  }

  /** @returns {number} the chosen frame, or 0 */
  method() {
    return this.stacks().frameNamed(this.address.get('method'));
  }

  /** @returns {boolean} the graph that is or was last shown, and so the zoom, is the inverted one */
  inverted() {
    const view = this.address.get('view');
    return view === 'inverted' || (view !== 'flame' && this.address.get('from') === 'inverted');
  }

  /** @returns {import('./branches.js').Branch} */
  root() {
    const [inverted, widths] = [this.inverted(), this.address.get('widths')];
    return this.keep('root', [this.treeInputs(), widths, inverted && this.method()], () => {
      // With both sides, what is new and what is gone each have a width.
      const scale = { weights: this.weights(), measure: MEASURES.get(widths) || (({ value, base }) => value + base) };
      return inverted ? invertedRoot(scale, this.method()) : flameRoot(scale);
    });
  }

  /** @returns {import('./branches.js').Branch} */
  focus() {
    return this.root().follow(this.address.get('zoom'));
  }

  /** @returns {Weights} of the samples in the zoom */
  zoomed() {
    const focus = this.focus();
    return focus.depth === 0 ? this.weights() : this.weights().within(focus.source);
  }

  /** @returns {Uint8Array | null} by frame, as parseQuery gives it; null if there is no valid search */
  matches() {
    const query = this.address.get('search');
    const { frames } = this.stacks();
    return this.keep('matches', [query, this.ofFiles(), frames.length], () => {
      const matcher = parseQuery(query);
      return matcher && Uint8Array.from(frames.map(({ name, file }, frame) => (frame > 0 ? matcher(name, file) : 0)));
    });
  }
}
