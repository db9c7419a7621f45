// The table of spans by name. A name selects its spans.

import { button, element } from './dom.js';
import { ANY_LATENCY } from './durations.js';
import { grouped, quantity } from './format.js';
import { matchLabels, partsOf } from './names.js';
import { NO_SPANS, choosingSpans } from './narrowing.js';
import { SPAN_NOUNS, describeInnerKinds, percentileOf } from './span_groups.js';
/** @import { Scene } from './scene.js' */
/** @import { Group } from './span_groups.js' */
/** @import { Column, Table } from './table.js' */

/** As in `report`, this many queries in each span are taken for a loop that one query could replace. */
const MANY_QUERIES = 10;

/**
 * @param {Scene} scene
 * @param {Group} group
 */
function spanCell({ recording, spanName, showsSpans, update }, { name, durations, isTimed, untimed, unfinished, inner }) {
  const { kind, text } = recording.spans.names[name];
  const choose = () => update(name === spanName && showsSpans ? NO_SPANS : { view: 'spans', ...choosingSpans(recording, name, ANY_LATENCY) });
  const { type } = kind === 'call' || (kind === 'task' && !text.includes(' ')) ? partsOf(text) : { type: 0 };
  const attributes = { id: `span-${name}`, class: 'method', title: text, 'aria-label': text, 'aria-pressed': String(name === spanName) };
  const link = button(attributes, choose, ...(type > 0 ? [element('span', { class: 'package' }, text.slice(0, type))] : []), element('span', { class: 'last' }, text.slice(type) || '(no name)'));
  const finished = isTimed ? durations.count - unfinished : 0;
  const within = describeInnerKinds(recording.spans, inner, finished);
  const queries = [...inner].reduce((sum, [other, { count }]) => sum + (recording.spans.names[other].kind === 'query' ? count : 0), 0);
  const tag = finished > 0 && queries >= MANY_QUERIES * finished ? [element('em', { class: 'tag', title: 'So many suggest a query for each row of another' }, 'N+1')] : [];
  const notes = [
    within && `${within} ${kind === 'request' ? 'a request' : 'in each'}`,
    untimed > 0 && (isTimed ? `${grouped(untimed)} counted only` : 'counted only'),
    unfinished > 0 && `${grouped(unfinished)} unfinished`,
  ];
  return element('div', { class: 'noted' }, link, ...tag, element('small', {}, notes.filter(Boolean).join(' · ')));
}

/**
 * @param {Scene} scene
 * @param {string} query What a name must match.
 * @returns {Table<Group>}
 */
export function spansTable(scene, query) {
  const [{ names }, kinds] = [scene.recording.spans, Object.keys(SPAN_NOUNS)];
  const matches = matchLabels(names.map(({ text }) => text), query);
  /** @type {(title: string, rank: (group: Group) => number) => Column<Group>} */
  const time = (title, rank) => ({ id: title.toLowerCase(), title, kind: 'figure', rank, cell: (group) => (group.isTimed ? quantity(rank(group), 'nanoseconds') : '') });
  const count = (/** @type {Group} */ { durations, untimed }) => durations.count + untimed;
  /** @type {Column<Group>[]} */
  const columns = [
    { id: 'count', title: 'Count', kind: 'figure count', rank: count, cell: (group) => (count(group) < 1e8 ? grouped(count(group)) : `${grouped(count(group) / 1e6)} M`) },
    time('p50', (group) => percentileOf(group, 50)),
    time('p99', (group) => percentileOf(group, 99)),
    time('Max', ({ longest }) => longest),
    time('Total', ({ total }) => total),
    { id: 'kind', title: 'Kind', kind: 'word kind', rank: ({ name }) => -kinds.indexOf(names[name].kind), cell: ({ name }) => names[name].kind },
    { title: 'Span', kind: 'name', cell: (group) => spanCell(scene, group) },
  ];
  return { id: 'spans', caption: 'Spans', columns, rows: scene.groups.filter(({ name }) => matches?.[name] !== 0), order: 'kind' };
}
