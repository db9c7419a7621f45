// Starts the page, and shows a new scene whenever the reader chooses something.

import { BOTH_SIDES, legendOf } from './appearance.js';
import { CallTreeView } from './call_tree.js';
import { methodLink } from './columns.js';
import { connectControls, showControls } from './controls.js';
import { button, byId, element } from './dom.js';
import { FindingsPanel } from './findings.js';
import { grouped } from './format.js';
import { showHeader } from './header.js';
import { highlightsOf } from './highlights.js';
import { pressKey } from './keys.js';
import { MethodView } from './method.js';
import { NO_SPANS } from './narrowing.js';
import { Starts } from './proofs.js';
import { STATES, decodeRecording } from './recording.js';
import { Scene } from './scene.js';
import { isStep, putInUrl, stateInUrl } from './state.js';
import { summaryOf } from './summary.js';
import { TimeView, timeLegendOf } from './time_view.js';
import { Timeline } from './timeline.js';
import { WholeGraph, tablesView } from './views.js';
/** @import { Pane } from './keys.js' */
/** @import { Recording } from './recording.js' */
/** @import { State } from './state.js' */

/** @type {Record<string, string | undefined>} */
const ADVICE = {
  lanes: 'Click a wait for its holder, or a name to select it. Drag to select a range. Ctrl and the wheel zooms; drag the axis to pan.',
  heat: 'Time runs down each column. Drag to select a range, or click to select a column.',
  spans: 'Click a name to select its spans, and drag across the histogram for a range of latency. Click a frame to zoom.',
};

const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

class Page {
  #timeline = new Timeline();
  #method = new MethodView();
  #tree = new CallTreeView();
  #overTime = new TimeView();
  /** @type {Pane[]} Those on the screen. */
  #graphs = [];
  /** How far the tables were scrolled, for when the reader comes back to them. */
  #tablesScrolled = 0;
  #recording;
  #starts;
  #findings;
  #graph;
  #sides;
  #scene;

  /** @param {Recording} recording */
  constructor(recording) {
    const { comparison, diagnosis } = recording.settings;
    this.#recording = recording;
    this.#starts = new Starts(recording);
    this.#graph = comparison ? new WholeGraph(BOTH_SIDES, 'Difference') : new WholeGraph(0);
    this.#sides = comparison?.titles.map((title, side) => new WholeGraph(side, title)) ?? [];
    this.#scene = this.#sceneOf(stateInUrl(recording, this.#starts));
    this.#findings = diagnosis && new FindingsPanel(diagnosis, this.#starts, () => this.#scene);
    connectControls(() => this.#scene);
    byId('theme', HTMLElement).addEventListener('click', () => this.#update({ theme: this.#scene.palette.dark ? 'light' : 'dark' }));
    byId('keys', HTMLElement).addEventListener('click', () => byId('help', HTMLDialogElement).showModal());
    addEventListener('popstate', () => this.#followUrl());
    addEventListener('keydown', (event) => pressKey(event, this.#scene, this.#graph, this.#graphs));
    systemIsDark.addEventListener('change', () => this.#update({}));
    this.#show(null);
  }

  /** @param {Partial<State>} changes */
  #update = (changes) => {
    const state = { ...this.#scene.state, ...changes };
    putInUrl(state, this.#starts, isStep(this.#scene.state, changes));
    this.#change(state);
  };

  /** A theme that was chosen stays through Back and Forward. */
  #followUrl() {
    const asked = stateInUrl(this.#recording, this.#starts);
    const state = { ...asked, theme: this.#scene.state.theme || asked.theme };
    putInUrl(state, this.#starts, false);
    this.#change(state);
  }

  /** @param {State} state */
  #sceneOf(state) {
    return new Scene(this.#recording, state, this.#update, state.theme === '' ? systemIsDark.matches : state.theme === 'dark');
  }

  /** @param {State} state */
  #change(state) {
    const [before, focused] = [this.#scene, document.activeElement];
    this.#scene = this.#sceneOf(state);
    this.#show(before);
    // What had the focus may have been made anew, or be gone.
    if (focused && (!focused.isConnected || focused.closest('[hidden]'))) {
      const again = document.getElementById(focused.id);
      (again && again !== focused ? again : byId('view', HTMLElement)).focus({ preventScroll: true });
    }
  }

  /** @param {Scene | null} before */
  #show(before) {
    const scene = this.#scene;
    const { state } = scene;
    document.documentElement.dataset.theme = scene.palette.dark ? 'dark' : 'light';
    if (before?.state.event !== state.event) showHeader(scene);
    this.#findings?.show(scene);
    showControls(scene);
    const [summary, highlights] = [byId('summary', HTMLElement), byId('highlights', HTMLElement)];
    const isNew = before?.selected !== scene.selected || before.total !== scene.total || before.palette !== scene.palette;
    if (isNew) summary.replaceChildren(...summaryOf(scene));
    const hasHighlights = (/** @type {Scene} */ { showsGraph, isDivided }) => showsGraph && !isDivided;
    if (isNew || hasHighlights(before) !== hasHighlights(scene)) highlights.replaceChildren(...(hasHighlights(scene) ? highlightsOf(scene) : []));
    byId('legend', HTMLElement).replaceChildren(...(state.view === 'methods' || state.view === 'tree' ? [] : scene.showsTime ? timeLegendOf(scene) : legendOf(scene)));
    byId('zoomed', HTMLElement).replaceChildren(...this.#describePlace());
    this.#timeline.show(scene);
    this.#showView();
  }

  #showView() {
    const scene = this.#scene;
    const { view } = scene.state;
    const place = byId('view', HTMLElement);
    if (place.className === 'listing') this.#tablesScrolled = place.scrollTop;
    /** @type {(kind: string, ...parts: HTMLElement[]) => void} */
    const put = (kind, ...parts) => {
      place.className = kind;
      // Putting an element back would take its focus and its scroll position.
      if (parts.length !== place.children.length || parts.some((part, at) => place.children[at] !== part)) {
        place.replaceChildren(...parts);
      }
    };
    const isEmpty = scene.selected.length === 0;
    const wholes = [...(view === 'sides' ? this.#sides : []), this.#graph];
    const shown = isEmpty || view === 'methods' || view === 'tree' ? [] : view === 'method' ? [this.#method] : wholes;
    const { lanes, heat, spans } = this.#overTime;
    const upper = view === 'lanes' ? [lanes] : view === 'heat' ? [heat] : view === 'spans' ? [spans] : [];
    /** @type {Pane[]} */
    const graphs = [...shown.flatMap((part) => part.graphs), ...upper.map((part) => ('histogram' in part ? part.histogram : part))];
    for (const graph of this.#graphs) if (!graphs.includes(graph)) graph.leave();
    this.#graphs = graphs;
    if (scene.isDivided) {
      put('timed', ...this.#overTime.arrange(scene, isEmpty ? this.#explainEmptiness() : this.#graph.element));
      for (const part of [...upper, ...shown]) part.show(scene);
      return;
    }
    if (isEmpty) return put('empty', this.#explainEmptiness());
    if (view === 'tree') {
      put('', this.#tree.element);
      return this.#tree.show(scene);
    }
    if (view === 'methods') {
      put('listing', ...tablesView(scene));
      place.scrollTop = this.#tablesScrolled;
      return;
    }
    put(view === 'sides' ? 'sides' : '', ...shown.map((part) => part.element));
    for (const part of shown) part.show(scene);
  }

  #explainEmptiness() {
    const { recording, state, event, kind } = this.#scene;
    if (recording.samples.event.length === 0) return element('p', {}, 'This profile has no samples.');
    if (!recording.samples.event.includes(state.event)) {
      return element('p', {}, `There are no samples of ${event.name}${kind?.whenEmpty ? `: ${kind.whenEmpty}` : ''}. Choose another event.`);
    }
    const everything = () => this.#update({ thread: '', states: STATES.join(','), from: 0, to: 0, where: '', ...NO_SPANS });
    const among = `${state.span === '' ? '' : 'spans, '}${state.where === '' ? '' : 'labels, '}threads, states and times`;
    return element('p', {}, `No sample is in these ${among}. `, button({ class: 'link' }, everything, 'Show all'));
  }

  /** Where the zoom is, or else what can be done here. */
  #describePlace() {
    const scene = this.#scene;
    /** @param {string} text */
    const faint = (text) => element('span', { class: 'faint' }, text);
    if (scene.selected.length === 0) return [];
    if (scene.state.view === 'method') return [faint('Click a frame or a name to go to that method.')];
    if (scene.state.view === 'tree') return [faint('Click an arrow to open a row, with Shift for all beneath it, or a name for its callers and lines.')];
    if (!scene.showsGraph) return [faint('Click a name for its callers and lines. An error is half the 95% interval, in percentage points.')];
    const box = this.#graph.zoomed(scene);
    if (!box.parent) return [faint(ADVICE[scene.state.view] ?? 'Click a frame to zoom, or Ctrl-click for its callers and lines.')];
    const matching = scene.matches?.[box.label] ? this.#graph.matching(scene) : null;
    const at = matching?.boxes.indexOf(box) ?? -1;
    return [
      methodLink(scene, box.label),
      faint(scene.describeShares(box)),
      ...(matching && at >= 0 ? [faint(`match ${at + 1} of ${grouped(matching.boxes.length)}${matching.isAll ? '' : '+'}`)] : []),
      button({ id: 'reset', class: 'link' }, () => this.#update({ zoom: '' }), 'Reset zoom'),
    ];
  }
}

try {
  const stored = byId('profile', HTMLScriptElement);
  new Page(await decodeRecording(stored.textContent ?? ''));
} catch (error) {
  const advice = 'The file may be incomplete, or the browser older than 2023.';
  byId('view', HTMLElement).replaceChildren(element('p', { role: 'alert' }, `This profile cannot be shown (${error}). ${advice}`));
} finally {
  document.body.removeAttribute('aria-busy');
}
