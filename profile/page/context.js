// The labels, markers and counters of a recording, from those of its parts. `context.rs` describes how they are stored.

/**
 * @typedef {Record<string, string | undefined>} LabelSet
 * @typedef {{name: string, description: string, fields: {name: string, unit: string | null}[]}} Schema
 * @typedef {{name: string, description: string, unit: string, is_cumulative: boolean, process: number}} CounterSpec
 *
 * @typedef {object} StoredContext
 * @property {{labels?: number[]}} attributes
 * @property {LabelSet[]} label_sets
 * @property {Schema[]} schemas
 * @property {[number, string, number | null, number, number, number, (number | string)[]][]} markers
 * @property {CounterSpec[]} counters
 * @property {[number, number, number][]} readings
 *
 * @typedef {object} Marker
 * @property {string} name
 * @property {number} thread Its entry, or -1 for the process.
 * @property {number} start
 * @property {number} duration
 * @property {LabelSet} labels
 * @property {(number | string)[]} values
 *
 * @typedef {Schema & {markers: Marker[]}} MarkerKind Its markers are in order of their starts.
 * @typedef {CounterSpec & {readings: [number, number][]}} Counter Times and values, in order of time.
 * @typedef {{labelSets: LabelSet[], markerKinds: MarkerKind[], counters: Counter[]}} Context Label set 0 is empty.
 */

/**
 * @template {object} Spec
 * @template More
 * @param {Map<string, Spec & More>} known
 * @param {Spec} spec
 * @param {More} more
 */
function sharedEntry(known, spec, more) {
  const key = JSON.stringify(spec);
  const entry = known.get(key) ?? { ...spec, ...more };
  known.set(key, entry);
  return entry;
}

/**
 * The parts' label sets follow one another.
 * @param {{stored: StoredContext | undefined, threadOf: (thread: number) => number}[]} parts
 * @returns {Context}
 */
export function joinContexts(parts) {
  /** @type {LabelSet[]} */
  const labelSets = [{}];
  /** @type {[Map<string, MarkerKind>, Map<string, Counter>]} */
  const [kinds, counters] = [new Map(), new Map()];
  for (const { stored, threadOf } of parts) {
    if (!stored) continue;
    for (const set of stored.label_sets) labelSets.push(set);
    const kindOf = stored.schemas.map((schema) => sharedEntry(kinds, schema, { markers: /** @type {Marker[]} */ ([]) }));
    for (const [schema, name, thread, start, duration, labels, values] of stored.markers) {
      const marker = { name, thread: thread === null ? -1 : threadOf(thread), start, duration, labels: stored.label_sets[labels - 1] ?? labelSets[0], values };
      kindOf[schema].markers.push(marker);
    }
    const counterOf = stored.counters.map((counter) => sharedEntry(counters, counter, { readings: /** @type {Counter['readings']} */ ([]) }));
    for (const [counter, time, value] of stored.readings) counterOf[counter].readings.push([time, value]);
  }
  for (const { markers } of kinds.values()) markers.sort((a, b) => a.start - b.start);
  for (const { readings } of counters.values()) readings.sort((a, b) => a[0] - b[0]);
  return { labelSets, markerKinds: [...kinds.values()], counters: [...counters.values()] };
}
