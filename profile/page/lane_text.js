// What is at a place in the lanes, in words.

import { element, swatch } from './dom.js';
import { OWNERS, ownerOf } from './facts.js';
import { counted, grouped, percent, quantity } from './format.js';
import { BLAME, labelsOf, threadTitle } from './holders.js';
import { timeAt } from './lane_paint.js';
import { JVM_ROW } from './lane_rows.js';
import { describeSpan, enclosingLines, labelLines, spanRowAt } from './span_lanes.js';
import { distanceTo, spanAt } from './strip.js';
import { moment } from './time_axis.js';
import { describeMarker, describeValue, markerTracksOf, pauseTracksOf, valueIn } from './tracks.js';
/** @import { Sheet } from './lane_paint.js' */
/** @import { Row } from './lane_rows.js' */
/** @import { Scene } from './scene.js' */
/** @import { Layers, Span, Strip } from './strip.js' */
/** @import { MarkerTrack } from './tracks.js' */

/** After the leaf, a tooltip has this many frames that the application's innermost one called, and this many from that one on. */
const [CALLED_FRAMES, OWN_FRAMES] = [2, 4];
/** What is thinner than a pixel can be pointed at from this many pixels away. */
const REACH = 3;

/** @type {(...parts: (Node | string)[]) => HTMLElement} */
const paragraph = (...parts) => element('p', {}, ...parts);

/** @type {(sheet: Sheet, x: number, pixels: number) => Span} */
const around = (sheet, x, pixels) => ({ start: timeAt(sheet, x - pixels), end: timeAt(sheet, x + pixels) });

/**
 * The sample that is drawn at a place in a thread's lane, or -1. Where a column has several states, the height tells which.
 * @param {Sheet} sheet
 * @param {Strip} strip
 * @param {Layers} layers
 * @param {number} x
 * @param {number} rise How far up the lane, from 0 to 1.
 */
export function sampleAt(sheet, strip, layers, x, rise) {
  const [{ recording: { samples }, filter }, { intervals }] = [sheet.scene, strip];
  const states = intervals.state ?? samples.state;
  const [column, time] = [Math.floor(x - sheet.gutter), timeAt(sheet, x)];
  const isShown = (/** @type {number} */ state) => ((filter.states >> state) & 1) === 1;
  const here = layers.filter(({ heights }) => heights[column] > 0);
  const shown = here.filter(({ state }) => isShown(state));
  let below = rise * here.reduce((sum, { heights }) => sum + heights[column], 0);
  const wanted = (shown.find(({ heights }) => (below -= heights[column]) <= 0) ?? shown.at(-1))?.state;
  const near = strip.within(around(sheet, x, REACH));
  const choices = [near.filter((sample) => states[sample] === wanted), near.filter((sample) => isShown(states[sample])), near];
  const distance = (/** @type {number} */ sample) => distanceTo(spanAt(intervals, sample), time);
  return choices.find(({ length }) => length > 0)?.reduce((best, sample) => (distance(sample) <= distance(best) ? sample : best)) ?? -1;
}

/**
 * The span that is drawn at a place in a row, or -1.
 * @param {Sheet} sheet
 * @param {Row} row
 * @param {{x: number, rise: number}} place
 */
export function spanInRow(sheet, { levels }, { x, rise }) {
  return levels && x >= sheet.gutter ? spanRowAt(sheet.scene, levels, rise, around(sheet, x, REACH)) : -1;
}

/**
 * A sample's state, amount and time.
 * @param {Scene} scene
 * @param {number} sample
 */
export function describeSample(scene, sample) {
  const { recording, palette } = scene;
  const { event, state, time, weight, count, size } = recording.samples;
  const [{ unit, name }, kind] = [recording.events[event[sample]], recording.settings.kinds[event[sample]]];
  const amount = kind.trigger === 'threshold' && count[sample] === 1 && size[sample] > 0 ? size[sample] : weight[sample];
  const parts = [`at ${moment(time[sample], 1e6)}`, `${quantity(amount, unit)} ${kind.kind === 'wall' ? `in ${counted(count[sample], `${name} sample`)}` : kind.total}`];
  return paragraph(swatch(palette.states[state[sample]]), element('b', {}, scene.stateName(state[sample], event[sample])), ` ${parts.join(' · ')}`);
}

/**
 * What a sample's labels say, other than who its holder is, and which spans it is in.
 * @param {Scene} scene
 * @param {number} sample
 */
export function describeLabels({ recording }, sample) {
  const labels = labelsOf(recording, sample);
  const { [BLAME.waiter]: waiter, [BLAME.waitedFor]: waitedFor } = labels;
  return [
    ...(labels[BLAME.deadlock] === undefined ? [] : [element('p', { class: 'more' }, 'In a deadlock')]),
    ...(waiter ? [paragraph(`Keeps ${waiter} waiting${waitedFor ? ` for ${waitedFor}` : ''}`)] : []),
    ...enclosingLines(recording, recording.samples.span[sample] ?? -1, recording.samples.thread[sample]),
    ...labelLines(labels),
  ];
}

/**
 * @param {Scene} scene
 * @param {number} sample
 */
function topFrames({ recording: { tree, frames, samples }, labels }, sample) {
  /** @type {number[]} */
  const path = [];
  for (let node = samples.stack[sample]; node !== 0; node = tree.caller[node]) path.push(tree.frame[node]);
  const owners = path.map((frame) => ownerOf(frames.facts[frame]));
  const nearest = owners.indexOf(owners.reduce((a, b) => Math.max(a, b), 0));
  // One frame is not worth leaving out.
  const first = nearest > CALLED_FRAMES + 2 ? nearest - CALLED_FRAMES : 1;
  const line = (/** @type {number} */ at) => element('p', { class: owners[at] === OWNERS.application ? 'frame' : 'frame faint' }, labels[frames.label[path[at]]]);
  return [line(0), ...(first > 1 ? [element('p', { class: 'frame faint' }, '…')] : []), ...[...path.keys()].slice(first, nearest + OWN_FRAMES).map(line)];
}

/**
 * A weight for each nanosecond, as the event's rate is put.
 * @param {Scene} scene
 * @param {number} rate
 */
export function describeHeight({ event, kind }, rate) {
  if (event.unit !== 'nanoseconds') return `${quantity(rate * 1e9, event.unit)}/s`;
  return `${rate < 10 ? rate.toFixed(2) : grouped(rate)} ${kind?.rate === 'cores' ? 'cores' : kind?.hasStates ? 'threads' : kind?.kind === 'trace' ? 'slow calls' : 'threads waiting'}`;
}

/**
 * The longest marker of a track in a span, if it has one there.
 * @param {Scene} scene
 * @param {MarkerTrack} track
 * @param {Span} span
 * @param {number} [thread] Only this one's.
 */
export function markerLines({ recording, palette }, { kind, markers, strip, state }, span, thread) {
  const near = strip.within(span).map((at) => markers[at]).filter((marker) => thread === undefined || recording.firstEntries[marker.thread] === thread);
  if (near.length === 0) return [];
  const marker = near.reduce((longest, other) => (other.duration > longest.duration ? other : longest));
  const title = marker.name && marker.name !== kind.name ? `${kind.name}: ${marker.name}` : kind.name;
  const [amount, ...details] = describeMarker(kind, marker);
  return [
    paragraph(swatch(palette.states[state] ?? palette.inks.accent), element('b', {}, title), ` at ${moment(marker.start, 1e6)} · ${amount}`),
    ...(marker.thread >= 0 && thread === undefined ? [paragraph(`on ${threadTitle(recording, marker.thread)}`)] : []),
    ...details.map((text) => paragraph(text)),
    ...(near.length > 1 ? [element('p', { class: 'faint' }, `The longest of ${near.length} here`)] : []),
  ];
}

/**
 * The tooltip of a row's name.
 * @param {Scene} scene
 * @param {Row} row
 */
export function describeRow({ recording, state, kind }, { name, figure, lane, choice, markers, counter }) {
  const about = markers?.kind.description ?? counter?.curve.counter.description;
  if (about !== undefined) return [element('b', {}, name), paragraph(about), paragraph(markers ? `${figure} in all` : `The track's top is at ${figure.slice(2)}`)];
  if (!choice) return [];
  const amount = figure && !(lane && lane.event !== state.event) ? [paragraph(`${figure} ${kind?.kind === 'wall' ? 'not idle' : kind?.total}`)] : [];
  const advice = choice === state.thread ? 'Click to select all threads again' : 'Click to select it';
  return [element('b', {}, lane ? threadTitle(recording, lane.entry) : name), ...amount, element('p', { class: 'faint' }, advice)];
}

/**
 * The tooltip of a place in a row.
 * @param {Sheet} sheet
 * @param {Row} row
 * @param {{x: number, rise: number}} place
 * @param {Layers} layers
 * @param {number} sample Or -1.
 */
export function describePlace(sheet, row, place, layers, sample) {
  const [{ key, name, lane, pool, markers, counter }, { x }, pointed] = [row, place, spanInRow(sheet, row, place)];
  if (pointed >= 0) return describeSpan(sheet.scene, pointed);
  const { scene, span, columns, gutter } = sheet;
  const { recording, palette } = scene;
  const [near, column] = [around(sheet, x, REACH), Math.floor(x - gutter)];
  const heading = (/** @type {string} */ title) => paragraph(element('b', {}, title), ` at ${moment(timeAt(sheet, x), (span.end - span.start) / columns)}`);
  const here = layers.filter(({ heights }) => heights[column] > 0).sort((a, b) => b.heights[column] - a.heights[column]);
  if (markers) return markerLines(scene, markers, near);
  if (key === JVM_ROW) return pauseTracksOf(recording).reverse().flatMap((track) => markerLines(scene, track, near));
  if (pool) return [heading(name), ...here.map(({ state, heights }) => paragraph(swatch(palette.states[state]), `${scene.stateName(state)}: ${describeHeight(scene, heights[column])}`))];
  if (counter) {
    const lines = [counter.curve, counter.limit, ...counter.others].flatMap((curve) => {
      const value = curve ? valueIn(curve, around(sheet, x, 0.5), curve === counter.limit) : NaN;
      return curve && value >= 0 ? [paragraph(`${curve.counter.name}: ${describeValue(curve, value)}`)] : [];
    });
    return [heading(name), ...lines];
  }
  if (!lane) return [];
  const own = markerTracksOf(recording).filter(({ ofThreads }) => ofThreads.has(lane.thread)).flatMap((track) => markerLines(scene, track, near, lane.thread));
  if (sample < 0) return [heading(threadTitle(recording, lane.entry)), element('p', { class: 'faint' }, 'No sample'), ...own];
  const { [BLAME.holder]: method, [BLAME.holderThread]: thread } = labelsOf(recording, sample);
  const holder = [thread?.slice(1, -1), method && `in ${method}`].filter(Boolean).join(' ');
  const sum = here.reduce((total, { heights }) => total + heights[column], 0);
  const mix = here.map(({ state, heights }) => `${scene.stateName(state)} ${percent(heights[column] / sum)}`).join(', ');
  return [
    element('b', {}, threadTitle(recording, recording.samples.thread[sample])),
    describeSample(scene, sample),
    ...(holder ? [paragraph('Waits for ', element('b', {}, holder))] : []),
    ...describeLabels(scene, sample),
    ...topFrames(scene, sample),
    ...own,
    ...(lane.holding?.within(near).length ? [paragraph('Other threads wait for it here')] : []),
    ...(here.length > 1 ? [element('p', { class: 'faint' }, `In this pixel: ${mix}`)] : []),
    element('p', { class: 'faint' }, holder ? 'Click to go to the holder' : 'Click for the whole stack'),
  ];
}
