// Follows the labels of `model/blame.rs`: from a wait to the thread that it waited for, and round a deadlock.

import { extentsOf } from './extents.js';
import { runOf } from './order.js';
import { Strip, distanceTo, spanAt } from './strip.js';
import { memoized } from './tally.js';
/** @import { LabelSet } from './context.js' */
/** @import { Recording } from './recording.js' */

export const BLAME = {
  holder: 'jprof.holder',
  holderThread: 'jprof.holder.thread',
  waiter: 'jprof.waiter',
  waitedFor: 'jprof.waited.for',
  deadlock: 'jprof.deadlock',
};
/** The events whose samples show what a holder did, the most telling first. */
const WITNESSES = ['holder', 'wall', 'cpu'];
/** A holder's stack is looked for among this many of its samples, the nearest in time. */
const MOST_CANDIDATES = 64;

/**
 * @param {Recording} recording
 * @param {number} entry
 */
export function threadTitle({ settings }, entry) {
  return settings.labels[settings.threadLabels[entry]].slice(1, -1);
}

/**
 * @param {Recording} recording
 * @param {number} sample
 */
export function labelsOf({ context, samples }, sample) {
  return context.labelSets[samples.labels[sample]];
}

/**
 * A stack's labels, from its leaf.
 * @param {Recording} recording
 * @param {number} sample
 */
export function framesOf({ tree, frames, samples }, sample) {
  const labels = [];
  for (let node = samples.stack[sample]; node !== 0; node = tree.caller[node]) labels.push(frames.label[tree.frame[node]]);
  return labels;
}

/** @param {string} label */
const idInLabel = (label) => /tid=\d+\]$/.exec(label)?.[0] ?? label;

/** Each entry under its label, and under its id, for a name that none of the thread's own samples has. */
const entriesByLabel = memoized((/** @type {Recording} */ { settings }) => {
  const labelled = settings.threadLabels.map((label, entry) => /** @type {const} */ ([settings.labels[label], entry]));
  return new Map([...labelled.map(([label, entry]) => /** @type {const} */ ([idInLabel(label), entry])), ...labelled]);
});

/**
 * The entry of the thread that some labels say was waited for; -1 if they name none, or one that has no samples.
 * @param {Recording} recording
 * @param {LabelSet} labels
 */
export function holderEntryOf(recording, { [BLAME.holderThread]: label }) {
  return label === undefined ? -1 : (entriesByLabel(recording).get(label) ?? entriesByLabel(recording).get(idInLabel(label)) ?? -1);
}

/** @type {typeof holderEntryOf} The first entry of that thread. */
export const holderThreadOf = (recording, labels) => recording.firstEntries[holderEntryOf(recording, labels)] ?? -1;

/**
 * The sample that shows best what a wait's holder did at a moment of the wait: the nearest that is in the holder's
 * method, or else the nearest of all. It is -1 if the holder has none in the wait.
 * @param {Recording} recording
 * @param {number} wait
 * @param {number} time
 */
export function holderSampleOf(recording, wait, time) {
  const { samples, settings, span } = recording;
  const labels = labelsOf(recording, wait);
  const thread = holderThreadOf(recording, labels);
  if (thread < 0) return -1;
  const during = spanAt(extentsOf(recording, samples.event[wait]), wait);
  const candidates = WITNESSES.map((name) => settings.kinds.findIndex(({ kind }) => kind === name)).filter((event) => event >= 0).flatMap((event) => {
    const extents = extentsOf(recording, event);
    const found = new Strip(extents, runOf(recording, event, thread), span).within(during);
    const distance = (/** @type {number} */ sample) => distanceTo(spanAt(extents, sample), time);
    return found.sort((a, b) => distance(a) - distance(b)).slice(0, MOST_CANDIDATES);
  });
  const isInMethod = (/** @type {number} */ sample) => framesOf(recording, sample).some((label) => settings.labels[label] === labels[BLAME.holder]);
  // A deadlock's first samples may be from before it was found.
  const inCycle = candidates.filter((sample) => labelsOf(recording, sample)[BLAME.deadlock] === labels[BLAME.deadlock]);
  return inCycle.find(isInMethod) ?? candidates.find(isInMethod) ?? candidates[0] ?? -1;
}

/** For each deadlock, the first sample of each of its threads. Those of `holder` are taken only where there is no other. */
export const deadlocksOf = memoized((/** @type {Recording} */ { context, samples, settings, firstEntries }) => {
  const cycleOf = context.labelSets.map((labels) => labels[BLAME.deadlock]);
  /** @type {Map<string, Map<number, number>>} */
  const cycles = new Map();
  if (settings.comparison || cycleOf.every((cycle) => cycle === undefined)) return [];
  const isHolder = (/** @type {number} */ sample) => settings.kinds[samples.event[sample]].kind === 'holder';
  for (let sample = 0; sample < samples.labels.length; sample++) {
    const cycle = cycleOf[samples.labels[sample]];
    if (cycle === undefined) continue;
    const [members, thread] = [cycles.get(cycle) ?? new Map(), firstEntries[samples.thread[sample]]];
    if (!members.has(thread) || (isHolder(members.get(thread)) && !isHolder(sample))) cycles.set(cycle, members.set(thread, sample));
  }
  return [...cycles.values()].map((members) => [...members.values()]);
});
