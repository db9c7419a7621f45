// Averages intervals over equal columns of time, such as a lane's pixels. Many intervals are summed up once, and not at each frame.

import { firstAtLeast } from './order.js';
import { UNSELECTED, STACKING } from './recording.js';

/**
 * @typedef {object} Intervals
 * @property {Float64Array} time
 * @property {number} lead How long before its time each one starts.
 * @property {Float32Array} length
 * @property {number} longest
 * @property {Float32Array | null} height Null if each has a height of 1.
 * @property {Int32Array | null} state Null if each is in the first.
 * @property {Resumptions} [resumed]
 *
 * @typedef {object} Resumptions Where an earlier interval goes on after one that interrupted it.
 * @property {Int32Array} of Which one goes on after each.
 * @property {Float32Array} length For how long; 0 if none does.
 * @property {Float32Array} reach For one that goes on, the time from its start to its last end.
 *
 * @typedef {{start: number, end: number}} Span In nanoseconds.
 * @typedef {{state: number, heights: Float32Array}[]} Layers For each state that occurs, from the bottom, its mean height in each column.
 */

/** Fewer intervals than this are quick enough to go through at each frame. */
const FEW_INTERVALS = 8000;
/** A summary has a bin for every few intervals, within these bounds. */
const [INTERVALS_PER_BIN, FEWEST_BINS, MOST_BINS] = [4, 2048, 1 << 16];
/** The sums of this many columns fit in a processor's cache. */
const SLAB_COLUMNS = 2048;
/** From this width on, an interval loses little if its ends are rounded. */
const CRISP_COLUMNS = 2;
/** What is left when heights that should cancel are added up. */
const ROUNDING = 1e-9;

const LAYERS = [...STACKING, UNSELECTED];
/** For each state and column: what it has of intervals that end or start in it, and the change in the height of those that cross it. */
const scratch = new Float64Array(2 * (SLAB_COLUMNS + 1) * LAYERS.length);

/**
 * Adds an interval, whose ends are in columns, to the scratch. It gives its state's bit if any of it is in them.
 * @type {(from: number, to: number, height: number, state: number, columns: number, wide: number) => number}
 */
function addInterval(from, to, height, state, columns, wide) {
  const left = Math.max(to - from >= wide ? Math.round(from) : from, 0);
  const right = Math.min(to - from >= wide ? Math.round(to) : to, columns);
  if (right <= left) return 0;
  const first = 2 * (state * (columns + 1) + (left | 0));
  const last = 2 * (state * (columns + 1) + (right | 0));
  if (first === last) {
    scratch[first] += height * (right - left);
  } else {
    scratch[first] += height * ((left | 0) + 1 - left);
    scratch[last] += height * (right - (right | 0));
    scratch[first + 3] += height;
    scratch[last + 1] -= height;
  }
  return 1 << state;
}

/**
 * @param {Intervals} intervals
 * @param {number[]} runs Starts and ends of ranges, each in order of time.
 * @param {Span} span
 * @param {number} columns
 * @param {boolean} [isCrisp] Whether wide intervals start and end on whole columns.
 * @returns {Layers}
 */
function spreadSlab({ time, lead, length, longest, height, state, resumed }, runs, { start, end }, columns, isCrisp) {
  const stride = 2 * (columns + 1);
  const scale = columns / (end - start);
  const origin = start + lead;
  // Those of one height follow one another, so all are rounded or none, by the sampling interval, which is twice their lead.
  const wide = !isCrisp ? Infinity : height !== null ? CRISP_COLUMNS : 2 * lead * scale >= CRISP_COLUMNS ? 0 : Infinity;
  let present = 0;
  for (let run = 0; run < runs.length; run += 2) {
    const last = runs[run + 1];
    for (let at = firstAtLeast(time, runs[run], last, origin - longest); at < last; at++) {
      const from = (time[at] - origin) * scale;
      if (from >= columns) break;
      const to = from + length[at] * scale;
      present |= addInterval(from, to, height === null ? 1 : height[at], state === null ? 0 : state[at], columns, wide);
      if (resumed && state && resumed.length[at] > 0) present |= addInterval(to, to + resumed.length[at] * scale, 1, state[resumed.of[at]], columns, wide);
    }
  }
  return LAYERS.filter((kind) => (present >> kind) & 1).map((kind) => {
    const heights = new Float32Array(columns);
    for (let column = 0, crossing = 0, at = kind * stride; column < columns; column++, at += 2) {
      crossing += scratch[at + 1];
      if (crossing < ROUNDING) crossing = 0;
      heights[column] = crossing + scratch[at];
    }
    scratch.fill(0, kind * stride, (kind + 1) * stride);
    return { state: kind, heights };
  });
}

/** @type {typeof spreadSlab} */
function spread(intervals, runs, span, columns, isCrisp) {
  if (columns <= SLAB_COLUMNS) return spreadSlab(intervals, runs, span, columns, isCrisp);
  /** @type {Layers} */
  const layers = [];
  for (let first = 0; first < columns; first += SLAB_COLUMNS) {
    const last = Math.min(first + SLAB_COLUMNS, columns);
    const [start, end] = [first, last].map((edge) => span.start + ((span.end - span.start) * edge) / columns);
    for (const { state, heights } of spreadSlab(intervals, runs, { start, end }, last - first, isCrisp)) {
      (layers[state] ??= { state, heights: new Float32Array(columns) }).heights.set(heights, first);
    }
  }
  return LAYERS.flatMap((state) => layers[state] ?? []);
}

/** The intervals of one lane. */
export class Strip {
  /** @type {{state: number, totals: Float64Array}[] | null} For each state, the sum of the bins before each edge. */
  #summary = null;
  count = 0;
  #whole;

  /**
   * @param {Intervals} intervals
   * @param {number[]} runs Starts and ends of ranges, each in order of time.
   * @param {number} whole The recording's length.
   */
  constructor(intervals, runs, whole) {
    this.intervals = intervals;
    this.runs = runs;
    this.#whole = whole;
    for (let run = 0; run < runs.length; run += 2) this.count += runs[run + 1] - runs[run];
  }

  /**
   * @param {Span} span
   * @param {number} columns
   * @param {boolean} [isCrisp] Whether wide intervals start and end on whole columns.
   * @returns {Layers}
   */
  layers(span, columns, isCrisp) {
    const bins = Math.min(Math.max(Math.ceil(this.count / INTERVALS_PER_BIN), FEWEST_BINS), MOST_BINS);
    const binsPerColumn = (((span.end - span.start) / this.#whole) * bins) / columns;
    // A bin that is wider than a column would blur it.
    if (this.count < FEW_INTERVALS || binsPerColumn < 1) return spread(this.intervals, this.runs, span, columns, isCrisp);
    this.#summary ??= spread(this.intervals, this.runs, { start: 0, end: this.#whole }, bins).map(({ state, heights }) => {
      const totals = new Float64Array(bins + 2);
      for (let bin = 0; bin <= bins; bin++) totals[bin + 1] = totals[bin] + (bin < bins ? heights[bin] : 0);
      return { state, totals };
    });
    const first = (span.start / this.#whole) * bins;
    return this.#summary.map(({ state, totals }) => {
      const heights = new Float32Array(columns);
      for (let edge = 0, before = 0; edge <= columns; edge++) {
        const place = Math.min(first + edge * binsPerColumn, bins);
        const bin = place | 0;
        const total = totals[bin] + (totals[bin + 1] - totals[bin]) * (place - bin);
        if (edge > 0) heights[edge - 1] = (total - before) / binsPerColumn;
        before = total;
      }
      return { state, heights };
    });
  }

  /**
   * The positions of the intervals that overlap a span.
   * @param {Span} span
   */
  within({ start, end }) {
    const [{ time, lead, longest }, runs, found] = [this.intervals, this.runs, /** @type {number[]} */ ([])];
    for (let run = 0; run < runs.length; run += 2) {
      const last = runs[run + 1];
      for (let at = firstAtLeast(time, runs[run], last, start + lead - longest); at < last && time[at] - lead <= end; at++) {
        if (spanAt(this.intervals, at).end >= start) found.push(at);
      }
    }
    return found;
  }
}

/**
 * @param {Intervals} intervals
 * @param {number} at
 * @returns {Span}
 */
export function spanAt({ time, lead, length, resumed }, at) {
  return { start: time[at] - lead, end: time[at] - lead + Math.max(length[at], resumed?.reach[at] ?? 0) };
}

/**
 * How far a time is outside a span.
 * @param {Span} span
 * @param {number} time
 */
export function distanceTo({ start, end }, time) {
  return Math.max(start - time, time - end, 0);
}

/**
 * The sum of some states' layers.
 * @param {Layers} layers
 * @param {number} states A bit for each.
 * @param {number} columns
 */
export function stacked(layers, states, columns) {
  const sums = new Float32Array(columns);
  for (const { state, heights } of layers) {
    if ((states >> state) & 1) for (let column = 0; column < columns; column++) sums[column] += heights[column];
  }
  return sums;
}

/** @param {Float32Array} heights */
export function peakOf(heights) {
  let peak = 0;
  for (let column = 0; column < heights.length; column++) if (heights[column] > peak) peak = heights[column];
  return peak;
}
