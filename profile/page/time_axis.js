// Times since the start of a recording: how they are written, and where an axis has its ticks.

/** @import { Span } from './strip.js' */

const ROUND_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];

/**
 * The shortest round time that is at least this long.
 * @param {number} least In nanoseconds.
 */
export function roundStep(least) {
  if (least > 1e9) return (ROUND_SECONDS.find((seconds) => seconds * 1e9 >= least) ?? Math.ceil(least / 86400e9) * 86400) * 1e9;
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {number} precision In nanoseconds. */
const decimalsFor = (precision) => Math.min(Math.max(Math.ceil(9 - Math.log10(precision) - 1e-9), 0), 9);

/**
 * A time in seconds, with no more digits than tell apart two that are this far apart.
 * @param {number} time
 * @param {number} precision
 */
export function inSeconds(time, precision) {
  return Number((time / 1e9).toFixed(decimalsFor(precision)));
}

/**
 * The same as text. It is in seconds however long the recording, as the range beside the timeline and `--from` are.
 * @param {number} time
 * @param {number} precision
 */
export function moment(time, precision) {
  return `${(Math.max(time, 0) / 1e9).toFixed(decimalsFor(precision))} s`;
}

/**
 * @param {Span} span
 * @param {number} most
 */
export function ticksOf({ start, end }, most) {
  const step = roundStep((end - start) / Math.max(most, 1));
  const ticks = [];
  for (let tick = Math.ceil(start / step); tick * step < end; tick++) ticks.push({ time: tick * step, text: moment(tick * step, step) });
  return ticks;
}

/**
 * The range between two times, as the URL has it.
 * @param {number} first
 * @param {number} second
 * @param {number} precision
 * @param {number} whole The recording's length.
 */
export function rangeBetween(first, second, precision, whole) {
  const [start, end] = [Math.max(Math.min(first, second), 0), Math.max(first, second)];
  return { from: inSeconds(start, precision), to: end >= whole ? 0 : inSeconds(end, precision) };
}
