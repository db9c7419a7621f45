// Numbers and texts as people read them.

const GROUPED = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });
const THREE_DIGITS = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 });

/** @type {Record<string, [number, string][]>} */
const SCALES = {
  nanoseconds: [[3600e9, 'h'], [60e9, 'min'], [1e9, 's'], [1e6, 'ms'], [1e3, 'µs'], [1, 'ns']],
  bytes: [[2 ** 40, 'TiB'], [2 ** 30, 'GiB'], [2 ** 20, 'MiB'], [2 ** 10, 'KiB'], [1, 'B']],
};

/** @param {number} value */
export function grouped(value) {
  return GROUPED.format(value);
}

/**
 * A number that may be a mean: whole if it is large, and else to three digits.
 * @param {number} value
 */
export function fractional(value) {
  return value >= 100 ? grouped(value) : THREE_DIGITS.format(value);
}

/**
 * Text from the target, with the characters that would hide or reorder it escaped, as in `transform/names.rs`.
 * @param {string} text
 */
export function printable(text) {
  /** @param {string} character */
  const escaped = (character) => ({ '\t': '\\t', '\n': '\\n', '\r': '\\r' })[character] ?? `\\u{${character.charCodeAt(0).toString(16)}}`;
  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069\ufffe\uffff]/gu, escaped);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/**
 * @param {number} value
 * @param {string} unit
 */
export function quantity(value, unit) {
  const scales = SCALES[unit];
  if (!scales) return grouped(value);
  // As in `report`, a unit serves up to three digits.
  const [scale, name] = scales.findLast(([size]) => value / size < 999.5) ?? scales[0];
  const scaled = value / scale;
  return `${scaled >= 1000 ? grouped(scaled) : THREE_DIGITS.format(scaled)} ${name}`;
}

/** @type {typeof quantity} The same for a mean, which keeps its fraction if it is of counts. */
export const meanQuantity = (value, unit) => (unit in SCALES ? quantity(value, unit) : fractional(value));

/** @param {number} share From 0 to 1. */
export function percent(share) {
  if (share > 0 && share < 0.00005) return '<0.01%';
  return `${(share * 100).toFixed(share > 0 && share < 0.01 ? 2 : 1)}%`;
}

/** @param {number} change A difference of two shares. */
export function points(change) {
  const size = Math.abs(change * 100).toFixed(1);
  if (size === '0.0') return size;
  return `${change > 0 ? '+' : '−'}${size}`;
}

/** @param {number} error In points. */
export function plusMinus(error) {
  return `±${error.toFixed(1)}`;
}

/**
 * A part of a whole, which is 0 if the whole is.
 * @param {number} part
 * @param {number} whole
 */
export function shareOf(part, whole) {
  return whole > 0 ? part / whole : 0;
}
