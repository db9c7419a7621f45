// The header: what was profiled, and how far the profile can be trusted.

import { button, byId, element } from './dom.js';
import { counted, quantity } from './format.js';
import { BLAME, deadlocksOf, labelsOf, threadTitle } from './holders.js';
import { pickText } from './pick.js';
import { siteAt } from './sites.js';
/** @import { EventNotes } from './recording.js' */
/** @import { Scene } from './scene.js' */

/** @type {EventNotes['retained'] | undefined} */
let shownPaths;

/** @param {Scene} scene */
function describeEvent({ recording: { origin, samples, settings }, event, kind, state }) {
  let count = 0;
  for (let sample = 0; sample < samples.event.length; sample++) {
    if (samples.event[sample] === state.event) count += samples.count[sample];
  }
  const started = new Date(origin.start / 1e6).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });
  const interval = quantity(event.interval, event.unit);
  const pace = kind?.kind === 'call' ? `, one call in ${interval}` : kind?.trigger === 'threshold' ? '' : ` every ${interval}`;
  const parts = [
    (kind?.title ?? event.name) + (event.interval > 1 ? pace : ''),
    origin.duration > 0 && quantity(origin.duration, 'nanoseconds'),
    counted(count, 'sample'),
    ...settings.subjects,
    origin.start > 0 && started,
  ];
  return parts.filter(Boolean).join(' · ');
}

/** @type {(subject: string, label: string, facts: string[]) => HTMLElement} */
function factList(subject, label, facts) {
  const attributes = { class: 'facts', 'aria-label': label, title: 'Of the whole recording, whatever is selected' };
  return element('ul', attributes, ...[element('b', {}, subject), ...facts].map((fact) => element('li', {}, fact)));
}

/**
 * @param {EventNotes | undefined} notes
 * @param {string} subject
 */
function trustOf(notes, subject) {
  if (!notes) return [];
  return [factList(subject, 'Trust summary', notes.facts), ...notes.notes.map((note) => element('p', { class: 'faint' }, note))];
}

/**
 * A cycle of waits. Each leads to its lane and its stack.
 * @param {Scene} scene
 * @param {number[]} cycle A sample of each thread.
 */
function describeDeadlock({ recording, labels, update, hasTimes }, cycle) {
  const { event, thread, stack, state, time } = recording.samples;
  const waits = cycle.map((sample) => {
    const name = threadTitle(recording, thread[sample]);
    const show = () => update({ view: 'lanes', event: event[sample], states: '', zoom: '', pick: pickText(sample, time[sample]) });
    const holder = labelsOf(recording, sample)[BLAME.holderThread]?.slice(1, -1) ?? 'another thread';
    const method = labels[siteAt(recording, stack[sample], state[sample]).method];
    return element('li', {}, hasTimes ? button({ class: 'link', title: 'Show its lane and its stack' }, show, name) : name, ` waits in ${method} for ${holder}`);
  });
  return element('div', { class: 'deadlock', role: 'alert' }, element('b', {}, 'Deadlock'), element('ul', {}, ...waits));
}

/** @param {Scene} scene */
export function describeDeadlocks(scene) {
  return deadlocksOf(scene.recording).map((cycle) => describeDeadlock(scene, cycle));
}

/**
 * The resident size in a line, which opens to the table of its areas.
 * @param {Scene} scene
 */
function showMemory({ recording: { settings: { memory } } }) {
  const details = byId('memory', HTMLDetailsElement);
  if (!memory || !details.hidden) return;
  /** @type {(tag: 'th' | 'td', cells: string[]) => HTMLElement} */
  const row = (tag, cells) => element('tr', {}, ...cells.map((cell) => element(tag, {}, cell)));
  details.append(
    element('summary', { title: 'Of the whole recording, whatever is selected' }, element('b', {}, 'Memory'), ` ${memory.facts.join(' · ')}. ${memory.verdict}`),
    element('table', { 'aria-label': 'Resident size by area' }, row('th', ['Resident', 'Start', 'End', 'Change']), ...memory.rows.map((cells) => row('td', cells))),
  );
  details.hidden = false;
}

/**
 * The paths from GC roots. They are made once for each event, so that they stay folded or scrolled as the reader left them.
 * @param {EventNotes['retained']} paths
 */
function showRetained(paths) {
  if (paths === shownPaths) return;
  shownPaths = paths;
  const rows = paths.map(({ figures, steps, objects }) => {
    const path = steps.flatMap(([short, title], at) => [at > 0 ? ' → ' : '', element('span', { title }, short)]);
    const last = element('td', {}, ...path, element('div', { class: 'faint' }, objects));
    return element('tr', {}, ...figures.map((text) => element('td', {}, text)), last);
  });
  const headings = element('tr', {}, ...['Growth', 'Bytes', 'Age', 'Held by'].map((text) => element('th', { scope: 'col' }, text)));
  const summary = element('summary', { title: 'Of the whole recording, whatever is selected' }, 'Paths from GC roots, the fastest-growing first');
  const table = element('div', { tabindex: '0' }, element('table', {}, headings, ...rows));
  byId('retained', HTMLElement).replaceChildren(...(rows.length > 0 ? [element('details', { open: '' }, summary, table)] : []));
}

/** @param {Scene} scene */
export function showHeader(scene) {
  const { settings, origin } = scene.recording;
  const { comparison } = scene;
  const notes = settings.events[scene.state.event];
  byId('title', HTMLElement).textContent = settings.title;
  // A finding of a deadlock lists its threads itself.
  const isFound = settings.diagnosis?.findings.some(({ cause }) => cause === 'deadlock');
  byId('deadlocks', HTMLElement).replaceChildren(...(isFound ? [] : describeDeadlocks(scene)));
  showMemory(scene);
  showRetained(notes?.retained ?? []);
  const subject = byId('subject', HTMLElement);
  const trust = byId('trust', HTMLElement);
  let warnings = notes?.warnings ?? [];
  if (comparison) {
    const { titles } = comparison;
    subject.textContent = settings.subjects.join(' · ');
    trust.replaceChildren(...titles.flatMap((title, side) => trustOf(settings.events[side], comparison.sideBySide ? title : `${scene.sideNames[side]}: ${title}`)));
    const ofSides = titles.flatMap((title, side) => settings.events[side].warnings.map((text) => `${title}: ${text}`));
    // Two samplers are compared on a part of their samples, to which the sides' own warnings do not apply.
    warnings = comparison.sideBySide ? comparison.warnings : [...comparison.warnings, ...ofSides];
  } else {
    subject.textContent = describeEvent(scene);
    subject.title = origin.command;
    trust.replaceChildren(...trustOf(notes, 'Trust'), ...(settings.jvm?.facts.length ? [factList('JVM', 'What held the JVM up', settings.jvm.facts)] : []));
    warnings = [...(settings.jvm?.warnings ?? []), ...warnings];
  }
  // Under findings the summary has less room, and a warning must not be what is scrolled out of sight.
  trust[settings.diagnosis?.findings.length ? 'prepend' : 'append'](...warnings.map((text) => element('p', { class: 'warning' }, text)));
}
