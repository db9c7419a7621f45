// Draws the lanes that are in sight. Their colours are written as pixels, since a rectangle for each would take too long.

import { freshContext } from './dom.js';
import { extentsOf } from './extents.js';
import { JVM_ROW, ROW_HEIGHT } from './lane_rows.js';
import { firstAtLeast } from './order.js';
import { FONT, fitted, widthOfText } from './paint.js';
import { STATES } from './recording.js';
import { paintSpans } from './span_lanes.js';
import { peakOf, spanAt, stacked } from './strip.js';
import { ALL_STATES } from './tally.js';
import { ticksOf } from './time_axis.js';
import { amountOf, markerTracksOf, pauseTracksOf, valueIn, wordsOf } from './tracks.js';
/** @import { Row } from './lane_rows.js' */
/** @import { Picked } from './pick.js' */
/** @import { Scene } from './scene.js' */
/** @import { Layers, Span, Strip } from './strip.js' */
/** @import { CounterTrack, MarkerTrack } from './tracks.js' */

/**
 * @typedef {object} Sheet What the lanes show, and where.
 * @property {Scene} scene
 * @property {Row[]} rows
 * @property {Float64Array} tops Where each row starts, and where the last one ends.
 * @property {Picked | null} picked
 * @property {number} own The picked sample's row, or -1.
 * @property {number} holder Its holder's row, or -1.
 * @property {Span} span
 * @property {number} gutter The width of the names.
 * @property {number} columns The width of the rest.
 * @property {number} height
 * @property {number} scrolled
 *
 * @typedef {{row: Row, at: number, y: number}} Placed
 */

export const [AXIS_HEIGHT, INDENT, FOLD_WIDTH] = [20, 12, 16];
const [TICK_PIXELS, NARROWEST_FIGURES, NARROWEST_CAPTION] = [90, 180, 40];
/** Whatever is in a column at all is at least this high. */
const [LEAST_SAMPLE, LEAST_MARKER] = [2, 3];
/** A line along the top of a lane, in the colour of those who wait, shows when the thread kept others waiting. */
export const [HOLDING_STATE, HOLDING_HEIGHT] = [STATES.indexOf('lock'), 3];

/** @type {(sheet: Sheet, time: number) => number} */
export const xOf = ({ span, gutter, columns }, time) => gutter + ((time - span.start) / (span.end - span.start)) * columns;

/** @type {(sheet: Sheet, x: number) => number} */
export const timeAt = ({ span, gutter, columns }, x) => span.start + ((x - gutter) / columns) * (span.end - span.start);

/** @type {(sheet: Sheet, at: number) => number} The JVM's row stays at the top. */
export const yOf = ({ rows, tops, scrolled }, at) => AXIS_HEIGHT + tops[at] - (rows[at].key === JVM_ROW ? 0 : scrolled);

/** @type {(sheet: Sheet) => number} */
export const pinnedHeight = ({ rows }) => (rows[0]?.key === JVM_ROW ? rows[0].height : 0);

/**
 * A colour as the four bytes of a pixel.
 * @param {string} colour
 */
function pixelOf(colour) {
  return new Int32Array(Uint8Array.from([1, 3, 5, 0], (at) => (at ? parseInt(colour.slice(at, at + 2), 16) : 255)).buffer)[0];
}

export class LanePainter {
  #bitmap = document.createElement('canvas');
  #image = new ImageData(1, 1);
  #pixels = new Int32Array(1);
  /** @type {Float64Array[]} Room for `#putStack` to work in. */
  #stackColumns = [];
  /** @type {Map<Strip, Layers>[]} Those of this frame and of the one before, so that scrolling averages only the lanes that come into sight. */
  #layers = [new Map(), new Map()];
  #axis = '';
  /** What the full height of a thread's lane stands for, where that is not all of its time; else 0. */
  scale = 0;

  /**
   * @param {Sheet} sheet
   * @param {Strip} strip
   */
  layersOf({ span, columns }, strip) {
    const axis = [span.start, span.end, columns].join();
    if (axis !== this.#axis) [this.#axis, this.#layers] = [axis, [new Map(), new Map()]];
    const layers = this.#layers[0].get(strip) ?? this.#layers[1].get(strip) ?? strip.layers(span, columns, true);
    this.#layers[0].set(strip, layers);
    return layers;
  }

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Sheet} sheet
   */
  paint(canvas, sheet) {
    const { scene, rows, tops, gutter, columns, height, scrolled } = sheet;
    const { inks } = scene.palette;
    this.#layers = [new Map(), this.#layers[0]];
    const [pinned, placed] = [pinnedHeight(sheet), /** @type {Placed[]} */ ([])];
    for (let at = firstAtLeast(tops, 1, tops.length, scrolled + pinned + 1) - 1; at < rows.length && yOf(sheet, at) < height; at++) {
      placed.push({ row: rows[at], at, y: yOf(sheet, at) });
    }
    const context = freshContext(canvas, gutter + columns, height);
    Object.assign(context, { font: FONT, textBaseline: 'middle', imageSmoothingEnabled: false });
    const ticks = ticksOf(sheet.span, columns / TICK_PIXELS);
    for (const place of placed) paintGround(context, sheet, place);
    context.fillStyle = inks.grid;
    for (const { time } of ticks) context.fillRect(Math.round(xOf(sheet, time)), AXIS_HEIGHT, 1, Math.min(tops[rows.length] - scrolled, height));
    this.#paintPixels(context, sheet, placed);
    for (const place of placed) {
      paintName(context, sheet, place);
      if (place.row.counter) paintCounter(context, sheet, place.row.counter, place.y + 4, place.row.height - 5);
      if (place.row.levels) paintSpans(context, sheet, place.row.levels, place.y + 1);
      if (place.row.markers) paintCaptions(context, sheet, place.row.markers, place.y + place.row.height / 2);
    }
    paintPicked(context, sheet);
    context.fillStyle = inks.page;
    context.fillRect(0, 0, gutter + columns, AXIS_HEIGHT + pinned);
    if (pinned > 0) this.#paintPinned(context, sheet);
    for (const { time, text } of ticks) {
      const x = Math.round(xOf(sheet, time));
      context.fillStyle = inks.faint;
      context.fillRect(x, AXIS_HEIGHT - 14, 1, 14);
      if (x + 4 + widthOfText(context, text) < gutter + columns) context.fillText(text, x + 4, AXIS_HEIGHT / 2);
    }
    context.fillStyle = inks.line;
    context.fillRect(0, AXIS_HEIGHT - 1, gutter + columns, 1);
  }

  /**
   * The JVM's row has everything that stops all threads, so that it is in sight beside any of them.
   * @param {CanvasRenderingContext2D} context
   * @param {Sheet} sheet
   */
  #paintPinned(context, sheet) {
    const { scene, rows: [row], gutter, columns, scrolled } = sheet;
    const place = { row, at: 0, y: AXIS_HEIGHT };
    paintGround(context, sheet, place);
    paintName(context, sheet, place);
    if (row.isOpen && scrolled === 0) return;
    this.#clear(columns, this.#image.height);
    for (const track of pauseTracksOf(scene.recording)) this.#putMarkers(sheet, track, track.strip, 2, row.height - 4);
    this.#bitmap.getContext('2d')?.putImageData(this.#image, 0, 0, 0, 0, columns, row.height);
    context.drawImage(this.#bitmap, 0, 0, columns, row.height, gutter, AXIS_HEIGHT, columns, row.height);
  }

  /** @type {(width: number, height: number) => void} */
  #clear(width, height) {
    if (this.#image.width === width && this.#image.height === height) return void this.#pixels.fill(0);
    [this.#bitmap.width, this.#bitmap.height, this.#image] = [width, height, new ImageData(width, height)];
    this.#pixels = new Int32Array(this.#image.data.buffer);
    this.#stackColumns = [0, 1, 2, 3].map(() => new Float64Array(width));
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Sheet} sheet
   * @param {Placed[]} placed
   */
  #paintPixels(context, sheet, placed) {
    const { scene: { recording, filter, palette }, columns, height, gutter } = sheet;
    this.#clear(columns, height);
    const peak = (/** @type {Strip} */ strip) => peakOf(stacked(this.layersOf(sheet, strip), filter.states, columns));
    const isShare = (/** @type {number} */ event) => extentsOf(recording, event).isShare;
    this.scale = Math.max(0, ...placed.map(({ row: { lane } }) => (lane?.event === filter.event && !isShare(lane.event) ? peak(lane.strip) : 0)));
    const [colours, pale] = [palette.states.map(pixelOf), pixelOf(palette.inks.grid)];
    for (const { row: { lane, pool, markers, height: tall }, y } of placed) {
      if (markers) this.#putMarkers(sheet, markers, markers.strip, y + 2, tall - 3);
      const strip = (lane ?? pool)?.strip;
      if (!strip) continue;
      const layers = this.layersOf(sheet, strip);
      const shown = layers.filter(({ state }) => (filter.states >> state) & 1);
      const full = pool ? Math.max(peak(strip), Number(isShare(filter.event))) : lane && isShare(lane.event) ? 1 : Math.max(this.scale, peak(strip));
      const hidden = lane ? layers.filter((layer) => !shown.includes(layer)) : [];
      const parts = [...shown.map(({ state, heights }) => ({ heights, colour: colours[state] })), ...hidden.map(({ heights }) => ({ heights, colour: pale }))];
      this.#putStack(parts, full, y + 2, tall - 3, shown.length > 0 ? LEAST_SAMPLE : 0, shown.length);
      if (lane?.holding) {
        const heights = stacked(this.layersOf(sheet, lane.holding), ALL_STATES, columns);
        this.#putStack([{ heights, colour: colours[HOLDING_STATE] }], 1, y + 2, HOLDING_HEIGHT, 1, 1);
      }
      for (const track of lane ? markerTracksOf(recording) : []) {
        const own = lane && track.ofThreads.get(lane.thread);
        if (own) this.#putMarkers(sheet, track, own, y + 1, LEAST_MARKER);
      }
    }
    this.#bitmap.getContext('2d')?.putImageData(this.#image, 0, 0);
    context.drawImage(this.#bitmap, gutter, 0);
  }

  /** @type {(sheet: Sheet, track: MarkerTrack, strip: Strip, top: number, height: number) => void} */
  #putMarkers(sheet, { state }, strip, top, height) {
    const { palette } = sheet.scene;
    for (const { heights } of this.layersOf(sheet, strip)) {
      const colour = pixelOf(palette.states[state] ?? palette.inks.accent);
      this.#putStack([{ heights, colour }], Math.max(peakOf(heights), 1), top, height, LEAST_MARKER, 1);
    }
  }

  /**
   * Stacks layers in each column. If they come to more than `full`, they share the height.
   * @param {{heights: Float32Array, colour: number}[]} layers
   * @param {number} full
   * @param {number} top
   * @param {number} height
   * @param {number} least The pixels that the first layers have together, if they have anything.
   * @param {number} first How many layers those are.
   */
  #putStack(layers, full, top, height, least, first) {
    const [pixels, { width, height: limit }] = [this.#pixels, this.#image];
    const [sums, leading, reached, filled] = this.#stackColumns.map((column) => column.fill(0));
    layers.forEach(({ heights }, layer) => {
      for (let column = 0; column < width; column++) sums[column] += heights[column];
      if (layer === first - 1) leading.set(sums);
    });
    // From here on, both are scales: of the other layers, and of the first ones.
    for (let column = 0; column < width; column++) {
      sums[column] = height / Math.max(sums[column], full);
      if (leading[column] > 0) leading[column] = Math.max(sums[column], least / leading[column]);
    }
    const bottom = top + height - 1;
    const [lowest, highest] = [Math.max(bottom + 1 - limit, 0), Math.min(height, bottom + 1)];
    layers.forEach(({ heights, colour }, layer) => {
      const scales = layer < first ? leading : sums;
      for (let column = 0; column < width; column++) {
        if (heights[column] <= 0) continue;
        reached[column] += heights[column] * scales[column];
        const end = Math.min(reached[column] + 0.5, highest) | 0;
        for (let rise = Math.max(filled[column] | 0, lowest); rise < end; rise++) pixels[(bottom - rise) * width + column] = colour;
        filled[column] = end;
      }
    });
  }
}

/** @type {(context: CanvasRenderingContext2D, sheet: Sheet, place: Placed) => void} */
function paintGround(context, { scene: { state, palette: { inks } }, gutter, columns, holder }, { row, at, y }) {
  const ground = at === holder ? inks.warning : row.choice === state.thread ? inks.chosen : row.pool || (row.isOpen !== undefined && row.depth === 0) ? inks.panel : '';
  if (ground === '') return;
  context.fillStyle = ground;
  context.fillRect(0, y, gutter + columns, row.height);
}

/** @type {(context: CanvasRenderingContext2D, sheet: Sheet, place: Placed) => void} */
function paintName(context, { scene: { state, palette: { inks } }, gutter, holder }, { row, at, y }) {
  const [left, middle] = [2 + row.depth * INDENT, y + (row.levels ? ROW_HEIGHT : row.height) / 2 + 1];
  const figure = at === holder ? 'holder' : gutter < NARROWEST_FIGURES ? '' : row.figure;
  const right = gutter - 8 - widthOfText(context, figure);
  context.fillStyle = at === holder ? inks.text : inks.faint;
  if (figure !== '') context.fillText(figure, right, middle);
  if (row.isOpen !== undefined) context.fillText(row.isOpen ? '▾' : '▸', left + 2, middle);
  else if (row.guest) context.fillText('↳', left, middle);
  context.fillStyle = row.choice === state.thread ? inks.accent : row.choice || row.key === JVM_ROW || row.markers || row.counter || row.levels ? inks.text : inks.faint;
  const start = left + (row.isOpen !== undefined || row.guest || row.depth === 0 ? FOLD_WIDTH : FOLD_WIDTH / 2);
  context.fillText(keepingEnd(context, row.name, right - 6 - start), start, middle);
}

/**
 * The threads of a pool differ at the end of their names, so a name gives way in its middle.
 * @param {CanvasRenderingContext2D} context
 * @param {string} name
 * @param {number} room
 */
function keepingEnd(context, name, room) {
  if (name.length * 2 <= room && widthOfText(context, name) <= room) return name;
  const [end] = /[^\p{L}]{0,8}$/u.exec(name) ?? [''];
  return fitted(context, [name.slice(0, name.length - end.length)], room - widthOfText(context, end)) + end;
}

/** @type {(context: CanvasRenderingContext2D, sheet: Sheet, track: CounterTrack, top: number, height: number) => void} */
function paintCounter(context, sheet, { curve, limit, top: highest }, top, height) {
  const { scene: { palette: { inks } }, gutter, columns } = sheet;
  /** @type {(drawn: typeof curve, holds: boolean) => {line: Path2D, area: Path2D}} */
  const pathsOf = (drawn, holds) => {
    const line = new Path2D();
    let [first, last] = [0, 0];
    for (let x = gutter; x < gutter + columns; x++) {
      const value = valueIn(drawn, { start: timeAt(sheet, x), end: timeAt(sheet, x + 1) }, holds);
      if (Number.isNaN(value)) continue;
      line.lineTo(x + 0.5, top + 0.5 + (height - 1) * (1 - value / (highest || 1)));
      [first, last] = [first || x, x + 1];
    }
    const area = new Path2D(line);
    for (const x of [last, first]) area.lineTo(x, top + height);
    return { line, area };
  };
  const { line, area } = pathsOf(curve, false);
  context.fillStyle = inks.line;
  context.fillRect(gutter, top + height, columns, 1);
  Object.assign(context, { fillStyle: inks.accent, strokeStyle: inks.accent, lineWidth: 1, globalAlpha: 0.22 });
  context.fill(area);
  context.globalAlpha = 1;
  context.stroke(line);
  if (!limit) return;
  context.strokeStyle = inks.faint;
  context.setLineDash([4, 3]);
  context.stroke(pathsOf(limit, true).line);
  context.setLineDash([]);
}

/** @type {(context: CanvasRenderingContext2D, sheet: Sheet, track: MarkerTrack, middle: number) => void} */
function paintCaptions(context, sheet, { kind, markers, strip, state }, middle) {
  const { scene: { palette }, span, gutter, columns } = sheet;
  if ((strip.intervals.longest / (span.end - span.start)) * columns < NARROWEST_CAPTION) return;
  context.fillStyle = palette.inkOn(palette.states[state] ?? palette.inks.accent);
  let free = gutter;
  for (const at of strip.within(span)) {
    const { start, end } = spanAt(strip.intervals, at);
    const [left, right] = [Math.max(xOf(sheet, start), gutter), Math.min(xOf(sheet, end), gutter + columns)];
    if (left < free || right - left < NARROWEST_CAPTION || amountOf(kind, markers[at]).total !== markers[at].duration) continue;
    const words = wordsOf(markers[at]);
    if (words.length > 0) context.fillText(fitted(context, [words.join(' · '), words[0]], right - left - 6), left + 4, middle + 1.5);
    free = right;
  }
}

/**
 * Frames the picked sample and the same time in its holder's lane, with an arrow between them.
 * @type {(context: CanvasRenderingContext2D, sheet: Sheet) => void}
 */
function paintPicked(context, sheet) {
  const { scene: { palette: { inks } }, picked, own, holder, rows, gutter, columns, height } = sheet;
  if (!picked) return;
  context.save();
  context.beginPath();
  context.rect(gutter - 2, 0, columns + 2, height);
  context.clip();
  const [left, right] = [picked.span.start, picked.span.end].map((time) => Math.min(Math.max(xOf(sheet, time), 0), gutter + columns + 9));
  const path = new Path2D();
  for (const at of holder < 0 ? [own] : [own, holder]) path.rect(Math.round(left) - 2, yOf(sheet, at) + 1, Math.round(right - left) + 4, rows[at].height - 1);
  if (holder >= 0 && Math.abs(holder - own) > 1) {
    const [x, way] = [Math.round(xOf(sheet, picked.time)), Math.sign(holder - own)];
    const [from, tip] = [own, holder].map((at) => yOf(sheet, at) + (rows[at].height / 2) * (1 + (at === own ? way : -way)));
    path.moveTo(x, from);
    path.lineTo(x, tip);
    path.moveTo(x - 4, tip - way * 6);
    path.lineTo(x, tip);
    path.lineTo(x + 4, tip - way * 6);
  }
  for (const [strokeStyle, lineWidth] of [[inks.page, 4], [inks.text, 2]]) Object.assign(context, { strokeStyle, lineWidth }).stroke(path);
  context.restore();
}
