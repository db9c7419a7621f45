// What the reader has chosen, and its form in the URL's fragment, where only changes from the start appear.
// On a page with findings, the start is the proof of the open one.

import { NO_SPANS } from './narrowing.js';
import { BROADER, IDLE, STATES } from './recording.js';
/** @import { Starts } from './proofs.js' */
/** @import { Recording } from './recording.js' */

/**
 * @typedef {object} State
 * @property {number} finding The rank of the open one, from 1; 0 if the page has none.
 * @property {string} view `graph`, `sides`, `tree`, `methods` (the tables), `method`, `lanes`, `heat` or `spans`.
 * @property {number} event
 * @property {string} thread Empty for all, a thread's number, or `pool:` and a pool's name.
 * @property {string} states See `statesIn`; empty for the event's default.
 * @property {number} from In seconds.
 * @property {number} to In seconds; 0 for the end.
 * @property {string} where The labels that samples must have, as a URL's query.
 * @property {string} span The kind and the name of the spans that they must be in, with a colon between.
 * @property {number} shortest The least latency of those spans, in milliseconds.
 * @property {number} longest The latency that they are under; 0 for any.
 * @property {boolean} typical Whether the graph is coloured against typical spans.
 * @property {string} names The text that spans' names must have, to be listed.
 * @property {boolean} icicle
 * @property {boolean} reverse
 * @property {boolean} threads
 * @property {string} total `true` for weights, `false` for numbers of samples, or empty for the event's default.
 * @property {string} search
 * @property {string} zoom The labels of the path to the zoomed box, with dots between them.
 * @property {string} method
 * @property {string} sort `TABLE.COLUMN`, with `-` before it for the other direction.
 * @property {string} lanes The text that threads' names must have, to be given a lane.
 * @property {string} folds See `lane_rows.js`.
 * @property {number} left The second at which the lanes start.
 * @property {number} right The second at which they end; 0 for the end.
 * @property {string} pick See `pick.js`.
 * @property {string} theme `light`, `dark`, or empty for the system's.
 *
 * @typedef {(changes: Partial<State>) => void} Update
 */

/**
 * A bit for each state that a list selects. As in `--state`, a name covers its narrower states, unless they follow with `-` before them.
 * @param {string} text Names with commas between them.
 */
export function statesIn(text) {
  const named = new Set(text.split(','));
  return STATES.reduce((bits, name, state) => bits | (Number((named.has(name) || named.has(STATES[BROADER[state]])) && !named.has(`-${name}`)) << state), 0);
}

/**
 * The list that selects just these states.
 * @param {number} bits
 */
export function statesText(bits) {
  const names = STATES.flatMap((name, state) => {
    const [isOn, isCovered] = [(bits >> state) & 1, BROADER[state] === state ? 0 : (bits >> BROADER[state]) & 1];
    return isOn === isCovered ? [] : [isOn ? name : `-${name}`];
  });
  return names.join(',') || 'none';
}

/**
 * The first event that can rank methods and is not the CPU time of an idle process; or else the one that shows most samples.
 * @param {Recording} recording
 */
function leadingEvent({ settings, samples, events }) {
  if (settings.comparison || events.length < 2) return 0;
  const shown = events.map(() => 0);
  samples.event.forEach((event, sample) => {
    if (samples.state[sample] !== IDLE || !settings.events[event].hideIdle) shown[event] += samples.count[sample];
  });
  const first = shown.findIndex((count, event) => count >= settings.enoughSamples && !settings.events[event].mostlyIdle);
  if (first >= 0) return first;
  const telling = shown.map((count, event) => (settings.events[event].mostlyIdle ? Math.min(count, 0.5) : count));
  const most = Math.max(...telling);
  return most > 0 ? telling.indexOf(most) : (samples.event[0] ?? 0);
}

/**
 * @param {Recording} recording
 * @returns {State}
 */
export function firstState(recording) {
  const { settings } = recording;
  return {
    finding: 0,
    view: settings.comparison?.sideBySide ? 'sides' : settings.opensTree ? 'tree' : recording.spans.names.length > 0 && !settings.classic ? 'spans' : 'graph',
    event: leadingEvent(recording),
    thread: '',
    states: '',
    from: 0,
    to: 0,
    where: '',
    ...NO_SPANS,
    typical: false,
    names: '',
    icicle: settings.icicle,
    reverse: settings.reverse,
    threads: settings.perThread,
    total: '',
    search: '',
    zoom: '',
    method: '',
    sort: '',
    lanes: '',
    folds: '',
    left: 0,
    right: 0,
    pick: '',
    theme: '',
  };
}

/**
 * The state that the URL asks for. A value that makes no sense for this recording is left as it started.
 * @param {Recording} recording
 * @param {Starts} starts
 * @returns {State}
 */
export function stateInUrl(recording, starts) {
  const given = new URLSearchParams(location.hash.slice(1));
  const first = starts.of(Number(given.get('finding')));
  const entries = Object.entries(first).map(([key, start]) => {
    const text = given.get(key);
    if (text === null || typeof start === 'string') return [key, text ?? start];
    if (typeof start === 'boolean') return [key, text === 'true'];
    return [key, Number.isFinite(Number(text)) && Number(text) >= 0 ? Number(text) : start];
  });
  const state = /** @type {State} */ ({ ...Object.fromEntries(entries), finding: first.finding });
  const views = ['graph', 'methods', 'method', ...(recording.settings.comparison ? ['sides'] : recording.span > 0 ? ['tree', 'lanes', 'heat'] : ['tree'])];
  if (recording.spans.names.length > 0) views.push('spans');
  if (!views.includes(state.view)) state.view = first.view;
  if (!recording.spans.names.some(({ key }) => key === state.span)) Object.assign(state, NO_SPANS);
  if (!recording.events[state.event]) state.event = first.event;
  if (!['light', 'dark'].includes(state.theme)) state.theme = '';
  // A comparison's verdicts are about all of its samples.
  if (recording.settings.comparison) return { ...state, event: 0, thread: '', states: '', from: 0, to: 0, where: '' };
  return state;
}

/**
 * Whether a change is a step for the Back button. The theme and the lanes' zoom and folds are none, and a search is one however it is edited.
 * @param {State} before
 * @param {Partial<State>} changes
 */
export function isStep(before, changes) {
  const isEdit = (/** @type {string} */ key) => (key === 'search' || key === 'lanes' || key === 'names') && before[key] !== '' && changes[key] !== '';
  return Object.keys(changes).some((key) => !['theme', 'left', 'right', 'folds'].includes(key) && !isEdit(key));
}

/**
 * @param {State} state
 * @param {Starts} starts
 * @param {boolean} asStep
 */
export function putInUrl(state, starts, asStep) {
  const first = { ...starts.of(state.finding), finding: starts.of().finding };
  const changed = Object.entries(state).filter(([key, value]) => value !== first[/** @type {keyof State} */ (key)]);
  const fragment = `#${new URLSearchParams(changed.map(([key, value]) => [key, String(value)]))}`;
  if (fragment === (location.hash || '#')) return;
  try {
    history[asStep ? 'pushState' : 'replaceState'](null, '', fragment);
  } catch (error) {
    // A sandboxed frame, as CI servers show their artifacts in, has no history. The page works without it.
    if (!(error instanceof DOMException)) throw error;
  }
}
