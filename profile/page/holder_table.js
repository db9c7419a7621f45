// The table of `holder`: who kept others waiting, what it did meanwhile, and who waited. It follows `analysis/holders.rs`.

import { methodLink, shareColumns } from './columns.js';
import { element, swatch } from './dom.js';
import { OWNERS, isGlue, isTelling, ownerOf } from './facts.js';
import { BLAME } from './holders.js';
import { STATES } from './recording.js';
import { holdingPart } from './site_table.js';
import { memoized } from './tally.js';
/** @import { LabelSet } from './context.js' */
/** @import { Recording } from './recording.js' */
/** @import { Scene } from './scene.js' */
/** @import { Table } from './table.js' */
/** @import { Sum } from './tally.js' */

/**
 * @typedef {object} HolderParts
 * @property {string} method
 * @property {string} pool
 * @property {string} waitedFor
 * @property {Map<string, number>} activities The weight of each state and chain of labels, with commas between those.
 * @property {Map<string, number>} waiters
 *
 * @typedef {Sum & HolderParts} Holder
 */

const UNKNOWN_HOLDER = '[unknown holder]';
/** A longer chain of calls loses its middle, for which -1 stands. */
const MOST_CALLS = 6;
/** A holder's second activity and waiter are given from this share of its weight. */
const NOTABLE_SHARE = 0.2;

/**
 * The holder's method on a stack, and the calls that it is making.
 * @param {Recording} recording
 * @param {number} leaf
 * @param {LabelSet} labels
 */
function holderAt({ tree, frames, settings }, leaf, labels) {
  /** @type {number[]} */
  const path = [];
  for (let node = leaf; node !== 0; node = tree.caller[node]) {
    if (path.length > 0 || frames.isCode[tree.frame[node]]) path.push(tree.frame[node]);
  }
  const [names, facts] = [path.reverse().map((frame) => settings.labels[frames.label[frame]]), path.map((frame) => frames.facts[frame])];
  if (path.length === 0 || names.includes(UNKNOWN_HOLDER)) return { method: UNKNOWN_HOLDER, calls: [] };
  const own = [...path.keys()].filter((at) => ownerOf(facts[at]) === OWNERS.application && isTelling(facts[at]));
  const isJava = (/** @type {number} */ said) => ownerOf(said) !== OWNERS.system && !isGlue(said);
  const outsideJdk = facts.findLastIndex((said) => ownerOf(said) >= OWNERS.library && !isGlue(said));
  const shared = names.lastIndexOf(labels[BLAME.waiter] ?? '');
  const choices = [
    names.lastIndexOf(labels[BLAME.holder] ?? ''),
    own.findLast((at) => at < shared) ?? -1,
    own[0] ?? -1,
    facts.findLastIndex((said) => ownerOf(said) === OWNERS.application),
    outsideJdk,
    facts.findLastIndex(isJava),
  ];
  const head = choices.find((at) => at >= 0) ?? path.length - 1;
  const entered = facts.findIndex((said, at) => at > (outsideJdk >= 0 ? outsideJdk : head) && isJava(said));
  const below = [...own, outsideJdk, entered].filter((at) => at > head).map((at) => frames.label[path[at]]);
  const calls = below.filter((label, at) => label !== below[at - 1]);
  if (calls.length > MOST_CALLS) calls.splice(MOST_CALLS / 2, calls.length - MOST_CALLS + 1, -1);
  return { method: names[head], calls };
}

const holdersOf = memoized((/** @type {Recording} */ recording, /** @type {Int32Array} */ selected) => {
  const { samples: { stack, labels, thread, state, weight, count }, context, settings } = recording;
  /** @type {[Map<number, ReturnType<typeof holderAt>>, Map<string, Holder>]} */
  const [known, holders] = [new Map(), new Map()];
  for (const sample of selected) {
    const [set, place] = [context.labelSets[labels[sample]], stack[sample] * context.labelSets.length + labels[sample]];
    const found = known.get(place) ?? holderAt(recording, stack[sample], set);
    const { method, calls } = found;
    const [pool, waitedFor, waiter] = [method === UNKNOWN_HOLDER ? '' : settings.threadFacts[thread[sample]][0], set[BLAME.waitedFor] ?? '', set[BLAME.waiter]];
    const [key, activity] = [[method, pool, waitedFor].join('\n'), [state[sample], ...calls].join()];
    const holder = holders.get(key) ?? { method, pool, waitedFor, activities: new Map(), waiters: new Map(), first: 0, second: 0, squares: 0 };
    known.set(place, found);
    holders.set(key, holder);
    holder.first += weight[sample];
    holder.second += count[sample];
    holder.squares += weight[sample] ** 2 / Math.max(count[sample], 1);
    if (method !== UNKNOWN_HOLDER) holder.activities.set(activity, (holder.activities.get(activity) ?? 0) + weight[sample]);
    if (waiter !== undefined) holder.waiters.set(waiter, (holder.waiters.get(waiter) ?? 0) + weight[sample]);
  }
  return [...holders.values()].sort((a, b) => b.first - a.first);
});

/**
 * @param {Scene} scene
 * @param {Holder} holder
 */
function holderCell(scene, { method, pool, waitedFor, activities, waiters, first }) {
  const word = (/** @type {string} */ text) => element('small', {}, text);
  const link = (/** @type {string} */ name) => methodLink(scene, scene.labelOf(name), name) || element('span', { class: 'place', title: name }, element('span', {}, name));
  /** @type {(weights: Map<string, number>, kind: string, parts: (key: string) => (Node | string)[]) => HTMLElement[]} */
  const details = (weights, kind, parts) =>
    [...weights].sort((a, b) => b[1] - a[1]).filter(([, weight], at) => at === 0 || (at === 1 && weight >= first * NOTABLE_SHARE))
      .map(([key, weight]) => element('div', { class: `detail ${kind}` }, ...parts(key), word(holdingPart(weight / first))));
  const doing = details(activities, 'activity', (key) => {
    const [state, ...calls] = key.split(',').map(Number);
    const chain = calls.flatMap((label, at) => [word(at > 0 ? ' → ' : ' in '), label < 0 ? '…' : methodLink(scene, label)]);
    return [swatch(scene.palette.states[state]), STATES[state], ...chain];
  });
  const waiting = details(waiters, 'waiter', (name) => [word('keeps '), link(name), word(waitedFor ? ' waiting for ' : ' waiting'), ...(waitedFor ? [link(waitedFor)] : [])]);
  return element('div', {}, element('div', { class: 'tagged' }, link(method), ...(pool ? [word(' on '), pool] : [])), ...doing, ...waiting);
}

/**
 * @param {Scene} scene
 * @returns {Table<Holder>}
 */
export function holdersTable(scene) {
  const isFound = (/** @type {Holder} */ { method, waiters }) => scene.finds(...[method, ...waiters.keys()].map((name) => scene.labelOf(name)));
  const name = { title: 'Holder, what it does meanwhile, and who waits', kind: 'name wide', cell: (/** @type {Holder} */ row) => holderCell(scene, row) };
  const columns = [...shareColumns(scene, 'Share', (/** @type {Holder} */ row) => row), name];
  return { id: 'holders', caption: 'Who kept others waiting', columns, rows: holdersOf(scene.recording, scene.selected).filter(isFound) };
}
