// The tabs, switches, pickers and search box.

import { button, byId, element, swatch } from './dom.js';
import { counted, percent, shareOf } from './format.js';
import { connectLabelPicker, showNarrowing } from './label_picker.js';
import { STACKING, STATES } from './recording.js';
import { statesText } from './state.js';
import { ALL_STATES, memoized, pairAt, pairsBy, selectSamples, sumOf } from './tally.js';
/** @import { Narrowing } from './narrowing.js' */
/** @import { Recording } from './recording.js' */
/** @import { Scene } from './scene.js' */
/** @import { State } from './state.js' */
/** @import { Filter } from './tally.js' */

/** A longer list would make the picker slow. Its pools still cover every thread. */
const LISTED_THREADS = 300;
const SWITCHES = /** @type {const} */ (['icicle', 'reverse', 'threads']);

/**
 * Turning one of the switches over. A zoom's path means nothing in a graph that is merged another way.
 * @param {State} state
 * @param {(typeof SWITCHES)[number]} name
 * @returns {Partial<State>}
 */
export function toggled(state, name) {
  return { [name]: !state[name], ...(name === 'reverse' || name === 'threads' ? { zoom: '' } : {}) };
}

/** @param {() => Scene} scene */
export function connectControls(scene) {
  /** @param {Partial<State>} changes */
  const update = (changes) => scene().update(changes);
  for (const [group, key] of [['tabs', 'view'], ['amounts', 'total']]) {
    for (const choice of byId(group, HTMLElement).querySelectorAll('button')) {
      choice.addEventListener('click', () => update({ [key]: choice.value }));
    }
  }
  for (const name of SWITCHES) byId(name, HTMLElement).addEventListener('click', () => update(toggled(scene().state, name)));
  const [event, thread] = [byId('event', HTMLSelectElement), byId('thread', HTMLSelectElement)];
  event.addEventListener('change', () => scene().chooseEvent(Number(event.value)));
  thread.addEventListener('change', () => update({ thread: thread.value }));
  connectLabelPicker(scene);
  const search = byId('search', HTMLInputElement);
  search.addEventListener('input', () => update({ search: search.value }));
}

/**
 * @template Key
 * @param {number[]} entries
 * @param {(entry: number) => Key} keyOf
 */
function groupedBy(entries, keyOf) {
  /** @type {Map<Key, number[]>} */
  const groups = new Map();
  for (const entry of entries) {
    const members = groups.get(keyOf(entry)) ?? [];
    members.push(entry);
    groups.set(keyOf(entry), members);
  }
  return groups;
}

/** Fills the thread picker with pools and threads, the heaviest first. A pool has the samples taken under its names. */
const listThreads = memoized(
  /** @type {(recording: Recording, event: number, states: number, from: number, to: number, narrowing: Narrowing | null) => void} */
  (recording, event, states, from, to, narrowing) => {
    const { threadNames, firstEntries, samples, settings } = recording;
    const selected = selectSamples(recording, { event, states, threads: null, from, to, narrowing });
    const sums = pairsBy(recording, selected, samples.thread, threadNames.length);
    const whole = sumOf(sums).first;
    const entries = [...threadNames.keys()].filter((entry) => sums.second[entry] > 0).sort((a, b) => sums.first[b] - sums.first[a]);
    /** @type {(members: number[]) => number} */
    const weightOf = (members) => members.reduce((sum, entry) => sum + sums.first[entry], 0);
    const threads = groupedBy(entries, (entry) => firstEntries[entry]);
    const namesOf = new Map([...threads].map(([thread, members]) => [thread, new Set(members.map((entry) => threadNames[entry])).size]));
    /** @type {(label: string, choices: {value: string, text: string, weight: number}[]) => HTMLElement[]} */
    const group = (label, choices) => {
      const listed = choices.sort((a, b) => b.weight - a.weight).slice(0, LISTED_THREADS);
      const options = listed.map(({ value, text, weight }) =>
        element('option', { value, 'data-name': text, 'data-share': percent(shareOf(weight, whole)) }),
      );
      const heading = choices.length > listed.length ? `${label} (the heaviest ${listed.length})` : label;
      return options.length > 0 ? [element('optgroup', { label: heading }, ...options)] : [];
    };
    const poolChoices = [...groupedBy(entries, (entry) => settings.threadFacts[entry][0])].flatMap(([name, members]) => {
      const { size } = new Set(members.map((entry) => firstEntries[entry]));
      const isOneWholeThread = size === 1 && members.length === threads.get(firstEntries[members[0]])?.length;
      const text = `${name || 'unnamed'} (${counted(size, 'thread')})`;
      return isOneWholeThread ? [] : [{ value: `pool:${name}`, text, weight: weightOf(members) }];
    });
    const threadChoices = [...threads].map(([thread, members]) => {
      const others = (namesOf.get(thread) ?? 1) - 1;
      const label = settings.labels[settings.threadLabels[members[0]]].slice(1, -1);
      return { value: `${thread}`, text: others > 0 ? `${label} (and ${counted(others, 'other name')})` : label, weight: weightOf(members) };
    });
    const all = element('option', { value: '' }, threads.size > 1 ? `All ${counted(threads.size, 'thread')}` : 'All threads');
    byId('thread', HTMLElement).replaceChildren(all, ...group('Pools', poolChoices), ...group('Threads', threadChoices));
  },
);

const sumsByState = memoized((/** @type {Recording} */ recording, /** @type {Filter} */ filter, /** @type {Int32Array} */ shown) => {
  const selected = filter.states === ALL_STATES ? shown : selectSamples(recording, { ...filter, states: ALL_STATES });
  return pairsBy(recording, selected, recording.samples.state, STATES.length);
});

/**
 * A chip for each state, with its share of what is shown. A hidden state has no such share, and gives its amount.
 * @param {Scene} scene
 */
function showStates(scene) {
  const { recording, filter, update } = scene;
  const sums = sumsByState(recording, filter, scene.selected);
  const present = STACKING.filter((state) => sums.second[state] > 0);
  /** @param {number} state */
  const isOn = (state) => Boolean((filter.states >> state) & 1);
  const chips = present.map((state) => {
    const states = statesText(filter.states ^ (1 << state));
    const attributes = { id: `state-${STATES[state]}`, class: 'chip', title: isOn(state) ? 'Hide this state' : 'Show this state', 'aria-pressed': String(isOn(state)) };
    const sum = pairAt(sums, state);
    const figure = element('small', {}, isOn(state) ? scene.describeShares(sum) : `${scene.amount(sum)} hidden`);
    return button(attributes, () => update({ states }), swatch(scene.palette.states[state]), element('span', {}, STATES[state]), ' ', figure);
  });
  const offersChoice = present.length > 1 || !present.every(isOn);
  byId('states', HTMLElement).replaceChildren(...(offersChoice ? chips : []));
}

/** @param {Scene} scene */
function showPickers(scene) {
  const { recording, state, filter } = scene;
  const event = byId('event', HTMLSelectElement);
  const names = recording.events.map(({ name }, at) => recording.settings.kinds[at].title ?? name);
  if (event.length === 0) event.append(...names.map((name, at) => element('option', { value: `${at}` }, name)));
  event.value = `${state.event}`;
  event.hidden = recording.events.length < 2;
  listThreads(recording, filter.event, filter.states, filter.from, filter.to, filter.narrowing);
  const thread = byId('thread', HTMLSelectElement);
  thread.value = state.thread;
  if (thread.selectedIndex < 0) {
    const label = recording.settings.labels[recording.settings.threadLabels[Number(state.thread)]];
    thread.add(new Option(label?.slice(1, -1) ?? state.thread.replace(/^pool:/, ''), state.thread, false, true));
  }
  // Once a thread is chosen, every other share on the screen is of that thread.
  for (const option of thread.options) {
    const { name, share } = option.dataset;
    const text = option.selected ? name : `${name} · ${share}${state.thread === '' ? '' : ' of all threads'}`;
    if (text && name && option.textContent !== text) option.textContent = text;
  }
  thread.hidden = recording.threadNames.length < 2 && state.thread === '';
  showNarrowing(scene);
  showStates(scene);
}

/** Whether an event's weights say more than its numbers of samples. */
const hasWeights = memoized((/** @type {Recording} */ { samples }, /** @type {number} */ event) =>
  samples.weight.some((weight, sample) => samples.event[sample] === event && weight !== samples.count[sample]),
);

/** @param {Scene} scene */
export function showControls(scene) {
  const { state, comparison, matched } = scene;
  for (const tab of byId('tabs', HTMLElement).querySelectorAll('button')) {
    tab.setAttribute('aria-pressed', String(tab.value === state.view));
    if (tab.value === 'sides') tab.hidden = !comparison;
    if (tab.value === 'tree') tab.hidden = Boolean(comparison);
    if (tab.value === 'lanes' || tab.value === 'heat') tab.hidden = !scene.hasTimes;
    if (tab.value === 'spans') tab.hidden = scene.recording.spans.names.length === 0;
    if (tab.value === 'graph' && comparison) tab.textContent = 'Difference';
  }
  for (const name of SWITCHES) byId(name, HTMLElement).setAttribute('aria-pressed', String(state[name]));
  byId('icicle', HTMLElement).hidden = !scene.showsGraph;
  byId('reverse', HTMLElement).hidden = !scene.showsGraph && state.view !== 'tree';
  byId('threads', HTMLElement).hidden = state.view === 'methods' || !(scene.hasThreads || state.threads);
  const [samples, totals] = byId('amounts', HTMLElement).children;
  totals.textContent = scene.totalTitle;
  samples.setAttribute('aria-pressed', String(!scene.total));
  totals.setAttribute('aria-pressed', String(scene.total));
  byId('amounts', HTMLElement).hidden = !hasWeights(scene.recording, state.event);
  const search = byId('search', HTMLInputElement);
  if (search.value !== state.search) search.value = state.search;
  const found = matched && (matched.first + matched.second > 0 ? `${scene.describeShares(matched)} matched` : 'No match');
  byId('matched', HTMLElement).textContent = found ?? '';
  // A comparison's verdicts are about all of its samples, so it offers no way to select some.
  byId('pickers', HTMLElement).hidden = comparison !== null;
  if (!comparison) showPickers(scene);
}
