// The picker of label values, and a chip for each label and span that the samples are narrowed to.

import { button, byId, element } from './dom.js';
import { percent, printable, shareOf } from './format.js';
import { describeLatency } from './latency.js';
import { NO_SPANS, narrowingOf } from './narrowing.js';
import { memoized, pairsBy, selectSamples, sumOf } from './tally.js';
/** @import { Latency } from './durations.js' */
/** @import { Recording } from './recording.js' */
/** @import { Scene } from './scene.js' */

const ENDPOINT = 'endpoint';
/** A key with more values than this is an id of some kind, unless it is the endpoint, whose heaviest are listed. */
const LISTED_VALUES = 200;

/** @param {string} key */
const isListable = (key) => !key.startsWith('jprof.') && key !== 'span_id' && key !== 'trace_id';

const listedKeys = memoized((/** @type {Recording} */ { context }) => {
  /** @type {Map<string, Set<string | undefined>>} */
  const values = new Map();
  for (const set of context.labelSets) {
    for (const key of Object.keys(set).filter(isListable)) {
      const known = values.get(key) ?? new Set();
      if (known.size <= LISTED_VALUES) values.set(key, known.add(set[key]));
    }
  }
  const others = [...values].filter(([key, { size }]) => key !== ENDPOINT && size <= LISTED_VALUES).map(([key]) => key);
  return [...(values.has(ENDPOINT) ? [ENDPOINT] : []), ...others.sort()];
});

/** Fills the picker. Its shares are of the samples that every other filter keeps. */
const listLabels = memoized(
  /** @type {(recording: Recording, event: number, threads: Uint8Array | null, states: number, from: number, to: number, name: number, latency: Latency) => void} */
  (recording, event, threads, states, from, to, name, latency) => {
    const [{ labelSets }, picker] = [recording.context, byId('where', HTMLElement)];
    const selected = selectSamples(recording, { event, threads, states, from, to, narrowing: narrowingOf(recording, null, name, latency) });
    const sums = pairsBy(recording, selected, recording.samples.labels, labelSets.length);
    const whole = sumOf(sums).first;
    const groups = listedKeys(recording).map((key) => {
      /** @type {Map<string, number>} */
      const weights = new Map();
      labelSets.forEach((set, at) => Object.hasOwn(set, key) && weights.set(set[key] ?? '', (weights.get(set[key] ?? '') ?? 0) + sums.first[at]));
      const options = [...weights].sort((a, b) => b[1] - a[1]).slice(0, LISTED_VALUES).map(([value, weight]) =>
        element('option', { value: `${new URLSearchParams([[key, value]])}` }, `${printable(value)} · ${percent(shareOf(weight, whole))}`),
      );
      return element('optgroup', { label: printable(key) + (weights.size > options.length ? ` (the heaviest ${options.length})` : '') }, ...options);
    });
    picker.replaceChildren(element('option', { value: '' }, 'Labels'), ...groups);
  },
);

/** @param {() => Scene} scene */
export function connectLabelPicker(scene) {
  const picker = byId('where', HTMLSelectElement);
  picker.addEventListener('change', () => {
    const conditions = new Set([...scene().state.where.split('&'), picker.value].filter(Boolean));
    picker.value = '';
    scene().update({ where: [...conditions].join('&') });
  });
}

/** @type {(text: string, end: string, clear: () => void) => HTMLElement} */
function clearingChip(text, end, clear) {
  const attributes = { class: 'chip narrowed', title: `Only ${text}${end}. Click to clear.`, 'aria-label': `Clear ${text}${end}` };
  return button(attributes, clear, element('span', {}, text), `${end} ✕`);
}

/** @param {Scene} scene */
export function showNarrowing({ recording, state, filter, spanName, latency, update }) {
  const picker = byId('where', HTMLElement);
  picker.hidden = listedKeys(recording).length === 0;
  if (!picker.hidden) listLabels(recording, filter.event, filter.threads, filter.states, filter.from, filter.to, spanName, latency);
  const conditions = [...new URLSearchParams(state.where)];
  const chips = conditions.map(([key, value], at) =>
    clearingChip(printable(`${key}=${value}`), '', () => update({ where: `${new URLSearchParams(conditions.toSpliced(at, 1))}` })),
  );
  const range = describeLatency(latency);
  if (spanName >= 0) chips.push(clearingChip(recording.spans.names[spanName].text, range && `, ${range}`, () => update(NO_SPANS)));
  byId('narrowed', HTMLElement).replaceChildren(...chips);
}
