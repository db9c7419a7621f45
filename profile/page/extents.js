// The time that each sample covers in a lane. A sample has only an instant, a weight and a count, so this depends on its event.

import { runOf } from './order.js';
/** @import { Recording, Samples } from './recording.js' */
/** @import { Intervals } from './strip.js' */

/**
 * @typedef {Intervals & {isShare: boolean}} Extents With `isShare`, a height is a share of one thread's time. Otherwise
 *   it is a weight for each nanosecond, and has no bound.
 */

/** The length of what happens in an instant. */
const INSTANT = 1000;
/** Where a random subset of threads is sampled, a thread's next turn comes within this many mean gaps all but once in 3,000 times. */
const LONGEST_TURN = 8;

/**
 * A thread stays as it was seen until it is seen again, unless that is so much later that samples are missing.
 * @param {Samples} samples
 * @param {number[]} run
 * @param {number} interval
 * @param {Float32Array} length
 */
function holdUntilNext({ time, weight, count }, [from, to], interval, length) {
  /** @param {number} sample */
  const slackOf = (sample) => {
    const each = weight[sample] / Math.max(count[sample], 1);
    // The samples of a dormant thread come in rounds, at any place in each.
    return each > interval * 1.02 ? each * LONGEST_TURN : Math.max(interval / 2, count[sample] > 1 ? weight[sample] : 0);
  };
  for (let sample = from; sample < to; sample++) {
    const gap = sample + 1 < to ? time[sample + 1] - time[sample] : Infinity;
    const unseen = gap - weight[sample];
    length[sample] = unseen <= interval / 2 || (gap < Infinity && unseen <= Math.min(slackOf(sample), slackOf(sample + 1))) ? gap : weight[sample];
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
  const length = new Float32Array(to);
  let [time, lead, isLevel] = [samples.time, 0, false];
  if (resolution > 0) {
    // The agent has added samples up, and each may be from anywhere in its span.
    time = time.subarray(0, to).map((instant) => instant - (instant % resolution));
    for (let sample = from; sample < to; sample++) length[sample] = Math.max(resolution, isShare ? weight[sample] : 0);
  } else if (unit !== 'nanoseconds') {
    length.fill(INSTANT, from);
  } else if (kind.trigger === 'threshold') {
    for (let sample = from; sample < to; sample++) length[sample] = (count[sample] === 1 && size[sample]) || weight[sample];
  } else if (kind.hasStates) {
    [lead, isLevel] = [interval / 2, true];
    for (let thread = 0; thread < firstEntries.length; thread++) holdUntilNext(samples, runOf(recording, event, thread), interval, length);
  } else {
    lead = interval / 2;
    for (let sample = from; sample < to; sample++) length[sample] = isShare ? weight[sample] : Math.min(weight[sample], count[sample] * interval);
  }
  const height = isLevel ? null : new Float32Array(to);
  let longest = 0;
  for (let sample = from; sample < to; sample++) {
    if (length[sample] > longest) longest = length[sample];
    if (height && length[sample] > 0) height[sample] = weight[sample] / length[sample];
  }
  return { time, lead, length, longest, height, state, isShare };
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
