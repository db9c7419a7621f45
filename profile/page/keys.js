// What each key does, wherever the focus is. A graph that has the focus sees a key first.

import { toggled } from './controls.js';
import { byId } from './dom.js';
import { NO_SPANS } from './narrowing.js';
import { methodsOf } from './tables.js';
/** @import { Scene } from './scene.js' */
/** @import { WholeGraph } from './views.js' */

/**
 * A graph, the lanes, the heat map or the latency histogram.
 * @typedef {{isPointedAt: boolean, focus: (options: FocusOptions) => void, press: (event: KeyboardEvent) => void, leave: () => void}} Pane
 */

/** The lanes have these keys wherever the focus is. */
const LANE_KEYS = ['+', '=', '-', '0', 'z', 'f'];

/**
 * The item after the current one, or before it, in a ring.
 * @template T
 * @param {T[]} items
 * @param {T | undefined} current
 * @param {1 | -1} step
 */
function stepFrom(items, current, step) {
  const at = items.findIndex((item) => item === current);
  return items.at(at < 0 ? Math.min(step, 0) : (at + step) % items.length);
}

/**
 * In a graph, zooms to the next match, and in the tree scrolls to it. Elsewhere, opens the next method that matches.
 * @param {Scene} scene
 * @param {WholeGraph} whole
 * @param {1 | -1} step
 */
function goToMatch(scene, whole, step) {
  if (!scene.matches) return;
  if (scene.showsGraph) {
    const next = stepFrom(whole.matching(scene).boxes, whole.zoomed(scene), step);
    if (next) scene.update({ zoom: next.path().join('.') });
  } else if (scene.state.view === 'tree') {
    const rows = [...document.querySelectorAll('.call-tree .found')];
    const next = stepFrom(rows, rows.find((row) => row.hasAttribute('aria-current')), step);
    for (const row of rows) row.removeAttribute('aria-current');
    next?.setAttribute('aria-current', 'true');
    next?.scrollIntoView({ block: 'center' });
  } else {
    scene.openMethod(stepFrom(methodsOf(scene), scene.state.view === 'method' ? scene.method : undefined, step) ?? -1);
  }
}

/**
 * Undoes one of the choices that are in sight.
 * @param {Scene} scene
 * @param {WholeGraph} whole
 */
function stepOut(scene, whole) {
  if (scene.state.view === 'lanes' && scene.state.pick !== '') scene.update({ pick: '' });
  else if (scene.showsGraph && whole.zoomed(scene).parent) scene.update({ zoom: '' });
  else if (scene.state.search !== '') scene.update({ search: '' });
  else if (scene.state.from > 0 || scene.state.to > 0) scene.update({ from: 0, to: 0 });
  else if (scene.state.shortest > 0 || scene.state.longest > 0) scene.update({ shortest: 0, longest: 0 });
  else scene.update(scene.spanName >= 0 ? NO_SPANS : { where: '' });
}

/**
 * @param {KeyboardEvent} event
 * @param {Scene} scene
 * @param {WholeGraph} whole
 * @param {Pane[]} graphs Those on the screen, with the one that the keys go to by default last.
 */
export function pressKey(event, scene, whole, graphs) {
  const [search, view, help] = [byId('search', HTMLInputElement), byId('view', HTMLElement), byId('help', HTMLDialogElement)];
  if (event.defaultPrevented || event.altKey || event.isComposing || help.open) return;
  const { state, update, recording } = scene;
  const graph = graphs.find(({ isPointedAt }) => isPointedAt) ?? graphs.at(-1);
  const find = () => {
    search.focus();
    search.select();
  };
  const leave = () => (graph ?? view).focus({ preventScroll: true });
  /** @param {Parameters<typeof toggled>[1]} name */
  const toggle = (name) => () => byId(name, HTMLElement).hidden || update(toggled(state, name));
  /** @type {Record<string, (() => unknown) | undefined>} */
  let keys = {
    '/': find,
    '?': () => help.showModal(),
    n: () => goToMatch(scene, whole, 1),
    N: () => goToMatch(scene, whole, -1),
    i: toggle('icicle'),
    r: toggle('reverse'),
    t: toggle('threads'),
    e: () => scene.comparison || scene.chooseEvent((state.event + 1) % Math.max(recording.events.length, 1)),
    s: () => scene.comparison && update({ view: 'sides' }),
    1: () => update({ view: 'graph' }),
    2: () => update({ view: 'methods' }),
    3: () => update({ view: 'method' }),
    4: () => scene.hasTimes && update({ view: 'lanes' }),
    5: () => scene.hasTimes && update({ view: 'heat' }),
    6: () => recording.spans.names.length > 0 && update({ view: 'spans' }),
    7: () => scene.comparison || update({ view: 'tree' }),
    Escape: () => stepOut(scene, whole),
  };
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey) keys = { f: find };
  else if (target === search) keys = { Enter: () => goToMatch(scene, whole, event.shiftKey ? -1 : 1), Escape: leave };
  else if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) keys = { '/': find, Escape: leave };
  else if (state.view === 'lanes' && LANE_KEYS.includes(key)) return graphs.at(-1)?.press(event);
  else if (graph && (key === 'm' || (key === 'Enter' ? target === document.body || target === view : key.startsWith('Arrow')))) {
    // Arrows scroll a table that has the focus.
    if (key !== 'm' && target instanceof Element && target.closest('.details, #findings, #highlights, #trust, #inspector, .span-list')) return;
    graph.focus({ preventScroll: true });
    return graph.press(event);
  }
  if (!keys[key]) return;
  event.preventDefault();
  keys[key]();
}
