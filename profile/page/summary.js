// The line above every view: what the shares are of, and who used the running time.

import { element } from './dom.js';
import { CONSUMERS } from './facts.js';
import { counted, percent, plusMinus, quantity, shareOf } from './format.js';
import { splitOf } from './split.js';
import { marginOf, outermost, sumAt, sumOf } from './tally.js';
/** @import { Scene } from './scene.js' */

/**
 * The shares are of the running samples. Where those are not all, it says so.
 * @param {Scene} scene
 */
function describeSplit(scene) {
  const consumers = scene.recording.settings.events[scene.state.event].split;
  if (consumers.length === 0) return [];
  const sums = splitOf(scene.recording, scene.selected);
  const parts = consumers.map(([name, isSeen], at) => ({ name, isSeen, ...sumAt(sums, at + 1) }));
  /** @param {'first' | 'second' | 'squares'} key */
  const total = (key) => parts.reduce((sum, part) => sum + part[key], 0);
  const running = { first: total('first'), second: total('second'), squares: total('squares') };
  if (running.second === 0) return [];
  const items = parts.filter(({ isSeen, second }) => isSeen || second > 0).map((part) => {
    const title = `${scene.amount(part)}, ${plusMinus(marginOf(part, running))} points`;
    return element('li', { title }, `${part.name} `, element('b', {}, percent(shareOf(part.first, running.first))));
  });
  const base = sums.second[CONSUMERS.none] > 0 ? [element('li', { class: 'faint' }, `Of the ${scene.describeShares(running)} running:`)] : [];
  return [element('ul', { id: 'split', 'aria-label': 'Who used the time' }, ...base, ...items)];
}

/**
 * The selected weight per second of the selected time, if the event has such a rate.
 * @param {Scene} scene
 */
function describeRate({ recording, state, filter, event, kind, tally }) {
  const span = Math.min(filter.to, recording.origin.duration) - filter.from;
  const rate = tally.whole.first / Math.min(span, recording.settings.events[state.event]?.recorded ?? span);
  if (!kind?.rate || kind.unit !== event.unit || !(rate > 0 && rate < Infinity)) return '';
  if (kind.rate === 'per_second') return ` (${quantity(rate * 1e9, event.unit)}/s)`;
  return ` (${rate.toFixed(kind.rate === 'cores' ? 2 : 1)} ${kind.rate})`;
}

/**
 * How much of the memory in use keeps growing, if its samples were judged.
 * @param {Scene} scene
 */
function describeGrowth({ recording, selected, kind }) {
  if (!kind?.isSnapshot) return [];
  const { labels, weight } = recording.samples;
  /** @type {Map<string | undefined, number>} */
  const sums = new Map();
  for (const sample of selected) {
    const { growth } = recording.context.labelSets[labels[sample]];
    sums.set(growth, (sums.get(growth) ?? 0) + weight[sample]);
  }
  const words = { growing: 'keeps growing', plateau: 'has levelled off', recent: 'is too recent to tell' };
  const facts = Object.entries(words).filter(([growth]) => sums.has(growth)).map(([growth, text]) => `${quantity(sums.get(growth) ?? 0, 'bytes')} ${text}`);
  return facts.length === 0 ? [] : [element('p', { id: 'growth' }, [...(sums.has('growing') ? [] : ['No leak was seen']), ...facts].join(' · '))];
}

/**
 * What every share on the screen is a part of.
 * @param {Scene} scene
 * @returns {HTMLElement[]}
 */
export function summaryOf(scene) {
  const { tally, event, kind } = scene;
  if (scene.comparison || scene.selected.length === 0) return [];
  const { first: weight, second: samples } = tally.whole;
  const total = ` · ${quantity(weight, event.unit)} ${kind?.unit === event.unit ? kind.total : 'in all'}${scene.spanName >= 0 ? '' : describeRate(scene)}`;
  const each = scene.chosen?.count ? [' · ', element('b', {}, scene.forEachSpan(weight))] : [];
  const parts = [element('p', { id: 'whole' }, element('b', {}, '100%'), ` is ${counted(samples, 'sample')}${weight === samples ? '' : total}`, ...each)];
  const label = scene.labelOf('[pinned]');
  const pinned = label >= 0 && sumOf(outermost(tally, Uint8Array.from(scene.labels, (_, other) => Number(other === label))));
  if (pinned && pinned.second > 0) {
    const text = `Virtual threads were pinned for ${quantity(pinned.first, event.unit)} (${percent(scene.shares(pinned)[0])})`;
    parts.push(element('p', { id: 'pinned' }, text));
  }
  return [...parts, ...describeGrowth(scene), ...describeSplit(scene)];
}
