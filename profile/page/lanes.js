// The lanes on screen: scrolling, zooming, selecting, the tooltip and the keyboard.

import { button, element } from './dom.js';
import { AXIS_HEIGHT, FOLD_WIDTH, INDENT, LanePainter, pinnedHeight, timeAt, xOf, yOf } from './lane_paint.js';
import { rowsOf } from './lane_rows.js';
import { describeHeight, describePlace, describeRow, sampleAt, spanInRow } from './lane_text.js';
import { NO_SPANS, choosingSpans } from './narrowing.js';
import { firstAtLeast } from './order.js';
import { pickText, pickedOf, withPickedRows } from './pick.js';
import { describeDrawnSpans, levelAt, nextSpanMiddle } from './span_lanes.js';
import { spanAt } from './strip.js';
import { memoized } from './tally.js';
import { rangeBetween } from './time_axis.js';
import { TimeWindow } from './time_window.js';
import { SHORTEST_DRAG } from './timeline.js';
import { Tooltip } from './tooltip.js';
/** @import { Sheet } from './lane_paint.js' */
/** @import { Row } from './lane_rows.js' */
/** @import { Scene } from './scene.js' */

/** @typedef {{at: number, x: number, rise: number}} Spot A row, a place across the canvas, and how far up the row. */

const [WIDEST_GUTTER, GUTTER_SHARE] = [250, 0.3];
/** A key or a button zooms by this factor, and so does the wheel over this many pixels. */
const [ZOOM_STEP, WHEEL_PER_STEP] = [2, 200];
/** An arrow key moves at most this many pixels. */
const KEY_PIXELS = 40;

const topsOf = memoized((/** @type {Row[]} */ rows) => {
  const tops = new Float64Array(rows.length + 1);
  rows.forEach(({ height }, at) => (tops[at + 1] = tops[at] + height));
  return tops;
});

export class Lanes {
  #canvas = element('canvas', { 'aria-hidden': 'true' });
  #range = element('div', { class: 'range' });
  #shade = element('div', { class: 'shade' }, this.#range);
  #hairline = element('div', { class: 'hairline', hidden: '' });
  #outline = element('div', { class: 'outline', hidden: '' });
  #spacer = element('div', { class: 'spacer' });
  #label = 'Thread lanes. Arrow keys move, Enter picks a sample or folds a group, Space selects a thread, plus and minus zoom.';
  #scroller = element('div', { class: 'scroller', tabindex: '0', role: 'application', 'aria-label': this.#label }, this.#spacer);
  #filter = element('input', { id: 'lane-filter', type: 'search', placeholder: 'Filter threads ( f )', 'aria-label': 'Filter threads', autocomplete: 'off', spellcheck: 'false' });
  #note = element('small', { id: 'lane-note' });
  #toRange = button({ title: 'Zoom to the selected range (z)' }, () => this.#zoomToRange(), 'Zoom to range');
  #toWhole = button({ title: 'Show the whole time (0)' }, () => this.#window.moveTo(0, Infinity), 'Whole time');
  #tooltip = new Tooltip();
  #painter = new LanePainter();
  #window = new TimeWindow(() => this.#redraw());
  /** @type {Sheet | null} */
  #sheet = null;
  /** @type {(Spot & {byKeys: boolean}) | null} */
  #pointed = null;
  /** @type {{x: number, time: number, scrolled: number, pans: boolean, hasMoved: boolean} | null} */
  #drag = null;
  /** @type {number | null} Where Shift and the arrows began a range. */
  #anchor = null;
  #frame = 0;
  /** Whether it is off the screen, where a scroller forgets its place. */
  #hasLeft = false;

  constructor() {
    const scroller = this.#scroller;
    const zoomButtons = /** @type {const} */ ([['−', 'Zoom out', ZOOM_STEP], ['+', 'Zoom in', 1 / ZOOM_STEP]]).map(([sign, name, factor]) =>
      button({ 'aria-label': name, title: `${name} (${sign}, or Ctrl and the wheel)` }, () => this.#window.zoom(factor), sign),
    );
    const tools = element('div', { class: 'tools' }, this.#filter, this.#note, element('span', { class: 'switches' }, ...zoomButtons, this.#toRange, this.#toWhole));
    const plot = element('div', { class: 'plot' }, this.#canvas, this.#shade, this.#hairline, this.#outline, scroller, ...this.#tooltip.elements);
    this.element = element('section', { id: 'lanes', class: 'over-time' }, tools, plot);
    this.#filter.addEventListener('input', () => this.#sheet?.scene.update({ lanes: this.#filter.value }));
    scroller.addEventListener('scroll', () => this.#redraw());
    scroller.addEventListener('wheel', (event) => this.#wheel(event), { passive: false });
    scroller.addEventListener('pointerdown', (event) => this.#grab(event));
    scroller.addEventListener('pointermove', (event) => this.#move(event));
    scroller.addEventListener('pointerup', (event) => this.#release(event));
    scroller.addEventListener('lostpointercapture', () => {
      this.#drag = null;
      if (this.#sheet) this.#markRange(this.#sheet.scene.state);
    });
    for (const name of ['pointerleave', 'blur']) scroller.addEventListener(name, () => this.#point(null));
    scroller.addEventListener('keydown', (event) => this.press(event));
    new ResizeObserver(() => this.#paint()).observe(scroller);
  }

  /** @param {Scene} scene */
  show(scene) {
    const [before, { recording, state }] = [this.#sheet, scene];
    const picked = pickedOf(recording, state.pick);
    const { rows, own, holder } = withPickedRows(recording, state.event, rowsOf(recording, state.event, scene.filter.narrowing, state.lanes, state.folds), picked);
    const tops = topsOf(rows);
    this.#window.follow(scene);
    this.#sheet = { scene, rows, tops, picked, own, holder, span: this.#window.span, gutter: 0, columns: 0, height: 0, scrolled: 0 };
    this.#spacer.style.height = `${AXIS_HEIGHT + tops[rows.length]}px`;
    // A few lanes leave the rest of their height to the graph.
    this.element.style.setProperty('--content', this.#spacer.style.height);
    if (before && this.#hasLeft) this.#scroller.scrollTop = before.scrolled;
    this.#hasLeft = false;
    if (this.#filter.value !== state.lanes) this.#filter.value = state.lanes;
    if (this.#pointed && before && before.rows !== rows) {
      const { key } = before.rows[this.#pointed.at];
      const at = rows.findIndex((row) => row.key === key);
      this.#pointed = at < 0 || !this.#pointed.byKeys ? null : { ...this.#pointed, at };
    }
    if (before && (before.scene.state.lanes !== state.lanes || before.scene.state.event !== state.event || before.scene.filter.narrowing !== scene.filter.narrowing)) this.#scroller.scrollTop = 0;
    if (picked && picked !== before?.picked) {
      for (const at of [holder, own].filter((row) => row >= 0)) this.#reveal(at);
      this.#window.reveal(picked.time);
    }
    this.#paint();
  }

  get isPointedAt() {
    return this.#pointed !== null;
  }

  /** @param {FocusOptions} options */
  focus(options) {
    this.#scroller.focus(options);
  }

  leave() {
    this.#hasLeft = true;
    this.#point(null);
  }

  /** Many events can come in one frame. */
  #redraw() {
    this.#frame ||= requestAnimationFrame(() => this.#paint());
  }

  #paint() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const [sheet, { clientWidth, clientHeight, scrollTop }] = [this.#sheet, this.#scroller];
    if (!sheet || clientWidth < 2 || clientHeight === 0) return;
    const { scene } = sheet;
    const gutter = Math.round(Math.min(WIDEST_GUTTER, clientWidth * GUTTER_SHARE));
    Object.assign(sheet, { span: this.#window.span, gutter, columns: clientWidth - gutter, height: clientHeight, scrolled: Math.max(Math.round(scrollTop), 0) });
    this.#painter.paint(this.#canvas, sheet);
    const { scale } = this.#painter;
    const isEmpty = scene.state.lanes !== '' && !sheet.rows.some(({ choice, levels }) => choice ?? levels);
    const height = scale > 0 ? `A thread's full height is ${describeHeight(scene, scale)}.` : '';
    const note = isEmpty ? 'No thread has such a name.' : `${height} ${describeDrawnSpans(scene.recording)}`.trim();
    if (this.#note.textContent !== note) this.#note.textContent = note;
    this.#toWhole.disabled = this.#window.length >= scene.recording.span;
    this.#toRange.disabled = scene.state.from === 0 && scene.state.to === 0;
    if (!this.#drag || this.#drag.pans) this.#markRange(scene.state);
    this.#point(this.#pointed, this.#pointed?.byKeys);
  }

  /** @param {{from: number, to: number}} range */
  #markRange({ from, to }) {
    const sheet = this.#sheet;
    this.#shade.hidden = from === 0 && to === 0;
    if (!sheet || this.#shade.hidden) return;
    const [left, right] = [from * 1e9, to > 0 ? to * 1e9 : Infinity].map((time) => Math.min(Math.max(xOf(sheet, time) - sheet.gutter, -4), sheet.columns + 4));
    Object.assign(this.#shade.style, { left: `${sheet.gutter}px`, width: `${sheet.columns}px` });
    Object.assign(this.#range.style, { left: `${left}px`, width: `${Math.max(right - left, 0)}px` });
  }

  #zoomToRange() {
    if (!this.#sheet) return;
    const { filter: { from, to }, recording } = this.#sheet.scene;
    this.#window.moveTo(from, Math.min(to, recording.span) - from);
  }

  /**
   * Scrolls a row onto the screen, if it is not there.
   * @param {number} at
   */
  #reveal(at) {
    if (!this.#sheet) return;
    const [{ tops }, { clientHeight, scrollTop }] = [this.#sheet, this.#scroller];
    this.#scroller.scrollTop = Math.min(Math.max(scrollTop, AXIS_HEIGHT + tops[at + 1] - clientHeight), tops[at] - pinnedHeight(this.#sheet));
  }

  /** @param {MouseEvent} event */
  #placeOf({ clientX, clientY }) {
    const { left, top } = this.#scroller.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top };
  }

  /** @type {(sheet: Sheet, place: {x: number, y: number}) => Spot | null} */
  #spotAt(sheet, { x, y }) {
    const { tops, rows, gutter, columns, scrolled } = sheet;
    const down = y - AXIS_HEIGHT + (y < AXIS_HEIGHT + pinnedHeight(sheet) ? 0 : scrolled);
    const at = firstAtLeast(tops, 0, tops.length, Math.floor(down) + 1) - 1;
    return at < 0 || at >= rows.length || x >= gutter + columns ? null : { at, x, rise: (tops[at + 1] - down) / rows[at].height };
  }

  /** @type {(sheet: Sheet, spot: Spot) => number} */
  #sampleAt(sheet, { at, x, rise }) {
    const strip = sheet.rows[at].lane?.strip;
    return strip && x >= sheet.gutter ? sampleAt(sheet, strip, this.#painter.layersOf(sheet, strip), x, rise) : -1;
  }

  /**
   * @param {Spot | null} spot
   * @param {boolean} [byKeys]
   */
  #point(spot, byKeys = false) {
    const sheet = this.#sheet;
    this.#pointed = spot && { ...spot, byKeys };
    this.#hairline.hidden = !spot || !sheet || spot.x < sheet.gutter;
    this.#outline.hidden = !spot || !byKeys;
    if (!spot || !sheet) return this.#tooltip.hide();
    const [row, y, sample] = [sheet.rows[spot.at], yOf(sheet, spot.at), this.#sampleAt(sheet, spot)];
    const strip = (row.lane ?? row.pool)?.strip;
    const lines = this.#hairline.hidden ? describeRow(sheet.scene, row) : describePlace(sheet, row, spot, strip ? this.#painter.layersOf(sheet, strip) : [], sample);
    const { left, top } = this.#scroller.getBoundingClientRect();
    this.#hairline.style.left = `${Math.floor(spot.x)}px`;
    Object.assign(this.#outline.style, { top: `${y}px`, width: `${sheet.gutter + sheet.columns}px`, height: `${row.height}px` });
    this.#scroller.classList.toggle('pointing', sample >= 0 || spanInRow(sheet, row, spot) >= 0 || (this.#hairline.hidden && (row.choice !== undefined || row.isOpen !== undefined)));
    const said = byKeys && lines.length === 0 ? [element('b', {}, row.name)] : lines;
    this.#tooltip.show(said, { x: left + spot.x, top: top + y, bottom: top + y + row.height }, byKeys);
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    const sheet = this.#sheet;
    if (!sheet) return;
    this.#point(null);
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : AXIS_HEIGHT;
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : Math.abs(event.deltaX) > Math.abs(event.deltaY) ? event.deltaX : 0;
    // A pinch on a touchpad comes as the wheel with Ctrl.
    if (event.ctrlKey || event.metaKey) this.#window.zoom(ZOOM_STEP ** ((event.deltaY * unit) / WHEEL_PER_STEP), timeAt(sheet, Math.max(this.#placeOf(event).x, sheet.gutter)));
    else if (sideways !== 0) this.#window.moveTo(this.#window.span.start + (sideways * unit * this.#window.length) / sheet.columns);
    else return;
    event.preventDefault();
  }

  /** @param {PointerEvent} event */
  #grab(event) {
    const [sheet, { x, y }] = [this.#sheet, this.#placeOf(event)];
    if (!sheet || event.button !== 0 || x >= sheet.gutter + sheet.columns) return;
    this.#drag = { x, time: timeAt(sheet, x), scrolled: this.#scroller.scrollTop, pans: y < AXIS_HEIGHT || event.shiftKey, hasMoved: false };
    this.#scroller.setPointerCapture(event.pointerId);
  }

  /** @type {(sheet: Sheet, time: number, x: number) => {from: number, to: number}} */
  #rangeTo(sheet, time, x) {
    const reached = timeAt(sheet, Math.min(Math.max(x, sheet.gutter), sheet.gutter + sheet.columns));
    return rangeBetween(time, reached, this.#window.length / sheet.columns, sheet.scene.recording.span);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const [sheet, drag, place] = [this.#sheet, this.#drag, this.#placeOf(event)];
    if (!sheet) return;
    this.#scroller.classList.toggle('panning', drag?.pans ?? place.y < AXIS_HEIGHT);
    if (drag && drag.x >= sheet.gutter) drag.hasMoved ||= Math.abs(place.x - drag.x) >= SHORTEST_DRAG;
    if (!drag?.hasMoved) return this.#point(this.#spotAt(sheet, place));
    this.#point(null);
    if (drag.pans) this.#window.moveTo(drag.time - ((place.x - sheet.gutter) / sheet.columns) * this.#window.length);
    else this.#markRange(this.#rangeTo(sheet, drag.time, place.x));
  }

  /** @param {PointerEvent} event */
  #release(event) {
    const [sheet, drag, place] = [this.#sheet, this.#drag, this.#placeOf(event)];
    this.#drag = null;
    if (!sheet || !drag) return;
    if (drag.hasMoved) return void (drag.pans || sheet.scene.update(this.#rangeTo(sheet, drag.time, place.x)));
    const spot = this.#spotAt(sheet, place);
    // A scrollbar that lies over the lanes passes its drags on to them.
    if (!spot || drag.scrolled !== this.#scroller.scrollTop) return;
    const row = sheet.rows[spot.at];
    const isOnName = spot.x < sheet.gutter && (row.isOpen === undefined || spot.x > row.depth * INDENT + FOLD_WIDTH);
    if (isOnName && row.choice !== undefined) this.#select(sheet, row);
    else this.#open(sheet, spot);
  }

  /** @type {(sheet: Sheet, row: Row) => void} */
  #select({ scene }, { choice }) {
    if (choice !== undefined) scene.update({ thread: choice === scene.state.thread ? '' : choice });
  }

  /**
   * Folds or unfolds a group, picks a sample, or selects a span or a marker's time.
   * @type {(sheet: Sheet, spot: Spot) => void}
   */
  #open(sheet, spot) {
    const [{ scene }, { key, isOpen, markers, lane }, sample] = [sheet, sheet.rows[spot.at], this.#sampleAt(sheet, spot)];
    const span = spanInRow(sheet, sheet.rows[spot.at], spot);
    if (span >= 0) {
      const { name, duration } = scene.recording.spans.markers;
      const isOnly = scene.spanName === name[span] && scene.latency.below === duration[span] + 1;
      scene.update(isOnly ? NO_SPANS : choosingSpans(scene.recording, name[span], { least: duration[span], below: duration[span] + 1 }));
    } else if (isOpen !== undefined) {
      const folds = scene.state.folds.split('.').filter(Boolean);
      scene.update({ folds: (folds.includes(key) ? folds.filter((other) => other !== key) : [...folds, key]).join('.') });
    } else if (markers && spot.x >= sheet.gutter) {
      const near = markers.strip.within({ start: timeAt(sheet, spot.x - SHORTEST_DRAG), end: timeAt(sheet, spot.x + SHORTEST_DRAG) });
      const [longest] = near.map((at) => spanAt(markers.strip.intervals, at)).sort((a, b) => b.end - b.start - (a.end - a.start));
      if (longest) scene.update(rangeBetween(longest.start, longest.end, (longest.end - longest.start) / 1000, scene.recording.span));
    } else if (lane) {
      scene.update({ pick: sample < 0 ? '' : pickText(sample, Math.max(timeAt(sheet, spot.x), 0)) });
    }
  }

  /**
   * Where an arrow key leads: to the next column that looks different, so that nothing thin is passed over.
   * @type {(sheet: Sheet, spot: Spot, way: number) => number}
   */
  #step(sheet, { at, x, rise }, way) {
    const { lane, markers, levels } = sheet.rows[at];
    const next = levels && nextSpanMiddle(sheet.scene.recording, levelAt(levels, rise), timeAt(sheet, x + way), way);
    if (next !== undefined) return xOf(sheet, next);
    const strip = (lane ?? markers)?.strip;
    const layers = strip ? this.#painter.layersOf(sheet, strip) : [];
    const statesAt = (/** @type {number} */ place) => layers.reduce((bits, { state, heights }) => bits | (Number(heights[Math.floor(place - sheet.gutter)] > 0) << state), 0);
    let pixels = 1;
    while (pixels < KEY_PIXELS && statesAt(x + way * pixels) === statesAt(x)) pixels++;
    return x + way * pixels;
  }

  /** @type {(sheet: Sheet, spot: Spot, way: number, selects: boolean) => void} */
  #moveAcross(sheet, spot, way, selects) {
    const { gutter, columns, scene } = sheet;
    this.#anchor = selects ? (this.#anchor ?? timeAt(sheet, spot.x)) : null;
    const wanted = this.#step(sheet, spot, way);
    const x = Math.min(Math.max(wanted, gutter + 0.5), gutter + columns - 0.5);
    if (x !== wanted) this.#window.moveTo(this.#window.span.start + (way * KEY_PIXELS * this.#window.length) / columns);
    this.#pointed = { ...spot, x, byKeys: true };
    this.#paint();
    if (this.#anchor !== null) scene.update(this.#rangeTo(sheet, this.#anchor, x));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const sheet = this.#sheet;
    if (!sheet || sheet.rows.length === 0 || event.ctrlKey || event.metaKey || event.altKey) return;
    const first = sheet.own >= 0 ? sheet.own : Math.max(sheet.rows.findIndex(({ lane }) => lane), 0);
    const from = this.#pointed ?? { at: first, x: sheet.picked ? xOf(sheet, sheet.picked.time) : sheet.gutter + sheet.columns / 2 };
    const spot = { at: from.at, x: Math.min(Math.max(from.x, sheet.gutter), sheet.gutter + sheet.columns - 1), rise: sheet.rows[from.at].levels ? (this.#pointed?.rise ?? 0) : 0 };
    /** @param {number} rows */
    const down = (rows) => () => {
      // Among a thread's spans, an arrow leads to the next level.
      const level = spot.rise - rows / (sheet.rows[spot.at].levels?.length ?? 0);
      const stays = Math.abs(rows) === 1 && level > 0 && level < 1;
      const at = stays ? spot.at : Math.min(Math.max(spot.at + (this.#pointed || Math.abs(rows) > 1 ? rows : 0), 0), sheet.rows.length - 1);
      const half = 0.5 / (sheet.rows[at].levels?.length ?? Infinity);
      this.#pointed = { ...spot, at, rise: stays ? level : rows > 0 && half > 0 ? 1 - half : half, byKeys: true };
      this.#reveal(at);
      this.#paint();
    };
    const zoom = (/** @type {number} */ factor) => () => this.#window.zoom(factor, timeAt(sheet, spot.x));
    const page = Math.max(Math.floor(sheet.height / sheet.rows[spot.at].height) - 3, 2);
    /** @type {Record<string, (() => void) | undefined>} */
    const keys = {
      ArrowUp: down(-1),
      ArrowDown: down(1),
      PageUp: down(-page),
      PageDown: down(page),
      Home: down(-Infinity),
      End: down(Infinity),
      ArrowLeft: () => this.#moveAcross(sheet, spot, -1, event.shiftKey),
      ArrowRight: () => this.#moveAcross(sheet, spot, 1, event.shiftKey),
      Enter: () => this.#open(sheet, spot),
      ' ': () => this.#select(sheet, sheet.rows[spot.at]),
      '+': zoom(1 / ZOOM_STEP),
      '=': zoom(1 / ZOOM_STEP),
      '-': zoom(ZOOM_STEP),
      0: () => this.#window.moveTo(0, Infinity),
      z: () => this.#zoomToRange(),
      f: () => this.#filter.focus(),
    };
    if (!keys[event.key]) return;
    event.preventDefault();
    keys[event.key]?.();
  }
}
