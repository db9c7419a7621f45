// The view of spans: their table, and the latency histogram of one name, with what its selected range holds.

import { button, element } from './dom.js';
import { ANY_LATENCY, bucketStart } from './durations.js';
import { counted, grouped, percent, plusMinus, quantity } from './format.js';
import { LatencyHistogram } from './latency.js';
import { choosingSpans } from './narrowing.js';
import { addInner, countedSpans, describeInnerNames, perSpan } from './span_groups.js';
import { LOST_SPAN } from './span_store.js';
import { spansTable } from './span_table.js';
import { tableOf } from './table.js';
import { memoized } from './tally.js';
/** @import { Latency } from './durations.js' */
/** @import { Recording } from './recording.js' */
/** @import { Scene } from './scene.js' */
/** @import { Group, Inner } from './span_groups.js' */

const [SPAN_ROWS, INNER_LINES] = [50, 2];

const lostSamples = memoized((/** @type {Recording} */ { samples: { span, count } }) => span.reduce((sum, row, sample) => sum + (row === LOST_SPAN ? count[sample] : 0), 0));

/**
 * What ended within the selected spans. A sum does not say that by latency, so for a range only the markers tell.
 * @param {Scene} scene
 * @param {Group} group
 */
function innerLines({ recording: { spans }, latency }, group) {
  const { duration, unfinished } = spans.markers;
  const rows = latency === ANY_LATENCY ? null : group.markers.filter((row) => !unfinished[row] && duration[row] >= latency.least && duration[row] < latency.below);
  const inner = rows?.reduce((sums, row) => addInner(sums, spans, 'markers', row), /** @type {Inner} */ (new Map())) ?? group.inner;
  const lines = describeInnerNames(spans, inner, rows?.length ?? group.durations.count - group.unfinished);
  const from = rows && rows.length < group.durations.within(latency).count ? `, going by ${grouped(rows.length)}` : '';
  const more = lines.length > INNER_LINES ? ` (${INNER_LINES} of ${grouped(lines.length)} names)` : '';
  if (lines.length === 0) return [];
  const items = lines.slice(0, INNER_LINES).map((line) => element('li', { title: line }, line));
  return [element('div', { id: 'inner' }, element('small', {}, `In ${perSpan(spans.names[group.name])}${from}${more}:`), element('ul', {}, ...items))];
}

/**
 * Why the graph may say little of the selected spans.
 * @param {Scene} scene
 */
function samplingCaveats(scene) {
  const { recording, chosen, tally: { whole }, event } = scene;
  const lost = lostSamples(recording);
  const caveats = lost > 0 ? [`${counted(lost, 'sample')} lost their spans.`] : [];
  if (!chosen || chosen.count === 0 || whole.second >= recording.settings.enoughSamples) return caveats;
  if (whole.second === 0) return [`No sample of ${event.name} is in these.`, ...caveats];
  // An error is greatest for a share of one half.
  const error = scene.error({ first: whole.first / 2, second: whole.second / 2, squares: whole.first ** 2 / whole.second / 2 });
  return [`Only ${counted(whole.second, 'sample')}: shares are within ${plusMinus(error)} points.`, ...caveats];
}

/**
 * @param {Scene} scene
 * @param {Group | undefined} group
 */
function describeSelectedSpans(scene, group) {
  if (!group) return [element('p', {}, 'No such span has these labels and times.')];
  const { kind } = scene.recording.spans.names[group.name];
  const { durations, untimed } = group;
  if (!group.isTimed) return [element('p', {}, `${countedSpans(untimed, kind)} came too fast to be timed, and were counted only.`)];
  const isAll = scene.latency === ANY_LATENCY;
  const { count, total } = isAll ? { count: durations.count, total: group.total } : durations.within(scene.latency);
  const which = isAll ? countedSpans(count, kind) : `${grouped(count)} of ${countedSpans(durations.count, kind)} (${percent(count / durations.count)})`;
  const mean = count > 0 ? ` · ${quantity(total / count, 'nanoseconds')} on average` : '';
  const caveats = samplingCaveats(scene).map((text) => element('em', { class: 'tag' }, text));
  const advice = scene.spanName < 0 ? [element('small', {}, ' · The graph has all samples, until you drag a range or click a name.')] : [];
  return [element('p', { id: 'selected-spans' }, element('b', {}, which), mean, ...advice, ...caveats), ...innerLines(scene, group)];
}

export class SpanView {
  histogram = new LatencyHistogram();
  #filter = element('input', { id: 'span-filter', type: 'search', placeholder: 'Filter spans', 'aria-label': 'Filter spans', autocomplete: 'off', spellcheck: 'false' });
  #count = element('small', {});
  #list = element('div', { class: 'span-list' });
  #title = element('h2', {});
  #edges = ['From', 'To'].map((name) => element('input', { id: `latency-${name.toLowerCase()}`, type: 'number', min: '0', step: 'any', 'aria-label': `${name}, in milliseconds of latency` }));
  #slowest = button({ title: 'Select the spans from the 99th percentile on' }, () => this.#selectSlowest(), 'Slowest 1%');
  #typical = button({ title: 'Colour each frame by its time for each span, against that in the spans up to p75' }, () => this.#toggleTypical(), 'Against typical');
  #clear = button({ 'aria-label': 'Clear the latency range', title: 'Select every latency again' }, () => this.#select(ANY_LATENCY), 'Clear');
  #note = element('div', { id: 'span-note', 'aria-live': 'polite' });
  /** @type {{scene: Scene, group: Group | undefined} | null} */
  #shown = null;

  constructor() {
    const [from, to] = this.#edges;
    const range = element('span', { class: 'edges' }, from, 'to', to, 'ms');
    const tools = element('div', { class: 'tools' }, this.#title, range, element('span', { class: 'switches' }, this.#slowest, this.#typical, this.#clear));
    const names = element('div', { class: 'span-names' }, element('div', { class: 'tools' }, this.#filter, this.#count), this.#list);
    this.element = element('section', { id: 'spans', class: 'over-time' }, names, element('div', { class: 'latencies' }, tools, this.histogram.element, this.#note));
    this.#filter.addEventListener('input', () => this.#shown?.scene.update({ names: this.#filter.value }));
    // The other edge stays as it is, since its box has it rounded.
    const typed = (/** @type {HTMLInputElement} */ { valueAsNumber }) => Math.round(Math.max(valueAsNumber || 0, 0) * 1e6);
    from.addEventListener('change', () => this.#select({ least: typed(from), below: this.#shown?.scene.latency.below ?? Infinity }));
    to.addEventListener('change', () => this.#select({ least: this.#shown?.scene.latency.least ?? 0, below: typed(to) || Infinity }));
  }

  /** @param {Latency} latency */
  #select(latency) {
    const { scene, group } = this.#shown ?? {};
    if (scene && group) scene.update(choosingSpans(scene.recording, group.name, latency));
  }

  #selectSlowest() {
    const durations = this.#shown?.group?.durations;
    if (durations) this.#select({ least: bucketStart(durations.percentile(99)), below: Infinity });
  }

  #toggleTypical() {
    this.#shown?.scene.update({ typical: !this.#shown.scene.state.typical });
  }

  /**
   * Until a name is chosen, the histogram is that of the first that matches the filter.
   * @param {Scene} scene
   */
  show(scene) {
    const [{ state, recording, spanName, latency }, before] = [scene, this.#shown?.scene];
    const table = spansTable(scene, state.names);
    const group = spanName >= 0 ? scene.groups.find(({ name }) => name === spanName) : (table.rows.find(({ isTimed }) => isTimed) ?? scene.groups.at(0));
    this.#shown = { scene, group };
    if (this.#filter.value !== state.names) this.#filter.value = state.names;
    if (before?.groups !== scene.groups || before.spanName !== spanName || before.state.names !== state.names || before.state.sort !== state.sort) {
      this.#list.replaceChildren(tableOf(table, SPAN_ROWS, { by: state.sort, choose: (sort) => scene.update({ sort }) }));
      this.#count.textContent = `${table.rows.length < scene.groups.length ? `${grouped(table.rows.length)} of ` : ''}${counted(scene.groups.length, 'name')}`;
    }
    this.#title.textContent = this.#title.title = recording.spans.names[group?.name ?? spanName]?.text ?? '';
    const isTimed = Boolean(group?.isTimed);
    [latency.least, latency.below].forEach((edge, at) => {
      Object.assign(this.#edges[at], { value: edge > 0 && edge < Infinity ? `${Number((edge / 1e6).toPrecision(4))}` : '', disabled: !isTimed });
    });
    [this.#slowest.disabled, this.#typical.disabled, this.#clear.disabled] = [!isTimed, !isTimed || latency === ANY_LATENCY, !group || latency === ANY_LATENCY];
    this.#typical.setAttribute('aria-pressed', String(scene.isAgainstTypical));
    this.#note.replaceChildren(...describeSelectedSpans(scene, group));
    this.histogram.show(scene, group);
  }
}
