// Draws the visible rows of a graph on a canvas.

import { freshContext } from './dom.js';
/** @import { Box, Boxes } from './boxes.js' */

/**
 * How a graph looks.
 * @typedef {object} Appearance
 * @property {boolean} icicle Whether the root is at the top.
 * @property {number} narrowest Boxes under this part of the whole are left out.
 * @property {number} firstRow The row that it is scrolled to at first.
 * @property {string} text The colour of labels.
 * @property {(box: Box) => string} fill
 * @property {(box: Box) => string[]} forms The box's name, from its longest form to its shortest.
 * @property {(box: Box) => string[]} describe The box's name, and then what there is to say of it.
 *
 * What part of a graph is on screen.
 * @typedef {object} Viewport
 * @property {number} left
 * @property {number} right
 * @property {number} width In pixels.
 * @property {number} height
 * @property {number} row The height of a row.
 * @property {number} scrolled How far the root has moved off the screen.
 */

export const FONT = '12px system-ui, -apple-system, "Segoe UI", Roboto, sans-serif';
const NARROWEST_PIXELS = 0.5;
const NARROWEST_LABEL = 22;
const PADDING = 4;

/** @type {Map<string, number>} */
const textWidths = new Map();

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 */
export function widthOfText(context, text) {
  let width = textWidths.get(text);
  if (width === undefined) textWidths.set(text, (width = context.measureText(text).width));
  return width;
}

/**
 * The longest form that fits, or else the start of the shortest.
 * @param {CanvasRenderingContext2D} context
 * @param {string[]} forms
 * @param {number} room
 */
export function fitted(context, forms, room) {
  // No font has letters narrower than this, so longer texts need not be measured.
  const fits = forms.find((form) => form.length * 2 <= room && widthOfText(context, form) <= room);
  if (fits !== undefined) return fits;
  let start = '';
  let used = widthOfText(context, '…');
  for (const character of forms[forms.length - 1]) {
    used += widthOfText(context, character);
    if (used > room) break;
    start += character;
  }
  return start.length > 1 ? `${start}…` : '';
}

/**
 * What to give `Boxes.walk` for the boxes that are wide enough to be seen.
 * @param {Appearance} look
 * @param {Viewport} viewport
 */
export function windowOf(look, { left, right, width }) {
  return { left, right, narrowest: Math.max(look.narrowest, (NARROWEST_PIXELS / width) * (right - left)) };
}

/**
 * Where a box is, in pixels, cut to the viewport's width.
 * @param {Box} box
 * @param {Appearance} look
 * @param {Viewport} viewport
 */
export function rectangleOf(box, look, { left, right, width, height, row, scrolled }) {
  const scale = width / (right - left);
  const x = Math.max((box.left - left) * scale, 0);
  const fromRoot = box.depth * row - scrolled;
  const y = look.icicle ? fromRoot : height - fromRoot - row;
  return { x, y, width: Math.min((box.left + box.width - left) * scale, width) - x };
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Boxes} boxes
 * @param {Appearance} look
 * @param {Viewport} viewport
 * @param {number} zoomDepth Boxes nearer to the root than this are faded.
 */
export function paintGraph(canvas, boxes, look, viewport, zoomDepth) {
  const { row, scrolled, height } = viewport;
  const context = freshContext(canvas, viewport.width, height);
  const [firstRow, lastRow] = [Math.floor(scrolled / row), Math.floor((scrolled + height) / row)];
  /** @param {number} x */
  const snapped = (x) => Math.round(x * devicePixelRatio) / devicePixelRatio;
  context.font = FONT;
  context.textBaseline = 'middle';
  const seen = windowOf(look, viewport);
  /**
   * Children too narrow to be drawn share pixels, so that their place is not taken for the parent's self time.
   * @param {Box} box
   */
  const paintSlivers = (box) => {
    context.globalAlpha = 0.7;
    for (const child of boxes.childrenOf(box)) {
      if (child.width >= seen.narrowest || child.width < look.narrowest) continue;
      const { x, y, width } = rectangleOf(child, look, viewport);
      if (width <= 0 || snapped(x + width) === snapped(x)) continue;
      context.fillStyle = look.fill(child);
      context.fillRect(snapped(x), y, snapped(x + width) - snapped(x), row - 1);
    }
  };
  boxes.walk(seen, (box) => {
    if (box.depth >= firstRow - 1) paintSlivers(box);
    if (box.depth < firstRow) return true;
    const { x, y, width } = rectangleOf(box, look, viewport);
    const drawn = Math.max(snapped(x + width) - snapped(x) - (width > 3 ? 1 : 0), 1 / devicePixelRatio);
    context.globalAlpha = box.depth < zoomDepth ? 0.45 : 1;
    context.fillStyle = look.fill(box);
    context.fillRect(snapped(x), y, drawn, row - 1);
    if (width >= NARROWEST_LABEL) {
      context.globalAlpha = box.depth < zoomDepth ? 0.75 : 1;
      context.fillStyle = look.text;
      context.fillText(fitted(context, look.forms(box), width - PADDING - 2), snapped(x) + PADDING, y + row / 2);
    }
    return box.depth < lastRow;
  });
}
