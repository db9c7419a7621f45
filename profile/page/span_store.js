// Decodes the spans of a recording's parts, and joins them. `spans.rs` describes the columns.

import { printable } from './format.js';
/** @import { Numbers } from './recording.js' */

/** What a sample has in place of a span's row: it is in none, or in one that has no marker. */
export const [NO_SPAN, LOST_SPAN] = [-1, -2];

const SHARED_COLUMNS = /** @type {const} */ (['name', 'thread', 'start', 'duration', 'labels', 'inner']);
/** In `Spans`, a row's `inner` and `buckets` are where its rows of those tables end, and its `parent` is a row or `NO_SPAN`. */
const SPAN_COLUMNS = /** @type {const} */ ({
  spans: [...SHARED_COLUMNS, 'id', 'parent', 'queued', 'unfinished'],
  sums: [...SHARED_COLUMNS, 'buckets', 'total', 'longest', 'untimed'],
  inner: ['name', 'count', 'total', 'queued'],
  buckets: ['start', 'count'],
});

/**
 * @typedef {keyof typeof SPAN_COLUMNS} TableName
 * @typedef {{[Name in TableName]: Record<(typeof SPAN_COLUMNS)[Name][number], Float64Array>}} SpanTables
 * @typedef {{names: [string, string][], ids: number} & Record<TableName, number>} StoredSpans
 * @typedef {SpanTables & {names: [string, string][], ids: Float64Array, ofSamples: Int32Array}} PartSpans `ofSamples` has rows of `ids`.
 * @typedef {{kind: string, text: string, key: string}} SpanName Its key is its form in the URL.
 *
 * @typedef {object} Spans
 * @property {SpanName[]} names
 * @property {SpanTables['spans']} markers
 * @property {SpanTables['sums']} sums
 * @property {{markers: SpanTables['inner'], sums: SpanTables['inner']}} inner
 * @property {SpanTables['buckets']} buckets
 * @property {Int32Array} order The markers that count, each after its parent.
 */

/** @param {number} step */
const unzigzag = (step) => (step % 2 === 0 ? step / 2 : -(step + 1) / 2);

/**
 * Turns a column of ids into their rows.
 * @template {Int32Array | Float64Array} T
 * @param {T} column
 */
function idRows(column) {
  for (let at = 0, row = 0; at < column.length; at++) if (column[at] > 0) column[at] = row += unzigzag(column[at] - 1);
  return column;
}

/** @param {Float64Array} column */
function accumulate(column) {
  for (let at = 1; at < column.length; at++) column[at] += column[at - 1];
  return column;
}

/** @type {(column: (table: TableName, name: string) => Float64Array) => SpanTables} */
function spanTables(column) {
  const tables = Object.entries(SPAN_COLUMNS).map(([table, names]) => [table, Object.fromEntries(names.map((name) => [name, column(/** @type {TableName} */ (table), name)]))]);
  return Object.fromEntries(tables);
}

/**
 * @param {Numbers} numbers
 * @param {StoredSpans} stored
 * @param {number} samples
 * @returns {PartSpans}
 */
export function readSpans(numbers, stored, samples) {
  const ids = new Float64Array(stored.ids + 1);
  accumulate(numbers.fill(ids.subarray(1)));
  const tables = spanTables((table) => numbers.fill(new Float64Array(stored[table])));
  const { spans, sums, buckets } = tables;
  for (const table of [spans, sums]) table.start = accumulate(table.start.map(unzigzag));
  for (const column of [spans.id, spans.parent]) column.set(idRows(column).map((row) => ids[row]));
  sums.buckets.reduce((first, rows) => first + accumulate(buckets.start.subarray(first, first + rows)).length, 0);
  return { ...tables, names: stored.names, ids, ofSamples: idRows(numbers.fill(new Int32Array(samples))) };
}

/** @param {Float64Array[]} columns */
function concatenated(columns) {
  const whole = new Float64Array(columns.reduce((sum, { length }) => sum + length, 0));
  columns.reduce((first, column) => (whole.set(column, first), first + column.length), 0);
  return whole;
}

/**
 * Turns the parents' ids into rows, and puts the markers that count in order. A circle of parents is cut.
 * @param {Spans['markers']} markers
 * @param {Map<number, number>} rows The row that counts for each id.
 */
function parentsFirst({ id, parent }, rows) {
  parent.set(parent.map((wanted) => rows.get(wanted) ?? NO_SPAN));
  const [order, path, reachedFrom] = [/** @type {number[]} */ ([]), /** @type {number[]} */ ([]), new Int32Array(id.length).fill(-1)];
  for (let first = 0; first < id.length; first++) {
    if (id[first] !== 0 && rows.get(id[first]) !== first) continue;
    for (let row = first; row !== NO_SPAN && reachedFrom[row] < 0; row = parent[row]) {
      reachedFrom[row] = first;
      path.push(row);
      if (reachedFrom[parent[row]] === first) parent[row] = NO_SPAN;
    }
    while (path.length > 0) order.push(path.pop() ?? 0);
  }
  return Int32Array.from(order);
}

/**
 * The spans of the whole, and the row of each sample's span. Without any, that column is empty.
 * @param {{spans: PartSpans | null, samples: number, sets: number, threadOf: (thread: number) => number}[]} parts With their numbers of samples and label sets.
 * @returns {{spans: Spans, ofSamples: Int32Array}}
 */
export function joinSpans(parts) {
  const [names, numbers] = [/** @type {SpanName[]} */ ([]), /** @type {Map<string, number>} */ (new Map())];
  let setsBefore = 0;
  for (const { spans: own, sets, threadOf } of parts) {
    const nameOf = (own?.names ?? []).map(([kind, name]) => {
      const key = `${kind}:${name}`;
      if (!numbers.has(key)) numbers.set(key, names.push({ kind, text: printable(name), key }) - 1);
      return numbers.get(key) ?? 0;
    });
    for (const table of own ? [own.spans, own.sums, own.inner] : []) table.name = table.name.map((name) => nameOf[name]);
    for (const table of own ? [own.spans, own.sums] : []) {
      table.thread = table.thread.map((thread) => (thread === 0 ? -1 : threadOf(thread - 1)));
      table.labels = table.labels.map((set) => set && set + setsBefore);
    }
    setsBefore += sets;
  }
  const present = parts.flatMap(({ spans }) => spans ?? []);
  /** @type {(part: PartSpans, table: TableName, name: string) => Float64Array} */
  const columnOf = (part, table, name) => /** @type {Record<string, Float64Array>} */ (part[table])[name];
  // A part's inner rows are its markers' and then its sums'.
  const splits = present.map(({ spans }) => spans.inner.reduce((sum, rows) => sum + rows, 0));
  const [first, second] = [true, false].map((isFirst) => spanTables((table, name) => {
    if (table !== 'inner') return concatenated(isFirst ? present.map((part) => columnOf(part, table, name)) : []);
    return concatenated(present.map((part, at) => columnOf(part, table, name).subarray(isFirst ? 0 : splits[at], isFirst ? splits[at] : undefined)));
  }));
  const { spans: markers, sums, buckets } = first;
  for (const column of [markers.inner, sums.inner, sums.buckets]) accumulate(column);
  /** @type {Map<number, number>} */
  const rows = new Map();
  markers.id.forEach((id, row) => {
    const other = rows.get(id);
    if (id !== 0 && (other === undefined || markers.duration[row] >= markers.duration[other])) rows.set(id, row);
  });
  const ofSamples = new Int32Array(present.length === 0 ? 0 : parts.reduce((sum, { samples }) => sum + samples, 0)).fill(NO_SPAN);
  parts.reduce((before, { spans: own, samples }) => {
    const rowOf = Int32Array.from(own?.ids ?? [], (id) => (id === 0 ? NO_SPAN : (rows.get(id) ?? LOST_SPAN)));
    for (let sample = 0; own && sample < samples; sample++) ofSamples[before + sample] = rowOf[own.ofSamples[sample]];
    return before + samples;
  }, 0);
  const inner = { markers: first.inner, sums: second.inner };
  return { spans: { names, markers, sums, buckets, inner, order: parentsFirst(markers, rows) }, ofSamples };
}
