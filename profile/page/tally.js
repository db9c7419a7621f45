// Selects samples and adds them up: by node, by method, by line, by thread and by state.

import { STATES } from './recording.js';
/** @import { Recording } from './recording.js' */

/**
 * Every sum is a pair. In one profile `first` is the weight and `second` the number of samples; in a
 * comparison they are the weights of the two sides.
 * @typedef {{first: number, second: number}} Pair
 * @typedef {{first: Float64Array, second: Float64Array}} Pairs
 * @typedef {Pairs & {node: Int32Array}} Stacks Some nodes in preorder, with a pair for each.
 *
 * @typedef {object} Filter
 * @property {number} event Ignored in a comparison, whose two events are its sides.
 * @property {Uint8Array | null} threads Which threads to keep; null for all.
 * @property {number} states A bit for each state to keep.
 * @property {number} from
 * @property {number} to
 *
 * @typedef {object} Tally
 * @property {Recording} recording
 * @property {Int32Array} selected The samples that pass the filter.
 * @property {Stacks} leaves The nodes that samples end in.
 * @property {Pairs} totals For each node, the sum of its subtree.
 * @property {Pair} whole
 */

export const ALL_STATES = (1 << STATES.length) - 1;

/**
 * @param {number} length
 * @returns {Pairs}
 */
function pairsOf(length) {
  return { first: new Float64Array(length), second: new Float64Array(length) };
}

/**
 * @param {Pairs} pairs
 * @param {number} index
 * @returns {Pair}
 */
export function pairAt(pairs, index) {
  return { first: pairs.first[index], second: pairs.second[index] };
}

/**
 * @param {Recording} recording
 * @param {Filter} filter
 */
export function selectSamples({ samples, settings }, { event, threads, states, from, to }) {
  const selected = new Int32Array(samples.event.length);
  let length = 0;
  for (let sample = 0; sample < selected.length; sample++) {
    const time = samples.time[sample];
    const passes =
      (samples.event[sample] === event || settings.comparison !== null) &&
      (threads === null || threads[samples.thread[sample]] === 1) &&
      (states >> samples.state[sample]) & 1 &&
      time >= from &&
      time <= to;
    if (passes) selected[length++] = sample;
  }
  return selected.subarray(0, length);
}

/**
 * The sums of the selected samples, by a column of theirs.
 * @param {Recording} recording
 * @param {Int32Array} selected
 * @param {Int32Array} keys
 * @param {number} length One more than the greatest key.
 */
export function sumBy({ samples, settings }, selected, keys, length) {
  const sums = pairsOf(length);
  for (let at = 0; at < selected.length; at++) {
    const sample = selected[at];
    if (settings.comparison === null) {
      sums.first[keys[sample]] += samples.weight[sample];
      sums.second[keys[sample]] += samples.count[sample];
    } else {
      (samples.event[sample] === 0 ? sums.first : sums.second)[keys[sample]] += samples.weight[sample];
    }
  }
  return sums;
}

/**
 * @param {Pairs} sums
 * @param {Int32Array} node
 * @returns {Stacks}
 */
function stacksAt(sums, node) {
  const stacks = { node, ...pairsOf(node.length) };
  for (let at = 0; at < node.length; at++) {
    stacks.first[at] = sums.first[node[at]];
    stacks.second[at] = sums.second[node[at]];
  }
  return stacks;
}

/**
 * @param {Recording} recording
 * @param {Filter} filter
 * @returns {Tally}
 */
export function tallyOf(recording, filter) {
  const { caller } = recording.tree;
  const selected = selectSamples(recording, filter);
  const totals = sumBy(recording, selected, recording.samples.stack, caller.length);
  const { first, second } = totals;
  const ends = new Int32Array(selected.length);
  let length = 0;
  for (let node = 0; node < caller.length; node++) {
    if (first[node] > 0 || second[node] > 0) ends[length++] = node;
  }
  const leaves = stacksAt(totals, ends.subarray(0, length));
  for (let node = caller.length - 1; node > 0; node--) {
    first[caller[node]] += first[node];
    second[caller[node]] += second[node];
  }
  return { recording, selected, leaves, totals, whole: pairAt(totals, 0) };
}

/**
 * Self and total for groups of frames. A stack counts once for a group, however often it recurses.
 * @param {Tally} tally
 * @param {Int32Array} groups Each frame's group, or -1.
 * @param {number} length One more than the greatest group.
 */
export function costsBy({ recording, leaves, totals }, groups, length) {
  const { caller, frame, end } = recording.tree;
  const [self, total] = [pairsOf(length), pairsOf(length)];
  for (let at = 0; at < leaves.node.length; at++) {
    let node = leaves.node[at];
    while (caller[node] !== 0 && !recording.frames.isCode[frame[node]]) node = caller[node];
    const group = node === 0 ? -1 : groups[frame[node]];
    if (group < 0) continue;
    self.first[group] += leaves.first[at];
    self.second[group] += leaves.second[at];
  }
  const countedUntil = new Int32Array(length);
  for (let node = 1; node < frame.length; node++) {
    const group = groups[frame[node]];
    if (group < 0 || node < countedUntil[group]) continue;
    countedUntil[group] = end[node];
    total.first[group] += totals.first[node];
    total.second[group] += totals.second[node];
  }
  return { self, total };
}

/**
 * The outermost nodes whose label is wanted, with their totals.
 * @param {Tally} tally
 * @param {Uint8Array} wanted
 */
export function outermost({ recording, totals }, wanted) {
  const { frame, end } = recording.tree;
  const { label } = recording.frames;
  const nodes = [];
  for (let node = 1; node < frame.length; ) {
    const reached = totals.first[node] > 0 || totals.second[node] > 0;
    const found = reached && wanted[label[frame[node]]] === 1;
    if (found) nodes.push(node);
    node = found || !reached ? end[node] : node + 1;
  }
  return stacksAt(totals, Int32Array.from(nodes));
}

/**
 * @param {Pairs} pairs
 * @returns {Pair}
 */
export function sumOf({ first, second }) {
  return { first: first.reduce((sum, value) => sum + value, 0), second: second.reduce((sum, value) => sum + value, 0) };
}

/**
 * How many samples of equal weight would rank as well as the selected ones (Kish's effective size).
 * @param {Tally} tally
 */
export function effectiveSamples({ recording: { samples }, selected, whole }) {
  let squares = 0;
  for (const sample of selected) squares += samples.weight[sample] ** 2 / Math.max(samples.count[sample], 1);
  return whole.first ** 2 / squares;
}
