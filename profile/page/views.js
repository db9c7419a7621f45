// The views of all that is selected: a graph, and the tables.

import { appearanceOf, mixOf } from './appearance.js';
import { wholeGraph } from './boxes.js';
import { comparisonTables } from './changes.js';
import { element } from './dom.js';
import { Graph } from './graph.js';
import { spansTable } from './span_table.js';
import { tableOf } from './table.js';
import { profileTables } from './tables.js';
import { memoized } from './tally.js';
import { contrastOf } from './typical.js';
/** @import { Boxes } from './boxes.js' */
/** @import { Scene } from './scene.js' */
/** @import { Table } from './table.js' */
/** @import { Stacks, Tally } from './tally.js' */

/** So few that the next table is on the screen too. */
const TABLE_ROWS = 10;

/** @type {(boxes: Boxes, wanted: Uint8Array, nodes: Stacks) => ReturnType<Boxes['matching']>} */
const matchingBoxes = (boxes, wanted, nodes) => boxes.matching(wanted, nodes.node);

/** A graph of all that is selected, whose zoom is in the URL. */
export class WholeGraph {
  /** @type {Scene | null} */
  #scene = null;
  #side;
  #boxes = memoized((/** @type {Tally} */ tally, /** @type {boolean} */ reverse) =>
    wholeGraph(tally, reverse, mixOf(tally.whole, this.#side)),
  );
  #matching = memoized(matchingBoxes);
  #blamed = memoized(matchingBoxes);

  /**
   * @param {number} side Which side of a comparison gives the widths; 0 for one profile.
   * @param {string} [caption]
   */
  constructor(side, caption) {
    this.#side = side;
    const graph = new Graph(caption ?? 'Flame graph', {
      zoom: (box) => this.#scene?.update({ zoom: box.path().join('.') }),
      open: (box) => this.#scene?.openMethod(box.label),
    });
    this.graphs = [graph];
    this.element = element('section', { class: 'pane' }, ...(caption ? [element('h2', {}, caption)] : []), graph.element);
  }

  /** @param {Scene} scene */
  zoomed({ tally, state }) {
    return this.#boxes(tally, state.reverse).find(state.zoom === '' ? [] : state.zoom.split('.').map(Number));
  }

  /** @param {Scene} scene */
  show(scene) {
    this.#scene = scene;
    const [boxes, zoomed] = [this.#boxes(scene.tally, scene.state.reverse), this.zoomed(scene)];
    const look = appearanceOf(scene, boxes, this.#side, scene.state.icicle, zoomed, contrastOf(scene));
    // A finding's method may lie beyond a hundred frames of a server.
    const { blamed, blamedNodes } = scene;
    const widest = blamed && blamedNodes && this.#blamed(boxes, blamed, blamedNodes).boxes.at(0);
    this.graphs[0].show(boxes, widest ? { ...look, firstRow: widest.depth } : look, zoomed);
  }

  /**
   * The boxes that the search matches, from the widest to the narrowest.
   * @param {Scene} scene
   */
  matching({ tally, state, matches, matchedNodes }) {
    return matches && matchedNodes ? this.#matching(this.#boxes(tally, state.reverse), matches, matchedNodes) : { boxes: [], isAll: true };
  }
}

/**
 * Every table, with the rows that the search matches.
 * @param {Scene} scene
 */
export function tablesView(scene) {
  /** @type {Table<any>[]} */
  const all = scene.comparison ? comparisonTables(scene, scene.comparison) : [spansTable(scene, scene.state.search), ...profileTables(scene)];
  const tables = all.filter(({ rows }) => rows.length > 0);
  if (tables.length === 0) return [element('p', { class: 'faint' }, 'No row matches the search.')];
  const sorting = { by: scene.state.sort, choose: (/** @type {string} */ sort) => scene.update({ sort }) };
  const verdict = scene.comparison?.changes.length === 0 ? [element('p', { class: 'verdict' }, scene.comparison.summary)] : [];
  return [...verdict, ...tables.map((table) => tableOf(table, TABLE_ROWS, sorting))];
}
