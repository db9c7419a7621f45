// A thread's spans beneath its lane: their levels, how they are drawn, and what is said of one. Sums are on no thread.

import { SPAN_HUES } from './colours.js';
import { element, swatch } from './dom.js';
import { grouped, printable, quantity } from './format.js';
import { threadTitle } from './holders.js';
import { shorterForms } from './names.js';
import { firstAtLeast } from './order.js';
import { fitted } from './paint.js';
import { addInner, describeInnerNames } from './span_groups.js';
import { memoized } from './tally.js';
import { moment } from './time_axis.js';
/** @import { LabelSet } from './context.js' */
/** @import { Sheet } from './lane_paint.js' */
/** @import { Narrowing } from './narrowing.js' */
/** @import { Recording } from './recording.js' */
/** @import { Scene } from './scene.js' */
/** @import { Span } from './strip.js' */

/**
 * @typedef {object} Level Spans that follow one another. Only those of the last level may overlap.
 * @property {number[]} rows In order of their starts.
 * @property {number[]} reach For each, the latest end so far.
 * @property {number} longestQueue
 */

export const LEVEL_HEIGHT = 15;
/** Spans that are nested more deeply share the last level. */
const MOST_LEVELS = 4;
const [NARROWEST_SPAN_NAME, TOLD_INNER, TOLD_ANCESTORS] = [30, 5, 3];

/** Each thread's markers, with each before those that it encloses. */
export const spansByThread = memoized((/** @type {Recording} */ { spans: { markers: { thread, start, duration }, order }, firstEntries }) => {
  /** @type {Map<number, number[]>} */
  const threads = new Map();
  for (const row of order) {
    if (thread[row] >= 0 && !threads.get(firstEntries[thread[row]])?.push(row)) threads.set(firstEntries[thread[row]], [row]);
  }
  for (const rows of threads.values()) rows.sort((a, b) => start[a] - start[b] || duration[b] - duration[a]);
  return threads;
});

/**
 * Of several threads' spans, those that are kept and in no such span of their own thread, in order of time.
 * @param {Recording} recording
 * @param {number[]} rows
 * @param {Narrowing | null} narrowing
 */
export function outermostSpans({ spans: { markers: { thread, start, parent } } }, rows, narrowing) {
  const isKept = (/** @type {number} */ row) => narrowing?.markers[row] !== 0;
  return rows.filter((row) => isKept(row) && !(thread[parent[row]] === thread[row] && isKept(parent[row]))).sort((a, b) => start[a] - start[b]);
}

/** @type {WeakMap<number[], Level[]>} */
const knownLevels = new WeakMap();

/**
 * Puts each of a thread's spans on the first level that is free when it starts.
 * @param {Recording} recording
 * @param {number[]} rows
 */
export function levelsOf({ spans: { markers: { start, duration, queued } } }, rows) {
  const levels = knownLevels.get(rows) ?? [];
  if (levels.length > 0) return levels;
  for (const row of rows) {
    const free = levels.findIndex(({ reach }) => reach[reach.length - 1] <= start[row]);
    const level = (levels[free >= 0 ? free : Math.min(levels.length, MOST_LEVELS - 1)] ??= { rows: [], reach: [], longestQueue: 0 });
    level.rows.push(row);
    level.reach.push(Math.max(level.reach.at(-1) ?? 0, start[row] + duration[row]));
    level.longestQueue = Math.max(level.longestQueue, queued[row]);
  }
  knownLevels.set(rows, levels);
  return levels;
}

/**
 * A level's spans that may overlap a time.
 * @param {Recording} recording
 * @param {Level} level
 * @param {Span} span
 */
function spansNear({ spans: { markers } }, { rows, reach }, { start, end }) {
  const first = firstAtLeast(reach, 0, reach.length, start);
  let last = first;
  while (last < rows.length && markers.start[rows[last]] <= end) last++;
  return rows.slice(first, last);
}

/**
 * Draws spans as boxes, and the time that a task was queued as a line that leads to its box.
 * @type {(context: CanvasRenderingContext2D, sheet: Sheet, levels: Level[], top: number) => void}
 */
export function paintSpans(context, { scene: { recording, palette, filter }, span, gutter, columns }, levels, top) {
  const { names, markers: { name, start, duration, queued } } = recording.spans;
  const scale = columns / (span.end - span.start);
  const across = (/** @type {number} */ time) => gutter + Math.round(Math.min(Math.max((time - span.start) * scale, 0), columns));
  levels.forEach((level, depth) => {
    const [y, rows] = [top + depth * LEVEL_HEIGHT, spansNear(recording, level, { start: span.start, end: span.end + level.longestQueue })];
    // Those that are kept come last, so that none is hidden by one that is not.
    for (const isKept of filter.narrowing ? [0, 1] : [1]) {
      let [filled, named, lined] = [0, 0, 0];
      for (const row of rows) {
        if ((filter.narrowing?.markers[row] ?? 1) !== isKept || start[row] + duration[row] < span.start) continue;
        const [waits, left, end] = [across(start[row] - queued[row]), across(start[row]), across(start[row] + duration[row])];
        if (isKept && left - waits > 1 && left > lined) Object.assign(context, { fillStyle: palette.inks.faint }).fillRect(waits, y + LEVEL_HEIGHT - 2, (lined = left) - waits, 1);
        if (start[row] > span.end || (end - left <= 1 && left + 1 === filled)) continue;
        const { kind, text } = names[name[row]];
        context.fillStyle = isKept ? palette.fill(SPAN_HUES[kind], end - left > 3 ? 1 : 3) : palette.inks.grid;
        context.fillRect(left, y, Math.max(end - left - Number(end - left > 3), 1), LEVEL_HEIGHT - 2);
        filled = Math.max(end, left + 1);
        if (end - left < NARROWEST_SPAN_NAME || left < named) continue;
        context.fillStyle = isKept ? palette.text : palette.inks.faint;
        context.fillText(fitted(context, kind === 'call' ? shorterForms(text) : [text], end - left - 6), left + 3, y + LEVEL_HEIGHT / 2);
        named = end;
      }
    }
  });
}

/** @type {(levels: Level[], rise: number) => Level} The level at a height in its row, from 0 at the bottom to 1. */
export const levelAt = (levels, rise) => levels[Math.min(Math.max(Math.floor((1 - rise) * levels.length), 0), levels.length - 1)];

/**
 * The span that is drawn at a place, or -1: the innermost at that very time, or else the longest that is near. Kept ones come first.
 * @param {Scene} scene
 * @param {Level[]} levels
 * @param {number} rise
 * @param {Span} near
 */
export function spanRowAt({ recording, filter }, levels, rise, near) {
  const [{ start, duration }, time] = [recording.spans.markers, (near.start + near.end) / 2];
  const all = spansNear(recording, levelAt(levels, rise), near).filter((row) => start[row] + duration[row] >= near.start);
  const kept = all.filter((row) => filter.narrowing?.markers[row] !== 0);
  const rows = kept.length > 0 ? kept : all;
  const isWideAndHere = (/** @type {number} */ row) => duration[row] >= near.end - near.start && start[row] <= time && time <= start[row] + duration[row];
  return rows.findLast(isWideAndHere) ?? rows.reduce((longest, row) => (longest < 0 || duration[row] > duration[longest] ? row : longest), -1);
}

/**
 * The middle of a level's span that comes next after a time, or before it; undefined if there is none.
 * @param {Recording} recording
 * @param {Level} level
 * @param {number} time
 * @param {number} way
 */
export function nextSpanMiddle({ spans: { markers: { start, duration } } }, { rows }, time, way) {
  const middle = (/** @type {number} */ row) => start[row] + duration[row] / 2;
  const row = way > 0 ? rows.find((other) => middle(other) > time) : rows.findLast((other) => middle(other) < time);
  return row === undefined ? undefined : middle(row);
}

/** Says so if only some spans can be drawn. */
export const describeDrawnSpans = memoized((/** @type {Recording} */ { spans: { order, buckets, sums } }) => {
  const summed = [buckets.count, sums.untimed].reduce((all, counts) => counts.reduce((sum, count) => sum + count, all), 0);
  return summed > 0 ? `${grouped(order.length)} of ${grouped(order.length + summed)} spans are drawn: the rest were only added up.` : '';
});

/**
 * The labels that say something to a reader: not jprof's own, and not a span's id.
 * @param {LabelSet} labels
 */
export function labelLines(labels) {
  const told = Object.entries(labels).filter(([key]) => key === 'jprof.overflow' || (!key.startsWith('jprof.') && key !== 'span_id'));
  return told.map(([key, value]) => element('p', {}, printable(`${key}: ${value}`)));
}

/**
 * The spans that enclose a sample or another span, from this one outwards. Of many, the middle ones are left out.
 * @param {Recording} recording
 * @param {number} first Or less than 0 for none.
 * @param {number} thread The entry of what they enclose.
 */
export function enclosingLines(recording, first, thread) {
  const [{ spans: { names, markers }, firstEntries }, rows] = [recording, /** @type {number[]} */ ([])];
  for (let row = first; row >= 0; row = markers.parent[row]) rows.push(row);
  return rows.filter((_, at) => at < TOLD_ANCESTORS - 1 || at === rows.length - 1).map((row) => {
    const own = markers.thread[row];
    const elsewhere = own >= 0 && firstEntries[own] !== firstEntries[thread] ? `, on ${threadTitle(recording, own)}` : '';
    return element('p', {}, `In ${names[markers.name[row]].text} (${quantity(markers.duration[row], 'nanoseconds')}${elsewhere})`);
  });
}

/**
 * @param {Scene} scene
 * @param {number} row
 */
export function describeSpan({ recording, palette }, row) {
  const { spans, context } = recording;
  const { name, thread, start, duration, labels, parent, queued, unfinished } = spans.markers;
  const [{ kind, text }, inner] = [spans.names[name[row]], describeInnerNames(spans, addInner(new Map(), spans, 'markers', row), 1)];
  const lasted = `${quantity(duration[row], 'nanoseconds')}${unfinished[row] ? ' so far' : ''}`;
  const waited = queued[row] > 0 ? `, after ${quantity(queued[row], 'nanoseconds')} queued` : '';
  return [
    element('p', {}, swatch(palette.fill(SPAN_HUES[kind])), element('b', {}, text)),
    element('p', {}, `${kind} at ${moment(start[row], 1e6)} · `, element('b', {}, lasted), waited),
    element('p', {}, `On ${threadTitle(recording, thread[row])}`),
    ...enclosingLines(recording, parent[row], thread[row]),
    ...labelLines(context.labelSets[labels[row]]),
    ...inner.slice(0, TOLD_INNER).map((line) => element('p', { class: 'frame' }, line)),
    ...(inner.length > TOLD_INNER ? [element('p', { class: 'frame faint' }, `and ${grouped(inner.length - TOLD_INNER)} more`)] : []),
    element('p', { class: 'faint' }, 'Click to select its samples'),
  ];
}
