// The views that the tabs choose between: graphs, the table of methods, and one method.

import { methodGraphs, wholeGraph } from './boxes.js';
import { element } from './dom.js';
import { percent } from './format.js';
import { Graph } from './graph.js';
import { BOTH_SIDES, appearanceOf, mixOf } from './appearance.js';
import { memoized } from './scene.js';
import { methodLink, shareColumns, tableOf } from './table.js';
import { costsBy, effectiveSamples, outermost, pairAt } from './tally.js';
/** @import { Box, Boxes } from './boxes.js' */
/** @import { Scene } from './scene.js' */
/** @import { Column } from './table.js' */
/** @import { Tally } from './tally.js' */

const [METHOD_ROWS, NEIGHBOUR_ROWS] = [200, 8];
/** A search steps through the matches that have at least this part of the graph. */
const NARROWEST_MATCH = 1 / 5000;

/** A graph of all that is selected, whose zoom is in the URL. */
export class WholeGraph {
  /** @type {Scene | null} */
  #scene = null;
  #side;
  #boxes = memoized((/** @type {Tally} */ tally, /** @type {boolean} */ reverse) =>
    wholeGraph(tally, reverse, mixOf(tally.whole, this.#side)),
  );
  #graph;

  /**
   * @param {number} side Which side of a comparison gives the widths; 0 for one profile.
   * @param {string} [caption]
   */
  constructor(side, caption) {
    this.#side = side;
    this.#graph = new Graph(caption ?? 'Flame graph', {
      zoom: (box) => this.#scene?.update({ zoom: box.path().join('.') }),
      open: (box) => this.#scene?.openMethod(box.label),
    });
    this.element = element('section', { class: 'pane' }, ...(caption ? [element('h2', {}, caption)] : []), this.#graph.element);
  }

  /** @param {Scene} scene */
  zoomed({ tally, state }) {
    return this.#boxes(tally, state.reverse).find(state.zoom === '' ? [] : state.zoom.split('.').map(Number));
  }

  /** @param {Scene} scene */
  show(scene) {
    this.#scene = scene;
    const boxes = this.#boxes(scene.tally, scene.state.reverse);
    this.#graph.show(boxes, appearanceOf(scene, boxes, this.#side, scene.state.icicle), this.zoomed(scene));
  }

  /**
   * Zooms to the next match of the search, from the widest to the narrowest.
   * @param {Scene} scene
   * @param {1 | -1} step
   */
  zoomToMatch(scene, step) {
    /** @type {Box[]} */
    const found = [];
    const narrowest = Math.max(NARROWEST_MATCH, scene.recording.settings.minWidth / 100);
    this.#boxes(scene.tally, scene.state.reverse).walk({ left: 0, right: 1, narrowest }, (box) => {
      if (scene.matches?.[box.label]) found.push(box);
      return found.at(-1) !== box;
    });
    found.sort((a, b) => b.width - a.width);
    const current = found.indexOf(this.zoomed(scene));
    const next = found.at(current < 0 ? Math.min(step, 0) : (current + step) % found.length);
    if (next) scene.update({ zoom: next.path().join('.') });
  }
}

/**
 * The table of every method, or of those that the search matches.
 * @param {Scene} scene
 */
export function methodsTable(scene) {
  const { self, total } = scene.costs;
  const rows = [...scene.labels.keys()].filter(
    (label) => total.first[label] + total.second[label] > 0 && scene.matches?.[label] !== 0,
  );
  rows.sort((a, b) => total.first[b] - total.first[a]);
  /** @type {Column<number>[][]} */
  const [selfColumns, totalColumns] = [
    shareColumns(scene, 'Self', (label) => pairAt(self, label), (label) => Boolean(scene.changes.get(label)?.own.significant)),
    shareColumns(scene, 'Total', (label) => pairAt(total, label), (label) => Boolean(scene.changes.get(label)?.total.significant)),
  ];
  if (!scene.comparison) {
    const samples = effectiveSamples(scene.tally);
    /** @param {number} label */
    const error = (label) => {
      const [share] = scene.shares(pairAt(self, label));
      return share > 0 ? `±${(196 * Math.sqrt((share * (1 - share)) / samples)).toFixed(1)}` : '';
    };
    const kind = 'number optional faint';
    selfColumns.push({ title: 'Error', kind, cell: error });
    selfColumns.push({ title: 'Self amount', kind, cell: (label) => scene.amount(pairAt(self, label)) });
    totalColumns.push({ title: 'Total amount', kind, cell: (label) => scene.amount(pairAt(total, label)) });
  }
  /** @type {Column<number>} */
  const name = { id: 'name', title: 'Method', kind: 'name', cell: (label) => methodLink(scene, label), rank: (label) => -label };
  const caption = `${rows.length === 0 ? 'No methods' : 'Methods'}${scene.matches ? ' that match the search' : ''}`;
  const sorting = { by: scene.state.sort || 'self', choose: (/** @type {string} */ sort) => scene.update({ sort }) };
  return tableOf(caption, [...selfColumns, ...totalColumns, name], rows, METHOD_ROWS, sorting);
}

/**
 * A method's graphs, and its costs by source line.
 * @param {Tally} tally
 * @param {number} label
 */
function examine(tally, label) {
  const { frames, settings } = tally.recording;
  const wanted = new Uint8Array(settings.labels.length);
  wanted[label] = 1;
  const mix = mixOf(tally.whole, settings.comparison ? BOTH_SIDES : 0);
  const lines = [...new Set(frames.line.filter((line, frame) => line > 0 && frames.label[frame] === label))];
  const groups = frames.label.map((other, frame) => (other === label ? lines.indexOf(frames.line[frame]) : -1));
  const { self, total } = costsBy(tally, groups, lines.length);
  return {
    ...methodGraphs(tally, label, outermost(tally, wanted), mix),
    file: frames.file[frames.label.indexOf(label)] ?? '',
    lines: lines
      .map((line, at) => ({ line, self: pairAt(self, at), total: pairAt(total, at) }))
      .filter((row) => row.total.first + row.total.second > 0)
      .sort((a, b) => b.self.first - a.self.first || b.total.first - a.total.first),
  };
}

/** A method between its callers and its callees, with its hot lines. */
export class MethodView {
  /** @type {Scene | null} */
  #scene = null;
  #examine = memoized(examine);
  #tables = element('div', { class: 'details' });
  #graphs = ['Callers', 'Callees'].map((name) => {
    const open = (/** @type {Box} */ box) => this.#scene?.openMethod(box.label);
    const graph = new Graph(name, { zoom: open, open });
    return { graph, pane: element('section', { class: 'pane' }, element('h2', {}, name), graph.element) };
  });
  element = element('div', { class: 'sandwich' }, this.#tables, ...this.#graphs.map(({ pane }) => pane));

  /** @param {Scene} scene */
  show(scene) {
    this.#scene = scene;
    const { self, total } = scene.costs;
    let label = scene.labels.indexOf(scene.state.method);
    if (label < 0) label = self.first.reduce((best, weight, at) => (weight > self.first[best] ? at : best), 0);
    const { callers, callees, file, lines } = this.#examine(scene.tally, label);
    [callers, callees].forEach((boxes, at) => {
      const look = appearanceOf(scene, boxes, scene.comparison ? BOTH_SIDES : 0, boxes === callees);
      this.#graphs[at].graph.show(boxes, look, boxes.root);
    });
    /** @typedef {(typeof lines)[number]} Line */
    /** @type {Column<Line>[]} */
    const lineColumns = [
      ...shareColumns(scene, 'Self', (/** @type {Line} */ row) => row.self),
      ...shareColumns(scene, 'Total', (/** @type {Line} */ row) => row.total),
      { title: 'Line', kind: 'name', cell: ({ line }) => (file ? `${file}:${line}` : `line ${line}`) },
    ];
    const shares = [self, total].map((sums) => scene.shares(pairAt(sums, label)).map(percent).join(' → '));
    this.#tables.replaceChildren(
      element('h2', {}, scene.labels[label]),
      element('p', { class: 'faint' }, [`Self ${shares[0]}`, `Total ${shares[1]}`, file].filter(Boolean).join(' · ')),
      ...(lines.length > 0 ? [tableOf('Hot lines', lineColumns, lines, NEIGHBOUR_ROWS)] : []),
      neighboursTable(scene, 'Callers', callers),
      neighboursTable(scene, 'Callees', callees),
    );
  }
}

/**
 * @param {Scene} scene
 * @param {string} caption
 * @param {Boxes} boxes
 */
function neighboursTable(scene, caption, boxes) {
  const rows = boxes.isEmpty ? [] : [...boxes.childrenOf(boxes.root)].sort((a, b) => b.width - a.width);
  if (rows.length === 0) return element('p', { class: 'faint' }, `No ${caption.toLowerCase()} among the selected samples.`);
  /** @type {Column<Box>[]} */
  const columns = [
    ...shareColumns(scene, 'Total', (/** @type {Box} */ box) => box),
    { title: 'Method', kind: 'name', cell: ({ label }) => methodLink(scene, label) },
  ];
  return tableOf(caption, columns, rows, NEIGHBOUR_ROWS);
}
