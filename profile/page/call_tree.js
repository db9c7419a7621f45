// The call tree as rows that open and close, each with its total and its self.

import { wholeGraph } from './boxes.js';
import { methodLink, shareCell } from './columns.js';
import { button, element } from './dom.js';
import { memoized } from './tally.js';
/** @import { Box, Boxes } from './boxes.js' */
/** @import { Scene } from './scene.js' */
/** @import { Pair, Stacks, Tally } from './tally.js' */

/**
 * What the reader has opened or closed, by the labels of the path to it. So it outlasts a change of the selection.
 * @typedef {object} Fold
 * @property {boolean} [isOpen]
 * @property {boolean} [isAllOpen] The same for all beneath it that has no choice of its own.
 * @property {Map<number, Fold>} beneath
 *
 * @typedef {{box: Box, fold: Fold, isOpen: boolean, children: Box[]}} TreeRow
 */

/** How many rows are made at first, and with each "Show more". */
const TREE_ROWS = 1000;
/** A row with this part of the whole is open until the reader closes it. */
const HOT_PATH = 0.25;

/** @returns {Fold} */
const newFold = () => ({ beneath: new Map() });

/** The boxes that lead to a search's matches. */
const boxesAbove = memoized((/** @type {Boxes} */ boxes, /** @type {Uint8Array} */ wanted, /** @type {Stacks} */ nodes) => {
  /** @type {Set<Box>} */
  const above = new Set();
  for (const match of boxes.matching(wanted, nodes.node).boxes) {
    for (let box = match.parent; box && !above.has(box); box = box.parent) above.add(box);
  }
  return above;
});

/** The view. With "Reversed", the first level has the methods by self, and each opens to its callers. */
export class CallTreeView {
  /** @type {Scene | null} */
  #scene = null;
  #boxes = memoized((/** @type {Tally} */ tally, /** @type {boolean} */ reverse) => wholeGraph(tally, reverse, { first: 1, second: 0 }));
  #folds = newFold();
  /** The choices under which the folds were made. */
  #shape = '';
  #limit = TREE_ROWS;
  #head = element('thead');
  #body = element('tbody');
  #more = button({ class: 'link' }, () => {
    this.#limit += TREE_ROWS;
    this.#draw(null);
  }, 'Show more');

  constructor() {
    /** @type {(isAllOpen: boolean, text: string) => HTMLElement} */
    const foldAll = (isAllOpen, text) => button({ class: 'link' }, () => {
      this.#folds = { ...newFold(), isAllOpen };
      this.#draw(null);
    }, text);
    const caption = element('caption', {}, element('b', {}, 'Call tree'), foldAll(true, 'Expand all'), foldAll(false, 'Collapse all'));
    const table = element('table', {}, caption, this.#head, this.#body);
    this.element = element('section', { class: 'call-tree', 'data-table': 'tree' }, table, this.#more);
  }

  /** @param {Scene} scene */
  show(scene) {
    const { event, reverse, threads, search } = scene.state;
    const shape = JSON.stringify([event, reverse, threads, search]);
    const isNew = shape !== this.#shape;
    if (isNew) [this.#shape, this.#folds, this.#limit] = [shape, newFold(), TREE_ROWS];
    this.#scene = scene;
    const titles = [['share', 'Total'], ['amount', scene.amountTitle], ['share', 'Self'], ['amount', scene.amountTitle], ['name', reverse ? 'Method, then its callers' : 'Method']];
    this.#head.replaceChildren(element('tr', {}, ...titles.map(([kind, title]) => element('th', { scope: 'col', class: kind }, title))));
    this.#draw(null);
    if (isNew) this.#body.querySelector('.found')?.scrollIntoView({ block: 'center' });
  }

  /** @param {Box | null} focused */
  #draw(focused) {
    const scene = this.#scene;
    if (!scene) return;
    const rows = this.#rows(scene);
    this.#more.hidden = rows.length <= this.#limit;
    this.#body.replaceChildren(...rows.slice(0, this.#limit).map((row) => this.#rowOf(scene, row)));
    this.#body.rows[rows.findIndex(({ box }) => box === focused)]?.querySelector('button')?.focus({ preventScroll: true });
  }

  /**
   * The rows in sight, and one more if there are more. Siblings come heaviest first.
   * @param {Scene} scene
   */
  #rows({ tally, state, matches, matchedNodes, recording }) {
    const boxes = this.#boxes(tally, state.reverse);
    const above = matches && matchedNodes && boxesAbove(boxes, matches, matchedNodes);
    /** @param {Box} box */
    const shownUnder = (box) =>
      boxes.childrenOf(box).filter((child) => child.width >= recording.settings.minWidth / 100 || above?.has(child) || matches?.[child.label]).sort((a, b) => a.width - b.width || b.label - a.label);
    /** @type {TreeRow[]} */
    const rows = [];
    const pending = shownUnder(boxes.root).map((box) => ({ box, outer: this.#folds, inherited: this.#folds.isAllOpen, isOnlyChild: false }));
    for (let next = pending.pop(); next && rows.length <= this.#limit; next = pending.pop()) {
      const { box, outer, inherited, isOnlyChild } = next;
      const fold = outer.beneath.get(box.label) ?? newFold();
      outer.beneath.set(box.label, fold);
      const [children, isAllOpen] = [shownUnder(box), fold.isAllOpen ?? inherited];
      const isOpen = fold.isOpen ?? isAllOpen ?? (above ? above.has(box) : isOnlyChild || (!state.reverse && box.width >= HOT_PATH));
      rows.push({ box, fold, isOpen, children });
      for (const child of isOpen ? children : []) pending.push({ box: child, outer: fold, inherited: isAllOpen, isOnlyChild: children.length === 1 });
    }
    return rows;
  }

  /**
   * What ends in a box. Going towards callers, that is all of a first row and nothing of the others.
   * @param {Scene} scene
   * @param {Box} box
   * @returns {Pair}
   */
  #selfOf({ tally, state }, box) {
    if (state.reverse) return box.depth === 1 ? box : { first: 0, second: 0 };
    const callees = this.#boxes(tally, false).childrenOf(box);
    return callees.reduce((rest, callee) => ({ first: rest.first - callee.first, second: rest.second - callee.second }), /** @type {Pair} */ (box));
  }

  /**
   * @param {Scene} scene
   * @param {TreeRow} row
   */
  #rowOf(scene, { box, fold, isOpen, children }) {
    const toggle = element('button', { type: 'button', class: 'fold', 'aria-expanded': String(isOpen), 'aria-label': `Rows under ${scene.labels[box.label]}` });
    toggle.addEventListener('click', ({ shiftKey }) => {
      Object.assign(fold, shiftKey ? { ...newFold(), isAllOpen: !isOpen } : {}, { isOpen: !isOpen });
      this.#draw(box);
    });
    const name = element('td', { class: 'name' }, children.length > 0 ? toggle : element('span', { class: 'fold' }), methodLink(scene, box.label));
    name.style.setProperty('--depth', `${box.depth - 1}`);
    const figures = [box, this.#selfOf(scene, box)].flatMap((sum) => [
      element('td', { class: 'share' }, sum.second > 0 ? shareCell(scene.shares(sum)[0]) : ''),
      element('td', { class: 'amount' }, sum.second > 0 ? scene.figure(sum) : ''),
    ]);
    return element('tr', scene.matches?.[box.label] ? { class: 'found' } : {}, ...figures, name);
  }
}
