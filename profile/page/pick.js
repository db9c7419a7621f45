// The sample that the reader has picked in a lane, and the holder that it leads to.

import { extentsOf } from './extents.js';
import { holderSampleOf, holderThreadOf, labelsOf } from './holders.js';
import { JVM_ROW, guestRow } from './lane_rows.js';
import { runOf } from './order.js';
import { spanAt } from './strip.js';
import { memoized } from './tally.js';
/** @import { Row } from './lane_rows.js' */
/** @import { Recording } from './recording.js' */
/** @import { Span } from './strip.js' */

/**
 * @typedef {object} Picked
 * @property {number} sample
 * @property {number} thread
 * @property {Span} span
 * @property {number} time The moment of it that was pointed at.
 * @property {number} holderThread Or -1.
 * @property {number} holderSample Or -1.
 */

/** A holder's lane that is more rows than this from the wait is shown beside it, so that both are in sight. */
const NEAR_ROWS = 8;

/**
 * A pick's form in the URL.
 * @param {number} sample
 * @param {number} time
 */
export function pickText(sample, time) {
  return `${sample}_${(time / 1e9).toFixed(6)}`;
}

export const pickedOf = memoized(
  /** @type {(recording: Recording, text: string) => Picked | null} */
  (recording, text) => {
    const [sample, seconds] = /^\d+_[\d.]+$/.test(text) ? text.split('_').map(Number) : [];
    const { event, thread } = recording.samples;
    if (!(sample < event.length && seconds >= 0)) return null;
    const span = spanAt(extentsOf(recording, event[sample]), sample);
    const time = Math.min(Math.max(seconds * 1e9, span.start), span.end);
    const holderThread = holderThreadOf(recording, labelsOf(recording, sample));
    return { sample, thread: recording.firstEntries[thread[sample]], span, time, holderThread, holderSample: holderSampleOf(recording, sample, time) };
  },
);

/** The rows with a lane for the picked thread and one for its holder, and where those two are; -1 for none. */
export const withPickedRows = memoized(
  /** @type {(recording: Recording, event: number, given: Row[], picked: Picked | null) => {rows: Row[], own: number, holder: number}} */
  (recording, event, given, picked) => {
    if (!picked) return { rows: given, own: -1, holder: -1 };
    const { samples, settings } = recording;
    const rows = [...given];
    let own = rows.findIndex(({ lane }) => lane?.thread === picked.thread && lane.event === samples.event[picked.sample]);
    if (own < 0) {
      own = rows.findLastIndex(({ key, markers, counter }) => markers || counter || key === JVM_ROW) + 1;
      rows.splice(own, 0, guestRow(recording, samples.event[picked.sample], picked.thread, 'picked'));
    }
    if (picked.holderThread < 0) return { rows, own, holder: -1 };
    // Only `wall` shows all that a thread does. Without it, the lane is of the event that saw the holder.
    const wall = settings.kinds.findIndex(({ kind }) => kind === 'wall');
    const hasWall = wall >= 0 && new Set(runOf(recording, wall, picked.holderThread)).size > 1;
    const shown = hasWall ? wall : (samples.event[picked.holderSample] ?? event);
    const holder = rows.findIndex(({ lane }) => lane?.thread === picked.holderThread && lane.event === shown);
    if (holder >= 0 && Math.abs(holder - own) <= NEAR_ROWS) return { rows, own, holder };
    rows.splice(own + 1, 0, guestRow(recording, shown, picked.holderThread, 'holder'));
    return { rows, own, holder: own + 1 };
  },
);
