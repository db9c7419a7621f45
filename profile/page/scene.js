// Everything that follows from a recording and the reader's choices, computed once and when first needed.

import { Palette } from './colours.js';
import { ANY_LATENCY } from './durations.js';
import { grouped, meanQuantity, percent, quantity, shareOf } from './format.js';
import { matchLabels } from './names.js';
import { latencyOf, narrowingOf, setsWhere } from './narrowing.js';
import { CLASS_KIND, IDLE, UNSELECTED, STATES, withThreadRoots } from './recording.js';
import { groupsOf, perSpan } from './span_groups.js';
import { statesIn } from './state.js';
import { ALL_STATES, marginOf, memoized, outermost, selectSamples, selfBy, squaresOf, sumOf, tallyOf, totalsBy } from './tally.js';
/** @import { Narrowing } from './narrowing.js' */
/** @import { Comparison, Finding, Frames, Recording } from './recording.js' */
/** @import { State, Update } from './state.js' */
/** @import { Filter, Pair, Sum, Tally } from './tally.js' */

const threadedRecording = memoized(withThreadRoots);
const cachedSelection = memoized(selectSamples);
const cachedNarrowing = memoized(narrowingOf);
const cachedTally = memoized(tallyOf);
const cachedMatches = memoized(matchLabels);
const cachedPalette = memoized((/** @type {boolean} */ dark) => new Palette(dark));
const cachedSelf = memoized((/** @type {Tally} */ tally) =>
  selfBy(tally, tally.recording.frames.label, tally.recording.settings.labels.length, tally.recording.frames.isCode),
);
const cachedCosts = memoized((/** @type {Tally} */ tally) => ({
  self: cachedSelf(tally),
  total: totalsBy(tally, tally.recording.frames.label, tally.recording.settings.labels.length, squaresOf(tally).totals),
}));
const cachedTotals = memoized((/** @type {Tally} */ tally) =>
  totalsBy(tally, tally.recording.frames.label, tally.recording.settings.labels.length, null),
);
const cachedMatched = memoized(outermost);
const cachedBlamedNodes = memoized(outermost);
const blamedLabels = memoized((/** @type {string[]} */ labels, /** @type {Finding} */ { names }) => Uint8Array.from(labels, (label) => Number(names.includes(label))));
const labelsByName = memoized((/** @type {string[]} */ labels) => new Map(labels.map((name, label) => [name, label])));
const classLabels = memoized((/** @type {Frames} */ { label, kind }) => new Set(label.filter((_, frame) => kind[frame] === CLASS_KIND)));
const verdictsByName = memoized((/** @type {Comparison | null} */ comparison) => ({
  changes: new Map(comparison?.changes.map((change) => [change.name, change])),
  errors: new Map(comparison?.errors.map(([name, self, total]) => [name, { self, total }])),
}));

const wholeSquares = memoized((/** @type {Recording} */ { samples: { weight, count } }, /** @type {Int32Array} */ selected) => {
  let squares = 0;
  for (let at = 0; at < selected.length; at++) squares += weight[selected[at]] ** 2 / Math.max(count[selected[at]], 1);
  return squares;
});

const sampleCounts = memoized((/** @type {Recording} */ { events, samples }) => {
  const counts = events.map(() => 0);
  samples.event.forEach((event, sample) => (counts[event] += samples.count[sample]));
  return counts;
});

const chosenThreads = memoized(
  /** @type {(recording: Recording, choice: string) => Uint8Array | null} */
  ({ settings, firstEntries }, choice) => {
    if (choice === '') return null;
    return Uint8Array.from(settings.threadFacts, ([pool], entry) => Number(choice === `${firstEntries[entry]}` || choice === `pool:${pool}`));
  },
);

const cachedFilter = memoized(
  /** @type {(event: number, threads: Uint8Array | null, states: number, from: number, to: number, narrowing: Narrowing | null) => Filter} */
  (event, threads, states, from, to, narrowing) => ({ event, threads, states, narrowing, from: Math.round(from * 1e9), to: to > 0 ? Math.round(to * 1e9) : Infinity }),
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
    this.sideNames = settings.comparison?.sideBySide ? ['CPU', 'Safepoint'] : ['Base', 'New'];
    this.event = recording.events[state.event] ?? { name: '', unit: 'count', interval: 1 };
    this.kind = settings.kinds.at(state.event);
    this.hasTimes = recording.span > 0 && !settings.comparison;
    this.showsTime = state.view === 'lanes' || state.view === 'heat';
    this.showsSpans = state.view === 'spans';
    /** Whether the graph has the lower part of the view. */
    this.isDivided = this.showsTime || this.showsSpans;
    this.showsGraph = state.view === 'graph' || state.view === 'sides' || this.isDivided;
    this.hasThreads = recording.threadNames.length > 1 || settings.labels[settings.threadLabels[0]] !== '[unknown thread]';
    const prefersWeights = settings.comparison ? !settings.comparison.sideBySide : Boolean(this.kind?.showsWeights);
    const units = (settings.comparison ? recording.events : [this.event]).map(({ unit }) => unit);
    const byDefault = settings.total || (prefersWeights && !settings.classic && !units.includes('count'));
    /** Whether amounts are weights, and not numbers of samples. */
    this.total = state.total === '' ? byDefault : state.total === 'true';
    this.totalTitle = { nanoseconds: 'Time', bytes: 'Bytes', count: this.kind?.kind === 'call' ? 'Calls' : 'Events' }[this.event.unit];
    this.amountTitle = this.total ? this.totalTitle : 'Samples';
    this.palette = cachedPalette(dark);
    const states = state.states === '' ? ALL_STATES & ~(Number(settings.events[state.event]?.hideIdle ?? false) << IDLE) : statesIn(state.states);
    const threads = chosenThreads(recording, state.thread);
    this.sets = setsWhere(recording, state.where);
    /** The name of the spans that samples must be in, or -1. */
    this.spanName = recording.spans.names.findIndex(({ key }) => key === state.span);
    this.latency = latencyOf(state);
    const narrowing = cachedNarrowing(recording, this.sets, this.spanName, this.latency);
    this.filter = cachedFilter(state.event, threads, states, state.from, state.to, narrowing);
    this.groups = groupsOf(recording, this.sets, this.filter.from, this.filter.to);
    const group = this.groups.find(({ name }) => name === this.spanName);
    /** All spans of that name, and how many of them are selected. */
    this.chosen = group && { group, count: group.durations.within(this.latency).count };
    this.isAgainstTypical = state.typical && this.latency !== ANY_LATENCY && Boolean(this.chosen?.count);
    this.selected = cachedSelection(recording, this.filter);
    this.tally = cachedTally(state.threads && state.view !== 'methods' ? threadedRecording(recording) : recording, this.selected);
    this.matches = cachedMatches(settings.labels, state.search);
    this.finding = settings.diagnosis?.findings[state.finding - 1];
    /** 1 for each label of the open finding's method. */
    this.blamed = this.finding && blamedLabels(settings.labels, this.finding);
  }

  /** Self and total for each label. */
  get costs() {
    return cachedCosts(this.tally);
  }

  /** Only the self of each label, which is quicker. */
  get self() {
    return cachedSelf(this.tally);
  }

  /** The total of each label without its error, which is quicker. */
  get totals() {
    return cachedTotals(this.tally);
  }

  /** The outermost nodes that the search matches. */
  get matchedNodes() {
    return this.matches && cachedMatched(this.tally, this.matches);
  }

  /** The outermost nodes of the open finding's method. */
  get blamedNodes() {
    return this.blamed && cachedBlamedNodes(this.tally, this.blamed);
  }

  /** The stacks that hold a frame that the search matches. */
  get matched() {
    return this.matchedNodes && sumOf(this.matchedNodes);
  }

  /** The label of the chosen method, or else of the heaviest by self. */
  get method() {
    const label = this.labelOf(this.state.method);
    if (label >= 0) return label;
    const { first } = this.self;
    return first.reduce((best, weight, at) => (weight > first[best] ? at : best), 0);
  }

  /** @param {string} name */
  labelOf(name) {
    return labelsByName(this.labels).get(name) ?? -1;
  }

  /** @param {number} label */
  isClass(label) {
    return classLabels(this.recording.frames).has(label);
  }

  /**
   * Whether a row with these labels belongs in a table: there is no search, or it matches one of them.
   * @param {number[]} labels
   */
  finds(...labels) {
    return labels.some((label) => !this.matches || this.matches[label] === 1);
  }

  /** @returns {Scene} */
  withoutSearch() {
    return Object.assign(Object.create(Scene.prototype), this, { matches: null });
  }

  /**
   * How a method of a comparison changed, if that was beyond noise.
   * @param {number} label
   */
  change(label) {
    return verdictsByName(this.comparison).changes.get(this.labels[label]);
  }

  /**
   * The error of a method's change in a comparison, and whether the change is beyond noise.
   * @param {number} label
   * @param {'self' | 'total'} which
   */
  verdict(label, which) {
    const error = verdictsByName(this.comparison).errors.get(this.labels[label])?.[which];
    const significant = Boolean(this.change(label)?.[which === 'self' ? 'own' : 'total'].significant);
    return error === undefined ? undefined : { error, significant };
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
   * The error of a sum's share, in points.
   * @param {Sum} sum
   */
  error(sum) {
    return marginOf(sum, { ...this.tally.whole, squares: wholeSquares(this.recording, this.selected) });
  }

  /**
   * The rows that have a share, by its size; in a comparison, on both sides together.
   * @template Row
   * @param {Row[]} rows
   * @param {(row: Row) => Pair} sum
   */
  heaviestFirst(rows, sum) {
    const sized = rows.map((row) => ({ row, size: this.shares(sum(row)).reduce((a, b) => a + b) }));
    return sized.filter(({ size }) => size > 0).sort((a, b) => b.size - a.size).map(({ row }) => row);
  }

  /**
   * A sum as a number of samples, or in the event's unit if totals are on.
   * @param {Pair} pair
   * @param {number} side Which side of a comparison.
   */
  figure(pair, side = 0) {
    if (this.total) return quantity(side === 0 ? pair.first : pair.second, (this.comparison ? this.recording.events[side] : this.event).unit);
    if (!this.comparison) return grouped(pair.second);
    // A comparison sums only weights, so its counts are the weights' parts of each side's samples.
    const count = this.shares(pair)[side] * sampleCounts(this.recording)[side];
    return `${Math.abs(count - Math.round(count)) < 1e-6 ? '' : '≈'}${grouped(count)}`;
  }

  /**
   * The same, for where no heading says what is counted.
   * @param {Pair} pair
   * @param {number} side
   */
  amount(pair, side = 0) {
    const figure = this.figure(pair, side);
    return this.total ? figure : `${figure} sample${/^≈?1$/.test(figure) ? '' : 's'}`;
  }

  /**
   * A weight for each of the selected spans, as `12 ms a request`; empty if none is selected.
   * @param {number} weight
   */
  forEachSpan(weight) {
    return this.chosen?.count ? `${meanQuantity(weight / this.chosen.count, this.event.unit)} ${perSpan(this.recording.spans.names[this.spanName])}` : '';
  }

  /**
   * What to call a state among an event's samples. A traced call's says nothing, so it goes by what the event counts.
   * @param {number} state
   * @param {number} [event]
   */
  stateName(state, event = this.state.event) {
    if (state === UNSELECTED) return 'not selected';
    return { trace: 'slow call', call: 'sampled call' }[this.recording.settings.kinds[event].kind] ?? STATES[state];
  }

  /**
   * A sum's share in a few words, as `12.0%` or `12.0% → 15.5%`.
   * @param {Pair} pair
   */
  describeShares(pair) {
    return this.shares(pair).map(percent).join(' → ');
  }

  /** @param {number} event */
  chooseEvent(event) {
    if (event !== this.state.event) this.update({ event, states: '', zoom: '', pick: '' });
  }

  /** @param {number} label */
  openMethod(label) {
    if (label >= 0) this.update({ view: 'method', method: this.labels[label] });
  }
}
