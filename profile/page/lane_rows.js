// Which lanes there are, and in what order: the JVM's tracks, then threads in their pools, and the idle ones last.

import { extentsOf, narrowedExtents } from './extents.js';
import { CONSUMERS } from './facts.js';
import { counted, grouped, quantity } from './format.js';
import { deadlocksOf, holderThreadOf, threadTitle } from './holders.js';
import { matchLabels } from './names.js';
import { runOf } from './order.js';
import { IDLE, STATES } from './recording.js';
import { LEVEL_HEIGHT, levelsOf, outermostSpans, spansByThread } from './span_lanes.js';
import { Strip } from './strip.js';
import { memoized } from './tally.js';
import { counterTracksOf, describeValue, markerTracksOf } from './tracks.js';
/** @import { Narrowing } from './narrowing.js' */
/** @import { Recording } from './recording.js' */
/** @import { Level } from './span_lanes.js' */
/** @import { CounterTrack, MarkerTrack } from './tracks.js' */

/**
 * @typedef {object} Lane A thread's samples of an event.
 * @property {number} thread Its first entry.
 * @property {number} entry The one whose name it goes by.
 * @property {number} event
 * @property {Strip} strip
 * @property {Strip | null} holding Its samples of `holder`, if it has any and they are not the strip's.
 * @property {number[]} spans Its markers' rows.
 * @property {number} spanned The time in its kept spans.
 * @property {number} busy The kept weight that is not idle.
 * @property {number} interest 0 for an idle thread.
 *
 * @typedef {{name: string, lanes: Lane[], strip: Strip, spans: number[], busy: number, interest: number}} Pool `spans` has the outermost kept ones of many virtual threads.
 *
 * @typedef {object} Row
 * @property {string} key What it is known by, also in the URL's list of folds.
 * @property {string} name
 * @property {string} figure
 * @property {number} depth
 * @property {number} height
 * @property {boolean} [isOpen] For one that folds.
 * @property {string} [choice] Its value in the thread picker.
 * @property {string} [guest] Why it is shown out of its place.
 * @property {Lane} [lane]
 * @property {Level[]} [levels] For a row of spans.
 * @property {Pool} [pool]
 * @property {MarkerTrack} [markers]
 * @property {CounterTrack} [counter]
 */

export const [ROW_HEIGHT, JVM_ROW] = [18, 'jvm'];
const COUNTER_HEIGHT = 22;
/** An open pool shows this many threads until the rest are asked for. */
const FIRST_THREADS = 6;
/** A thread is idle if it is anything else for less of the time than this. */
const LEAST_BUSY = 0.005;
/** How much a second in a state says about a stall. Most threads that sleep or wait do so all day. @type {Record<string, number>} */
const INTEREST = { running: 1, runnable: 1, lock: 1, gc: 0.5, safepoint: 0.5, io: 0.25, wait: 0.05, sleep: 0.02, idle: 0 };
/** The collector's and the compilers' threads say less, since the tracks tell of their work. */
const JVM_INTEREST = 0.1;
/** A second in a span says this much, beside what the thread did in it. */
const SPAN_INTEREST = 0.25;

/** @type {(recording: Recording, entry: number) => boolean} */
const isJvmThread = ({ settings }, entry) => settings.threadFacts[entry][1] !== CONSUMERS.none;

/** @type {(a: {interest: number, busy: number}, b: {interest: number, busy: number}) => number} */
const byInterest = (a, b) => b.interest - a.interest || b.busy - a.busy;

/**
 * The time that a thread's kept spans cover.
 * @param {Recording} recording
 * @param {number[]} rows
 * @param {Narrowing | null} narrowing
 */
function timeInSpans({ spans: { markers: { start, duration } } }, rows, narrowing) {
  let [time, reached] = [0, 0];
  for (const row of rows) {
    const end = start[row] + Math.max(duration[row], 1);
    if (end <= reached || narrowing?.markers[row] === 0) continue;
    time += end - Math.max(start[row], reached);
    reached = end;
  }
  return time;
}

/**
 * @param {Recording} recording
 * @param {number} event
 * @param {number} thread
 * @param {Narrowing | null} narrowing
 * @returns {Lane}
 */
function laneOf(recording, event, thread, narrowing) {
  const [run, { state, weight, thread: entries }] = [runOf(recording, event, thread), recording.samples];
  const sums = new Float64Array(STATES.length);
  // A renamed thread goes by the name that it had for longest at a stretch.
  let [entry, longest, stretch] = [thread, 0, 0];
  for (let sample = run[0], last = run[1]; sample < last; sample++) {
    if (narrowing?.samples[sample] !== 0) sums[state[sample]] += weight[sample];
    stretch = (sample > 0 && entries[sample] === entries[sample - 1] ? stretch : 0) + weight[sample];
    if (stretch <= longest) continue;
    entry = entries[sample];
    longest = stretch;
  }
  const busy = sums.reduce((sum, part, at) => sum + (at === IDLE ? 0 : part), 0);
  const { hasStates } = recording.settings.kinds[event];
  const telling = sums.reduce((sum, part, at) => sum + part * (hasStates ? INTEREST[STATES[at]] : 1), 0);
  const spans = spansByThread(recording).get(thread) ?? [];
  const spanned = timeInSpans(recording, spans, narrowing);
  const sampled = busy < sums[IDLE] * LEAST_BUSY ? 0 : telling * (hasStates && isJvmThread(recording, entry) ? JVM_INTEREST : 1);
  // Where weights are no times, spans only keep a thread from being idle.
  const interest = sampled + spanned * (recording.events[event].unit === 'nanoseconds' ? SPAN_INTEREST : 1 / recording.span);
  const holder = recording.settings.kinds.findIndex(({ kind }, other) => kind === 'holder' && other !== event);
  const held = holder < 0 ? [0, 0] : runOf(recording, holder, thread);
  const holding = held[0] < held[1] ? new Strip(extentsOf(recording, holder), held, recording.span) : null;
  const extents = narrowing ? narrowedExtents(recording, event, narrowing) : extentsOf(recording, event);
  return { thread, entry, event, strip: new Strip(extents, run, recording.span), holding, spans, spanned, busy, interest };
}

/**
 * An event's threads in their pools, the most interesting first. A thread that others wait for is as interesting as they are.
 * Where samples are narrowed, so are the threads.
 */
const poolsOf = memoized(
  /** @type {(recording: Recording, event: number, narrowing: Narrowing | null) => Pool[]} */
  (recording, event, narrowing) => {
    const { firstEntries, samples, context, settings, starts, threadIds } = recording;
    const hasSamples = (/** @type {number} */ thread) => starts[event * firstEntries.length + thread] < starts[event * firstEntries.length + thread + 1];
    const threads = [...firstEntries.keys()].filter((thread) => hasSamples(thread) || spansByThread(recording).has(thread));
    const kept = threads.map((thread) => laneOf(recording, event, thread, narrowing)).filter(({ busy, spanned }) => !narrowing || busy + spanned > 0);
    const lanes = new Map(kept.map((lane) => [lane.thread, lane]));
    const waited = new Float64Array(context.labelSets.length);
    for (let sample = starts[event * firstEntries.length], last = starts[(event + 1) * firstEntries.length]; sample < last; sample++) {
      if (narrowing?.samples[sample] !== 0) waited[samples.labels[sample]] += samples.weight[sample];
    }
    /** @type {(thread: number, more: number) => void} */
    const promote = (thread, more) => {
      const lane = lanes.get(thread);
      if (lane) lane.interest += more;
    };
    context.labelSets.forEach((labels, set) => promote(holderThreadOf(recording, labels), waited[set]));
    const everything = waited.reduce((sum, weight) => sum + weight);
    for (const sample of deadlocksOf(recording).flat()) promote(firstEntries[samples.thread[sample]], 2 * everything);
    /** @type {Map<string | number, Lane[]>} */
    const members = new Map();
    for (const lane of [...lanes.values()].sort((a, b) => byInterest(a, b) || threadIds[a.thread] - threadIds[b.thread])) {
      const key = settings.threadFacts[lane.entry][0] || lane.thread;
      if (!members.get(key)?.push(lane)) members.set(key, [lane]);
    }
    return [...members].map(([name, own]) => {
      // A crowd of dull threads should not outweigh a few that stall.
      const [busy, interest] = [own.reduce((sum, lane) => sum + lane.busy, 0), own.reduce((sum, lane) => Math.hypot(sum, lane.interest), 0)];
      const strip = new Strip(own[0].strip.intervals, own.flatMap((lane) => lane.strip.runs), recording.span);
      // A virtual thread mostly has one request, so the few that have lanes would show next to nothing.
      const isCrowd = own.length > FIRST_THREADS + 1 && recording.isVirtual[own[0].entry];
      const spans = isCrowd ? outermostSpans(recording, own.flatMap((lane) => lane.spans), narrowing) : [];
      return { name: `${name}`, lanes: own, strip, spans, busy, interest };
    }).sort(byInterest);
  },
);

/**
 * @param {Recording} recording
 * @param {Lane} lane
 * @param {number} depth
 * @param {boolean} [isPooled]
 * @returns {Row}
 */
function threadRow(recording, lane, depth, isPooled) {
  // In a pool whose threads share one name, only the id tells them apart.
  const needsId = isPooled && recording.threadNames[lane.entry] === recording.settings.threadFacts[lane.entry][0];
  const title = needsId ? threadTitle(recording, lane.entry) : threadTitle(recording, lane.entry).replace(/ tid=\d+$/, '');
  const name = recording.isVirtual[lane.entry] && recording.threadNames[lane.entry] === '' ? `virtual thread ${title}` : title;
  const figure = lane.busy > 0 ? quantity(lane.busy, recording.events[lane.event].unit) : '';
  return { key: `t${lane.thread}`, name, figure, depth, height: ROW_HEIGHT, choice: `${lane.thread}`, lane };
}

/** @type {(recording: Recording, spans: number[], key: string, depth: number) => Row} */
function spansRow(recording, spans, key, depth) {
  const levels = levelsOf(recording, spans);
  return { key, name: '', figure: '', depth, height: levels.length * LEVEL_HEIGHT + 2, levels };
}

/**
 * A thread's lane, and its spans beneath it. Without samples, the spans have its name.
 * @type {(...given: Parameters<typeof threadRow>) => Row[]}
 */
function threadRows(recording, lane, depth, isPooled) {
  const row = threadRow(recording, lane, depth, isPooled);
  if (lane.spans.length === 0) return [row];
  const spans = spansRow(recording, lane.spans, `s${lane.thread}`, depth);
  return lane.strip.count > 0 ? [row, spans] : [{ ...spans, name: row.name, figure: quantity(lane.spanned, 'nanoseconds') }];
}

/**
 * A thread's lane for a place that is not its own.
 * @param {Recording} recording
 * @param {number} event
 * @param {number} thread
 * @param {string} guest
 * @returns {Row}
 */
export function guestRow(recording, event, thread, guest) {
  return { ...threadRow(recording, laneOf(recording, event, thread, null), 1), key: `${guest}${thread}`, figure: recording.events[event].name, guest };
}

/**
 * @param {Recording} recording
 * @param {boolean} isOpen
 * @returns {Row[]}
 */
function jvmRows(recording, isOpen) {
  const tracks = [
    ...markerTracksOf(recording).map((markers, at) => {
      const figure = markers.total > 0 ? quantity(markers.total, 'nanoseconds') : grouped(markers.markers.length);
      return { key: `k${at}`, name: markers.kind.name, figure, depth: 1, height: ROW_HEIGHT, markers };
    }),
    ...counterTracksOf(recording).map((counter, at) => {
      const figure = describeValue(counter.curve, counter.top);
      return { key: `c${at}`, name: counter.name, figure: `≤ ${figure}`, depth: 1, height: COUNTER_HEIGHT, counter };
    }),
  ];
  return tracks.length === 0 ? [] : [{ key: JVM_ROW, name: 'JVM', figure: '', depth: 0, height: ROW_HEIGHT, isOpen }, ...(isOpen ? tracks : [])];
}

/** `folds` has the keys of the rows that are not as they started, with dots between them. */
export const rowsOf = memoized(
  /** @type {(recording: Recording, event: number, narrowing: Narrowing | null, query: string, folds: string) => Row[]} */
  (recording, event, narrowing, query, folds) => {
    const [pools, turned] = [poolsOf(recording, event, narrowing), new Set(folds.split('.'))];
    const rows = jvmRows(recording, !turned.has(JVM_ROW));
    const matches = matchLabels(recording.firstEntries.map((_, entry) => threadTitle(recording, entry)), query);
    const matching = matches && new Set(recording.firstEntries.filter((_, entry) => matches[entry]));
    /** @type {(pool: Pool, depth: number) => void} */
    const add = (pool, depth) => {
      const lanes = matching ? pool.lanes.filter(({ thread }) => matching.has(thread)) : pool.lanes;
      if (lanes.length <= 1) return void rows.push(...lanes.flatMap((lane) => threadRows(recording, lane, depth)));
      const first = pool.lanes.reduce((least, { thread }) => Math.min(least, thread), Infinity);
      const [key, more] = [`p${first}`, `m${first}`];
      const isOpen = (matching !== null || (pool.interest > 0 && !isJvmThread(recording, lanes[0].entry))) !== turned.has(key);
      const figure = pool.busy > 0 ? quantity(pool.busy, recording.events[event].unit) : '';
      rows.push({ key, name: `${pool.name} (${grouped(pool.lanes.length)})`, figure, depth, height: ROW_HEIGHT, isOpen, choice: `pool:${pool.name}`, pool });
      if (pool.spans.length > 0) rows.push({ ...spansRow(recording, pool.spans, `s${key}`, depth + 1), name: 'their outermost spans' });
      if (!isOpen) return;
      const isLong = !matching && lanes.length > FIRST_THREADS + 1;
      for (const lane of isLong ? lanes.slice(0, FIRST_THREADS) : lanes) rows.push(...threadRows(recording, lane, depth + 1, true));
      if (!isLong) return;
      const name = `${grouped(lanes.length - FIRST_THREADS)} more threads`;
      rows.push({ key: more, name, figure: '', depth: depth + 1, height: ROW_HEIGHT, isOpen: turned.has(more) });
      if (turned.has(more)) for (const lane of lanes.slice(FIRST_THREADS)) rows.push(...threadRows(recording, lane, depth + 1, true));
    };
    const idle = matching ? [] : pools.filter(({ interest }) => interest === 0);
    for (const pool of pools.slice(0, pools.length - idle.length)) add(pool, 0);
    if (idle.length > 0) {
      const name = counted(idle.reduce((sum, { lanes }) => sum + lanes.length, 0), 'idle thread');
      rows.push({ key: 'idle', name, figure: '', depth: 0, height: ROW_HEIGHT, isOpen: turned.has('idle') });
      if (turned.has('idle')) for (const pool of idle) add(pool, 1);
    }
    return rows;
  },
);
