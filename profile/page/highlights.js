// What comes before the graph: the first rows of the table that matters most.

import { changesTable } from './changes.js';
import { button, element } from './dom.js';
import { excerptOf } from './table.js';
import { REPORT_TABLES, tableNamesOf } from './tables.js';
/** @import { Scene } from './scene.js' */
/** @import { Table } from './table.js' */

/** A holder takes three lines or more. */
const [LEADING_ROWS, LEADING_HOLDERS] = [4, 2];

/**
 * What to read before the graph, if anything. A search leaves it alone, so that the graph stays in its place.
 * @param {Scene} searched
 * @returns {HTMLElement[]}
 */
export function highlightsOf(searched) {
  const scene = searched.withoutSearch();
  const { comparison } = scene;
  if (comparison?.changes.length === 0) return [element('p', { class: 'verdict' }, comparison.summary)];
  const [first] = tableNamesOf(scene);
  /** @type {Table<any> | false} */
  const table = comparison ? changesTable(scene, comparison) : (first === 'sites' || first === 'holders') && REPORT_TABLES[first](scene);
  if (!table || table.rows.length === 0) return [];
  const made = excerptOf(table, table.id === 'holders' ? LEADING_HOLDERS : LEADING_ROWS);
  const more = button({ class: 'link' }, () => scene.update({ view: 'methods' }), 'All rows and tables');
  made.querySelector('caption')?.append(more);
  return [made];
}
