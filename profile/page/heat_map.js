// The heat map: a column for each second or longer, and a row for each offset within it, so that brief and periodic things show.

import { element, freshContext } from './dom.js';
import { stripOfThreads } from './extents.js';
import { quantity } from './format.js';
import { describeHeight, markerLines } from './lane_text.js';
import { FONT, widthOfText } from './paint.js';
import { peakOf, stacked } from './strip.js';
import { ALL_STATES, memoized } from './tally.js';
import { moment, rangeBetween, roundStep, ticksOf } from './time_axis.js';
import { Tooltip } from './tooltip.js';
import { pauseTracksOf } from './tracks.js';
/** @import { Scene } from './scene.js' */
/** @import { Strip } from './strip.js' */

/**
 * @typedef {object} Grid Cells are numbered in order of time: down a column, and then to the right.
 * @property {number} columns
 * @property {number} rows
 * @property {number} cell Its length in time.
 * @property {number} width A column's, in pixels.
 * @property {number} height A row's.
 * @property {Float32Array} values
 */

const [HEAT_LEFT, HEAT_TOP] = [58, 20];
const [NARROWEST_COLUMN, LOWEST_CELL, HEAT_TICK_PIXELS] = [4, 4, 90];
const ROW_COUNTS = [100, 50, 40, 20, 10];
/** The part of a column's width in which pauses are drawn, the most pixels of that, and how strongly the briefest is drawn. */
const [PAUSE_WIDTH, WIDEST_PAUSE, FAINTEST_PAUSE] = [0.4, 16, 0.55];

const gridOf = memoized(
  /** @type {(strip: Strip, states: number, whole: number, width: number, height: number) => Grid} */
  (strip, states, whole, width, height) => {
    const step = roundStep(Math.max((whole * NARROWEST_COLUMN) / width, 1e9));
    const [columns, rows] = [Math.ceil(whole / step), ROW_COUNTS.find((count) => count * LOWEST_CELL <= height) ?? 5];
    const values = stacked(strip.layers({ start: 0, end: columns * step }, columns * rows), states, columns * rows);
    return { columns, rows, cell: step / rows, width: width / columns, height: height / rows, values };
  },
);

/** @type {(grid: Grid, column: number) => number} */
const leftOf = ({ width }, column) => HEAT_LEFT + Math.round(column * width);

/** @type {(grid: Grid, row: number) => number} */
const topOf = ({ height }, row) => HEAT_TOP + Math.round(row * height);

/** @type {(context: CanvasRenderingContext2D, scene: Scene, grid: Grid) => void} */
function paintHeat(context, { recording, palette }, grid) {
  const { columns, rows, cell, values } = grid;
  const [peak, gap, pixels] = [peakOf(values), Number(grid.width > 8), topOf(grid, rows) - HEAT_TOP];
  for (let at = 0; at * cell < recording.span; at++) {
    const [column, row] = [Math.floor(at / rows), at % rows];
    const [x, y] = [leftOf(grid, column), topOf(grid, row)];
    context.fillStyle = palette.heat(values[at] / peak || 0);
    context.fillRect(x, y, leftOf(grid, column + 1) - x - gap, topOf(grid, row + 1) - y);
  }
  for (const { strip, state } of pauseTracksOf(recording)) {
    const shares = stacked(strip.layers({ start: 0, end: columns * rows * cell }, columns * pixels), ALL_STATES, columns * pixels);
    const wide = Math.min(Math.round(grid.width * PAUSE_WIDTH), WIDEST_PAUSE);
    context.fillStyle = palette.states[state];
    shares.forEach((share, at) => {
      if (share === 0) return;
      context.globalAlpha = Math.min(FAINTEST_PAUSE + share, 1);
      context.fillRect(leftOf(grid, Math.floor(at / pixels) + 1) - gap - wide, HEAT_TOP + (at % pixels), wide, 1);
    });
  }
  Object.assign(context, { globalAlpha: 1, font: FONT, textBaseline: 'middle', fillStyle: palette.inks.faint });
  const right = leftOf(grid, columns);
  for (const { time, text } of ticksOf({ start: 0, end: recording.span }, Math.min((right - HEAT_LEFT) / HEAT_TICK_PIXELS, recording.span / (rows * cell)))) {
    const x = leftOf(grid, time / (rows * cell));
    context.fillRect(x, HEAT_TOP - 14, 1, 14);
    if (x + 4 + widthOfText(context, text) < right) context.fillText(text, x + 4, HEAT_TOP / 2);
  }
  for (const { time } of ticksOf({ start: 0, end: rows * cell }, pixels / 40)) {
    const [text, y] = [time === 0 ? '+0' : `+${quantity(time, 'nanoseconds')}`, topOf(grid, time / cell)];
    context.fillText(text, HEAT_LEFT - 5 - widthOfText(context, text), y + 7);
  }
}

export class HeatMap {
  #canvas = element('canvas', { 'aria-hidden': 'true' });
  /** The selected range, which changes without the cells being drawn again. */
  #veil = element('canvas', { 'aria-hidden': 'true' });
  #outline = element('div', { class: 'outline', hidden: '' });
  #label = 'Heat map. Arrow keys move between cells, Shift with them selects a range, and Enter selects a column.';
  #surface = element('div', { class: 'surface', tabindex: '0', role: 'application', 'aria-label': this.#label });
  #note = element('small', { id: 'heat-note' });
  #tooltip = new Tooltip();
  /** @type {{scene: Scene, grid: Grid} | null} */
  #shown = null;
  /** @type {Scene | null} */
  #scene = null;
  #pointed = -1;
  /** The cell at which a drag, or Shift and the arrows, began a range. */
  #anchor = -1;

  constructor() {
    const surface = this.#surface;
    const plot = element('div', { class: 'plot' }, this.#canvas, this.#veil, this.#outline, surface, ...this.#tooltip.elements);
    this.element = element('section', { id: 'heat', class: 'over-time' }, element('div', { class: 'tools' }, this.#note), plot);
    surface.addEventListener('pointerdown', (event) => {
      if (event.button !== 0) return;
      this.#anchor = this.#cellAt(event);
      surface.setPointerCapture(event.pointerId);
    });
    surface.addEventListener('pointermove', (event) => {
      this.#point(this.#cellAt(event), false);
      if (surface.hasPointerCapture(event.pointerId)) this.#markRange(this.#rangeOf(this.#anchor, this.#pointed));
    });
    surface.addEventListener('pointerup', (event) => {
      if (!surface.hasPointerCapture(event.pointerId)) return;
      const cell = this.#cellAt(event);
      this.#scene?.update(cell === this.#anchor ? this.#columnOf(cell) : this.#rangeOf(this.#anchor, cell));
    });
    surface.addEventListener('lostpointercapture', () => {
      this.#anchor = -1;
      if (this.#scene) this.#markRange(this.#scene.state);
    });
    for (const name of ['pointerleave', 'blur']) surface.addEventListener(name, () => this.leave());
    surface.addEventListener('keydown', (event) => this.press(event));
    new ResizeObserver(() => this.#paint()).observe(surface);
  }

  /** @param {Scene} scene */
  show(scene) {
    this.#scene = scene;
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
    const [scene, before, { clientWidth, clientHeight }] = [this.#scene, this.#shown, this.#surface];
    if (!scene || clientWidth <= HEAT_LEFT || clientHeight <= HEAT_TOP) return;
    const { recording, filter, palette } = scene;
    const grid = gridOf(stripOfThreads(recording, filter.event, filter.threads, filter.narrowing), filter.states, recording.span, clientWidth - HEAT_LEFT, clientHeight - HEAT_TOP);
    this.#shown = { scene, grid };
    if (before?.grid !== grid || before.scene.palette !== palette) {
      paintHeat(freshContext(this.#canvas, clientWidth, clientHeight), scene, grid);
      const ramp = element('i', { class: 'ramp' });
      ramp.style.background = `linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map((share) => palette.heat(share))})`;
      const [column, cell] = [grid.rows * grid.cell, grid.cell].map((length) => quantity(length, 'nanoseconds'));
      this.#note.replaceChildren(`Columns of ${column}, cells of ${cell}: 0 `, ramp, ` ${describeHeight(scene, peakOf(grid.values))}`);
      this.leave();
    }
    this.#markRange(scene.state);
  }

  /** @param {{from: number, to: number}} range */
  #markRange({ from, to }) {
    if (!this.#shown) return;
    const { scene: { palette: { inks }, recording }, grid } = this.#shown;
    const context = freshContext(this.#veil, this.#surface.clientWidth, this.#surface.clientHeight);
    if (from === 0 && to === 0) return;
    const [first, last] = [from * 1e9, to > 0 ? to * 1e9 : recording.span].map((time) => Math.min(time / grid.cell / grid.rows, grid.columns));
    const [start, end] = [Math.floor(first), Math.max(Math.ceil(last) - 1, Math.floor(first))];
    const [top, bottom] = [topOf(grid, (first - start) * grid.rows), topOf(grid, (last - end) * grid.rows)];
    const [ceiling, floor] = [HEAT_TOP, topOf(grid, grid.rows)];
    const [x0, x1, x2, x3] = [start, start + 1, end, end + 1].map((column) => leftOf(grid, column));
    const corners = start === end ? [x0, top, x1, top, x1, bottom, x0, bottom] : [x0, top, x1, top, x1, ceiling, x3, ceiling, x3, bottom, x2, bottom, x2, floor, x0, floor];
    const outline = new Path2D(`M${corners.join(' ')}Z`);
    const outside = new Path2D(outline);
    outside.rect(HEAT_LEFT, ceiling, leftOf(grid, grid.columns) - HEAT_LEFT, floor - ceiling);
    Object.assign(context, { fillStyle: inks.page, globalAlpha: 0.55 }).fill(outside, 'evenodd');
    Object.assign(context, { strokeStyle: inks.text, lineWidth: 1.5, globalAlpha: 1 }).stroke(outline);
  }

  /** @param {number} cell */
  #within(cell) {
    return this.#shown ? Math.min(Math.max(cell, 0), Math.ceil(this.#shown.scene.recording.span / this.#shown.grid.cell) - 1) : -1;
  }

  /** @param {MouseEvent} event */
  #cellAt({ clientX, clientY }) {
    if (!this.#shown) return -1;
    const [{ left, top }, { rows, width, height }] = [this.#surface.getBoundingClientRect(), this.#shown.grid];
    const row = Math.min(Math.max(Math.floor((clientY - top - HEAT_TOP) / height), 0), rows - 1);
    return this.#within(Math.max(Math.floor((clientX - left - HEAT_LEFT) / width), 0) * rows + row);
  }

  /** @type {(first: number, second: number) => {from: number, to: number}} */
  #rangeOf(first, second) {
    if (!this.#shown) return { from: 0, to: 0 };
    const { scene, grid: { cell } } = this.#shown;
    return rangeBetween(Math.min(first, second) * cell, (Math.max(first, second) + 1) * cell, cell / 10, scene.recording.span);
  }

  /** @param {number} cell */
  #columnOf(cell) {
    const rows = this.#shown?.grid.rows ?? 1;
    return this.#rangeOf(cell - (cell % rows), cell - (cell % rows) + rows - 1);
  }

  /** @type {(cell: number, byKeys: boolean) => void} */
  #point(cell, byKeys) {
    this.#pointed = cell;
    this.#outline.hidden = cell < 0;
    if (cell < 0 || !this.#shown) return this.#tooltip.hide();
    const { scene, grid } = this.#shown;
    const [x, y, span] = [leftOf(grid, Math.floor(cell / grid.rows)), topOf(grid, cell % grid.rows), { start: cell * grid.cell, end: (cell + 1) * grid.cell }];
    Object.assign(this.#outline.style, { left: `${x}px`, top: `${y}px`, width: `${grid.width}px`, height: `${grid.height}px` });
    const lines = [
      element('b', {}, `${moment(span.start, grid.cell / 10)} to ${moment(span.end, grid.cell / 10)}`),
      element('p', {}, describeHeight(scene, grid.values[cell])),
      ...pauseTracksOf(scene.recording).reverse().flatMap((track) => markerLines(scene, track, span)),
    ];
    const { left, top, bottom } = this.#outline.getBoundingClientRect();
    this.#tooltip.show(lines, { x: left, top, bottom }, byKeys);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (!this.#shown || event.ctrlKey || event.metaKey || event.altKey) return;
    const { scene, grid } = this.#shown;
    const cell = this.#pointed >= 0 ? this.#pointed : this.#within(Math.floor(scene.filter.from / grid.cell));
    const step = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -grid.rows, ArrowRight: grid.rows }[event.key];
    if (step !== undefined) {
      this.#anchor = !event.shiftKey ? -1 : this.#anchor < 0 ? cell : this.#anchor;
      this.#point(this.#within(cell + step), true);
      if (event.shiftKey) scene.update(this.#rangeOf(this.#anchor, this.#pointed));
    } else if (event.key === 'Enter' || event.key === ' ') {
      scene.update(this.#columnOf(cell));
    } else {
      return;
    }
    event.preventDefault();
  }
}
