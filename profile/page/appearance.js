// How a scene's boxes are coloured, named and described, and the legend that explains it.

import { ROOT_LABEL } from './boxes.js';
import { CONTRASTS, FRAME_KINDS, HIGHLIGHTS, SHADES } from './colours.js';
import { element, swatch } from './dom.js';
import { OWNERS, ownerOf } from './facts.js';
import { meanQuantity, percent, points } from './format.js';
import { shorterForms } from './names.js';
import { PSEUDO_KIND } from './recording.js';
import { memoized, pairAt } from './tally.js';
/** @import { Box, Boxes } from './boxes.js' */
/** @import { Appearance } from './paint.js' */
/** @import { Frames } from './recording.js' */
/** @import { Scene } from './scene.js' */
/** @import { Pair } from './tally.js' */
/** @import { Contrast } from './typical.js' */

/** The side of a graph that shows both sides of a comparison. */
export const BOTH_SIDES = -1;
/** A graph's trunk is the boxes that have this much of its width. */
const TRUNK_WIDTH = 0.6;

/** @type {Map<number, string[]>} */
const formsByLabel = new Map([[ROOT_LABEL, ['all']]]);

/**
 * What each of a pair adds to a box's width. For both sides it is the mean share, so that what vanished stays.
 * @param {Pair} whole
 * @param {number} side
 * @returns {Pair}
 */
export function mixOf({ first, second }, side) {
  if (side !== BOTH_SIDES) return { first: 1 - side, second: side };
  return { first: first > 0 ? 1 / first : 0, second: second > 0 ? 1 / second : 0 };
}

/**
 * A box has changed if its method did, beyond noise, and the box moved the same way.
 * @param {Scene} scene
 * @param {Box} box
 */
function verdictOn(scene, box) {
  const change = scene.change(box.label);
  const [base, next] = scene.shares(box);
  const agrees = [change?.own, change?.total].some((shift) => shift?.significant && shift.change * (next - base) > 0);
  if (!agrees) return HIGHLIGHTS.same;
  if (change?.total.new === 0) return HIGHLIGHTS.gone;
  return next > base ? HIGHLIGHTS.more : HIGHLIGHTS.less;
}

/** @type {(base: number, next: number) => number} */
const shadeOfChange = (base, next) => Math.min(Math.floor((Math.abs(next - base) / Math.max(base, next)) * SHADES), SHADES - 1);

/**
 * @param {Scene} scene
 * @param {Box} box
 * @param {number} side
 * @param {Contrast} [contrast]
 */
function fillOf(scene, box, side, contrast) {
  const { palette, matches } = scene;
  if (matches?.[box.label]) return palette.fill(HIGHLIGHTS.match);
  if (contrast) {
    const { own, typical, isBeyondNoise } = contrast;
    return isBeyondNoise ? palette.fill(own > typical ? CONTRASTS.more : CONTRASTS.less, shadeOfChange(typical, own)) : palette.fill(CONTRASTS.same);
  }
  if (side !== BOTH_SIDES) return palette.fill(FRAME_KINDS[box.kind], (Math.imul(box.label, 0x9e3779b1) >>> 20) % SHADES);
  const verdict = verdictOn(scene, box);
  if (verdict === HIGHLIGHTS.same) return palette.fill(verdict);
  const [base, next] = scene.shares(box);
  return palette.fill(verdict, shadeOfChange(base, next));
}

/**
 * @param {Scene} scene
 * @param {Boxes} boxes
 * @param {Box} box
 * @param {Contrast} [contrast]
 */
function detailsOf(scene, boxes, box, contrast) {
  const shares = scene.shares(box);
  const lines = shares.map((share, side) => {
    const title = scene.comparison ? `${scene.comparison.titles[side]}: ` : '';
    return `${title}${percent(share)} · ${scene.amount(box, side)}`;
  });
  const against = contrast ? ` · typical: ${meanQuantity(contrast.typical, scene.event.unit)}${contrast.isBeyondNoise ? '' : ' · within noise'}` : '';
  if (scene.chosen?.count) lines.push(scene.forEachSpan(box.first) + against);
  if (box.label === ROOT_LABEL) return lines;
  if (scene.comparison) {
    const verdict = verdictOn(scene, box) === HIGHLIGHTS.same ? 'within noise' : 'the method changed beyond noise';
    lines.push(`${points(shares[1] - shares[0])} points · ${verdict}`);
  } else if (boxes.towards === 'callees') {
    const self = { first: box.first, second: box.second };
    for (const child of boxes.childrenOf(box)) {
      self.first -= child.first;
      self.second -= child.second;
    }
    if (self.first > 0) lines.push(`Self: ${scene.describeShares(self)} · ${scene.amount(self)}`);
  }
  lines.push(`In all stacks: ${scene.describeShares(pairAt(scene.totals, box.label))}`);
  if (box.kind !== PSEUDO_KIND) {
    lines.push(FRAME_KINDS[box.kind].name + (box.kindShare < 0.995 ? ` (${percent(box.kindShare)} of this frame)` : ''));
  }
  return lines;
}

const applicationLabels = memoized((/** @type {Frames} */ { label, facts }) => new Set(label.filter((_, frame) => ownerOf(facts[frame]) === OWNERS.application)));

/**
 * A request's stacks share a hundred frames of its server. This is the depth at which they part, or that of the last
 * of the application's frames before that.
 * @param {Scene} scene
 * @param {Boxes} boxes
 */
function endOfTrunk({ recording }, boxes) {
  let [last, own] = [0, 0];
  boxes.walk({ left: 0, right: 1, narrowest: TRUNK_WIDTH }, ({ label, depth }) => {
    [last, own] = [depth, applicationLabels(recording.frames).has(label) ? depth : own];
    return true;
  });
  return own || last;
}

/**
 * @param {Scene} scene
 * @param {Boxes} boxes
 * @param {number} side
 * @param {boolean} icicle
 * @param {Box} zoomed
 * @param {((box: Box) => Contrast) | null} [contrast]
 * @returns {Appearance}
 */
export function appearanceOf(scene, boxes, side, icicle, zoomed, contrast) {
  const narrowest = scene.recording.settings.minWidth / 100;
  /** @param {Box} box */
  const forms = ({ label }) => {
    let known = formsByLabel.get(label);
    if (!known) formsByLabel.set(label, (known = shorterForms(scene.labels[label])));
    return known;
  };
  return {
    icicle,
    // A search can lead to a box that `--minwidth` hides.
    narrowest: zoomed.width < narrowest ? narrowest * zoomed.width : narrowest,
    firstRow: scene.spanName >= 0 && boxes.towards === 'callees' && boxes.root.label === ROOT_LABEL ? endOfTrunk(scene, boxes) : 0,
    text: scene.palette.text,
    fill: (box) => fillOf(scene, box, side, contrast?.(box)),
    forms,
    describe: (box) => [forms(box)[0], ...detailsOf(scene, boxes, box, contrast?.(box))],
  };
}

const kindsAmong = memoized((/** @type {Uint8Array} */ kinds, /** @type {number} */ stored) => new Set(kinds.subarray(0, stored)));

/**
 * The colours that the current view can show.
 * @param {Scene} scene
 */
export function legendOf({ recording, comparison, state, matches, palette, isAgainstTypical, showsGraph }) {
  const present = kindsAmong(recording.frames.kind, recording.settings.frameLabels.length);
  const kinds = !comparison || state.view === 'sides' ? FRAME_KINDS.filter((_, kind) => present.has(kind)) : [];
  const hues = isAgainstTypical && showsGraph ? Object.values(CONTRASTS) : kinds;
  if (comparison) hues.push(HIGHLIGHTS.more, HIGHLIGHTS.less, HIGHLIGHTS.gone, HIGHLIGHTS.same);
  if (matches) hues.push(HIGHLIGHTS.match);
  return hues.map((hue) => element('li', {}, swatch(palette.fill(hue)), hue.name));
}
