// The part of the time that the lanes show. It moves at once, and the URL follows when it has come to rest.

import { inSeconds } from './time_axis.js';
/** @import { Scene } from './scene.js' */
/** @import { Span } from './strip.js' */

const SHORTEST_WINDOW = 100_000;
const REST_MILLISECONDS = 250;
/** The URL has its ends to one part in this many of its length. */
const URL_PRECISION = 10_000;

export class TimeWindow {
  /** @type {Span} */
  span = { start: 0, end: 1 };
  /** @type {Scene | null} */
  #scene = null;
  #timer = 0;
  #moved;

  /** @param {() => void} moved */
  constructor(moved) {
    this.#moved = moved;
  }

  get length() {
    return this.span.end - this.span.start;
  }

  /**
   * Goes where the URL says, if that has changed.
   * @param {Scene} scene
   */
  follow(scene) {
    const [before, { left, right }] = [this.#scene?.state, scene.state];
    this.#scene = scene;
    if (before?.left === left && before.right === right) return;
    this.stop();
    this.#fit(left * 1e9, (right > left ? right * 1e9 : scene.recording.span) - left * 1e9);
  }

  /** Leaves the URL as it is. */
  stop() {
    clearTimeout(this.#timer);
  }

  /** @type {(start: number, length: number) => void} */
  #fit(start, length) {
    const whole = this.#scene?.recording.span ?? 1;
    const fitting = Math.min(length > 0 ? Math.max(length, SHORTEST_WINDOW) : whole, whole);
    const from = Math.max(Math.min(start, whole - fitting), 0);
    this.span = { start: from, end: from + fitting };
  }

  /** @type {(start: number, length?: number) => void} */
  moveTo(start, length = this.length) {
    this.#fit(start, length);
    this.#moved();
    this.stop();
    this.#timer = setTimeout(() => {
      const [{ start: from, end }, precision] = [this.span, this.length / URL_PRECISION];
      this.#scene?.update({ left: inSeconds(from, precision), right: end > this.#scene.recording.span - precision ? 0 : inSeconds(end, precision) });
    }, REST_MILLISECONDS);
  }

  /**
   * @param {number} factor Of its length.
   * @param {number} [fixed] The time that stays in its place.
   */
  zoom(factor, fixed = this.span.start + this.length / 2) {
    const length = Math.max(this.length * factor, SHORTEST_WINDOW);
    this.moveTo(fixed - ((fixed - this.span.start) / this.length) * length, length);
  }

  /**
   * Moves a time into sight, if it is not.
   * @param {number} time
   */
  reveal(time) {
    if (time < this.span.start || time > this.span.end) this.moveTo(time - this.length / 2);
  }
}
