// Everything that follows from a recording and the reader's choices, computed once and when first needed.

import { Palette } from './colours.js';
import { counted, percent, quantity, shareOf } from './format.js';
import { matchLabels, poolOf } from './names.js';
import { STATES, withThreadRoots } from './recording.js';
import { ALL_STATES, costsBy, outermost, sumOf, tallyOf } from './tally.js';
/** @import { Change, Recording } from './recording.js' */
/** @import { State, Update } from './state.js' */
/** @import { Filter, Pair, Tally } from './tally.js' */

export const IDLE = STATES.indexOf('idle');

/**
 * A function that runs again only when its arguments differ from the last ones.
 * @template {unknown[]} Arguments
 * @template Result
 * @param {(...values: Arguments) => Result} compute
 * @returns {(...values: Arguments) => Result}
 */
export function memoized(compute) {
  /** @type {{values: Arguments, result: Result} | null} */
  let last = null;
  return (...values) => {
    if (!last || last.values.some((value, at) => value !== values[at])) last = { values, result: compute(...values) };
    return last.result;
  };
}

const threadedRecording = memoized(withThreadRoots);
const cachedTally = memoized(tallyOf);
const cachedMatches = memoized(matchLabels);
const cachedPalette = memoized((/** @type {boolean} */ dark) => new Palette(dark));
const cachedCosts = memoized((/** @type {Tally} */ tally) =>
  costsBy(tally, tally.recording.frames.label, tally.recording.settings.labels.length),
);
const cachedMatched = memoized((/** @type {Tally} */ tally, /** @type {Uint8Array} */ matches) =>
  sumOf(outermost(tally, matches)),
);
const cachedChanges = memoized(
  (/** @type {Change[] | undefined} */ changes) => new Map(changes?.map((change) => [change.label, change])),
);

const sampleCounts = memoized((/** @type {Recording} */ { events, samples }) => {
  const counts = events.map(() => 0);
  samples.event.forEach((event, sample) => (counts[event] += samples.count[sample]));
  return counts;
});

const chosenThreads = memoized(
  /** @type {(recording: Recording, choice: string) => Uint8Array | null} */
  ({ threadNames, firstEntries }, choice) => {
    if (choice === '') return null;
    return Uint8Array.from(threadNames, (name, entry) => Number(choice === `${firstEntries[entry]}` || choice === `pool:${poolOf(name)}`));
  },
);

const cachedFilter = memoized(
  /** @type {(event: number, threads: Uint8Array | null, states: number, from: number, to: number) => Filter} */
  (event, threads, states, from, to) => ({ event, threads, states, from: from * 1e9, to: to > 0 ? to * 1e9 : Infinity }),
);

/** One moment of the page. */
export class Scene {
  /**
   * @param {Recording} recording
   * @param {State} state
   * @param {Update} update
   * @param {boolean} dark
   */
  constructor(recording, state, update, dark) {
    const { settings } = recording;
    this.recording = recording;
    this.state = state;
    this.update = update;
    this.labels = settings.labels;
    this.comparison = settings.comparison;
    this.changes = cachedChanges(settings.comparison?.changes);
    this.event = recording.events[state.event] ?? { name: '', unit: 'count', interval: 1 };
    this.kind = settings.kinds.at(state.event);
    this.palette = cachedPalette(dark);
    const named = state.states.split(',');
    const states =
      state.states === ''
        ? ALL_STATES & ~(Number(settings.events[state.event]?.hideIdle ?? false) << IDLE)
        : STATES.reduce((bits, name, bit) => bits | (Number(named.includes(name)) << bit), 0);
    const threads = chosenThreads(recording, state.thread);
    this.filter = cachedFilter(state.event, threads, states, state.from, state.to);
    this.tally = cachedTally(state.threads ? threadedRecording(recording) : recording, this.filter);
    this.matches = cachedMatches(settings.labels, state.search);
  }

  /** Self and total for each label. */
  get costs() {
    return cachedCosts(this.tally);
  }

  /** The stacks that hold a frame that the search matches. */
  get matched() {
    return this.matches && cachedMatched(this.tally, this.matches);
  }

  /**
   * A sum's part of all that is selected: of the weight, or in a comparison of each side's.
   * @param {Pair} pair
   */
  shares({ first, second }) {
    const { whole } = this.tally;
    return this.comparison ? [shareOf(first, whole.first), shareOf(second, whole.second)] : [shareOf(first, whole.first)];
  }

  /**
   * A sum in samples, or in the event's unit if totals are on.
   * @param {Pair} pair
   * @param {number} side Which side of a comparison.
   */
  amount(pair, side = 0) {
    const { unit } = this.event;
    const weight = side === 0 ? pair.first : pair.second;
    if (this.state.total) return quantity(weight, unit);
    if (!this.comparison) return counted(pair.second, 'sample');
    // A comparison sums only weights, so its counts are the weights' parts of each side's samples.
    return `about ${counted(Math.round(this.shares(pair)[side] * sampleCounts(this.recording)[side]), 'sample')}`;
  }

  /**
   * A sum's share in a few words, as `12.0%` or `12.0% → 15.5%`.
   * @param {Pair} pair
   */
  describeShares(pair) {
    return this.shares(pair).map(percent).join(' → ');
  }

  /** @param {number} label */
  openMethod(label) {
    if (label >= 0) this.update({ view: 'method', method: this.labels[label] });
  }
}
