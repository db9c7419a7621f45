// The short tables that come before the graph: where the application waits, and what changed.

import { STATE_COLOURS } from './colours.js';
import { element, swatch } from './dom.js';
import { percent } from './format.js';
import { STATES } from './recording.js';
import { memoized } from './scene.js';
import { changeCell, methodLink, shareColumns, tableOf } from './table.js';
import { waitsOf } from './waits.js';
/** @import { Change, Comparison, Shift } from './recording.js' */
/** @import { Scene } from './scene.js' */
/** @import { Column } from './table.js' */
/** @import { Wait } from './waits.js' */

const LEADING_ROWS = 4;
const cachedWaits = memoized(waitsOf);

/** @param {Scene} scene */
function waitsTable(scene) {
  const waits = cachedWaits(scene.tally);
  /** @type {Column<Wait>[]} */
  const columns = [
    ...shareColumns(scene, 'Share', (/** @type {Wait} */ wait) => wait),
    { title: 'State', kind: 'word', cell: ({ state }) => element('span', {}, swatch(STATE_COLOURS[state]), STATES[state]) },
    { title: 'Method', kind: 'name', cell: ({ method }) => methodLink(scene, method) },
    { title: 'Waits in', kind: 'name optional', cell: ({ waitsIn }) => methodLink(scene, waitsIn) },
  ];
  if (waits.some(({ caller }) => caller >= 0)) {
    columns.push({ title: 'Called from', kind: 'name optional', cell: ({ caller }) => methodLink(scene, caller) });
  }
  return waits.length > 0 ? [tableOf('Where the application waits', columns, waits, LEADING_ROWS)] : [];
}

/**
 * @param {string} title
 * @param {(change: Change) => Shift} shift
 * @returns {Column<Change>[]}
 */
function shiftColumns(title, shift) {
  /** @param {Shift} moved */
  const both = (moved) => `${percent(moved.base / 100)} → ${percent(moved.new / 100)}`;
  /** @param {Shift} moved */
  const change = (moved) =>
    element('span', {}, changeCell(moved.change / 100, moved.significant), element('small', {}, ` ±${moved.error.toFixed(1)}`));
  return [
    { title, kind: 'number optional', cell: (row) => both(shift(row)) },
    { title: `${title} change`, cell: (row) => change(shift(row)) },
  ];
}

/**
 * @param {Scene} scene
 * @param {Comparison} comparison
 */
function changesTable(scene, { changes, summary }) {
  if (changes.length === 0) return [element('p', { class: 'verdict' }, summary)];
  /** @param {Change} change */
  const presence = ({ total }) => (total.new === 0 ? 'vanished' : total.base === 0 ? 'appeared' : '');
  /** @type {Column<Change>[]} */
  const columns = [
    ...shiftColumns('Self', ({ own }) => own),
    ...shiftColumns('Total', ({ total }) => total),
    { title: 'Presence', kind: 'word optional', cell: presence },
    { title: 'Method', kind: 'name', cell: ({ label }) => methodLink(scene, label) },
  ];
  return [tableOf(summary, columns, changes, LEADING_ROWS)];
}

/**
 * What to read before the graph, if anything.
 * @param {Scene} scene
 * @returns {HTMLElement[]}
 */
export function highlightsOf(scene) {
  if (scene.comparison) return changesTable(scene, scene.comparison);
  return scene.kind?.hasStates ? waitsTable(scene) : [];
}
