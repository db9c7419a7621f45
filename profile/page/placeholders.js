// Names what has no name of its own as `jprof report` does: `[inlined code]` by the method that holds it, and empty stacks.

import { treeOf } from './tree.js';
/** @import { Part } from './recording.js' */

export const INLINED = '[inlined code]';
export const INLINED_IN = `${INLINED} in `;
const NO_FRAMES = '[no frames]';

/**
 * @param {Omit<Part, 'spans'>} part Its header and tree are changed.
 * @param {number} pseudoKind
 */
export function namePlaceholders(part, pseudoKind) {
  const { frames, functions, page } = part.header;
  const names = page.frameLabels.map((label) => page.labels[label]);
  /** @type {(name: string) => number} */
  const addFrame = (name) => {
    frames.push([functions.push(['', name, '', '', 0]) - 1, pseudoKind, 0, 0]);
    return names.push(name) - 1;
  };
  const isInlined = Uint8Array.from(names, (name, frame) => Number(name === INLINED && frames[frame][1] === pseudoKind));
  const { caller, frame } = part.tree;
  if (isInlined.includes(1)) {
    /** @type {number[]} For each frame, the frame of the code that is inlined there. */
    const inHolder = [];
    for (let node = 1; node < frame.length; node++) {
      if (isInlined[frame[node]] === 0 || caller[node] === 0) continue;
      const holder = frame[caller[node]];
      frame[node] = inHolder[holder] ??= addFrame(INLINED_IN + names[holder]);
    }
  }
  if (part.samples.stack.includes(0)) {
    const [callers, called] = [caller, frame].map((column) => {
      const longer = new Int32Array(column.length + 1);
      longer.set(column);
      return longer;
    });
    called[frame.length] = addFrame(NO_FRAMES);
    part.tree = treeOf(callers, called);
    part.samples.stack = part.samples.stack.map((node) => node || frame.length);
  }
  if (names.length === page.frameLabels.length) return;
  const labels = [...new Set([...page.labels, ...names])].sort();
  const ranks = new Map(labels.map((label, rank) => [label, rank]));
  page.frameLabels = names.map((name) => ranks.get(name) ?? 0);
  page.threadLabels = page.threadLabels.map((label) => ranks.get(page.labels[label]) ?? 0);
  page.labels = labels;
}
