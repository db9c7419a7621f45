// Joins the parts of a stored profile into one.

import { joinContexts } from './context.js';
import { joinSpans } from './span_store.js';
import { treeOf } from './tree.js';
/** @import { Context } from './context.js' */
/** @import { Header, Part, Samples } from './recording.js' */
/** @import { Spans } from './span_store.js' */

/**
 * Distinct values, numbered in the order in which they were first seen.
 * @template T
 */
class Distinct {
  /** @type {T[]} */
  values = [];
  /** @type {Map<string, number>} */
  #numbers = new Map();

  /** @param {T} value */
  number(value) {
    const key = JSON.stringify(value);
    if (!this.#numbers.has(key)) this.#numbers.set(key, this.values.push(value) - 1);
    return this.#numbers.get(key) ?? 0;
  }
}

/**
 * The header of the whole, and for each part the new numbers of its frames and threads.
 * @param {Header[]} headers
 */
function joinHeaders(headers) {
  const labels = [...new Set(headers.flatMap(({ page }) => page.labels))].sort();
  const ranks = new Map(labels.map((label, rank) => [label, rank]));
  /** @type {Distinct<Header['functions'][0]>} */
  const functions = new Distinct();
  /** @type {Distinct<Header['frames'][0]>} */
  const frames = new Distinct();
  /** @type {Distinct<Header['threads'][0]>} */
  const threads = new Distinct();
  /** @type {number[][]} */
  const [frameLabels, frameFacts, threadLabels] = [[], [], []];
  /** @type {Header['page']['threadFacts']} */
  const threadFacts = [];
  const renumberings = headers.map(({ page, ...part }) => {
    const labelOf = page.labels.map((label) => ranks.get(label) ?? 0);
    const functionOf = part.functions.map((stored) => functions.number(stored));
    const frameOf = part.frames.map(([owner, ...place], frame) => {
      const number = frames.number([functionOf[owner], ...place]);
      frameLabels[number] = labelOf[page.frameLabels[frame]];
      frameFacts[number] = page.frameFacts[frame];
      return number;
    });
    const threadOf = part.threads.map((stored, thread) => {
      const number = threads.number(stored);
      threadLabels[number] = labelOf[page.threadLabels[thread]];
      threadFacts[number] = page.threadFacts[thread];
      return number;
    });
    return { frameOf, threadOf };
  });
  headers[0].page.diagnosis?.findings.forEach((finding, at) => {
    finding.names = [...new Set(headers.flatMap(({ page }) => page.diagnosis?.findings[at].names ?? []))];
  });
  /** @type {Header} */
  const header = {
    ...headers[0],
    functions: functions.values,
    frames: frames.values,
    threads: threads.values,
    nodes: headers.reduce((sum, { nodes }) => sum + nodes, 0),
    samples: headers.reduce((sum, { samples }) => sum + samples, 0),
    page: { ...headers[0].page, labels, frameLabels, frameFacts, threadLabels, threadFacts },
  };
  return { header, renumberings };
}

/**
 * The parts' trees stand side by side under one root. Views merge nodes by name, so nothing shows of that.
 * @param {Part[]} parts
 * @returns {Omit<Part, 'spans'> & {threadsOf: number[][]}} With the new numbers of each part's threads.
 */
function joinSamples(parts) {
  if (parts.length === 1) return { ...parts[0], threadsOf: [[...parts[0].header.threads.keys()]] };
  const { header, renumberings } = joinHeaders(parts.map((part) => part.header));
  const [caller, frame] = [0, 1].map(() => new Int32Array(header.nodes + 1));
  const [event, thread, stack, state, labels] = [0, 1, 2, 3, 4].map(() => new Int32Array(header.samples));
  const [time, weight, count, size] = [0, 1, 2, 3].map(() => new Float64Array(header.samples));
  /** @type {Samples} */
  const samples = { event, thread, stack, time, weight, count, size, state, labels, span: new Int32Array(0) };
  let [nodesBefore, samplesBefore, setsBefore] = [0, 0, 0];
  parts.forEach((part, index) => {
    const { frameOf, threadOf } = renumberings[index];
    /** @param {number} node */
    const moved = (node) => (node === 0 ? 0 : node + nodesBefore);
    for (let node = 1; node <= part.header.nodes; node++) {
      caller[moved(node)] = moved(part.tree.caller[node]);
      frame[moved(node)] = frameOf[part.tree.frame[node]];
    }
    for (const column of /** @type {const} */ (['event', 'time', 'weight', 'count', 'size', 'state'])) {
      samples[column].set(part.samples[column], samplesBefore);
    }
    for (let sample = 0, own = part.samples; sample < part.header.samples; sample++) {
      thread[samplesBefore + sample] = threadOf[own.thread[sample]];
      stack[samplesBefore + sample] = moved(own.stack[sample]);
      labels[samplesBefore + sample] = own.labels[sample] === 0 ? 0 : own.labels[sample] + setsBefore;
    }
    setsBefore += part.header.context?.label_sets.length ?? 0;
    nodesBefore += part.header.nodes;
    samplesBefore += part.header.samples;
  });
  return { header, tree: treeOf(caller, frame), samples, threadsOf: renumberings.map(({ threadOf }) => threadOf) };
}

/**
 * @param {Part[]} parts
 * @returns {Omit<Part, 'spans'> & {context: Context, spans: Spans}}
 */
export function joinParts(parts) {
  const { header, tree, samples, threadsOf } = joinSamples(parts);
  const described = parts.map(({ header: { context, samples: length }, spans }, index) => {
    const threadOf = (/** @type {number} */ thread) => threadsOf[index][thread];
    return { stored: context, sets: context?.label_sets.length ?? 0, samples: length, spans, threadOf };
  });
  const { spans, ofSamples } = joinSpans(described);
  return { header, tree, samples: { ...samples, span: ofSamples }, context: joinContexts(described), spans };
}
