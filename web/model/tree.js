// The chosen samples' stacks as they are shown: without hidden frames, and under their groups. Node 0 is the root, and
// a node comes after its parent, so a sum over the tree is one loop. Nothing recurses, since a stack may be deeper than
// JavaScript's own. Siblings may have the same frame.
import { HIDDEN_SITE } from './stacks.js';

/**
 * @typedef {{app: boolean, names: string[], gems: string[]}} Hiding
 * @typedef {{site: number, samples: number[]}} Group
 */

const SITE_HIDDEN = 0;
const SITE_AS_LEAF = 1;
const SITE_SHOWN = 2;

/**
 * @param {import('./stacks.js').Stacks} stacks
 * @param {Hiding} hiding
 * @returns {Uint8Array} by site
 */
function visibilityOf({ sites, frames, lines, packed }, { app, names, gems }) {
  const visibility = new Uint8Array(sites.length);
  sites.forEach(({ frame, line }, site) => {
    const hidden = names.includes(frames[frame].name) || gems.includes(packed.files[lines[line].file][1]);
    visibility[site] = hidden ? SITE_HIDDEN : app && !frames[frame].keptByApp ? SITE_AS_LEAF : SITE_SHOWN;
  });
  return visibility;
}

export class Tree {
  /**
   * @param {import('./stacks.js').Stacks} stacks
   * @param {import('./samples.js').Samples} samples
   * @param {Hiding} hiding
   * @param {Group[] | null} groups
   */
  constructor(stacks, samples, hiding, groups) {
    this.stacks = stacks;
    this.samples = samples;
    this.hiding = hiding;
    this.frameOfSite = Uint32Array.from(stacks.sites.map(({ frame }) => frame));
    this.size = 1;
    this.parent = new Uint32Array(stacks.parent.length + samples.row.length);
    this.site = new Uint32Array(this.parent.length);
    this.leaf = new Uint32Array(samples.row.length); // by sample
    const visibility = visibilityOf(stacks, hiding);
    const copies = new Uint32Array(stacks.parent.length);
    if (!groups) this.addStacks(this.leaf.map((_, sample) => sample), 0, visibility, copies);
    for (const { site, samples: members } of groups || []) {
      this.addStacks(Uint32Array.from(members), this.add(0, site), visibility, copies);
    }
    this.firstChild = new Uint32Array(this.size); // in these two, 0 is none
    this.nextSibling = new Uint32Array(this.size);
    this.link();
  }

  /**
   * @param {number} parent
   * @param {number} site
   * @returns {number}
   */
  add(parent, site) {
    if (this.size === this.parent.length) {
      const [parents, sites] = [this.parent, this.site];
      (this.parent = new Uint32Array(2 * this.size)).set(parents);
      (this.site = new Uint32Array(2 * this.size)).set(sites);
    }
    this.parent[this.size] = parent;
    this.site[this.size] = site;
    return this.size++;
  }

  /**
   * @param {Uint32Array} members samples
   * @param {number} root
   * @param {Uint8Array} visibility
   * @param {Uint32Array} copies for each of the profile's nodes, 1 + the last node here that stood for it
   */
  addStacks(members, root, visibility, copies) {
    const { parent, site } = this.stacks;
    const { row, rows } = this.samples;
    const leaves = this.hiding.app ? rows.appLeaf : rows.node;
    const waiting = [0];
    for (let member = 0; member < members.length; member++) {
      const leaf = leaves[row[members[member]]];
      let count = 0;
      let node = leaf;
      for (; node && copies[node] <= root; node = parent[node]) waiting[count++] = node;
      let at = node ? copies[node] - 1 : root;
      while (count > 0) {
        node = waiting[--count];
        if (visibility[site[node]] === SITE_SHOWN) at = this.add(at, site[node]);
        copies[node] = at + 1;
      }
      if (leaf && visibility[site[leaf]] === SITE_AS_LEAF) at = this.add(at, site[leaf]);
      this.leaf[members[member]] = leaf && at === root ? this.add(root, HIDDEN_SITE) : at;
    }
  }

  link() {
    const { parent, firstChild, nextSibling } = this;
    for (let node = this.size - 1; node > 0; node--) {
      nextSibling[node] = firstChild[parent[node]];
      firstChild[parent[node]] = node;
    }
  }

  /**
   * @param {number} node
   * @returns {number}
   */
  frame(node) {
    return this.frameOfSite[this.site[node]];
  }

  /**
   * @param {number} node
   * @returns {number[]} the frames from below the root down to it
   */
  framesTo(node) {
    const frames = [];
    for (let at = node; at; at = this.parent[at]) frames.push(this.frame(at));
    return frames.reverse();
  }

  /**
   * @param {ArrayLike<number | boolean>} wanted by site
   * @returns {Uint32Array} for each node, the nearest of itself and its ancestors that has such a site, or 0
   */
  nearest(wanted) {
    const { parent, site } = this;
    const found = new Uint32Array(this.size);
    for (let node = 1; node < found.length; node++) found[node] = wanted[site[node]] ? node : found[parent[node]];
    return found;
  }
}
