// Where the boxes of a zoomed tree go. Rows are laid out as the scrolling nears them, and hold only what is wide
// enough to see, so the work follows the size of the window and not that of the profile.

/**
 * @typedef {import('../model/branches.js').Branch} Branch
 *
 * @typedef {object} Box
 * @property {Branch} branch
 * @property {number} row
 * @property {number} left
 * @property {number} width
 */

const NARROWEST_PX = 1.5;
const NARROWEST_OPENED_PX = 30; // of the members of a crowd that has been opened
const CROWDS_IN_A_CROWD = 12;

export class Layout {
  /**
   * @param {Branch} focus fills the width, as do its ancestors above it
   * @param {number} width
   */
  constructor(focus, width) {
    this.focus = focus;
    this.scale = width / focus.size;
    /** @type {Box[][]} */
    this.rows = focus.lineage().map((branch, row) => [{ branch, row, left: 0, width }]);
    this.complete = false;
  }

  /** @param {number} rowCount */
  extend(rowCount) {
    while (!this.complete && this.rows.length < rowCount) {
      /** @type {Box[]} */
      const boxes = [];
      for (const box of this.rows[this.rows.length - 1]) {
        if (!box.branch.isCrowd || box.branch === this.focus) this.addChildren(box, boxes);
      }
      if (boxes.length > 0) this.rows.push(boxes);
      else this.complete = true;
    }
  }

  /**
   * @param {Box} parent
   * @param {Box[]} boxes
   */
  addChildren(parent, boxes) {
    const children = parent.branch.children();
    const row = parent.row + 1;
    const opened = parent.branch.isCrowd;
    let { left } = parent;
    const add = (/** @type {Branch} */ branch) => {
      const width = branch.size * this.scale;
      if (width >= NARROWEST_PX) boxes.push({ branch, row, left, width });
      left += width;
    };
    const narrowest = opened ? NARROWEST_OPENED_PX : NARROWEST_PX;
    let from = 0;
    for (; from < children.length && children[from].size * this.scale >= narrowest; from++) add(children[from]);
    // An opened crowd is divided, so that a few more steps reach any member.
    const most = Math.ceil((children.length - from) / (opened ? CROWDS_IN_A_CROWD : 1));
    for (; from < children.length; from += most) {
      const to = Math.min(from + most, children.length);
      add(to - from === 1 ? children[from] : parent.branch.crowd(from, to));
    }
  }

  /**
   * @param {number} row
   * @param {number} x
   * @returns {Box | undefined}
   */
  boxAt(row, x) {
    this.extend(row + 1);
    return (this.rows[row] || []).find((box) => x >= box.left && x < box.left + box.width);
  }

  /**
   * @param {Box} box
   * @param {string} key an arrow's
   * @returns {Box | undefined}
   */
  neighbour(box, key) {
    if (key === 'ArrowUp') return this.boxAt(box.row - 1, box.left + box.width / 2);
    if (key === 'ArrowDown') return this.boxAt(box.row + 1, box.left + NARROWEST_PX / 2);
    const row = this.rows[box.row];
    return row[row.indexOf(box) + (key === 'ArrowLeft' ? -1 : 1)];
  }
}
