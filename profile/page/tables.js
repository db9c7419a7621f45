// The tables of one profile, which are those of `jprof report`.

import { leadersOf } from './calls.js';
import { methodLink, nameColumn, shareColumns } from './columns.js';
import { button, element } from './dom.js';
import { OWNERS } from './facts.js';
import { holdersTable } from './holder_table.js';
import { linesOf, threadsOf } from './rankings.js';
import { classesTable, sitesTable } from './site_table.js';
import { memoized, sumAt } from './tally.js';
/** @import { Line, ThreadRow } from './rankings.js' */
/** @import { ReportTable } from './recording.js' */
/** @import { Scene } from './scene.js' */
/** @import { Column, Table } from './table.js' */

const cachedLeaders = memoized(leadersOf);
const cachedLines = memoized(linesOf);
const cachedThreads = memoized(threadsOf);

/**
 * The methods that have samples and that the search matches, by total. A class is one only if a stack has nothing else.
 * @param {Scene} scene
 */
export function methodsOf(scene) {
  const { self, total } = scene.costs;
  return [...scene.labels.keys()]
    .filter((label) => total.first[label] + total.second[label] > 0 && scene.finds(label))
    .filter((label) => scene.comparison || !scene.isClass(label) || self.second[label] > 0)
    .sort((a, b) => total.first[b] - total.first[a]);
}

/**
 * @param {Scene} scene
 * @returns {Table<number>}
 */
function methodsTable(scene) {
  const { self, total } = scene.costs;
  /** @type {Column<number>[]} */
  const columns = [
    ...shareColumns(scene, 'Self', (/** @type {number} */ label) => sumAt(self, label)),
    ...shareColumns(scene, 'Total', (/** @type {number} */ label) => sumAt(total, label)),
    nameColumn(scene, 'Method', (label) => label),
  ];
  return { id: 'methods', caption: 'All methods', columns, rows: methodsOf(scene), order: 'self' };
}

/**
 * @param {Scene} scene
 * @returns {Table<number>}
 */
function byTotalTable(scene) {
  const { columns, rows } = methodsTable(scene);
  const { owner, leads } = cachedLeaders(scene.tally, scene.costs.total);
  const caption = owner === OWNERS.application ? "The application's methods and their library calls" : 'Methods by total';
  const note = owner === OWNERS.application || owner === OWNERS.system ? '' : 'Next to no sample is in the application.';
  return { id: 'by-total', caption, note, columns, rows: rows.filter((label) => leads[label]), order: 'total' };
}

/**
 * @param {Scene} scene
 * @returns {Column<Line>[]}
 */
export function lineColumns(scene) {
  return [
    ...shareColumns(scene, 'Self', (/** @type {Line} */ { self }) => self),
    ...shareColumns(scene, 'Total', (/** @type {Line} */ { total }) => total),
  ];
}

/**
 * @param {Scene} scene
 * @returns {Table<Line>}
 */
function linesTable(scene) {
  /** @type {Column<Line>} */
  const name = { title: 'Line', kind: 'name', cell: ({ label, method, line }) => methodLink(scene, label, method, `:${line}`) };
  const rows = cachedLines(scene.tally).filter(({ label }) => scene.finds(label));
  const note = 'Native code counts for the line that called it.';
  return { id: 'lines', caption: 'Lines', note, columns: [...lineColumns(scene), name], rows, order: 'self' };
}

/**
 * @param {Scene} scene
 * @returns {Table<ThreadRow>}
 */
function threadsTable(scene) {
  /** @param {ThreadRow} row */
  const cell = ({ name, entry }) =>
    button({ class: 'method', title: `Show only ${name}` }, () => scene.update({ thread: `${entry}` }), element('span', { class: 'last' }, name));
  const columns = [...shareColumns(scene, 'Share', (/** @type {ThreadRow} */ row) => row), { title: 'Thread', kind: 'name', cell }];
  const rows = cachedThreads(scene.recording, scene.selected).filter(({ labels }) => scene.finds(...labels));
  return { id: 'threads', caption: 'Threads', columns, rows: scene.hasThreads ? rows : [] };
}

export const REPORT_TABLES = { sites: sitesTable, holders: holdersTable, classes: classesTable, methods: methodsTable, callers: byTotalTable };

/**
 * The names of the tables that answer the event's question, in order.
 * @param {Scene} scene
 */
export function tableNamesOf({ kind }) {
  const nameOf = (/** @type {ReportTable} */ table) => (typeof table === 'string' ? table : Object.keys(table)[0]);
  const names = kind?.tables.map(nameOf).map((name) => (name === 'sites' && kind.kind === 'holder' ? 'holders' : name));
  return /** @type {(keyof REPORT_TABLES)[]} */ (names ?? []);
}

/**
 * The event's own tables, and then those that every event has.
 * @param {Scene} scene
 * @returns {Table<any>[]}
 */
export function profileTables(scene) {
  const makers = new Set([...tableNamesOf(scene).map((name) => REPORT_TABLES[name]), methodsTable, linesTable, threadsTable]);
  return [...makers].map((make) => make(scene));
}
