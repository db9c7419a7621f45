// The tracks above the threads: one for each kind of marker, and one for each counter. A kind that is not named here needs no code.

import { counted, percent, quantity } from './format.js';
import { firstAtLeast } from './order.js';
import { STATES } from './recording.js';
import { Strip } from './strip.js';
import { memoized } from './tally.js';
/** @import { Counter, Marker, MarkerKind } from './context.js' */
/** @import { Recording } from './recording.js' */
/** @import { Span } from './strip.js' */

/**
 * @typedef {object} MarkerTrack
 * @property {MarkerKind} kind
 * @property {Marker[]} markers In the order of the strip's intervals.
 * @property {Strip} strip
 * @property {Map<number, Strip>} ofThreads The markers on each thread.
 * @property {number} state The state whose colour it has, or -1.
 * @property {boolean} stopsAll Whether no thread of the application runs meanwhile.
 * @property {number} total
 *
 * @typedef {{counter: Counter, times: Float64Array, values: Float64Array}} Curve A running total's values are its rates, for
 *   each second, up to each time.
 * @typedef {{name: string, curve: Curve, limit?: Curve, others: Curve[], top: number}} CounterTrack
 */

/** The stalls of `model/stall.rs` in their order here, each with the state that it puts threads in and whether it stops them all. */
const STALLS = new Map(/** @type {[string, [string, boolean]][]} */ ([
  ['gc pause', ['gc', true]],
  ['safepoint', ['safepoint', true]],
  ['time to safepoint', ['safepoint', false]],
  ['allocation stall', ['gc', false]],
  ['throttled', ['runnable', true]],
  ['run queue', ['runnable', false]],
]));
/** Spans are stored apart. What is left of these among the markers is damaged, and no interval. */
const SPAN_SCHEMAS = ['span', 'span sum'];
/** The areas of `model/resident.rs`. */
const AREAS = ['heap', 'gc tables', 'metaspace', 'code cache', 'thread stacks', 'direct buffers', 'malloc in use', 'malloc free', 'mapped files', 'zgc aliases', 'other'];
/** The counters that share a track: its name, the one that is drawn, its limit, and those that only the tooltip gives. */
const SHARED_TRACKS = [
  ['CPU', 'process cpu', 'cpu limit', 'cpu periods', 'processors', "other processes' cpu"],
  ['heap', 'heap used', 'heap committed', 'heap after gc', 'heap max'],
  ['JIT', 'compilation time', '', 'compilations'],
  ['code cache', 'code cache used', 'code cache limit'],
  ['resident', 'resident size', 'memory limit', 'cgroup memory', 'swapped out', ...AREAS.map((area) => `resident: ${area}`)],
];
/** Its value is a time for each second, as the rate of a running total of time is. */
const CPU_LIMIT = 'cpu limit';
/** A running total grows in steps, so its rate over less time than this would be mostly noise. */
const SHORTEST_RATE = 100e6;

/**
 * How many stalls a marker stands for, and for how long. Any other marker stands for itself.
 * @param {MarkerKind} kind
 * @param {Marker} marker
 */
export function amountOf({ name }, { values: [count, total], duration }) {
  return STALLS.has(name) && typeof count === 'number' && typeof total === 'number' ? { count, total } : { count: 1, total: duration };
}

/**
 * @param {MarkerKind} kind
 * @param {Marker[]} markers
 * @param {number} whole
 */
function stripOfMarkers(kind, markers, whole) {
  const length = Float32Array.from(markers, ({ duration }) => Math.max(duration, 1));
  const height = length.map((lasts, at) => Math.max(amountOf(kind, markers[at]).total, 1) / lasts);
  const time = Float64Array.from(markers, ({ start }) => start);
  return new Strip({ time, lead: 0, length, longest: length.reduce((a, b) => Math.max(a, b), 0), height, state: null }, [0, markers.length], whole);
}

export const markerTracksOf = memoized(
  /** @type {(recording: Recording) => MarkerTrack[]} */
  ({ context, span, firstEntries }) => {
    const order = [...STALLS.keys()];
    const rank = (/** @type {MarkerKind} */ { name }) => (STALLS.has(name) ? order.indexOf(name) : order.length);
    return context.markerKinds.toSorted((a, b) => rank(a) - rank(b)).flatMap((kind) => {
      const markers = kind.markers.filter((marker) => amountOf(kind, marker).count > 0);
      if (markers.length === 0 || SPAN_SCHEMAS.includes(kind.name)) return [];
      /** @type {Map<number, Marker[]>} */
      const byThread = new Map();
      for (const marker of markers.filter(({ thread }) => thread >= 0)) {
        if (!byThread.get(firstEntries[marker.thread])?.push(marker)) byThread.set(firstEntries[marker.thread], [marker]);
      }
      const ofThreads = new Map([...byThread].map(([thread, own]) => [thread, stripOfMarkers(kind, own, span)]));
      const [state, stopsAll] = STALLS.get(kind.name) ?? ['', false];
      const total = markers.reduce((sum, marker) => sum + amountOf(kind, marker).total, 0);
      return [{ kind, markers, strip: stripOfMarkers(kind, markers, span), ofThreads, state: STATES.indexOf(state), stopsAll, total }];
    });
  },
);

/**
 * The tracks of what stops every thread. A collector's pause is a safepoint too, so it comes last, to be drawn on top.
 * @param {Recording} recording
 */
export function pauseTracksOf(recording) {
  return markerTracksOf(recording).filter(({ stopsAll }) => stopsAll).reverse();
}

/**
 * @param {Counter} counter
 * @returns {Curve}
 */
function curveOf(counter) {
  /** @type {Counter['readings']} */
  const readings = [];
  for (const reading of counter.readings) {
    if (reading[0] - (readings.at(-1)?.[0] ?? -Infinity) > (counter.is_cumulative ? SHORTEST_RATE : 0)) readings.push(reading);
  }
  const values = Float64Array.from(readings, ([time, value], at) => {
    if (!counter.is_cumulative) return value;
    return at === 0 ? 0 : (Math.max(value - readings[at - 1][1], 0) * 1e9) / (time - readings[at - 1][0]);
  });
  return { counter, times: Float64Array.from(readings, ([time]) => time), values };
}

export const counterTracksOf = memoized(
  /** @type {(recording: Recording) => CounterTrack[]} */
  ({ context }) => {
    const curves = context.counters.map(curveOf).filter(({ counter, times }) => times.length > Number(counter.is_cumulative));
    const processes = [...new Set(curves.map(({ counter }) => counter.process))];
    return processes.flatMap((process, number) => {
      const left = new Map(curves.filter(({ counter }) => counter.process === process).map((curve) => [curve.counter.name, curve]));
      /** @param {string[]} names */
      const track = ([title, ...names]) => {
        if (!left.has(names[0])) return [];
        const [curve, limit, ...others] = names.map((name) => left.get(name));
        for (const name of names) left.delete(name);
        const top = Math.max(...[curve, limit].map((drawn) => drawn?.values.reduce((a, b) => Math.max(a, b)) ?? 0));
        const name = processes.length > 1 ? `${title} (process ${number + 1})` : title;
        return curve ? [{ name, curve, limit, others: others.filter((other) => other !== undefined), top }] : [];
      };
      return [...SHARED_TRACKS.flatMap(track), ...[...left.keys()].flatMap((name) => track([name, name]))];
    });
  },
);

/**
 * A curve's greatest value in a span; NaN where it has none. A level goes straight from one reading to the next.
 * @param {Curve} curve
 * @param {Span} span
 * @param {boolean} [holds] Whether a level holds before its first reading and after its last, as a limit does.
 */
export function valueIn({ counter, times, values }, { start, end }, holds) {
  const first = firstAtLeast(times, 0, times.length, start);
  if (first === times.length || end < times[0]) return holds ? values[Math.min(first, times.length - 1)] : NaN;
  let value = values[first];
  if (!counter.is_cumulative && first > 0) value += ((values[first - 1] - value) * (times[first] - start)) / (times[first] - times[first - 1]);
  // A rate belongs to the time before its reading.
  for (let at = first; at < times.length && (counter.is_cumulative && at > 0 ? times[at - 1] : times[at]) < end; at++) value = Math.max(value, values[at]);
  return value;
}

/**
 * @param {Curve} curve
 * @param {number} value
 */
export function describeValue({ counter: { name, unit, is_cumulative: isRate } }, value) {
  if (name === CPU_LIMIT || (isRate && unit === 'nanoseconds')) return `${(value / 1e9).toFixed(2)} cores`;
  return quantity(value, unit) + (isRate ? '/s' : '');
}

/**
 * A marker's name, and the text among its values, such as a pause's cause.
 * @param {Marker} marker
 */
export function wordsOf({ name, values }) {
  return [name, ...values.filter((value) => typeof value === 'string')].filter(Boolean);
}

/**
 * @param {MarkerKind} kind
 * @param {Marker} marker
 */
export function describeMarker(kind, marker) {
  const { count, total } = amountOf(kind, marker);
  const isOne = count === 1 && total === marker.duration;
  const lasted = quantity(marker.duration, 'nanoseconds');
  const share = total <= marker.duration && marker.duration > 0 ? ` (${percent(total / marker.duration)})` : '';
  const amount = isOne ? (total > 0 ? lasted : 'An instant') : `${counted(count, 'time')}, for ${quantity(total, 'nanoseconds')} in ${lasted}${share}`;
  const skipped = STALLS.has(kind.name) ? 2 + Number(count === 1) : 0;
  const fields = kind.fields.slice(skipped).flatMap(({ name, unit }, at) => {
    const value = marker.values[at + skipped];
    return value ? [`${name}: ${typeof value === 'number' ? quantity(value, unit ?? 'count') : value}`] : [];
  });
  return [amount, ...fields, ...Object.entries(marker.labels).map(([key, value]) => `${key}: ${value}`)];
}
