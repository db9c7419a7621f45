// What the reader has chosen, and its form in the URL's fragment, where only changes from the start appear.

/** @import { Recording } from './recording.js' */

/**
 * @typedef {object} State
 * @property {string} view `graph`, `sides`, `methods` or `method`.
 * @property {number} event
 * @property {string} thread Empty for all, a thread's number, or `pool:` and a pool's name.
 * @property {string} states Names with commas between them; empty for the event's default.
 * @property {number} from In seconds.
 * @property {number} to In seconds; 0 for the end.
 * @property {boolean} icicle
 * @property {boolean} reverse
 * @property {boolean} threads
 * @property {boolean} total
 * @property {string} search
 * @property {string} zoom The labels of the path to the zoomed box, with dots between them.
 * @property {string} method
 * @property {string} sort A column of the table of methods, with `-` before it for the other direction.
 * @property {string} theme `light`, `dark`, or empty for the system's.
 *
 * @typedef {(changes: Partial<State>) => void} Update
 */

/** The choices whose changes are too small or too frequent to be steps for the Back button. */
const PASSING = ['search', 'sort', 'theme'];

/**
 * @param {Recording} recording
 * @returns {State}
 */
export function firstState({ settings, samples, events }) {
  return {
    view: settings.comparison?.sideBySide ? 'sides' : 'graph',
    event: Math.max(events.findIndex((_, event) => samples.event.includes(event)), 0),
    thread: '',
    states: '',
    from: 0,
    to: 0,
    icicle: settings.reverse,
    reverse: settings.reverse,
    threads: settings.perThread,
    total: settings.total,
    search: '',
    zoom: '',
    method: '',
    sort: '',
    theme: '',
  };
}

/**
 * The state that the URL asks for. A value that makes no sense for this recording is left as it started.
 * @param {Recording} recording
 * @param {State} first
 * @returns {State}
 */
export function stateInUrl(recording, first) {
  const given = new URLSearchParams(location.hash.slice(1));
  const entries = Object.entries(first).map(([key, start]) => {
    const text = given.get(key);
    if (text === null || typeof start === 'string') return [key, text ?? start];
    if (typeof start === 'boolean') return [key, text === 'true'];
    return [key, Number.isFinite(Number(text)) && Number(text) >= 0 ? Number(text) : start];
  });
  const state = /** @type {State} */ (Object.fromEntries(entries));
  const views = ['graph', 'methods', 'method', ...(recording.settings.comparison ? ['sides'] : [])];
  if (!views.includes(state.view)) state.view = first.view;
  if (!recording.events[state.event]) state.event = first.event;
  return state;
}

/**
 * @param {State} state
 * @param {State} first
 * @param {Partial<State>} changes What led to it.
 */
export function putInUrl(state, first, changes) {
  const changed = Object.entries(state).filter(([key, value]) => value !== first[/** @type {keyof State} */ (key)]);
  const fragment = `#${new URLSearchParams(changed.map(([key, value]) => [key, String(value)]))}`;
  if (fragment === (location.hash || '#')) return;
  const passing = Object.keys(changes).every((key) => PASSING.includes(key));
  try {
    history[passing ? 'replaceState' : 'pushState'](null, '', fragment);
  } catch (error) {
    // A sandboxed frame, as CI servers show their artifacts in, has no history. The page works without it.
    if (!(error instanceof DOMException)) throw error;
  }
}
