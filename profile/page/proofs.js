// The state in which the page shows a finding's proof.

import { wholeGraph } from './boxes.js';
import { ANY_LATENCY, bucketStart } from './durations.js';
import { deadlocksOf, framesOf } from './holders.js';
import { searchFor } from './names.js';
import { choosingSpans } from './narrowing.js';
import { pickText } from './pick.js';
import { Scene } from './scene.js';
import { firstState } from './state.js';
/** @import { Finding, Recording } from './recording.js' */
/** @import { State } from './state.js' */

/** A method that is narrower than this part of the graph has no room for its name, so the graph zooms to it. */
const THIN_METHOD = 0.08;
/** What decides which samples are shown, and in which view. */
const PROOF_KEYS = /** @type {const} */ (['view', 'event', 'thread', 'states', 'from', 'to', 'where', 'span', 'shortest', 'longest']);

/** @type {(recording: Recording, state: State) => Scene} */
const trialScene = (recording, state) => new Scene(recording, state, () => {}, false);

/**
 * The event of this name, if it has samples. A kind would not do: the JDK's `native` is of the kind of `wall`.
 * @param {Recording} recording
 * @param {string} wanted
 */
function sampledEvent({ events, samples }, wanted) {
  const event = events.findIndex(({ name }) => name === wanted);
  return samples.event.includes(event) ? event : undefined;
}

/**
 * The lanes of `wall`, which has every thread's state. In a deadlock, the wait in the finding's method is picked.
 * @param {Recording} recording
 * @param {Finding} finding
 * @param {State} plain
 * @returns {Partial<State>}
 */
function timelineProof(recording, { cause, names }, plain) {
  const { samples, span, settings: { labels } } = recording;
  const waits = cause === 'deadlock' ? deadlocksOf(recording).flat() : [];
  const wait = waits.find((sample) => framesOf(recording, sample).some((label) => names.includes(labels[label]))) ?? waits.at(0);
  const event = wait === undefined ? (sampledEvent(recording, 'wall') ?? plain.event) : samples.event[wait];
  if (span === 0) return { event };
  return { view: 'lanes', event, pick: wait === undefined ? '' : pickText(wait, samples.time[wait]) };
}

/**
 * The latencies of a name's spans. A rare path shows in the slowest against typical ones, and other causes are in them all.
 * @param {Recording} recording
 * @param {string} wanted
 * @param {boolean} isRare
 * @param {State} plain
 * @returns {Partial<State>}
 */
function spansProof(recording, wanted, isRare, plain) {
  const { names } = recording.spans;
  // Spans of several kinds can share a name. The one that the table lists first is meant.
  const group = trialScene(recording, plain).groups.find(({ name }) => names[name].key === `${names[name].kind}:${wanted}`);
  if (!group) return { view: plain.view };
  const typical = isRare && group.isTimed;
  const latency = typical ? { least: bucketStart(group.durations.percentile(recording.settings.slowPercentile)), below: Infinity } : ANY_LATENCY;
  return { view: 'spans', event: sampledEvent(recording, 'wall') ?? plain.event, ...choosingSpans(recording, group.name, latency), typical };
}

/**
 * What goes with the table of areas: the code whose blocks were not freed. Where the growth is not in those, as that of
 * threads' stacks is not, it is the resident size's track, above an event that has the method.
 * @param {Recording} recording
 * @param {State} plain
 * @returns {Partial<State>}
 */
function memoryProof(recording, plain) {
  const [unfreed, ...others] = ['unfreed', 'cpu', 'wall'].map((name) => sampledEvent(recording, name));
  const event = [unfreed, ...others].find((it) => it !== undefined && trialScene(recording, { ...plain, event: it }).blamedNodes?.node.length);
  if (event !== undefined && event === unfreed) return { event };
  return recording.span > 0 ? { view: 'lanes', event: event ?? plain.event } : { event: event ?? unfreed ?? plain.event };
}

/**
 * @param {Recording} recording
 * @param {Finding} finding
 * @param {State} plain
 * @returns {Partial<State>}
 */
function choicesOf(recording, finding, plain) {
  const { proof } = finding;
  if (proof.kind === 'timeline') return timelineProof(recording, finding, plain);
  if (proof.kind === 'spans') return spansProof(recording, proof.name, finding.cause === 'slow-path', plain);
  if (proof.kind === 'memory') return memoryProof(recording, plain);
  if (!recording.events[proof.event]) return {};
  return { event: proof.event, states: proof.states.join(','), where: proof.label ? `${new URLSearchParams([proof.label])}` : '' };
}

/**
 * Highlights the finding's method, if the samples have it.
 * @param {Scene} scene
 * @returns {Partial<State>}
 */
function methodInView({ tally, state, labels, blamed, blamedNodes }) {
  if (!blamed || !blamedNodes?.node.length) return {};
  const [widest] = wholeGraph(tally, state.reverse, { first: 1, second: 0 }).matching(blamed, blamedNodes.node).boxes;
  return { search: searchFor(labels, blamed), zoom: widest && widest.width < THIN_METHOD ? widest.path().join('.') : '' };
}

/** Where the page starts from: on each finding's proof, or on the first view of a page that has no findings. */
export class Starts {
  #recording;
  #plain;
  /** @type {State[]} */
  #known = [];

  /** @param {Recording} recording */
  constructor(recording) {
    this.#recording = recording;
    this.#plain = firstState(recording);
  }

  /**
   * That of a finding, or of the first if there is no such finding.
   * @param {number} [rank] From 1.
   * @returns {State}
   */
  of(rank = 1) {
    const finding = this.#recording.settings.diagnosis?.findings[rank - 1];
    if (!finding) return rank === 1 ? this.#plain : this.of(1);
    if (!this.#known[rank]) {
      const plain = { ...this.#plain, finding: rank };
      const state = { ...plain, view: plain.view === 'tree' ? 'tree' : 'graph', ...choicesOf(this.#recording, finding, plain) };
      this.#known[rank] = { ...state, ...methodInView(trialScene(this.#recording, state)) };
    }
    return this.#known[rank];
  }

  /**
   * Whether a state still has the view and the samples of its finding's proof.
   * @param {State} state
   */
  showsProof(state) {
    return PROOF_KEYS.every((key) => state[key] === this.of(state.finding)[key]);
  }
}
