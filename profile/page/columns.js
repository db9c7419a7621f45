// The columns and cells that tables share: shares with their errors and amounts, changes, and names.

import { button, element } from './dom.js';
import { percent, points, plusMinus } from './format.js';
import { partsOf } from './names.js';
import { INLINED_IN } from './placeholders.js';
/** @import { Scene } from './scene.js' */
/** @import { Column } from './table.js' */
/** @import { Pair, Sum } from './tally.js' */

/** @typedef {{error: number, significant: boolean}} Verdict The error is in points. */

export const NOISE_NOTE = 'Changes are in percentage points. Grey ones are within sampling noise, given how many methods were tested.';

/**
 * A method's name, which opens it. When space is short the package gives way, and then the class.
 * @param {Scene} scene
 * @param {number} label
 * @param {string} [name]
 * @param {string} [suffix] What must stay in sight, such as a line's number.
 */
export function methodLink(scene, label, name = scene.labels[label], suffix = '') {
  if (label < 0) return '';
  const prefix = name.startsWith(INLINED_IN) ? INLINED_IN : '';
  // What `--lines` and `-a` add comes after a signature.
  const [marks] = /(:\d+)?(_\[[01ji]\])?$/.exec(name) ?? [''];
  const rest = name.slice(prefix.length, name.length - marks.length);
  const found = partsOf(rest);
  const { type, method, end } = scene.isClass(label) ? { ...found, type: found.method } : found;
  const parts = [
    ['type', prefix],
    ['package', rest.slice(0, type)],
    ['type', rest.slice(type, method)],
    ['last', rest.slice(method, end)],
    ['package', rest.slice(end)],
    ['suffix', marks + suffix],
  ];
  const spans = parts.filter(([, text]) => text !== '').map(([kind, text]) => element('span', { class: kind }, text));
  return button({ class: 'method', title: name + suffix, 'aria-label': name + suffix }, () => scene.openMethod(label), ...spans);
}

/**
 * @template Row
 * @param {Scene} scene
 * @param {string} title
 * @param {(row: Row) => number} label
 * @returns {Column<Row>}
 */
export function nameColumn(scene, title, label) {
  return { id: 'name', title, kind: 'name', cell: (row) => methodLink(scene, label(row)), rank: (row) => -label(row) };
}

/** @param {number} share */
export function shareCell(share) {
  const made = element('span', { class: 'bar' }, percent(share));
  made.style.setProperty('--share', `${share * 100}%`);
  return made;
}

/**
 * A change in points: in colour if it is beyond noise, grey if within, and plain if it was not tested.
 * @param {number} change
 * @param {Verdict} [verdict]
 */
export function changeCell(change, verdict) {
  if (!verdict) return points(change);
  if (!verdict.significant) return element('span', { class: 'faint', title: 'Within sampling noise' }, points(change));
  return element('strong', { class: change > 0 ? 'more' : 'less', title: 'Beyond sampling noise' }, points(change));
}

/**
 * The columns for a sum of one profile: its share, error and amount.
 * @template Row
 * @param {Scene} scene
 * @param {string} title
 * @param {(row: Row) => Sum} sum
 * @returns {Column<Row>[]}
 */
export function shareColumns(scene, title, sum) {
  return [
    { id: title.toLowerCase(), title, kind: 'share', cell: (row) => shareCell(scene.shares(sum(row))[0]), rank: (row) => sum(row).first },
    { title: 'Error', kind: 'error', cell: (row) => (sum(row).second > 0 ? plusMinus(scene.error(sum(row))) : '') },
    { title: scene.amountTitle, kind: 'amount', cell: (row) => (sum(row).second > 0 ? scene.figure(sum(row)) : '') },
  ];
}

/**
 * The columns for a sum of a comparison: the change, its error if it was tested, and each side's share and amount.
 * @template Row
 * @param {Scene} scene
 * @param {(row: Row) => Pair} sum
 * @param {(row: Row) => Verdict | undefined} [verdict]
 * @returns {Column<Row>[]}
 */
export function changeColumns(scene, sum, verdict) {
  /** @type {(side: number, row: Row) => number} */
  const share = (side, row) => scene.shares(sum(row))[side];
  /** @param {Row} row */
  const change = (row) => share(1, row) - share(0, row);
  /** @type {Column<Row>} */
  const error = { title: 'Error', kind: 'error', cell: (row) => plusMinus(verdict?.(row)?.error ?? 0) };
  /** @type {Column<Row>[][]} */
  const sides = scene.sideNames.map((name, side) => [
    { id: name.toLowerCase(), title: name, kind: 'share side', cell: (row) => shareCell(share(side, row)), rank: (row) => share(side, row) },
    { title: scene.amountTitle, kind: 'amount', cell: (row) => scene.figure(sum(row), side) },
  ]);
  return [
    { id: 'change', title: 'Change', kind: 'change', cell: (row) => changeCell(change(row), verdict?.(row)), rank: (row) => Math.abs(change(row)) },
    ...(verdict ? [error] : []),
    ...sides.flat(),
  ];
}
