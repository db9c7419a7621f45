// The samples over time, by thread state. Dragging across it, or typing two times, selects a range.

import { byId, freshContext } from './dom.js';
import { stripOfThreads } from './extents.js';
import { peakOf, stacked } from './strip.js';
import { memoized } from './tally.js';
/** @import { Narrowing } from './narrowing.js' */
/** @import { Recording } from './recording.js' */
/** @import { Scene } from './scene.js' */
/** @import { Layers } from './strip.js' */

const BAR_PIXELS = 6;
const FEWEST_BARS = 30;
const SAMPLES_PER_BAR = 8;
/** A shorter drag is a click, which selects everything again. */
export const SHORTEST_DRAG = 4;

/** The heights of the states that are shown, from the bottom, for each of some equal spans of time. */
const barsOf = memoized(
  /** @type {(recording: Recording, event: number, threads: Uint8Array | null, narrowing: Narrowing | null, states: number, most: number) => {length: number, layers: Layers}} */
  (recording, event, threads, narrowing, states, most) => {
    const strip = stripOfThreads(recording, event, threads, narrowing);
    // A bar much shorter than the interval would show the sampler's rhythm and not the application's.
    const { unit, interval } = recording.events[event];
    const resolved = unit === 'nanoseconds' ? recording.span / interval / 3 : Infinity;
    const length = Math.ceil(Math.min(most, Math.max(Math.min(strip.count / SAMPLES_PER_BAR, resolved), FEWEST_BARS)));
    const layers = strip.layers({ start: 0, end: recording.span }, length).filter(({ state }) => (states >> state) & 1);
    return { length, layers };
  },
);

export class Timeline {
  /** @type {Scene | null} */
  #scene = null;
  #track = byId('track', HTMLElement);
  #from = byId('from', HTMLInputElement);
  #to = byId('to', HTMLInputElement);
  #clear = byId('clear', HTMLButtonElement);
  /** @type {number | null} Where the drag began, in pixels. */
  #anchor = null;

  constructor() {
    const track = this.#track;
    /** @param {PointerEvent} event */
    const position = (event) => Math.min(Math.max(event.clientX - track.getBoundingClientRect().left, 0), track.clientWidth);
    track.addEventListener('pointerdown', (event) => {
      if (event.button !== 0) return;
      this.#anchor = position(event);
      track.setPointerCapture(event.pointerId);
    });
    track.addEventListener('pointermove', (event) => {
      if (this.#anchor !== null) this.#mark(this.#between(this.#anchor, position(event)));
    });
    track.addEventListener('pointerup', (event) => {
      if (this.#anchor !== null) this.#scene?.update(this.#between(this.#anchor, position(event)));
    });
    track.addEventListener('lostpointercapture', () => {
      this.#anchor = null;
      if (this.#scene) this.#mark(this.#scene.state);
    });
    for (const input of [this.#from, this.#to]) {
      input.addEventListener('change', () => {
        const [from, to] = [this.#from, this.#to].map(({ valueAsNumber }) => Math.max(valueAsNumber || 0, 0));
        const [start, end] = to > 0 && to < from ? [to, from] : [from, to];
        this.#scene?.update({ from: start, to: end >= this.#rounded(this.#seconds()) ? 0 : end });
      });
    }
    this.#clear.addEventListener('click', () => {
      this.#scene?.update({ from: 0, to: 0 });
      byId('view', HTMLElement).focus({ preventScroll: true });
    });
    new ResizeObserver(() => this.#paint()).observe(track);
  }

  /** @param {Scene} scene */
  show(scene) {
    this.#scene = scene;
    byId('timeline', HTMLElement).hidden = scene.recording.span === 0 || scene.comparison !== null;
    this.#mark(scene.state);
    this.#paint();
  }

  #seconds() {
    return (this.#scene?.recording.span ?? 0) / 1e9;
  }

  /** @param {number} seconds */
  #rounded(seconds) {
    return Number(seconds.toFixed(Math.min(Math.max(3 - Math.floor(Math.log10(this.#seconds())), 0), 9)));
  }

  /**
   * @param {number} first
   * @param {number} second
   */
  #between(first, second) {
    if (Math.abs(first - second) < SHORTEST_DRAG) return { from: 0, to: 0 };
    const [start, end] = [Math.min(first, second), Math.max(first, second)].map((x) => x / this.#track.clientWidth);
    return { from: this.#rounded(start * this.#seconds()), to: end >= 1 ? 0 : this.#rounded(end * this.#seconds()) };
  }

  /** @param {{from: number, to: number}} range */
  #mark({ from, to }) {
    const end = to > 0 ? to : this.#seconds();
    [this.#from.value, this.#to.value] = [from, to > 0 ? to : this.#rounded(end)].map(String);
    const range = byId('range', HTMLElement);
    range.hidden = this.#clear.disabled = from === 0 && to === 0;
    range.style.left = `${(from / this.#seconds()) * 100}%`;
    range.style.width = `${(Math.max(end - from, 0) / this.#seconds()) * 100}%`;
  }

  #paint() {
    const { clientWidth: width, clientHeight: height } = this.#track;
    if (!this.#scene || width === 0) return;
    const { recording, filter, palette } = this.#scene;
    const { length, layers } = barsOf(recording, filter.event, filter.threads, filter.narrowing, filter.states, width / BAR_PIXELS);
    const highest = peakOf(stacked(layers, filter.states, length));
    const context = freshContext(byId('bars', HTMLCanvasElement), width, height);
    for (let at = 0; at < length; at++) {
      const [left, right] = [at, at + 1].map((edge) => Math.round((edge / length) * width));
      let top = height;
      for (const { state, heights } of layers) {
        const tall = (heights[at] / highest) * (height - 2);
        context.fillStyle = palette.states[state];
        context.fillRect(left, (top -= tall), right - left - 1, tall);
      }
    }
  }
}
