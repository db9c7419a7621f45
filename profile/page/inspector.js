// The panel beside the graph that gives a picked sample's stack, and that of the thread which it waited for.

import { methodLink } from './columns.js';
import { button, element } from './dom.js';
import { OWNERS, ownerOf } from './facts.js';
import { BLAME, labelsOf, threadTitle } from './holders.js';
import { describeLabels, describeSample } from './lane_text.js';
import { pickText } from './pick.js';
/** @import { Picked } from './pick.js' */
/** @import { Scene } from './scene.js' */

/**
 * A link that stands for some frames until it is pressed.
 * @param {HTMLElement[]} items
 */
function foldedFrames(items) {
  if (items.length < 2) return items;
  const unfold = () => {
    more.replaceWith(...items);
    items[0].querySelector('button')?.focus();
  };
  const more = element('li', {}, button({ class: 'link' }, unfold, `${items.length} more frames`));
  return [more];
}

/**
 * A stack from its leaf, with the application's frames marked. Below those, only the call that enters the JDK is in sight at first.
 * @param {Scene} scene
 * @param {number} sample
 */
function stackList(scene, sample) {
  const { tree, frames, samples } = scene.recording;
  const [items, owners] = [/** @type {HTMLElement[]} */ ([]), /** @type {number[]} */ ([])];
  for (let node = samples.stack[sample]; node !== 0; node = tree.caller[node]) {
    const [label, line, facts] = [frames.label, frames.line, frames.facts].map((column) => column[tree.frame[node]]);
    const suffix = line > 0 && !/:\d+(_\[.\])?$/.test(scene.labels[label]) ? `:${line}` : '';
    owners.push(ownerOf(facts));
    items.push(element('li', ownerOf(facts) === OWNERS.application ? { class: 'own' } : {}, methodLink(scene, label, scene.labels[label], suffix)));
  }
  const [own, outside] = [owners.indexOf(OWNERS.application), owners.findIndex((owner) => owner >= OWNERS.library)];
  if (own > outside) items.splice(outside + 1, own - outside - 1, ...foldedFrames(items.slice(outside + 1, own)));
  if (outside > 2) items.splice(1, outside - 2, ...foldedFrames(items.slice(1, outside - 1)));
  return element('ol', { class: 'stack' }, ...items);
}

/**
 * @param {Scene} scene
 * @param {Picked} picked
 */
function holderSection(scene, { sample, time, holderSample }) {
  const { recording } = scene;
  const { [BLAME.holder]: method, [BLAME.holderThread]: thread } = labelsOf(recording, sample);
  if (method === undefined && thread === undefined) return [];
  const heading = element('h2', {}, element('small', {}, 'waits for '), thread?.slice(1, -1) ?? 'a thread');
  const inMethod = method === undefined ? [] : [element('p', { class: 'tagged' }, element('small', {}, 'in '), methodLink(scene, scene.labelOf(method)) || method)];
  if (holderSample < 0) {
    const hasStacks = recording.settings.kinds.some(({ kind }) => kind === 'holder' || kind === 'wall');
    const reason = hasStacks ? 'No sample has its stack during this wait.' : 'Record with -e holder for its stack.';
    return [element('section', { id: 'holder' }, heading, ...inMethod, element('p', { class: 'faint' }, reason))];
  }
  const next = labelsOf(recording, holderSample)[BLAME.holderThread];
  const follow = () => scene.update({ pick: pickText(holderSample, time) });
  const onward = next === undefined ? [] : [element('p', {}, 'It waits in turn for ', button({ id: 'follow', class: 'link' }, follow, next.slice(1, -1)))];
  return [element('section', { id: 'holder' }, heading, describeSample(scene, holderSample), ...inMethod, ...onward, stackList(scene, holderSample))];
}

/**
 * @param {Scene} scene
 * @param {Picked} picked
 */
export function inspectorOf(scene, picked) {
  const { recording } = scene;
  const heading = element('h2', {}, threadTitle(recording, recording.samples.thread[picked.sample]));
  const close = button({ id: 'unpick', class: 'link', title: 'Close (Esc)' }, () => scene.update({ pick: '' }), 'Close');
  const own = element('section', { id: 'picked' }, heading, describeSample(scene, picked.sample), ...describeLabels(scene, picked.sample), stackList(scene, picked.sample));
  return [close, own, ...holderSection(scene, picked)];
}
