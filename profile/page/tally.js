// Selects samples and adds them up: by node, by groups of frames, and by any of their columns.

import { firstAtLeast, runsOf } from './order.js';
import { STATES } from './recording.js';
/** @import { Narrowing } from './narrowing.js' */
/** @import { Recording } from './recording.js' */

/**
 * Every sum is a pair. In one profile `first` is the weight and `second` the number of samples; in a
 * comparison they are the weights of the two sides.
 * @typedef {{first: number, second: number}} Pair
 * @typedef {{first: Float64Array, second: Float64Array}} Pairs
 * @typedef {Pair & {squares: number}} Sum With the sum of the squares of the samples' weights, which its error needs.
 * @typedef {Pairs & {squares: Float64Array}} Sums
 * @typedef {Pairs & {node: Int32Array}} Stacks Some nodes in preorder, with a pair for each.
 *
 * @typedef {object} Filter
 * @property {number} event Ignored in a comparison, whose two events are its sides.
 * @property {Uint8Array | null} threads Which threads to keep; null for all.
 * @property {number} states A bit for each state to keep.
 * @property {number} from
 * @property {number} to
 * @property {Narrowing | null} narrowing By spans and labels.
 *
 * @typedef {object} Tally
 * @property {Recording} recording
 * @property {Int32Array} selected The samples that pass the filter.
 * @property {Stacks} leaves The nodes that samples end in.
 * @property {Pairs} totals For each node, the sum of its subtree.
 * @property {Pair} whole
 */

export const ALL_STATES = (1 << STATES.length) - 1;
/** The standard deviations on each side of a 95% interval. */
const Z_95 = 1.96;

/**
 * A function that runs again only when its arguments differ from the last ones.
 * @template {unknown[]} Arguments
 * @template Result
 * @param {(...values: Arguments) => Result} compute
 * @returns {(...values: Arguments) => Result}
 */
export function memoized(compute) {
  /** @type {{values: Arguments, result: Result} | null} */
  let last = null;
  return (...values) => {
    if (!last || last.values.some((value, at) => value !== values[at])) last = { values, result: compute(...values) };
    return last.result;
  };
}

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
 * @param {number} length
 * @returns {Sums}
 */
export function sumsOf(length) {
  return { ...pairsOf(length), squares: new Float64Array(length) };
}

/**
 * @param {Sums} sums
 * @param {number} index
 * @returns {Sum}
 */
export function sumAt(sums, index) {
  return { first: sums.first[index], second: sums.second[index], squares: sums.squares[index] };
}

/** @type {(sums: Sums, index: number, first: number, second: number, squares: number) => void} */
export const addTo = (sums, index, first, second, squares) => {
  sums.first[index] += first;
  sums.second[index] += second;
  sums.squares[index] += squares;
};

/**
 * @param {Recording} recording
 * @param {Filter} filter
 */
export function selectSamples(recording, { event, threads, states, from, to, narrowing }) {
  const { samples: { time, state }, settings, events } = recording;
  const runs = (settings.comparison ? [...events.keys()] : [event]).flatMap((wanted) => runsOf(recording, wanted, threads));
  let most = 0;
  for (let run = 0; run < runs.length; run += 2) {
    runs[run] = firstAtLeast(time, runs[run], runs[run + 1], from);
    runs[run + 1] = firstAtLeast(time, runs[run], runs[run + 1], to + 1);
    most += runs[run + 1] - runs[run];
  }
  const [selected, kept] = [new Int32Array(most), narrowing?.samples ?? null];
  let length = 0;
  for (let run = 0; run < runs.length; run += 2) {
    for (let sample = runs[run], last = runs[run + 1]; sample < last; sample++) {
      if ((states >> state[sample]) & 1 && (kept === null || kept[sample] === 1)) selected[length++] = sample;
    }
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
export function pairsBy({ samples, settings }, selected, keys, length) {
  const sums = pairsOf(length);
  const [{ first, second }, { event, weight, count }, isCompared] = [sums, samples, settings.comparison !== null];
  for (let at = 0; at < selected.length; at++) {
    const sample = selected[at];
    if (isCompared) {
      (event[sample] === 0 ? first : second)[keys[sample]] += weight[sample];
    } else {
      first[keys[sample]] += weight[sample];
      second[keys[sample]] += count[sample];
    }
  }
  return sums;
}

/** @type {(recording: Recording, selected: Int32Array, keys: Int32Array, length: number) => Float64Array} */
const squaresBy = ({ samples: { weight, count } }, selected, keys, length) => {
  const squares = new Float64Array(length);
  for (let at = 0; at < selected.length; at++) {
    const sample = selected[at];
    squares[keys[sample]] += (weight[sample] * weight[sample]) / Math.max(count[sample], 1);
  }
  return squares;
};

/** @type {(...by: Parameters<typeof pairsBy>) => Sums} */
export const sumBy = (...by) => ({ ...pairsBy(...by), squares: squaresBy(...by) });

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
 * @param {Int32Array} selected
 * @returns {Tally}
 */
export function tallyOf(recording, selected) {
  const { caller } = recording.tree;
  const totals = pairsBy(recording, selected, recording.samples.stack, caller.length);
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

/** The squares that go with a tally's leaves and totals. Only tables need them, so a graph does not wait for them. */
export const squaresOf = memoized((/** @type {Tally} */ { recording, selected, leaves }) => {
  const { caller } = recording.tree;
  const totals = squaresBy(recording, selected, recording.samples.stack, caller.length);
  const ofLeaves = new Float64Array(leaves.node.length);
  for (let at = 0; at < ofLeaves.length; at++) ofLeaves[at] = totals[leaves.node[at]];
  for (let node = caller.length - 1; node > 0; node--) totals[caller[node]] += totals[node];
  return { leaves: ofLeaves, totals };
});

/**
 * The totals of groups of frames. A stack counts once for a group, however often it recurses.
 * @param {Tally} tally
 * @param {Int32Array} groups Each frame's group, or -1.
 * @param {number} length One more than the greatest group.
 * @param {Float64Array | null} squares Each node's, if errors are wanted.
 * @param {ArrayLike<number>} roots Nodes that have all of the groups' frames at or under them.
 */
export function totalsBy({ recording: { tree: { frame, end } }, totals: { first, second } }, groups, length, squares, roots = [0]) {
  const total = sumsOf(length);
  const { first: firsts, second: seconds, squares: squared } = total;
  const countedUntil = new Int32Array(length);
  for (let at = 0; at < roots.length; at++) {
    for (let node = roots[at] || 1, last = end[roots[at]]; node < last; node++) {
      const group = groups[frame[node]];
      if (group < 0 || node < countedUntil[group]) continue;
      countedUntil[group] = end[node];
      firsts[group] += first[node];
      seconds[group] += second[node];
      if (squares) squared[group] += squares[node];
    }
  }
  return total;
}

/**
 * The self costs of groups of frames.
 * @param {Tally} tally
 * @param {Int32Array} groups
 * @param {number} length
 * @param {Uint8Array} takesSelf A stack is the self cost of its innermost such frame, or else of its outermost.
 */
export function selfBy(tally, groups, length, takesSelf) {
  const [{ recording, leaves }, squares] = [tally, squaresOf(tally).leaves];
  const { caller, frame } = recording.tree;
  const self = sumsOf(length);
  for (let at = 0; at < leaves.node.length; at++) {
    let node = leaves.node[at];
    while (!takesSelf[frame[node]] && caller[node] !== 0) node = caller[node];
    const group = groups[frame[node]];
    if (group >= 0) addTo(self, group, leaves.first[at], leaves.second[at], squares[at]);
  }
  return self;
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
 * Half the width of Wilson's 95% interval for a share, in points, at Kish's effective sample size.
 * @param {Sum} part
 * @param {Sum} whole
 */
export function marginOf(part, whole) {
  const weight = Math.max(whole.first, 1);
  const [share, own] = [part.first / weight, Math.max(part.squares, 0)];
  const variance = ((1 - share) ** 2 * own + share ** 2 * Math.max(whole.squares - own, 0)) / weight ** 2;
  const prior = Z_95 ** 2 / Math.max(whole.squares > 0 ? whole.first ** 2 / whole.squares : 0, 1);
  return (100 * Math.sqrt(Z_95 ** 2 * variance + prior ** 2 / 4)) / (1 + prior);
}
