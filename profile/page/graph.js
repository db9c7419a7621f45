// One graph on screen: scrolling, zooming, the tooltip and the keyboard.

import { element } from './dom.js';
import { paintGraph, rectangleOf, windowOf } from './paint.js';
/** @import { Box, Boxes } from './boxes.js' */
/** @import { Appearance, Viewport } from './paint.js' */

const ZOOM_MILLISECONDS = 160;
const [LOWEST_ROW, HIGHEST_ROW] = [16, 22];
/** How many rows beyond the screen are laid out, so that there is always room to scroll into. */
const ROWS_AHEAD = 120;

/** A flame graph or an icicle graph. */
export class Graph {
  #canvas = element('canvas', { 'aria-hidden': 'true' });
  #outline = element('div', { class: 'outline', hidden: '' });
  #spacer = element('div', { class: 'spacer' });
  #tooltip = element('div', { class: 'tooltip', role: 'tooltip', hidden: '' });
  #announcer = element('div', { class: 'unseen', 'aria-live': 'polite' });
  #scroller;
  #actions;
  /** @type {{boxes: Boxes, look: Appearance, zoomed: Box} | null} */
  #shown = null;
  /** @type {Box | null} The box under the pointer, or the one that the keyboard has reached. */
  #pointed = null;
  #range = { left: 0, right: 1 };
  #row = 0;
  #animation = 0;

  /**
   * @param {string} name What a screen reader calls it.
   * @param {{zoom: (box: Box) => void, open: (box: Box) => void}} actions
   */
  constructor(name, actions) {
    this.#actions = actions;
    const label = `${name}. Arrow keys move between frames, Enter zooms, M opens the method.`;
    const scroller = element('div', { class: 'scroller', tabindex: '0', role: 'application', 'aria-label': label });
    this.#scroller = scroller;
    scroller.append(this.#spacer);
    const parts = [this.#canvas, this.#outline, scroller, this.#tooltip, this.#announcer];
    this.element = element('div', { class: 'graph' }, ...parts);
    scroller.addEventListener('scroll', () => this.#layOut());
    scroller.addEventListener('wheel', () => this.#point(null), { passive: true });
    scroller.addEventListener('pointermove', (event) => this.#point(this.#boxAt(event), event));
    scroller.addEventListener('pointerleave', () => this.#point(null));
    scroller.addEventListener('blur', () => this.#point(null));
    scroller.addEventListener('click', (event) => this.#click(event));
    scroller.addEventListener('keydown', (event) => this.press(event));
    new ResizeObserver(() => {
      this.#row = 0;
      this.#layOut();
    }).observe(scroller);
  }

  /**
   * @param {Boxes} boxes
   * @param {Appearance} look
   * @param {Box} zoomed
   */
  show(boxes, look, zoomed) {
    const before = this.#shown;
    const renewed = before?.boxes !== boxes || before.look.icicle !== look.icicle || before.look.firstRow !== look.firstRow;
    this.#shown = { boxes, look, zoomed };
    this.#scroller.classList.toggle('rising', !look.icicle);
    if (renewed) {
      this.#row = 0;
      this.#scroller.scrollTop = 0;
    }
    if (!renewed && before.zoomed === zoomed) {
      if (this.#pointed) this.#describe(this.#pointed);
      return this.#layOut();
    }
    // What was pointed at has moved, or is gone.
    this.#point(null);
    const start = this.#range;
    cancelAnimationFrame(this.#animation);
    this.#animation = 0;
    this.#range = { left: zoomed.left, right: zoomed.left + zoomed.width };
    if (!renewed && !matchMedia('(prefers-reduced-motion: reduce)').matches) this.#animate(start);
    this.#layOut();
    if (renewed && !zoomed.parent && look.firstRow > 0) this.#scrollNear(look.firstRow);
    else this.#reveal(zoomed, 3);
  }

  /**
   * Puts a row a third of the way into the screen, unless it is in the first half already.
   * @param {number} depth
   */
  #scrollNear(depth) {
    const { row, height } = this.#viewport();
    const target = depth * row < height / 2 ? 0 : (depth - Math.floor(height / row / 3)) * row;
    this.#scroller.scrollTop = this.#shown?.look.icicle ? target : -target;
    this.#layOut();
  }

  get isPointedAt() {
    return this.#pointed !== null;
  }

  /** @param {FocusOptions} options */
  focus(options) {
    this.#scroller.focus(options);
  }

  /** Forgets what was pointed at, for when the graph leaves the screen. */
  leave() {
    if (this.#pointed) this.#point(null);
  }

  /** @returns {Viewport} */
  #viewport() {
    const { clientWidth, clientHeight, scrollTop } = this.#scroller;
    const scrolled = Math.round(Math.abs(scrollTop));
    return { ...this.#range, width: clientWidth, height: clientHeight, row: this.#row, scrolled };
  }

  /**
   * How many rows have a box that can be seen, up to a limit.
   * @param {Viewport} viewport
   * @param {number} limit
   */
  #rows(viewport, limit) {
    let rows = 0;
    this.#shown?.boxes.walk(windowOf(this.#shown.look, viewport), (box) => {
      rows = Math.max(rows, box.depth + 1);
      return box.depth < limit;
    });
    return rows;
  }

  #layOut() {
    const viewport = this.#viewport();
    if (!this.#shown || viewport.width === 0) return;
    if (this.#row === 0) {
      const rows = this.#rows({ ...viewport, left: 0, right: 1 }, viewport.height / LOWEST_ROW);
      this.#row = Math.max(LOWEST_ROW, Math.min(HIGHEST_ROW, Math.floor(viewport.height / rows)));
    }
    const reached = Math.max((viewport.scrolled + viewport.height) / this.#row, this.#shown.zoomed.depth, this.#shown.look.firstRow);
    this.#spacer.style.height = `${this.#rows(viewport, reached + ROWS_AHEAD) * this.#row}px`;
    if (this.#animation === 0) this.#paint(this.#viewport());
  }

  /** @param {Viewport} viewport */
  #paint(viewport) {
    if (!this.#shown || viewport.width === 0) return;
    const { boxes, look, zoomed } = this.#shown;
    paintGraph(this.#canvas, boxes, look, viewport, zoomed.depth);
    this.#placeOutline(viewport);
  }

  /** @param {{left: number, right: number}} start */
  #animate(start) {
    const began = performance.now();
    const step = () => {
      const remaining = Math.max(1 - (performance.now() - began) / ZOOM_MILLISECONDS, 0) ** 3;
      const viewport = this.#viewport();
      viewport.left += (start.left - viewport.left) * remaining;
      viewport.right += (start.right - viewport.right) * remaining;
      this.#animation = remaining > 0 ? requestAnimationFrame(step) : 0;
      this.#paint(viewport);
    };
    this.#animation = requestAnimationFrame(step);
  }

  /**
   * Scrolls a box onto the screen, if it is not there.
   * @param {Box} box
   * @param {number} margin How many of the rows before it to show as well.
   */
  #reveal(box, margin) {
    const { row, scrolled, height } = this.#viewport();
    const start = box.depth * row;
    if (!this.#shown || (start >= scrolled && start + row <= scrolled + height)) return;
    const target = margin > 0 || start < scrolled ? Math.max(start - margin * row, 0) : start + row - height;
    this.#scroller.scrollTop = this.#shown.look.icicle ? target : -target;
    this.#layOut();
  }

  /** @param {MouseEvent} event */
  #boxAt(event) {
    const viewport = this.#viewport();
    const bounds = this.#scroller.getBoundingClientRect();
    const [x, y] = [event.clientX - bounds.left, event.clientY - bounds.top];
    if (!this.#shown || x >= viewport.width) return null;
    const { boxes, look } = this.#shown;
    const depth = Math.floor(((look.icicle ? y : viewport.height - y) + viewport.scrolled) / viewport.row);
    const at = viewport.left + (x / viewport.width) * (viewport.right - viewport.left);
    const { narrowest } = windowOf(look, viewport);
    /** @type {Box | undefined} */
    let box = boxes.isEmpty ? undefined : boxes.root;
    while (box && box.depth < depth) {
      box = boxes.childrenOf(box).find(({ left, width }) => left <= at && at < left + width && width >= narrowest);
    }
    return box ?? null;
  }

  /** @param {Viewport} viewport */
  #placeOutline(viewport) {
    this.#outline.hidden = !this.#pointed;
    if (!this.#pointed || !this.#shown) return;
    const { x, y, width } = rectangleOf(this.#pointed, this.#shown.look, viewport);
    const size = { width: `${Math.max(width, 2)}px`, height: `${viewport.row - 1}px` };
    Object.assign(this.#outline.style, { left: `${x}px`, top: `${y}px`, ...size });
  }

  /** @param {Box} box */
  #describe(box) {
    const [name = '', ...details] = this.#shown?.look.describe(box) ?? [];
    this.#tooltip.replaceChildren(element('b', {}, name), ...details.map((text) => element('p', {}, text)));
  }

  /**
   * @param {Box | null} box
   * @param {MouseEvent} [pointer] Without it, the keyboard came here.
   */
  #point(box, pointer) {
    const changed = box !== this.#pointed;
    this.#pointed = box;
    this.#tooltip.hidden = !box;
    this.#scroller.classList.toggle('pointing', Boolean(box));
    this.#placeOutline(this.#viewport());
    if (box && changed) this.#describe(box);
    this.#announcer.textContent = box && !pointer ? [...this.#tooltip.children].map((line) => line.textContent).join('. ') : '';
    if (!box) return;
    const outline = this.#outline.getBoundingClientRect();
    const { offsetWidth, offsetHeight } = this.#tooltip;
    const x = Math.min((pointer?.clientX ?? outline.left) + 12, document.documentElement.clientWidth - offsetWidth - 8);
    const below = outline.bottom + 10;
    const y = below + offsetHeight < innerHeight ? below : outline.top - offsetHeight - 10;
    Object.assign(this.#tooltip.style, { left: `${Math.max(x, 4)}px`, top: `${Math.max(y, 4)}px` });
  }

  /** @param {MouseEvent} event */
  #click(event) {
    const box = this.#boxAt(event);
    if (!box) return;
    if (event.ctrlKey || event.metaKey || event.altKey) this.#actions.open(box);
    else this.#actions.zoom(box);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (!this.#shown || this.#shown.boxes.isEmpty || event.ctrlKey || event.metaKey || event.altKey) return;
    const current = this.#pointed ?? this.#shown.zoomed;
    if (event.key === 'Enter' || event.key === ' ') {
      this.#actions.zoom(current);
      // In a graph of callers or callees, that made another graph.
      this.#point(this.#shown.zoomed);
    } else if (event.key.toLowerCase() === 'm') {
      this.#actions.open(current);
    } else if (event.key.startsWith('Arrow')) {
      const reached = this.#neighbour(current, event.key, this.#shown) ?? current;
      this.#reveal(reached, 0);
      this.#point(reached);
    } else {
      return;
    }
    event.preventDefault();
  }

  /**
   * @param {Box} box
   * @param {string} key
   * @param {{boxes: Boxes, look: Appearance}} shown
   */
  #neighbour(box, key, { boxes, look }) {
    if (key === (look.icicle ? 'ArrowUp' : 'ArrowDown')) return box.parent;
    const sideways = key === 'ArrowLeft' || key === 'ArrowRight';
    const depth = sideways ? box.depth : box.depth + 1;
    /** @type {Box[]} */
    const row = [];
    boxes.walk(windowOf(look, this.#viewport()), (seen) => {
      if (seen.depth === depth) row.push(seen);
      return seen.depth < depth;
    });
    if (!sideways) return row.filter((child) => child.parent === box).sort((a, b) => b.width - a.width)[0];
    row.sort((a, b) => a.left - b.left);
    return row[row.indexOf(box) + (key === 'ArrowLeft' ? -1 : 1)];
  }
}
