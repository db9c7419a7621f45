// The durations of some spans: exact ones from markers, and those of sums, each of which is its bucket's middle.

import { firstAtLeast } from './order.js';

/** As in `model/histogram.rs`. */
export const BUCKETS_PER_DOUBLING = 32;

/** @typedef {{least: number, below: number}} Latency From `least` nanoseconds, and under `below`. */

/** @type {Latency} */
export const ANY_LATENCY = { least: 0, below: Infinity };

/** @param {number} duration */
function bucketWidth(duration) {
  let width = 1;
  while (duration >= 2 * BUCKETS_PER_DOUBLING * width) width *= 2;
  return width;
}

/** @param {number} duration */
export const bucketStart = (duration) => duration - (duration % bucketWidth(duration));

/** @param {number} duration */
export const bucketEnd = (duration) => bucketStart(duration) + bucketWidth(duration);

export class Durations {
  /** Ascending. */
  values;
  /** How many spans come before each value and after the last, and the sum of their durations. */
  #counts;
  #totals;

  /**
   * @param {number[]} exact
   * @param {Map<number, number>} buckets The count for each bucket's start.
   */
  constructor(exact, buckets) {
    const counts = new Map([...buckets].map(([start, count]) => [start + Math.floor((bucketWidth(start) - 1) / 2), count]));
    this.values = Float64Array.from([...exact, ...counts.keys()]).sort();
    this.#counts = new Float64Array(this.values.length + 1);
    this.#totals = new Float64Array(this.values.length + 1);
    this.values.forEach((value, at) => {
      const count = counts.get(value) ?? 1;
      counts.delete(value);
      this.#counts[at + 1] = this.#counts[at] + count;
      this.#totals[at + 1] = this.#totals[at] + count * value;
    });
    this.count = this.#counts[this.values.length];
  }

  /** @param {Latency} latency */
  within({ least, below }) {
    const [from, to] = [least, Math.max(below, least)].map((edge) => firstAtLeast(this.values, 0, this.values.length, edge));
    return { count: this.#counts[to] - this.#counts[from], total: this.#totals[to] - this.#totals[from] };
  }

  /**
   * As in `report`, the duration that has this percentage of the others before it, rounded down.
   * @param {number} percent
   */
  percentile(percent) {
    return this.values[firstAtLeast(this.#counts, 1, this.values.length, Math.floor((this.count * percent) / 100) + 1) - 1] ?? 0;
  }
}
