// The time that each sample covers in a lane. A sample has only an instant, a weight and a count, so this depends on its event.

import { firstAtLeast, runOf, runsOf } from './order.js';
import { BROADER, UNSELECTED, RUNNING } from './recording.js';
import { Strip, peakOf } from './strip.js';
import { memoized } from './tally.js';
/** @import { Narrowing } from './narrowing.js' */
/** @import { Recording, Samples } from './recording.js' */
/** @import { Intervals, Resumptions } from './strip.js' */

/**
 * @typedef {Intervals & {isShare: boolean}} Extents With `isShare`, a height is a share of one thread's time. Otherwise
 *   it is a weight for each nanosecond, and has no bound.
 */

/** The length of what happens in an instant. */
const INSTANT = 1000;
/** Where a random subset of threads is sampled, a thread's next turn comes within this many mean gaps all but once in 3,000 times. */
const LONGEST_TURN = 8;
/** Samples within this part of the interval are of one tick. */
const SAME_TICK = 0.02;
/** The time between ticks is the median over this many on each side. */
const NEAR_TICKS = 6;

/**
 * A thread stays as it was seen until it is seen again, unless that is so much later that samples are missing.
 * @param {Samples} samples
 * @param {number[]} run
 * @param {number} interval
 * @param {Float64Array} starts The samples' times, which it moves back for those that came late.
 * @param {Float32Array} length
 */
function holdUntilNext({ time, weight, count }, [from, to], interval, starts, length) {
  const each = (/** @type {number} */ sample) => weight[sample] / Math.max(count[sample], 1);
  // A dormant thread's samples come in rounds, at any place in each.
  const turnOf = (/** @type {number} */ sample) => (each(sample) > interval * 1.02 ? each(sample) * LONGEST_TURN : count[sample] > 1 ? weight[sample] : 0);
  for (let sample = from; sample < to - 1; sample++) {
    const end = starts[sample] + weight[sample];
    const unseen = time[sample + 1] - end;
    // A tick is anywhere in its interval.
    let holds = unseen <= interval * 1.5 || unseen <= Math.min(turnOf(sample), turnOf(sample + 1));
    if (!holds && each(sample + 1) > interval * 1.5) {
      // A late tick, or a signal that had to wait for a processor, weighs the time before it.
      starts[sample + 1] = Math.max(end, time[sample + 1] - each(sample + 1) + interval);
      holds = starts[sample + 1] - end <= interval * 1.5;
    }
    length[sample] = holds ? starts[sample + 1] - starts[sample] : weight[sample];
  }
  if (from < to) length[to - 1] = weight[to - 1];
}

/**
 * The repeats of a blocked stack are added up across the samples that find the thread running between them. So what those
 * have cut off such a sum goes into the time after them.
 * @param {Samples} samples
 * @param {number[]} run
 * @param {number} interval
 * @param {Float64Array} starts
 * @param {Float32Array} length
 * @param {Resumptions} resumed
 */
function resumeRepeats({ weight, count, state }, [from, to], interval, starts, length, resumed) {
  for (let sample = from, repeated = -1, left = 0; sample < to; sample++) {
    if (count[sample] > 1 || BROADER[state[sample]] !== RUNNING) {
      repeated = sample;
      left = count[sample] > 1 ? weight[sample] - length[sample] : 0;
      continue;
    }
    const unseen = (sample + 1 < to ? starts[sample + 1] : Infinity) - starts[sample] - weight[sample];
    if (left < interval / 2 || unseen < interval / 2) continue;
    length[sample] = weight[sample];
    resumed.of[sample] = repeated;
    resumed.length[sample] = unseen - left <= interval * 1.5 ? unseen : left;
    resumed.reach[repeated] = starts[sample] + length[sample] + resumed.length[sample] - starts[repeated];
    left -= resumed.length[sample];
  }
}

/**
 * A function that gives the time between ticks about a moment. The agent raises it to keep its cost down, so it is read from the samples.
 * @param {Float64Array} times
 * @param {number} interval
 */
function paceOf(times, interval) {
  const ticks = times.toSorted().filter((time, at, all) => at === 0 || time - all[at - 1] > interval * SAME_TICK);
  const gaps = ticks.subarray(1).map((time, at) => time - ticks[at]);
  const medians = ticks.map((_, at) => {
    const near = gaps.slice(Math.max(at - NEAR_TICKS, 0), at + NEAR_TICKS).sort();
    return Math.max(near[(near.length - 1) >> 1] ?? 0, interval);
  });
  return (/** @type {number} */ time) => medians[firstAtLeast(ticks, 0, ticks.length - 1, time)];
}

/**
 * A holder has a sample for each kind of waiter at a tick. They last until the next tick, and their heights add up to the waiters.
 * @param {Samples} samples
 * @param {number[]} run
 * @param {(time: number) => number} paceAt
 * @param {Float32Array} length
 * @param {Float32Array} height
 */
function holdUntilNextTick({ time, weight }, [from, to], paceAt, length, height) {
  for (let sample = to - 1, next = Infinity; sample >= from; sample--) {
    const nominal = Math.min(weight[sample], paceAt(time[sample]));
    if (sample + 1 < to && time[sample + 1] - time[sample] > nominal * SAME_TICK) next = time[sample + 1];
    length[sample] = next - time[sample] < 2 * nominal ? next - time[sample] : nominal;
    height[sample] = weight[sample] / Math.max(nominal, 1);
  }
}

/**
 * @param {Recording} recording
 * @param {number} event
 * @returns {Extents}
 */
function measureExtents(recording, event) {
  const { samples, events, settings, starts, firstEntries } = recording;
  const [{ unit, interval, coverage }, kind] = [events[event], settings.kinds[event]];
  const [from, to] = [starts[event * firstEntries.length], starts[(event + 1) * firstEntries.length]];
  const { weight, count, size, state } = samples;
  const resolution = coverage.resolution ?? 0;
  const isShare = unit === 'nanoseconds' && kind.kind !== 'holder';
  const [length, height] = [new Float32Array(to), new Float32Array(to)];
  const runs = () => firstEntries.map((_, thread) => runOf(recording, event, thread));
  let [time, lead] = [samples.time, 0];
  /** @param {Float32Array | null} heights */
  const extents = (heights) => ({ time, lead, length, longest: peakOf(length.subarray(from)), height: heights, state, isShare });
  if (resolution > 0) {
    // The agent has added samples up, and each may be from anywhere in its span.
    time = time.subarray(0, to).map((instant) => instant - (instant % resolution));
    for (let sample = from; sample < to; sample++) length[sample] = Math.max(resolution, isShare ? weight[sample] : 0);
  } else if (unit !== 'nanoseconds') {
    length.fill(INSTANT, from);
  } else if (kind.trigger === 'threshold') {
    for (let sample = from; sample < to; sample++) length[sample] = (count[sample] === 1 && size[sample]) || weight[sample];
  } else {
    lead = interval / 2;
    if (kind.kind === 'wall') {
      time = time.slice(0, to);
      const resumed = { of: new Int32Array(to), length: new Float32Array(to), reach: new Float32Array(to) };
      for (const run of runs()) {
        holdUntilNext(samples, run, interval, time, length);
        resumeRepeats(samples, run, interval, time, length, resumed);
      }
      const whole = extents(null);
      return { ...whole, resumed, longest: Math.max(whole.longest, peakOf(resumed.reach.subarray(from))) };
    }
    if (!isShare) {
      const paceAt = paceOf(time.subarray(from, to), interval);
      for (const run of runs()) holdUntilNextTick(samples, run, paceAt, length, height);
      return extents(height);
    }
    length.set(weight.subarray(from, to), from);
  }
  for (let sample = from; sample < to; sample++) height[sample] = weight[sample] / Math.max(length[sample], 1);
  return extents(height);
}

/** @type {Extents[]} */
const knownExtents = [];

/**
 * @param {Recording} recording
 * @param {number} event
 */
export function extentsOf(recording, event) {
  return (knownExtents[event] ??= measureExtents(recording, event));
}

/** The same, with `UNSELECTED` as the state of the samples that are not kept. */
export const narrowedExtents = memoized(
  /** @type {(recording: Recording, event: number, narrowing: Narrowing | null) => Extents} */
  (recording, event, narrowing) => {
    if (!narrowing) return extentsOf(recording, event);
    const state = recording.samples.state.slice();
    for (let sample = 0; sample < state.length; sample++) if (narrowing.samples[sample] === 0) state[sample] = UNSELECTED;
    return { ...extentsOf(recording, event), state };
  },
);

/** @type {(recording: Recording, event: number, entries: Uint8Array | null, narrowing: Narrowing | null) => Strip} */
const newStrip = (recording, event, entries, narrowing) => new Strip(narrowedExtents(recording, event, narrowing), runsOf(recording, event, entries), recording.span);
const [stripOfAll, stripOfSome] = [memoized(newStrip), memoized(newStrip)];

/** @type {typeof newStrip} The samples of some threads' entries, or with null of all, as one strip. */
export const stripOfThreads = (recording, event, entries, narrowing) => (entries ? stripOfSome : stripOfAll)(recording, event, entries, narrowing);
