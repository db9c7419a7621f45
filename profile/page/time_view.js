// The divided views: the lanes, the heat map or the spans, above the graph of what is selected in them.

import { SPAN_HUES } from './colours.js';
import { element, swatch } from './dom.js';
import { HeatMap } from './heat_map.js';
import { inspectorOf } from './inspector.js';
import { HOLDING_HEIGHT, HOLDING_STATE } from './lane_paint.js';
import { Lanes } from './lanes.js';
import { pickedOf } from './pick.js';
import { UNSELECTED, STACKING } from './recording.js';
import { SpanView } from './span_view.js';
import { memoized } from './tally.js';
import { pauseTracksOf } from './tracks.js';
/** @import { Picked } from './pick.js' */
/** @import { Recording } from './recording.js' */
/** @import { Scene } from './scene.js' */

/** The upper part's share of the height: at first, at least, at most, and its step by an arrow key. */
const [UPPER_SHARE, LEAST_UPPER, MOST_UPPER, UPPER_STEP] = [0.72, 0.2, 0.92, 0.05];
/** The spans' share at first. They are chosen for the sake of the graph. */
const SPANS_SHARE = 0.42;

export class TimeView {
  lanes = new Lanes();
  heat = new HeatMap();
  spans = new SpanView();
  #inspector = element('aside', { id: 'inspector', 'aria-label': 'The picked sample', hidden: '' });
  #lower = element('div', { class: 'lower' });
  #divider = element('div', { class: 'divider', role: 'separator', tabindex: '0', 'aria-label': 'Height of the graph' });
  /** Of the lanes and the heat map, and of the spans. */
  #shares = [UPPER_SHARE, SPANS_SHARE];
  #current = 0;
  /** @type {{picked: Picked | null, dark: boolean} | null} */
  #inspected = null;

  constructor() {
    const divider = this.#divider;
    divider.addEventListener('pointerdown', (event) => divider.setPointerCapture(event.pointerId));
    divider.addEventListener('pointermove', (event) => {
      const bounds = divider.parentElement?.getBoundingClientRect();
      if (bounds && divider.hasPointerCapture(event.pointerId)) this.#divide((event.clientY - bounds.top) / bounds.height);
    });
    divider.addEventListener('keydown', (event) => {
      const way = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      if (!way) return;
      event.preventDefault();
      this.#divide(this.#shares[this.#current] + way * UPPER_STEP);
    });
  }

  /** @param {number} wanted */
  #divide(wanted) {
    const share = (this.#shares[this.#current] = Math.min(Math.max(wanted, LEAST_UPPER), MOST_UPPER));
    this.#divider.setAttribute('aria-valuenow', `${Math.round((1 - share) * 100)}`);
    for (const { element: upper } of [this.lanes, this.heat, this.spans]) upper.style.flexGrow = `${share * 100}`;
    this.#lower.style.flexGrow = `${(1 - share) * 100}`;
  }

  /**
   * The parts of the view, from its top.
   * @param {Scene} scene
   * @param {HTMLElement} graph Or what stands in for it.
   */
  arrange(scene, graph) {
    const { recording, state, palette: { dark } } = scene;
    this.#current = Number(scene.showsSpans);
    this.#divide(this.#shares[this.#current]);
    const picked = state.view === 'lanes' ? pickedOf(recording, state.pick) : null;
    if (this.#inspected?.picked !== picked || this.#inspected.dark !== dark) {
      this.#inspector.replaceChildren(...(picked ? inspectorOf(scene, picked) : []));
      this.#inspector.scrollTop = 0;
    }
    [this.#inspected, this.#inspector.hidden] = [{ picked, dark }, !picked];
    if (this.#lower.lastChild !== graph) this.#lower.replaceChildren(this.#inspector, graph);
    return [(state.view === 'lanes' ? this.lanes : scene.showsSpans ? this.spans : this.heat).element, this.#divider, this.#lower];
  }
}

const statesOfEvent = memoized((/** @type {Recording} */ { samples: { state }, starts, firstEntries }, /** @type {number} */ event) => {
  let present = 0;
  for (let sample = starts[event * firstEntries.length], last = starts[(event + 1) * firstEntries.length]; sample < last; sample++) present |= 1 << state[sample];
  return STACKING.filter((other) => (present >> other) & 1);
});

const kindsOfSpans = memoized((/** @type {Recording} */ { spans: { names, markers } }) => {
  const present = new Set([...new Set(markers.name)].map((name) => names[name].kind));
  return Object.keys(SPAN_HUES).filter((kind) => present.has(kind));
});

/**
 * What the colours of the lanes or of the heat map stand for.
 * @param {Scene} scene
 */
export function timeLegendOf(scene) {
  const { recording, state, filter, palette } = scene;
  if (state.view === 'heat') return pauseTracksOf(recording).reverse().map((track) => element('li', {}, swatch(palette.states[track.state]), track.kind.name));
  const colourOf = (/** @type {number} */ other) => ((filter.states >> other) & 1 ? palette.states[other] : palette.inks.grid);
  const states = [...statesOfEvent(recording, state.event), ...(filter.narrowing ? [UNSELECTED] : [])].map((other) => element('li', {}, swatch(colourOf(other)), scene.stateName(other)));
  for (const kind of kindsOfSpans(recording)) states.push(element('li', {}, swatch(palette.fill(SPAN_HUES[kind])), SPAN_HUES[kind].name));
  if (!recording.settings.kinds.some(({ kind }, event) => kind === 'holder' && event !== state.event)) return states;
  const line = swatch(palette.states[HOLDING_STATE]);
  Object.assign(line.style, { height: `${HOLDING_HEIGHT}px`, marginBottom: `${HOLDING_HEIGHT}px` });
  return [...states, element('li', { id: 'holding' }, line, 'keeps others waiting')];
}
