// Holds the selected spans' boxes against those of typical spans, by their amount for each span.

import { wholeGraph } from './boxes.js';
import { bucketEnd } from './durations.js';
import { narrowingOf } from './narrowing.js';
import { memoized, selectSamples, tallyOf } from './tally.js';
/** @import { Box } from './boxes.js' */
/** @import { Recording } from './recording.js' */
/** @import { Scene } from './scene.js' */
/** @import { Group } from './span_groups.js' */
/** @import { Filter } from './tally.js' */

/** @typedef {{own: number, typical: number, isBeyondNoise: boolean}} Contrast The weights are for each span. */

/** As in `report --slow`, typical spans end at this percentile, or sooner at this multiple of the median. */
const [TYPICAL_PERCENTILE, TYPICAL_SPREAD] = [75, 2];
/** Chance gives a likelihood-ratio statistic above this once in 1,000 times. That holds only with a few samples or more. */
const [NOISE_STATISTIC, FEWEST_TESTED] = [10.83, 3];

const typicalOf = memoized(
  /** @type {(recording: Recording, filter: Filter, sets: Uint8Array | null, group: Group, reverse: boolean) => {count: number, twinOf: (box: Box) => Box | undefined}} */
  (recording, filter, sets, { name, durations }, reverse) => {
    const latency = { least: 0, below: bucketEnd(Math.min(durations.percentile(TYPICAL_PERCENTILE), TYPICAL_SPREAD * durations.percentile(50))) };
    const selected = selectSamples(recording, { ...filter, narrowing: narrowingOf(recording, sets, name, latency) });
    const boxes = wholeGraph(tallyOf(recording, selected), reverse, { first: 1, second: 0 });
    /** @type {WeakMap<Box, Box | undefined>} */
    const twins = new WeakMap();
    /** @type {(box: Box) => Box | undefined} */
    const twinOf = (box) => {
      if (!box.parent) return boxes.root;
      if (twins.has(box)) return twins.get(box);
      const parent = twinOf(box.parent);
      const twin = parent && boxes.childrenOf(parent).find(({ label }) => label === box.label);
      twins.set(box, twin);
      return twin;
    };
    return { count: durations.within(latency).count, twinOf };
  },
);

/**
 * What compares a box of the whole graph with the same stack in typical spans, if that is asked for.
 * @param {Scene} scene
 * @returns {((box: Box) => Contrast) | null}
 */
export function contrastOf({ isAgainstTypical, tally, filter, sets, chosen, state }) {
  if (!isAgainstTypical || !chosen) return null;
  const { count, twinOf } = typicalOf(tally.recording, filter, sets, chosen.group, state.reverse);
  return (box) => {
    const twin = twinOf(box) ?? { first: 0, second: 0 };
    const [weight, samples] = [box.first + twin.first, box.second + twin.second];
    // Were the spans alike, each side's part of the samples would be its part of the spans.
    /** @type {(side: number, spans: number) => number} */
    const term = (side, spans) => (side > 0 ? 2 * samples * (side / weight) * Math.log(side / weight / (spans / (chosen.count + count))) : 0);
    const [own, typical] = [box.first / chosen.count, twin.first / count];
    const isTested = (own > typical ? box : twin).second >= FEWEST_TESTED;
    return { own, typical, isBeyondNoise: isTested && term(box.first, chosen.count) + term(twin.first, count) > NOISE_STATISTIC };
  };
}
