// The latency histogram of one name's spans. Both axes are logarithmic, so that one span shows beside a million.

import { element, freshContext } from './dom.js';
import { ANY_LATENCY, BUCKETS_PER_DOUBLING, bucketEnd, bucketStart } from './durations.js';
import { percent, quantity } from './format.js';
import { choosingSpans } from './narrowing.js';
import { firstAtLeast } from './order.js';
import { FONT, widthOfText } from './paint.js';
import { countedSpans, percentileOf } from './span_groups.js';
import { memoized } from './tally.js';
import { Tooltip } from './tooltip.js';
/** @import { Latency } from './durations.js' */
/** @import { Scene } from './scene.js' */
/** @import { Group } from './span_groups.js' */

/**
 * @typedef {object} Bars
 * @property {number[]} edges Where each starts, and where the last ends. They are edges of buckets, so counts are exact.
 * @property {number[]} counts
 * @property {number} width Of them all, in pixels.
 */

const [BARS_LEFT, BARS_TOP, BARS_BOTTOM] = [44, 18, 20];
const [NARROWEST_BAR, LATENCY_TICK_PIXELS, COUNT_TICK_PIXELS] = [7, 56, 16];
/** The axis goes on for this many doublings on each side, and has at least so many. */
const [SPARE_DOUBLINGS, FEWEST_DOUBLINGS] = [0.25, 2];
const SHORT_COUNT = new Intl.NumberFormat('en-US', { notation: 'compact' });

/** @param {number} time */
const lasting = (time) => quantity(time, 'nanoseconds');

/**
 * Empty for any latency.
 * @param {Latency} latency
 */
export function describeLatency({ least, below }) {
  if (below === Infinity) return least > 0 ? `${lasting(least)} or more` : '';
  return least === 0 ? `under ${lasting(below)}` : [...new Set([least, below].map(lasting))].join(' to ');
}

const latencyBarsOf = memoized(
  /** @type {(group: Group, width: number) => Bars} */
  ({ durations }, width) => {
    const [low, high] = [0, 100].map((at) => Math.log2(Math.max(durations.percentile(at), 1)));
    const spare = Math.max(SPARE_DOUBLINGS, (FEWEST_DOUBLINGS - (high - low)) / 2);
    // Bars of few buckets would differ much in width, and so in height.
    const doublings = high - low + 2 * spare;
    const perDoubling = Math.min(width / NARROWEST_BAR / doublings, BUCKETS_PER_DOUBLING / (doublings > 2 * FEWEST_DOUBLINGS ? 4 : 2));
    /** @type {number[]} */
    const edges = [];
    for (let step = Math.floor(Math.max(low - spare, 0) * perDoubling); edges.length === 0 || Math.log2(edges[edges.length - 1]) <= high + spare; step++) {
      const edge = bucketStart(Math.floor(2 ** (step / perDoubling)));
      if (edge !== edges.at(-1)) edges.push(edge);
    }
    const counts = edges.slice(1).map((below, at) => durations.within({ least: at === 0 ? 0 : edges[at], below }).count);
    return { edges, counts, width };
  },
);

/** @type {(bars: Bars, time: number) => number} */
function xOfLatency({ edges, width }, time) {
  const share = Math.log(Math.max(time, 1) / edges[0]) / Math.log(edges[edges.length - 1] / edges[0]);
  return BARS_LEFT + Math.round(Math.min(Math.max(share, 0), 1) * width);
}

/**
 * Round times that have room for their text: powers of ten first, and then what fits between them.
 * @param {Bars} bars
 */
function latencyTicks(bars) {
  const [ticks, first, last] = [/** @type {number[]} */ ([]), bars.edges[0], bars.edges[bars.edges.length - 1]];
  for (const factor of [1, 2, 5, 3, 1.5, 7, 4]) {
    for (let power = 1; power < last; power *= 10) {
      // Above a minute, round times are not round numbers of seconds.
      const time = factor * power * (factor * power >= 1e12 ? 3.6 : factor * power >= 1e11 ? 0.6 : 1);
      if (time >= first && time < last && ticks.every((tick) => Math.abs(xOfLatency(bars, tick) - xOfLatency(bars, time)) >= LATENCY_TICK_PIXELS)) ticks.push(time);
    }
  }
  return ticks;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Scene} scene
 * @param {Group} group
 * @param {Bars} bars
 * @param {number} floor
 */
function paintLatencies(context, { palette: { inks } }, group, bars, floor) {
  const [most, right] = [Math.max(...bars.counts), BARS_LEFT + bars.width];
  const heightOf = (/** @type {number} */ count) => Math.round((Math.log(2 * count) / Math.log(2 * most)) * (floor - BARS_TOP));
  Object.assign(context, { font: FONT, textBaseline: 'middle' });
  let below = Infinity;
  for (const count of [...Array.from(String(most), (_, power) => 10 ** power), most]) {
    const [y, text] = [floor - heightOf(count), SHORT_COUNT.format(count)];
    if (below - y < COUNT_TICK_PIXELS) continue;
    Object.assign(context, { fillStyle: inks.grid }).fillRect(BARS_LEFT, (below = y), bars.width, 1);
    Object.assign(context, { fillStyle: inks.faint }).fillText(text, BARS_LEFT - 6 - widthOfText(context, text), y + 1);
  }
  context.fillStyle = inks.accent;
  bars.counts.forEach((count, at) => {
    const [left, end] = [at, at + 1].map((edge) => xOfLatency(bars, bars.edges[edge]));
    if (count > 0) context.fillRect(left, floor - heightOf(count), Math.max(end - left - 1, 1), heightOf(count));
  });
  context.fillStyle = inks.faint;
  context.fillRect(BARS_LEFT, floor, bars.width, 1);
  for (const time of latencyTicks(bars)) {
    const [x, text] = [xOfLatency(bars, time), lasting(time)];
    context.fillRect(x, floor, 1, 5);
    if (x + widthOfText(context, text) / 2 <= right) context.fillText(text, x - widthOfText(context, text) / 2, floor + 13);
  }
  // The median's text is to the left of its line and the other's to the right, unless that would cut one off.
  context.fillStyle = inks.text;
  const marks = [50, 99].map((at) => ({ x: xOfLatency(bars, percentileOf(group, at)), text: `p${at} ${lasting(percentileOf(group, at))}` }));
  const [first, second] = marks.map(({ text }) => widthOfText(context, text) + 8);
  const last = Math.min(Math.max(marks[1].x, first), right - second);
  const starts = [Math.min(Math.max(marks[0].x - first, 0), last - first), last];
  marks.forEach(({ x, text }, at) => {
    for (let y = BARS_TOP - 4; y < floor; y += 6) context.fillRect(x, y, 1, 3);
    context.fillText(text, starts[at] + 4, BARS_TOP / 2 - 1);
  });
}

export class LatencyHistogram {
  #canvas = element('canvas', { 'aria-hidden': 'true' });
  #range = element('div', { class: 'range' });
  #shade = element('div', { class: 'shade' }, this.#range);
  #outline = element('div', { class: 'outline', hidden: '' });
  #label = 'Latency histogram. Left and right move between bars, Shift with them selects a range, and Enter selects a bar.';
  #surface = element('div', { class: 'surface', tabindex: '0', role: 'application', 'aria-label': this.#label });
  #tooltip = new Tooltip();
  /** @type {{scene: Scene, group: Group | undefined} | null} */
  #given = null;
  /** @type {{scene: Scene, group: Group, bars: Bars} | null} */
  #shown = null;
  #pointed = -1;
  /** The bar at which a drag, or Shift and the arrows, began a range. */
  #anchor = -1;

  constructor() {
    const surface = this.#surface;
    this.element = element('div', { id: 'latency', class: 'plot' }, this.#canvas, this.#shade, this.#outline, surface, ...this.#tooltip.elements);
    surface.addEventListener('pointerdown', (event) => {
      if (event.button !== 0) return;
      this.#anchor = this.#barAt(event);
      surface.setPointerCapture(event.pointerId);
    });
    surface.addEventListener('pointermove', (event) => {
      const bar = this.#barAt(event);
      const isDrag = surface.hasPointerCapture(event.pointerId);
      this.#point(bar, false, isDrag ? this.#anchor : bar);
      if (isDrag) this.#markRange(this.#between(this.#anchor, bar));
    });
    surface.addEventListener('pointerup', (event) => {
      if (surface.hasPointerCapture(event.pointerId)) this.#select(this.#anchor, this.#barAt(event));
    });
    surface.addEventListener('lostpointercapture', () => {
      this.#anchor = -1;
      this.#markRange(this.#shown?.scene.latency ?? ANY_LATENCY);
    });
    for (const name of ['pointerleave', 'blur']) surface.addEventListener(name, () => this.leave());
    surface.addEventListener('keydown', (event) => this.press(event));
    new ResizeObserver(() => this.#paint()).observe(surface);
  }

  /** @type {(scene: Scene, group: Group | undefined) => void} */
  show(scene, group) {
    this.#given = { scene, group };
    this.#paint();
  }

  get isPointedAt() {
    return this.#pointed >= 0;
  }

  /** @param {FocusOptions} options */
  focus(options) {
    this.#surface.focus(options);
  }

  leave() {
    this.#point(-1, false);
  }

  #paint() {
    const [{ scene, group } = {}, before, { clientWidth, clientHeight }] = [this.#given ?? undefined, this.#shown, this.#surface];
    const context = freshContext(this.#canvas, clientWidth, clientHeight);
    const hasRoom = clientWidth > BARS_LEFT + NARROWEST_BAR && clientHeight > BARS_TOP + BARS_BOTTOM;
    this.#shown = scene && group && group.isTimed && hasRoom ? { scene, group, bars: latencyBarsOf(group, clientWidth - BARS_LEFT) } : null;
    if (this.#shown) paintLatencies(context, this.#shown.scene, this.#shown.group, this.#shown.bars, clientHeight - BARS_BOTTOM);
    if (before?.bars !== this.#shown?.bars) {
      this.#anchor = -1;
      this.leave();
    }
    this.#markRange(scene?.latency ?? ANY_LATENCY);
  }

  /** @param {Latency} latency */
  #markRange({ least, below }) {
    const bars = this.#shown?.bars;
    this.#shade.hidden = !bars || (least === 0 && below === Infinity);
    if (!bars) return;
    const [left, right] = [least, below].map((time) => xOfLatency(bars, time) - BARS_LEFT);
    Object.assign(this.#shade.style, { left: `${BARS_LEFT}px`, width: `${bars.width}px`, top: `${BARS_TOP - 2}px`, height: `${this.#surface.clientHeight - BARS_TOP - BARS_BOTTOM + 2}px` });
    Object.assign(this.#range.style, { left: `${left}px`, width: `${Math.max(right - left, 2)}px` });
  }

  /** @param {MouseEvent} event */
  #barAt({ clientX }) {
    if (!this.#shown) return -1;
    const { bars } = this.#shown;
    const lefts = bars.edges.map((edge) => xOfLatency(bars, edge));
    return firstAtLeast(lefts, 1, bars.counts.length, Math.floor(clientX - this.#surface.getBoundingClientRect().left) + 1) - 1;
  }

  /**
   * The latencies of a range of bars. One that reaches an end of the axis is open on that side.
   * @type {(first: number, second: number) => Latency}
   */
  #between(first, second) {
    if (!this.#shown) return ANY_LATENCY;
    const [{ edges, counts }, from, to] = [this.#shown.bars, Math.min(first, second), Math.max(first, second)];
    return { least: from === 0 ? 0 : edges[from], below: to === counts.length - 1 ? Infinity : edges[to + 1] };
  }

  /**
   * Selects a range of bars, or with one empty bar, every latency.
   * @type {(first: number, second: number) => void}
   */
  #select(first, second) {
    if (!this.#shown) return;
    const { scene, group, bars } = this.#shown;
    scene.update(choosingSpans(scene.recording, group.name, first === second && bars.counts[first] === 0 ? ANY_LATENCY : this.#between(first, second)));
  }

  /** @type {(bar: number, byKeys: boolean, from?: number) => void} */
  #point(bar, byKeys, from = bar) {
    this.#pointed = bar;
    this.#outline.hidden = bar < 0;
    if (bar < 0 || !this.#shown) return this.#tooltip.hide();
    const { scene, group: { name, durations }, bars } = this.#shown;
    const [left, right] = [bar, bar + 1].map((edge) => xOfLatency(bars, bars.edges[edge]));
    Object.assign(this.#outline.style, { left: `${left}px`, width: `${right - left - 1}px`, top: `${BARS_TOP}px`, bottom: `${BARS_BOTTOM}px` });
    const latency = this.#between(from, bar);
    const [{ count }, slower] = [durations.within(latency), durations.within({ least: latency.below, below: Infinity })];
    const lines = [
      element('b', {}, describeLatency(latency) || 'Any latency'),
      element('p', {}, `${countedSpans(count, scene.recording.spans.names[name].kind)} (${percent(count / durations.count)})`),
      element('p', { class: 'faint' }, slower.count > 0 ? `${percent(slower.count / durations.count)} are slower` : 'None is slower'),
    ];
    const { left: x, top, bottom } = this.#outline.getBoundingClientRect();
    this.#tooltip.show(lines, { x, top, bottom }, byKeys);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (!this.#shown || event.ctrlKey || event.metaKey || event.altKey) return;
    const { scene, group, bars: { edges, counts } } = this.#shown;
    const filled = [...counts.keys()].filter((at) => counts[at] > 0);
    const start = firstAtLeast(edges, 1, counts.length, bucketEnd(scene.latency.least || group.durations.percentile(50))) - 1;
    const bar = this.#pointed >= 0 ? this.#pointed : start;
    const reached = { ArrowLeft: filled.findLast((at) => at < bar) ?? bar, ArrowRight: filled.find((at) => at > bar) ?? bar, Home: filled[0], End: filled.at(-1) }[event.key];
    if (reached !== undefined) {
      this.#anchor = !event.shiftKey ? -1 : this.#anchor < 0 ? bar : this.#anchor;
      if (event.shiftKey) this.#select(this.#anchor, reached);
      this.#point(reached, true, event.shiftKey ? this.#anchor : reached);
    } else if (event.key === 'Enter' || event.key === ' ') {
      this.#select(bar, bar);
    } else {
      return;
    }
    event.preventDefault();
  }
}
