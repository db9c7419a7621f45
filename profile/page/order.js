// Puts samples in order of event, thread and time, so that a thread's samples in a span of time are one range of them.

/** @import { Recording, Samples } from './recording.js' */

/** Few samples come after a later one of their thread, and not by far. After this many moves for each, a general sort takes over. */
const MOVES_PER_SAMPLE = 8;

/**
 * The first position in a sorted range whose value is at least this.
 * @param {ArrayLike<number>} values
 * @param {number} from
 * @param {number} to
 * @param {number} least
 */
export function firstAtLeast(values, from, to, least) {
  while (from < to) {
    const middle = (from + to) >>> 1;
    if (values[middle] < least) from = middle + 1;
    else to = middle;
  }
  return from;
}

/**
 * Sorts a range of times, and their samples with them.
 * @param {Float64Array} times
 * @param {Int32Array} order
 * @param {number} from
 * @param {number} to
 * @param {Float64Array} timeOfSample
 */
function sortByTime(times, order, from, to, timeOfSample) {
  let moves = (to - from) * MOVES_PER_SAMPLE;
  for (let next = from + 1; next < to && moves >= 0; next++) {
    const time = times[next];
    const sample = order[next];
    let at = next;
    for (; at > from && times[at - 1] > time; at--) {
      times[at] = times[at - 1];
      order[at] = order[at - 1];
    }
    times[at] = time;
    order[at] = sample;
    moves -= next - at;
  }
  if (moves >= 0) return;
  order.subarray(from, to).sort((a, b) => timeOfSample[a] - timeOfSample[b] || a - b);
  for (let at = from; at < to; at++) times[at] = timeOfSample[order[at]];
}

/**
 * @template {Int32Array | Float64Array} T
 * @param {T} column
 * @param {Int32Array} places
 * @param {T} moved
 */
function scatter(column, places, moved) {
  for (let sample = 0; sample < places.length; sample++) moved[places[sample]] = column[sample];
  return moved;
}

/**
 * Sorts the samples, and gives where those of each event and thread start.
 * @param {Samples} samples
 * @param {number} events
 * @param {number[]} firstEntries
 */
export function sortSamples(samples, events, firstEntries) {
  const { event, thread, time } = samples;
  const [length, threads] = [event.length, firstEntries.length];
  const [starts, places, order] = [events * threads + 1, length, length].map((size) => new Int32Array(size));
  for (let sample = 0; sample < length; sample++) starts[(places[sample] = event[sample] * threads + firstEntries[thread[sample]]) + 1]++;
  for (let key = 1; key < starts.length; key++) starts[key] += starts[key - 1];
  const [free, times] = [starts.slice(), new Float64Array(length)];
  for (let sample = 0; sample < length; sample++) {
    const place = free[places[sample]]++;
    order[place] = sample;
    times[place] = time[sample];
  }
  for (let key = 1; key < starts.length; key++) sortByTime(times, order, starts[key - 1], starts[key], time);
  for (let place = 0; place < length; place++) places[order[place]] = place;
  // Each column moves into the memory that the one before it has left.
  let [narrow, wide] = [/** @type {Int32Array} */ (order), time];
  samples.time = times;
  for (const name of /** @type {const} */ (['event', 'thread', 'stack', 'state', 'labels', 'span'])) {
    if (samples[name].length > 0) [samples[name], narrow] = [scatter(samples[name], places, narrow), samples[name]];
  }
  for (const name of /** @type {const} */ (['weight', 'count', 'size'])) {
    [samples[name], wide] = [scatter(samples[name], places, wide), samples[name]];
  }
  return starts;
}

/**
 * Where a thread's samples of an event start and end.
 * @param {Recording} recording
 * @param {number} event
 * @param {number} thread Its first entry.
 */
export function runOf({ starts, firstEntries }, event, thread) {
  const key = event * firstEntries.length + thread;
  return [starts[key], starts[key + 1]];
}

/**
 * The samples of an event that were taken under some entries, as the starts and ends of ranges that are each in order of time.
 * @param {Recording} recording
 * @param {number} event
 * @param {Uint8Array | null} entries Null for all.
 */
export function runsOf({ starts, firstEntries, samples }, event, entries) {
  const threads = firstEntries.length;
  const [hasKept, hasOthers] = [new Uint8Array(threads), new Uint8Array(threads)];
  firstEntries.forEach((thread, entry) => ((entries === null || entries[entry] ? hasKept : hasOthers)[thread] = 1));
  /** @type {number[]} */
  const runs = [];
  for (let thread = 0; thread < threads; thread++) {
    let from = starts[event * threads + thread];
    const to = starts[event * threads + thread + 1];
    if (!hasKept[thread]) continue;
    for (let sample = from; entries && hasOthers[thread] && sample < to; sample++) {
      if (entries[samples.thread[sample]]) continue;
      if (from < sample) runs.push(from, sample);
      from = sample + 1;
    }
    if (from < to) runs.push(from, to);
  }
  return runs;
}
