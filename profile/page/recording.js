// Decodes the profile that the page holds. `stored.rs` describes the bytes and `presentation.rs` the settings.

import { joinParts } from './join.js';
import { sortSamples } from './order.js';
import { namePlaceholders } from './placeholders.js';
import { readSpans } from './span_store.js';
import { splitByThread, treeOf } from './tree.js';
/** @import { Context, StoredContext } from './context.js' */
/** @import { PartSpans, Spans, StoredSpans } from './span_store.js' */
/** @import { Tree } from './tree.js' */

/** Thread states, in the order of their stored numbers. */
export const STATES = ['running', 'lock', 'io', 'sleep', 'wait', 'idle', 'runnable', 'gc', 'safepoint'];
export const [RUNNING, IDLE] = [0, 5];
/** For each state, the one that covers it, as `ThreadState::broader` has it. */
export const BROADER = STATES.map((name) => STATES.indexOf({ runnable: 'running', gc: 'wait', safepoint: 'wait' }[name] ?? name));
/** The order in which they are listed, and stacked from the bottom. */
export const STACKING = ['running', 'runnable', 'lock', 'gc', 'safepoint', 'io', 'sleep', 'wait', 'idle'].map((name) => STATES.indexOf(name));
/** What the views of time have in place of the state of a sample that is not in the selected spans and labels. */
export const UNSELECTED = STATES.length;
/** Kinds of frame. Those of Java methods come first. */
export const [LAST_JAVA_KIND, NATIVE_KIND, KERNEL_KIND, CLASS_KIND, PSEUDO_KIND] = [4, 6, 7, 8, 9];

/**
 * @typedef {object} Origin
 * @property {string} command
 * @property {number} start
 * @property {number} duration
 *
 * @typedef {object} SampledEvent
 * @property {string} name
 * @property {'nanoseconds' | 'bytes' | 'count'} unit
 * @property {number} interval
 * @property {{resolution?: number}} coverage With the span over which the agent added samples up, if it did.
 *
 * @typedef {object} EventSpec A row of the table of event kinds, in `model/event_kind.rs`.
 * @property {string} kind
 * @property {'signal' | 'poll' | 'callback' | 'threshold'} trigger
 * @property {boolean} hasStates
 * @property {boolean} isSnapshot
 * @property {boolean} showsWeights
 * @property {string} unit
 * @property {string | null} title What to call it, in place of the event's name.
 * @property {string} total
 * @property {'cores' | 'threads' | 'per_second' | null} rate
 * @property {string | null} whenEmpty
 * @property {ReportTable[]} tables
 *
 * @typedef {string | Record<string, string>} ReportTable Its name, alone or as the key of its heading.
 *
 * @typedef {object} EventNotes
 * @property {string[]} facts
 * @property {string[]} warnings
 * @property {string[]} notes
 * @property {boolean} hideIdle
 * @property {boolean} mostlyIdle Whether the process used so little processor time that this event says little.
 * @property {number | null} recorded For how many nanoseconds, if not for the whole duration.
 * @property {[string, boolean][]} split Each consumer's name, and whether it is shown when it has no samples.
 * @property {{figures: string[], steps: [string, string][], objects: string}[]} retained The paths from GC roots, in words.
 *
 * @typedef {{base: number, new: number, change: number, error: number, significant: boolean}} Shift In percent.
 * @typedef {{name: string, own: Shift, total: Shift}} Change
 *
 * @typedef {object} Comparison
 * @property {boolean} sideBySide
 * @property {[string, string]} titles
 * @property {string} summary
 * @property {string[]} warnings
 * @property {Change[]} changes The methods that changed beyond noise, causes before the callers that they drag along.
 * @property {[string, number, number][]} errors For every method, those of its changes of self and of total.
 *
 * @typedef {{kind: 'graph', event: number, states: string[], label: [string, string] | null} | {kind: 'spans', name: string} | {kind: 'timeline'} | {kind: 'memory'}} Proof
 *
 * @typedef {object} Finding
 * @property {string} cause
 * @property {string | null} method
 * @property {number} percent
 * @property {number | null} error In points.
 * @property {string} text
 * @property {string} next
 * @property {{frame: string, isMethod: boolean, isOwn: boolean}[]} stack From the root, with lines. The application's frames are its own.
 * @property {string[]} names The method's frames, as `labels` spells them.
 * @property {Proof} proof
 *
 * @typedef {object} Diagnosis
 * @property {Finding[]} findings The most costly first.
 * @property {string[]} checked
 * @property {[string[], string][]} unchecked Causes, and the reason that they share.
 * @property {string[]} notes
 *
 * @typedef {object} Settings
 * @property {string} title
 * @property {string[]} subjects
 * @property {string[]} labels Frame names, sorted.
 * @property {number[]} frameLabels
 * @property {number[]} threadLabels
 * @property {number[]} frameFacts
 * @property {[string, number][]} threadFacts Each thread's pool and consumer.
 * @property {boolean} reverse
 * @property {boolean} icicle
 * @property {boolean} opensTree
 * @property {boolean} classic Whether it opens as async-profiler's page does: on the graph, with numbers of samples.
 * @property {number} minWidth
 * @property {boolean} perThread
 * @property {boolean} total
 * @property {number} enoughSamples With fewer, an event cannot rank methods.
 * @property {number} minTotal Under this percentage, a method or a site is no reason to lead a table.
 * @property {number} slowPercentile Spans are slow from this one on.
 * @property {EventSpec[]} kinds For each event.
 * @property {EventNotes[]} events
 * @property {{facts: string[], warnings: string[]} | null} jvm What held it up.
 * @property {{facts: string[], verdict: string, rows: string[][]} | null} memory The resident size. A row is an area's name, start, end and change.
 * @property {Comparison | null} comparison
 * @property {Diagnosis | null} diagnosis
 *
 * @typedef {object} Header
 * @property {Origin} origin
 * @property {SampledEvent[]} events
 * @property {[string, number, number, boolean][]} threads
 * @property {[string, string, string, string, number][]} functions
 * @property {[number, number, number, number][]} frames
 * @property {number} nodes
 * @property {number} samples
 * @property {StoredContext} [context]
 * @property {StoredSpans} [spans]
 * @property {Settings} page
 *
 * @typedef {object} Frames The stored frames, and then one for each thread.
 * @property {Int32Array} label
 * @property {Uint8Array} kind
 * @property {Uint32Array} line
 * @property {Uint16Array} facts See `facts.js`.
 * @property {Uint8Array} isCode 0 for a leaf that describes the sample: a class, or `[pinned]`.
 * @property {string[]} file
 *
 * @typedef {object} Samples
 * @property {Int32Array} event
 * @property {Int32Array} thread
 * @property {Int32Array} stack
 * @property {Float64Array} time
 * @property {Float64Array} weight
 * @property {Float64Array} count
 * @property {Float64Array} size
 * @property {Int32Array} state
 * @property {Int32Array} labels
 * @property {Int32Array} span See `span_store.js`.
 *
 * @typedef {{header: Header, tree: Tree, samples: Samples, spans: PartSpans | null}} Part
 *
 * @typedef {object} Recording
 * @property {Origin} origin
 * @property {SampledEvent[]} events
 * @property {string[]} threadNames A thread that was renamed has an entry for each name.
 * @property {number[]} threadIds For each entry, the kernel's id or else Java's. They mostly follow the order of birth.
 * @property {boolean[]} isVirtual For each entry.
 * @property {number[]} firstEntries For each entry, the first one of the same thread.
 * @property {Settings} settings
 * @property {Frames} frames
 * @property {Tree} tree
 * @property {Samples} samples In order of event, thread and time.
 * @property {Int32Array} starts Where each thread's start, for one event after another. See `order.js`.
 * @property {Context} context
 * @property {Spans} spans
 * @property {number} span The nanoseconds that the samples' times cover, or without samples the markers and counters; 0 if they have no times.
 */

/** Reads LEB128 numbers. */
export class Numbers {
  at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  next() {
    let byte = this.bytes[this.at++];
    let value = byte & 127;
    for (let scale = 128; byte > 127; scale *= 128) {
      byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
    }
    return value;
  }

  /**
   * @template {Int32Array | Float64Array} T
   * @param {T} column
   */
  fill(column) {
    for (let row = 0; row < column.length; row++) column[row] = this.next();
    return column;
  }
}

/** @param {string} base64 */
function bytesOf(base64) {
  const { fromBase64 } = /** @type {{fromBase64?: (text: string) => Uint8Array<ArrayBuffer>}} */ (Uint8Array);
  if (fromBase64) return fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

/** @param {Uint8Array<ArrayBuffer>} compressed */
async function inflate(compressed) {
  const stream = new DecompressionStream('deflate');
  const writer = stream.writable.getWriter();
  const [bytes] = await Promise.all([new Response(stream.readable).arrayBuffer(), writer.write(compressed), writer.close()]);
  return new Uint8Array(bytes);
}

/**
 * @param {Numbers} numbers
 * @param {Header} header
 */
function readTree(numbers, { nodes, frames }) {
  const caller = new Int32Array(nodes + 1);
  for (let node = 1; node <= nodes; node++) {
    let above = node - 1;
    for (let climb = numbers.next(); climb > 0; climb--) above = caller[above];
    caller[node] = above;
  }
  const frame = new Int32Array(nodes + 1);
  const lastCallee = new Int32Array(frames.length);
  for (let node = 1; node <= nodes; node++) {
    const stored = numbers.next();
    const calling = frame[caller[node]];
    if (stored > 0) lastCallee[calling] = stored - 1;
    frame[node] = lastCallee[calling];
  }
  return treeOf(caller, frame);
}

/**
 * @param {Numbers} numbers
 * @param {Header} header
 * @returns {Samples}
 */
function readSamples(numbers, { samples: length, context }) {
  const [event, thread, stack] = [0, 1, 2].map(() => numbers.fill(new Int32Array(length)));
  const [time, weight, count, size] = [0, 1, 2, 3].map(() => numbers.fill(new Float64Array(length)));
  const [state, labels] = [numbers.fill(new Int32Array(length)), new Int32Array(length)];
  labels.set(context?.attributes.labels ?? []);
  for (let sample = 0, now = 0; sample < length; sample++) {
    const step = time[sample];
    const half = Math.floor(step / 2);
    now += half * 2 === step ? half : -half - 1;
    time[sample] = now;
    state[sample] >>= 1;
  }
  return { event, thread, stack, time, weight, count, size, state, labels, span: new Int32Array(0) };
}

/**
 * @param {Numbers} numbers
 * @returns {Part}
 */
function readPart(numbers) {
  const length = numbers.next();
  /** @type {Header} */
  const header = JSON.parse(new TextDecoder().decode(numbers.bytes.subarray(numbers.at, numbers.at + length)));
  numbers.at += length;
  const tree = readTree(numbers, header);
  const samples = readSamples(numbers, header);
  return { header, tree, samples, spans: header.spans ? readSpans(numbers, header.spans, header.samples) : null };
}

/**
 * @param {Header} header
 * @returns {Frames}
 */
function readFrames({ frames, functions, page }) {
  const label = Int32Array.from(page.frameLabels.concat(page.threadLabels));
  const kind = new Uint8Array(label.length).fill(PSEUDO_KIND);
  const line = new Uint32Array(label.length);
  const facts = new Uint16Array(label.length);
  frames.forEach((frame, index) => {
    kind[index] = frame[1];
    line[index] = frame[2];
  });
  facts.set(page.frameFacts);
  const isCode = kind.map((code, frame) => Number(code !== CLASS_KIND && page.labels[label[frame]] !== '[pinned]'));
  return { label, kind, line, facts, isCode, file: frames.map((frame) => functions[frame[0]][3]) };
}

/** @param {Header['threads']} threads */
function firstEntriesOf(threads) {
  /** @type {Map<string, number>} */
  const firsts = new Map();
  return threads.map(([, osId, javaId], entry) => {
    const identity = osId === 0 && javaId === 0 ? `${entry}` : `${osId} ${javaId}`;
    if (!firsts.has(identity)) firsts.set(identity, entry);
    return firsts.get(identity) ?? entry;
  });
}

/**
 * @param {string} base64
 * @returns {Promise<Recording>}
 */
export async function decodeRecording(base64) {
  const numbers = new Numbers(await inflate(bytesOf(base64)));
  const parts = [];
  while (numbers.at < numbers.bytes.length) parts.push(readPart(numbers));
  const whole = joinParts(parts);
  namePlaceholders(whole, PSEUDO_KIND);
  const { header, tree, samples } = whole;
  let last = 0;
  for (let sample = 0; sample < header.samples; sample++) last = Math.max(last, samples.time[sample]);
  const hasOnlyTracks = header.samples === 0 && header.events.length > 0 && (header.context ?? header.spans) !== undefined;
  const firstEntries = firstEntriesOf(header.threads);
  return {
    origin: header.origin,
    events: header.events,
    threadNames: header.threads.map(([name]) => name),
    threadIds: header.threads.map(([, osId, javaId]) => osId || javaId),
    isVirtual: header.threads.map((thread) => thread[3]),
    firstEntries,
    settings: header.page,
    frames: readFrames(header),
    tree,
    samples,
    starts: sortSamples(samples, header.events.length, firstEntries),
    context: whole.context,
    spans: whole.spans,
    span: last > 0 || hasOnlyTracks ? Math.max(last, header.origin.duration) : 0,
  };
}

/**
 * The same recording, with each stack under a frame for its thread.
 * @param {Recording} recording
 * @returns {Recording}
 */
export function withThreadRoots(recording) {
  const { samples, settings } = recording;
  const { tree, stacks } = splitByThread(recording.tree, samples.stack, samples.thread, settings.frameLabels.length);
  return { ...recording, tree, samples: { ...samples, stack: stacks } };
}
