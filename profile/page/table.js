// Tables of methods and shares, which grow on request and may be sorted.

import { button, element } from './dom.js';
import { grouped, percent, points } from './format.js';
import { partsOf } from './names.js';
/** @import { Scene } from './scene.js' */
/** @import { Pair } from './tally.js' */

const MORE_ROWS = 200;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Node | string} cell
 * @property {(row: Row) => number} [rank] Sorting puts the greatest first.
 * @property {string} [kind] The cells' class; `number` unless given.
 * @property {string} [id] Its name in the URL.
 */

/**
 * A method's name, which opens it. The package is the part that gives way when space is short.
 * @param {Scene} scene
 * @param {number} label
 */
export function methodLink(scene, label) {
  if (label < 0) return '';
  const name = scene.labels[label];
  const { type } = partsOf(name);
  const parts = [element('span', { class: 'package' }, name.slice(0, type)), element('span', {}, name.slice(type))];
  return button({ class: 'method', title: name }, () => scene.openMethod(label), ...parts);
}

/** @param {number} share */
function bar(share) {
  const made = element('span', { class: 'bar' }, percent(share));
  made.style.setProperty('--share', `${share * 100}%`);
  return made;
}

/**
 * A change in points, in colour if it is beyond noise.
 * @param {number} change
 * @param {boolean} significant
 */
export function changeCell(change, significant) {
  const direction = change > 0 ? 'more' : 'less';
  return element(significant ? 'strong' : 'span', { class: significant ? direction : 'faint' }, points(change));
}

/**
 * The columns for one sum: its share, or in a comparison both shares and the change.
 * @template Row
 * @param {Scene} scene
 * @param {string} title
 * @param {(row: Row) => Pair} sum
 * @param {(row: Row) => boolean} [significant]
 * @returns {Column<Row>[]}
 */
export function shareColumns(scene, title, sum, significant = () => false) {
  const id = title.toLowerCase();
  /** @type {(side: number) => (row: Row) => number} */
  const share = (side) => (row) => scene.shares(sum(row))[side];
  /** @type {(side: number) => Pick<Column<Row>, 'cell' | 'rank'>} */
  const shown = (side) => ({ cell: (row) => bar(share(side)(row)), rank: share(side) });
  if (!scene.comparison) return [{ id, title, ...shown(0) }];
  /** @param {Row} row */
  const change = (row) => share(1)(row) - share(0)(row);
  const [base, next] = scene.comparison.sideBySide ? scene.comparison.titles : ['base', 'new'];
  return [
    { id: `${id}-base`, title: `${title}: ${base}`, kind: 'number optional', ...shown(0) },
    { id: `${id}-new`, title: `${title}: ${next}`, kind: 'number optional', ...shown(1) },
    { id, title: `${title} change`, cell: (row) => changeCell(change(row), significant(row)), rank: (row) => Math.abs(change(row)) },
  ];
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {{by: string, choose: (by: string) => void}} [sorting]
 */
function headingOf({ id, title, kind = 'number', rank }, sorting) {
  const heading = element('th', { scope: 'col', class: kind });
  if (!sorting || !id || !rank) {
    heading.append(title);
    return heading;
  }
  heading.append(button({ id: `sort-${id}` }, () => sorting.choose(sorting.by === id ? `-${id}` : id), title));
  if (sorting.by === id || sorting.by === `-${id}`) {
    heading.setAttribute('aria-sort', (sorting.by === id) === (kind === 'name') ? 'ascending' : 'descending');
  }
  return heading;
}

/**
 * @template Row
 * @param {string} caption
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {number} limit How many rows to show at first.
 * @param {{by: string, choose: (by: string) => void}} [sorting]
 */
export function tableOf(caption, columns, rows, limit, sorting) {
  const rank = columns.find(({ id }) => id === sorting?.by.replace(/^-/, ''))?.rank;
  const direction = sorting?.by.startsWith('-') ? -1 : 1;
  const ranked = rows.map((row) => ({ row, place: sorting && rank ? rank(row) * direction : 0 }));
  ranked.sort((a, b) => b.place - a.place);
  const head = element('thead', {}, element('tr', {}, ...columns.map((column) => headingOf(column, sorting))));
  const body = element('tbody');
  const more = button({ class: 'link' }, () => extend(MORE_ROWS));
  /** @param {number} count */
  const extend = (count) => {
    for (const { row } of ranked.slice(body.rows.length, body.rows.length + count)) {
      body.append(element('tr', {}, ...columns.map(({ cell, kind = 'number' }) => element('td', { class: kind }, cell(row)))));
    }
    more.hidden = body.rows.length === rows.length;
    more.textContent = `Show more (${grouped(rows.length - body.rows.length)} left)`;
  };
  extend(limit);
  return element('div', { class: 'table' }, element('table', {}, element('caption', {}, caption), head, body), more);
}
