// Shortens frame names so that the method survives, and finds the names that a search asks for.

import { INLINED, INLINED_IN } from './placeholders.js';

/** What `--lines` and `-a` add to a name, as a regular expression. */
const NAME_MARKS = String.raw`(:\d+)?(_\[[01ji]\])?$`;

/** @param {string} text */
const asPattern = (text) => text.replace(/[\\^$*+?()[\]{}|]/g, '\\$&').replace(/[./]/g, '[./]');

/**
 * Where the last two parts of a qualified name start. Separators inside `<>` or `{}` do not count, nor any after `(`.
 * @param {string} name
 * @returns {{type: number, method: number, end: number}}
 */
export function partsOf(name) {
  const parts = { type: 0, method: 0, end: name.length };
  if (name.startsWith('[') || /^(\/|[\w+-]+\.so[.\d]*$)/.test(name)) return parts;
  let nesting = 0;
  for (let at = 0; at < name.length; at++) {
    const character = name[at];
    if (character === '<' || character === '{') nesting++;
    else if (character === '>' || character === '}') nesting = Math.max(nesting - 1, 0);
    else if (nesting > 0) continue;
    else if (character === '(' && at > parts.method) return { ...parts, end: at };
    else if (character === '`') parts.type = parts.method = at + 1;
    // With `--classic`, a package has slashes.
    else if (character === '/' && /^[\p{L}_$][^ /.]*[/.]/u.test(name.slice(at + 1))) parts.type = parts.method = at + 1;
    else if (character === ':' && name[at + 1] === ':') [parts.type, parts.method] = [parts.method, ++at + 1];
    // A compiler's `.isra.0` or `.cold`, and the address in a hidden class's name, start no new part.
    else if (character === '.' && !/^(\d|(isra|part|constprop|cold)\b)/.test(name.slice(at + 1, at + 11))) {
      [parts.type, parts.method] = [parts.method, at + 1];
    }
  }
  return parts;
}

/**
 * A name's forms from the longest to the shortest: whole, without the package, without the class.
 * @param {string} name
 * @returns {string[]}
 */
export function shorterForms(name) {
  if (name.startsWith(INLINED_IN)) return [...shorterForms(name.slice(INLINED_IN.length)).map((form) => INLINED_IN + form), INLINED];
  const { type, method, end } = partsOf(name);
  // A constructor's class says more than `<init>` does.
  const shortest = name.startsWith('<', method) ? name.slice(type, Math.max(method - 1, type)) : name.slice(method, end);
  return [...new Set([name, name.slice(type), name.slice(type, end), shortest || name])];
}

/**
 * Which labels a search matches: those that contain its text, with `.` and `/` alike and in either case;
 * or, if none does, those that match it as a regular expression.
 * @param {string[]} labels
 * @param {string} query
 * @returns {Uint8Array | null} Null for an empty search.
 */
export function matchLabels(labels, query) {
  const text = query.trim();
  if (text === '') return null;
  /** @param {RegExp} pattern */
  const matching = (pattern) => Uint8Array.from(labels, (label) => Number(pattern.test(label)));
  const literal = matching(new RegExp(asPattern(text), 'i'));
  // A pseudo-frame such as `[truncated]` that is not there would, as a character class, match nearly everything.
  if (literal.includes(1) || /^\[[^\]]*\]$/.test(text)) return literal;
  try {
    return matching(new RegExp(text, 'i'));
  } catch {
    return literal;
  }
}

/**
 * The plainest search that matches just some labels: their method's name, unless other names contain that.
 * @param {string[]} labels
 * @param {Uint8Array} wanted
 */
export function searchFor(labels, wanted) {
  const names = labels.filter((_, label) => wanted[label] === 1);
  const methods = [...new Set(names.map((name) => name.replace(new RegExp(NAME_MARKS), '')))];
  /** @param {string[]} texts */
  const anyOf = (texts) => `^(${texts.map((text) => text.replace(/[\\^$*+?()[\]{}|.]/g, '\\$&')).join('|')})`;
  const exact = `${anyOf(names)}$`;
  const shorter = [methods[0], `${methods[0]}:`, ...(names.length > methods.length ? [anyOf(methods) + NAME_MARKS] : [])];
  return shorter.find((query) => matchLabels(labels, query)?.every((match, label) => match === wanted[label])) ?? exact;
}
