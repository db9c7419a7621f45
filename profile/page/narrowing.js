// Which samples and spans have the chosen labels, and are inside the chosen spans.

import { ANY_LATENCY } from './durations.js';
import { memoized } from './tally.js';
/** @import { Latency } from './durations.js' */
/** @import { Recording } from './recording.js' */
/** @import { State } from './state.js' */

/** @typedef {{samples: Uint8Array, markers: Uint8Array}} Narrowing 1 for each sample and each span's marker that is kept. */

/** The changes that select no span. */
export const NO_SPANS = { span: '', shortest: 0, longest: 0 };

/** The label sets that `where` selects. As in `--where`, they have one of the values of each key. */
export const setsWhere = memoized(
  /** @type {(recording: Recording, where: string) => Uint8Array | null} */
  ({ context }, where) => {
    const wanted = new URLSearchParams(where);
    const conditions = [...new Set(wanted.keys())].map((key) => /** @type {const} */ ([key, wanted.getAll(key)]));
    return conditions.length === 0 ? null : Uint8Array.from(context.labelSets, (set) => Number(conditions.every(([key, values]) => values.includes(set[key] ?? ''))));
  },
);

const cachedLatency = memoized((/** @type {number} */ shortest, /** @type {number} */ longest) =>
  shortest === 0 && longest === 0 ? ANY_LATENCY : { least: Math.round(shortest * 1e6), below: longest > 0 ? Math.round(longest * 1e6) : Infinity },
);

/** @type {(state: State) => Latency} */
export const latencyOf = ({ shortest, longest }) => cachedLatency(shortest, longest);

/**
 * The changes that select the spans of a name and a latency.
 * @param {Recording} recording
 * @param {number} name
 * @param {Latency} latency
 */
export function choosingSpans({ spans }, name, { least, below }) {
  return { span: spans.names[name].key, shortest: least / 1e6, longest: below === Infinity ? 0 : below / 1e6 };
}

/**
 * @param {Recording} recording
 * @param {Uint8Array | null} sets
 * @param {number} name Or -1, for what is outside spans too.
 * @param {Latency} latency
 * @returns {Narrowing | null}
 */
export function narrowingOf({ samples: { labels, span }, spans }, sets, name, { least, below }) {
  if (!sets && name < 0) return null;
  const { markers: own, order } = spans;
  const [samples, markers] = [new Uint8Array(labels.length), new Uint8Array(own.name.length)];
  for (const row of order) {
    const isChosen = name < 0 || (own.name[row] === name && own.duration[row] >= least && own.duration[row] < below);
    markers[row] = isChosen ? 1 : own.parent[row] >= 0 ? markers[own.parent[row]] : 0;
  }
  for (let sample = 0; sample < samples.length; sample++) {
    if (name < 0 || (span[sample] >= 0 && markers[span[sample]] === 1)) samples[sample] = sets ? sets[labels[sample]] : 1;
  }
  return { samples, markers: sets ? markers.map((isInside, row) => isInside & sets[own.labels[row]]) : markers };
}
