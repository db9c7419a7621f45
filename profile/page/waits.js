// Finds where the application waits: for each waiting sample, its innermost frame outside the JDK.

import { STATES } from './recording.js';
/** @import { Pair, Tally } from './tally.js' */

const RUNNING = STATES.indexOf('running');
const [JDK, LIBRARY, APPLICATION] = [1, 2, 3];

/**
 * Labels, of which -1 is none.
 * @typedef {object} Place
 * @property {number} method The innermost frame outside the JDK; else the innermost Java frame, or the leaf.
 * @property {number} caller The nearest caller in the main class's packages, if `method` is a library's.
 * @property {number} waitsIn What `method` called.
 * @property {boolean} outsideJdk
 *
 * @typedef {Place & Pair & {state: number}} Wait
 */

/**
 * @param {Tally} tally
 * @param {number} leaf
 * @returns {Place}
 */
function placeOf({ recording: { tree, frames } }, leaf) {
  const place = { method: frames.label[tree.frame[leaf]], caller: -1, waitsIn: -1, outsideJdk: false };
  let [nearest, called] = [0, -1];
  for (let node = leaf; node !== 0; node = tree.caller[node]) {
    const [label, owner] = [frames.label[tree.frame[node]], frames.owner[tree.frame[node]]];
    if (nearest < LIBRARY && owner > nearest) {
      [place.method, place.waitsIn, place.outsideJdk, nearest] = [label, called, owner > JDK, owner];
    } else if (owner === APPLICATION) {
      place.caller = label;
    }
    if (owner === APPLICATION) break;
    if (frames.isCode[tree.frame[node]] && (owner > 0 || nearest === 0)) called = label;
  }
  return place;
}

/**
 * The places of the samples that were not running: those outside the JDK first, then the heaviest.
 * @param {Tally} tally
 */
export function waitsOf(tally) {
  const { stack, state, weight, count } = tally.recording.samples;
  /** @type {Map<number, Wait>} */
  const byStack = new Map();
  /** @type {Map<string, Wait>} */
  const byPlace = new Map();
  for (const sample of tally.selected) {
    if (state[sample] === RUNNING || stack[sample] === 0) continue;
    const stackKey = stack[sample] * STATES.length + state[sample];
    let wait = byStack.get(stackKey);
    if (!wait) {
      const place = placeOf(tally, stack[sample]);
      const placeKey = `${place.method} ${place.caller} ${place.waitsIn} ${state[sample]}`;
      wait = byPlace.get(placeKey) ?? { ...place, state: state[sample], first: 0, second: 0 };
      byPlace.set(placeKey, wait);
      byStack.set(stackKey, wait);
    }
    wait.first += weight[sample];
    wait.second += count[sample];
  }
  return [...byPlace.values()].sort((a, b) => Number(b.outsideJdk) - Number(a.outsideJdk) || b.first - a.first);
}
