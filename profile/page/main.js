// Starts the page, and shows a new scene whenever the reader chooses something.

import { connectControls, showControls, toggled } from './controls.js';
import { button, byId, element } from './dom.js';
import { showHeader } from './header.js';
import { highlightsOf } from './highlights.js';
import { BOTH_SIDES, legendOf } from './appearance.js';
import { STATES, decodeRecording } from './recording.js';
import { Scene } from './scene.js';
import { firstState, putInUrl, stateInUrl } from './state.js';
import { methodLink } from './table.js';
import { Timeline } from './timeline.js';
import { MethodView, WholeGraph, methodsTable } from './views.js';
/** @import { Recording } from './recording.js' */
/** @import { State } from './state.js' */

const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

class Page {
  #timeline = new Timeline();
  #method = new MethodView();
  #help = byId('help', HTMLDialogElement);
  #recording;
  #first;
  #graph;
  #sides;
  #scene;

  /** @param {Recording} recording */
  constructor(recording) {
    const { comparison } = recording.settings;
    this.#recording = recording;
    this.#first = firstState(recording);
    this.#graph = comparison ? new WholeGraph(BOTH_SIDES, 'Difference') : new WholeGraph(0);
    this.#sides = comparison?.titles.map((title, side) => new WholeGraph(side, title)) ?? [];
    this.#scene = this.#sceneOf(stateInUrl(recording, this.#first));
    connectControls(() => this.#scene.state, this.#update);
    byId('theme', HTMLElement).addEventListener('click', () => this.#update({ theme: this.#scene.palette.dark ? 'light' : 'dark' }));
    byId('keys', HTMLElement).addEventListener('click', () => this.#help.showModal());
    addEventListener('popstate', () => this.#change(stateInUrl(recording, this.#first)));
    addEventListener('keydown', (event) => this.#press(event));
    systemIsDark.addEventListener('change', () => this.#update({}));
    this.#show(null);
  }

  /** @param {Partial<State>} changes */
  #update = (changes) => {
    const state = { ...this.#scene.state, ...changes };
    putInUrl(state, this.#first, changes);
    this.#change(state);
  };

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
    if (focused && !focused.isConnected) (document.getElementById(focused.id) ?? byId('view', HTMLElement)).focus();
  }

  /** @param {Scene | null} before */
  #show(before) {
    const scene = this.#scene;
    const { state, tally } = scene;
    document.documentElement.dataset.theme = scene.palette.dark ? 'dark' : 'light';
    if (before?.state.event !== state.event) showHeader(scene);
    showControls(scene);
    const highlights = byId('highlights', HTMLElement);
    if (before?.tally !== tally) highlights.replaceChildren(...highlightsOf(scene));
    highlights.hidden = !highlights.hasChildNodes() || state.view.startsWith('method');
    byId('legend', HTMLElement).replaceChildren(...(state.view === 'methods' ? [] : legendOf(scene)));
    byId('zoomed', HTMLElement).replaceChildren(...this.#describeZoom());
    this.#timeline.show(scene);
    this.#showView();
  }

  #showView() {
    const scene = this.#scene;
    const { view } = scene.state;
    const place = byId('view', HTMLElement);
    /** @type {(kind: string, ...parts: HTMLElement[]) => void} */
    const put = (kind, ...parts) => {
      place.className = kind;
      // Putting an element back would take its focus and its scroll position.
      if (parts.length !== place.children.length || parts.some((part, at) => place.children[at] !== part)) {
        place.replaceChildren(...parts);
      }
    };
    if (scene.tally.selected.length === 0) return put('empty', this.#explainEmptiness());
    if (view === 'methods') return put('listing', methodsTable(scene));
    const shown = view === 'method' ? [this.#method] : [...(view === 'sides' ? this.#sides : []), this.#graph];
    put(view === 'sides' ? 'sides' : '', ...shown.map((part) => part.element));
    for (const part of shown) part.show(scene);
  }

  #explainEmptiness() {
    const { recording, state, event } = this.#scene;
    if (recording.samples.event.length === 0) return element('p', {}, 'This profile has no samples.');
    if (!recording.samples.event.includes(state.event)) {
      return element('p', {}, `There are no samples of ${event.name}. Choose another event.`);
    }
    const everything = () => this.#update({ thread: '', states: STATES.join(','), from: 0, to: 0 });
    return element('p', {}, 'No sample is in these threads, states and times. ', button({ class: 'link' }, everything, 'Show all'));
  }

  #describeZoom() {
    const scene = this.#scene;
    const { whole } = scene.tally;
    if (scene.state.view.startsWith('method') || scene.tally.selected.length === 0) return [];
    const box = this.#graph.zoomed(scene);
    if (!box.parent) {
      const shown = scene.comparison ? '' : `${scene.amount(whole)} shown. `;
      return [element('span', { class: 'faint' }, `${shown}Click a frame to zoom, or Ctrl-click for its callers and lines.`)];
    }
    return [
      methodLink(scene, box.label),
      element('span', { class: 'faint' }, scene.describeShares(box)),
      button({ id: 'reset', class: 'link' }, () => this.#update({ zoom: '' }), 'Reset zoom'),
    ];
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const scene = this.#scene;
    const { state } = scene;
    const search = byId('search', HTMLInputElement);
    if (event.defaultPrevented || this.#help.open || event.altKey) return;
    /** @param {1 | -1} step */
    const toMatch = (step) => !state.view.startsWith('method') && this.#graph.zoomToMatch(scene, step);
    /** @type {Record<string, (() => unknown) | undefined>} */
    let keys = {
      '/': () => search.select(),
      '?': () => this.#help.showModal(),
      n: () => toMatch(1),
      N: () => toMatch(-1),
      i: () => this.#update(toggled(state, 'icicle')),
      r: () => this.#update(toggled(state, 'reverse')),
      t: () => this.#update(toggled(state, 'threads')),
      1: () => this.#update({ view: 'graph' }),
      2: () => this.#update({ view: 'methods' }),
      3: () => this.#update({ view: 'method' }),
      Escape: () => this.#update(state.zoom === '' ? { search: '' } : { zoom: '' }),
    };
    if (event.ctrlKey || event.metaKey) keys = { f: keys['/'] };
    else if (event.target === search) keys = { Enter: () => toMatch(event.shiftKey ? -1 : 1), Escape: keys.Escape };
    else if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement) return;
    const act = keys[event.key];
    if (!act) return;
    event.preventDefault();
    if (act === keys['/'] || act === keys.f) search.focus();
    act();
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
