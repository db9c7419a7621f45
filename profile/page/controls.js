// The tabs, switches, pickers and search box.

import { STATE_COLOURS } from './colours.js';
import { button, byId, element, swatch } from './dom.js';
import { counted, percent, shareOf } from './format.js';
import { poolOf } from './names.js';
import { STATES } from './recording.js';
import { IDLE, remembered } from './scene.js';
import { ALL_STATES, selectSamples, sumBy, sumOf } from './tally.js';
/** @import { Recording } from './recording.js' */
/** @import { Scene } from './scene.js' */
/** @import { State, Update } from './state.js' */
/** @import { Filter } from './tally.js' */

/** A longer list would make the picker slow. Its pools still cover every thread. */
const LISTED_THREADS = 300;
const SWITCHES = /** @type {const} */ (['icicle', 'reverse', 'threads', 'total']);

/**
 * Turning one of the switches over. A zoom's path means nothing in a graph that is merged another way.
 * @param {State} state
 * @param {(typeof SWITCHES)[number]} name
 * @returns {Partial<State>}
 */
export function toggled(state, name) {
  return { [name]: !state[name], ...(name === 'reverse' || name === 'threads' ? { zoom: '' } : {}) };
}

/**
 * @param {() => State} state
 * @param {Update} update
 */
export function connectControls(state, update) {
  for (const tab of byId('tabs', HTMLElement).querySelectorAll('button')) {
    tab.addEventListener('click', () => update({ view: tab.value }));
  }
  for (const name of SWITCHES) byId(name, HTMLElement).addEventListener('click', () => update(toggled(state(), name)));
  const [event, thread] = [byId('event', HTMLSelectElement), byId('thread', HTMLSelectElement)];
  event.addEventListener('change', () => update({ event: Number(event.value), states: '', zoom: '' }));
  thread.addEventListener('change', () => update({ thread: thread.value }));
  const search = byId('search', HTMLInputElement);
  search.addEventListener('input', () => update({ search: search.value }));
}

/** Fills the thread picker with pools and threads, the heaviest first. */
const listThreads = remembered(
  /** @type {(recording: Recording, event: number, states: number) => void} */
  (recording, event, states) => {
    const { threadNames, samples, settings } = recording;
    const selected = selectSamples(recording, { event, states, threads: null, from: 0, to: Infinity });
    const sums = sumBy(recording, selected, samples.thread, threadNames.length);
    const whole = sumOf(sums).first;
    const threads = [...threadNames.keys()].filter((thread) => sums.second[thread] > 0);
    /** @type {Map<string, {weight: number, members: number}>} */
    const pools = new Map();
    for (const thread of threads) {
      const name = poolOf(threadNames[thread]);
      const { weight, members } = pools.get(name) ?? { weight: 0, members: 0 };
      pools.set(name, { weight: weight + sums.first[thread], members: members + 1 });
    }
    /** @type {(label: string, choices: {value: string, text: string, weight: number}[]) => HTMLElement[]} */
    const group = (label, choices) => {
      const listed = choices.sort((a, b) => b.weight - a.weight).slice(0, LISTED_THREADS);
      const options = listed.map(({ value, text, weight }) => element('option', { value }, `${text} · ${percent(shareOf(weight, whole))}`));
      const heading = choices.length > listed.length ? `${label} (the heaviest ${listed.length})` : label;
      return options.length > 0 ? [element('optgroup', { label: heading }, ...options)] : [];
    };
    const poolChoices = [...pools]
      .filter(([, { members }]) => members > 1)
      .map(([name, { weight, members }]) => ({ value: `pool:${name}`, text: `${name || 'unnamed'} (${counted(members, 'thread')})`, weight }));
    const threadChoices = threads.map((thread) => ({
      value: `${thread}`,
      text: settings.labels[settings.threadLabels[thread]].slice(1, -1),
      weight: sums.first[thread],
    }));
    const all = element('option', { value: '' }, threads.length > 1 ? `All ${counted(threads.length, 'thread')}` : 'All threads');
    byId('thread', HTMLElement).replaceChildren(all, ...group('Pools', poolChoices), ...group('Threads', threadChoices));
  },
);

const sumsByState = remembered((/** @type {Recording} */ recording, /** @type {Filter} */ filter) =>
  sumBy(recording, selectSamples(recording, { ...filter, states: ALL_STATES }), recording.samples.state, STATES.length),
);

/** @param {Scene} scene */
function showStates({ recording, filter, update }) {
  const sums = sumsByState(recording, filter);
  const whole = sumOf(sums).first;
  const present = [...STATES.keys()].filter((state) => sums.second[state] > 0);
  /** @param {number} state */
  const isOn = (state) => Boolean((filter.states >> state) & 1);
  const chips = present.map((state) => {
    const states = STATES.filter((_, other) => isOn(other) !== (other === state)).join(',') || 'none';
    const attributes = { id: `state-${STATES[state]}`, class: 'chip', 'aria-pressed': String(isOn(state)) };
    const share = element('small', {}, percent(shareOf(sums.first[state], whole)));
    return button(attributes, () => update({ states }), swatch(STATE_COLOURS[state]), `${STATES[state]} `, share);
  });
  const idle = `${counted(sums.second[IDLE], 'idle sample')} hidden`;
  const note = present.includes(IDLE) && !isOn(IDLE) ? [element('span', { class: 'faint' }, idle)] : [];
  const offersChoice = present.length > 1 || !present.every(isOn);
  byId('states', HTMLElement).replaceChildren(...(offersChoice ? [...chips, ...note] : []));
}

/** @param {Scene} scene */
function showPickers(scene) {
  const { recording, state, filter } = scene;
  const event = byId('event', HTMLSelectElement);
  if (event.length === 0) event.append(...recording.events.map(({ name }, at) => element('option', { value: `${at}` }, name)));
  event.value = `${state.event}`;
  event.hidden = recording.events.length < 2;
  listThreads(recording, filter.event, filter.states);
  const thread = byId('thread', HTMLSelectElement);
  thread.value = state.thread;
  if (thread.selectedIndex < 0) thread.add(new Option('Threads with no samples here', state.thread, false, true));
  thread.hidden = recording.threadNames.length < 2 && state.thread === '';
  showStates(scene);
}

/** @param {Scene} scene */
export function showControls(scene) {
  const { state, comparison, matched } = scene;
  for (const tab of byId('tabs', HTMLElement).querySelectorAll('button')) {
    tab.setAttribute('aria-pressed', String(tab.value === state.view));
    if (tab.value === 'sides') tab.hidden = !comparison;
    if (tab.value === 'graph' && comparison) tab.textContent = 'Difference';
  }
  for (const name of SWITCHES) byId(name, HTMLElement).setAttribute('aria-pressed', String(state[name]));
  for (const name of ['icicle', 'reverse']) byId(name, HTMLElement).hidden = state.view.startsWith('method');
  byId('total', HTMLElement).textContent = { nanoseconds: 'Time', bytes: 'Bytes', count: 'Totals' }[scene.event.unit];
  const search = byId('search', HTMLInputElement);
  if (search.value !== state.search) search.value = state.search;
  const found = matched && (matched.first + matched.second > 0 ? `${scene.describeShares(matched)} matched` : 'No match');
  byId('matched', HTMLElement).textContent = found ?? '';
  // A comparison's verdicts are about all of its samples, so it offers no way to select some.
  byId('pickers', HTMLElement).hidden = comparison !== null;
  if (!comparison) showPickers(scene);
}
