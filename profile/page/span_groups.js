// Adds up the spans of each name, from their markers and their sums.

import { Durations, bucketEnd } from './durations.js';
import { fractional, quantity } from './format.js';
import { memoized } from './tally.js';
/** @import { Recording } from './recording.js' */
/** @import { SpanName, Spans } from './span_store.js' */

/**
 * @typedef {{count: number, total: number, queued: number}} InnerSum
 * @typedef {Map<number, InnerSum>} Inner What ended within some spans, by name.
 *
 * @typedef {object} Group The spans of one name.
 * @property {number} name
 * @property {number[]} markers
 * @property {Durations} durations
 * @property {number} untimed
 * @property {boolean} isTimed Whether enough were timed for their durations to speak for all.
 * @property {number} unfinished
 * @property {number} total
 * @property {number} longest
 * @property {Inner} inner Of those that were timed and have ended.
 */

/** What one span of each kind is called, and several. Tables list the kinds in this order. @type {Record<string, [string, string]>} */
export const SPAN_NOUNS = { request: ['request', 'requests'], custom: ['span', 'spans'], call: ['call', 'calls'], query: ['query', 'queries'], task: ['task', 'tasks'] };

/** @type {(count: number, kind: string) => string} */
export const countedSpans = (count, kind) => `${fractional(count)} ${SPAN_NOUNS[kind][Number(fractional(count) !== '1')]}`;

/** @param {SpanName} name */
export const perSpan = ({ kind }) => `a ${SPAN_NOUNS[kind][0]}`;

/** @type {(inner: Inner, name: number, count: number, total: number, queued: number) => void} */
function addInnerSum(inner, name, count, total, queued) {
  let sum = inner.get(name);
  if (!sum) inner.set(name, (sum = { count: 0, total: 0, queued: 0 }));
  sum.count += count;
  sum.total += total;
  sum.queued += queued;
}

/**
 * Adds what ended within one marker or one sum.
 * @param {Inner} inner
 * @param {Spans} spans
 * @param {'markers' | 'sums'} table
 * @param {number} row
 * @param {number} [part] How much of it.
 */
export function addInner(inner, spans, table, row, part = 1) {
  const [ends, { name, count, total, queued }] = [spans[table].inner, spans.inner[table]];
  for (let at = row > 0 ? ends[row - 1] : 0; at < ends[row]; at++) addInnerSum(inner, name[at], count[at] * part, total[at] * part, queued[at] * part);
  return inner;
}

/**
 * Such as `101 queries, 2 tasks`: the mean over some spans.
 * @param {Spans} spans
 * @param {Inner} inner
 * @param {number} count
 */
export function describeInnerKinds({ names }, inner, count) {
  /** @type {Record<string, number>} */
  const counts = { query: 0, call: 0, task: 0, custom: 0, request: 0 };
  for (const [name, sum] of inner) counts[names[name].kind] += sum.count;
  return Object.entries(counts).filter(([, sum]) => sum > 0 && count > 0).map(([kind, sum]) => countedSpans(sum / count, kind)).join(', ');
}

/**
 * The same for each name, with its times, the longest first.
 * @param {Spans} spans
 * @param {Inner} inner
 * @param {number} spanCount
 */
export function describeInnerNames({ names }, inner, spanCount) {
  return [...inner].sort(([, a], [, b]) => b.total + b.queued - a.total - a.queued).map(([name, { count, total, queued }]) => {
    const waited = queued > 0 ? `, after ${quantity(queued / spanCount, 'nanoseconds')} queued` : '';
    return `${countedSpans(count / spanCount, names[name].kind)} in ${quantity(total / spanCount, 'nanoseconds')}${waited}: ${names[name].text}`;
  });
}

/** @type {(group: Group, percent: number) => number} A bucket's middle may be above the longest in it. */
export const percentileOf = ({ durations, longest }, percent) => Math.min(durations.percentile(percent), longest);

/** The spans that have the wanted labels and overlap a time, by kind and then by total. A sum counts by its part of that time. */
export const groupsOf = memoized(
  /** @type {(recording: Recording, sets: Uint8Array | null, from: number, to: number) => Group[]} */
  ({ spans }, sets, from, to) => {
    const { markers, sums, buckets } = spans;
    /** @type {Map<number, Omit<Group, 'durations' | 'isTimed'> & {buckets: Map<number, number>}>} */
    const groups = new Map();
    /** @type {(table: Spans['markers' | 'sums'], row: number) => ReturnType<typeof groups.get>} */
    const groupOf = ({ name, start, duration, labels }, row) => {
      if (start[row] > to || start[row] + duration[row] < from || sets?.[labels[row]] === 0) return undefined;
      if (!groups.has(name[row])) groups.set(name[row], { name: name[row], markers: [], buckets: new Map(), untimed: 0, unfinished: 0, total: 0, longest: 0, inner: new Map() });
      return groups.get(name[row]);
    };
    for (const row of spans.order) {
      const group = groupOf(markers, row);
      if (!group) continue;
      group.markers.push(row);
      group.total += markers.duration[row];
      group.longest = Math.max(group.longest, markers.duration[row]);
      if (markers.unfinished[row]) group.unfinished++;
      else addInner(group.inner, spans, 'markers', row);
    }
    for (let row = 0; row < sums.name.length; row++) {
      const [group, start, duration] = [groupOf(sums, row), sums.start[row], sums.duration[row]];
      if (!group) continue;
      const part = duration > 0 ? (Math.min(start + duration, to) - Math.max(start, from)) / duration : 1;
      let [owed, all, kept, last] = [0.5, 0, 0, 0];
      for (let at = row > 0 ? sums.buckets[row - 1] : 0; at < sums.buckets[row]; at++) {
        // What rounding takes from one bucket goes to the next.
        const count = Math.floor((owed += buckets.count[at] * part));
        owed -= count;
        all += buckets.count[at];
        if (count === 0) continue;
        kept += count;
        last = buckets.start[at];
        group.buckets.set(last, (group.buckets.get(last) ?? 0) + count);
      }
      group.untimed += Math.round(sums.untimed[row] * part);
      if (kept === 0) continue;
      group.total += sums.total[row] * (kept / all);
      group.longest = Math.max(group.longest, Math.min(sums.longest[row], bucketEnd(last)));
      addInner(group.inner, spans, 'sums', row, kept / all);
    }
    const kinds = Object.keys(SPAN_NOUNS);
    const rank = (/** @type {Group} */ { name }) => kinds.indexOf(spans.names[name].kind);
    return [...groups.values()]
      .filter((group) => group.markers.length + group.buckets.size + group.untimed > 0)
      .map(({ buckets: counts, ...group }) => {
        const durations = new Durations(group.markers.map((row) => markers.duration[row]), counts);
        return { ...group, durations, isTimed: durations.count >= group.untimed };
      })
      .sort((a, b) => rank(a) - rank(b) || (b.isTimed ? b.total : b.untimed) - (a.isTimed ? a.total : a.untimed));
  },
);
