// Finds where the application waits or allocates, and in which classes. `analysis/sites.rs` does the same for `report`.

import { OWNERS, isAllocator, isGlue, ownerOf } from './facts.js';
import { BLAME, holderEntryOf } from './holders.js';
import { BROADER, CLASS_KIND, NATIVE_KIND, RUNNING, STATES } from './recording.js';
import { memoized } from './tally.js';
/** @import { LabelSet } from './context.js' */
/** @import { Recording } from './recording.js' */
/** @import { Sum } from './tally.js' */

/** How many of the application's callers tell waits apart, and among how many of its frames they are looked for. */
const [MOST_CALLERS, LONGEST_CLIMB] = [3, 32];
/** The kinds of event whose sites follow a rule of their own. Each rule has its cache of keys. */
const [PLAIN, NATIVE_MEMORY, NATIVE_LOCK] = [0, 1, 2];
/** @type {Record<string, number>} */
const RULES = { nativemem: NATIVE_MEMORY, unfreed: NATIVE_MEMORY, nativelock: NATIVE_LOCK };

/**
 * What a stack and a state say of a site. The numbers are labels, of which -1 is none.
 * @typedef {object} SiteKey
 * @property {number} method The innermost frame outside the JDK; else the innermost Java frame, or the leaf.
 * @property {number} owner Whose code that is.
 * @property {number} waitsIn What it called.
 * @property {number} type The class of the allocated object, or of the lock.
 * @property {number} state
 * @property {boolean} pinned
 * @property {boolean} jvm Whether HotSpot waited for a mutex of its own.
 * @property {number[]} callers The application's methods above it, the nearest first.
 *
 * @typedef {Sum & {ages: number, growing: number}} Aged With the sum of the samples' ages at the end, each times its weight, and
 *   the weight that keeps growing.
 * @typedef {SiteKey & Aged & {pool: string, telling: number, needsCall: boolean, blames: Map<number, number>}} Site To tell it from the
 *   others takes `telling` of its callers, and with `needsCall`, what it waits in as well as the lock's class. `blames` has the
 *   weight of each label set that names a holder.
 */

/**
 * @param {Recording} recording
 * @param {number} leaf
 * @param {SiteKey} site
 * @param {boolean} hasCall
 */
function findCallers({ tree, frames }, leaf, { method, owner, callers }, hasCall) {
  const wanted = hasCall ? MOST_CALLERS : Number(owner !== OWNERS.application);
  for (let [node, climbed] = [leaf, 0]; node !== 0 && climbed < LONGEST_CLIMB && callers.length < wanted; node = tree.caller[node]) {
    if (ownerOf(frames.facts[tree.frame[node]]) !== OWNERS.application) continue;
    const label = frames.label[tree.frame[node]];
    if (label !== method && !callers.includes(label)) callers.push(label);
    climbed++;
  }
}

/**
 * @param {Recording} recording
 * @param {number} leaf
 * @param {number} state
 * @param {number} [rule]
 */
export function siteAt(recording, leaf, state, rule = PLAIN) {
  const { tree, frames } = recording;
  const hasCall = rule === NATIVE_MEMORY || BROADER[state] !== RUNNING;
  /** @type {SiteKey} */
  const site = { method: -1, owner: OWNERS.system, waitsIn: -1, type: -1, state, pinned: false, jvm: false, callers: [] };
  let node = leaf;
  for (; node !== 0 && !frames.isCode[tree.frame[node]]; node = tree.caller[node]) {
    site.method = frames.label[tree.frame[node]];
    if (frames.kind[tree.frame[node]] !== CLASS_KIND) site.pinned = true;
    else if (site.type < 0) site.type = site.method;
  }
  if (node !== 0) site.method = frames.label[tree.frame[node]];
  const [lockFunction, caller] = [site.method, tree.caller[node]];
  const hasLocker = rule === NATIVE_LOCK && caller !== 0 && frames.kind[tree.frame[caller]] === NATIVE_KIND;
  const locker = hasLocker ? frames.label[tree.frame[caller]] : lockFunction;
  site.method = locker;
  for (let at = node; rule === NATIVE_MEMORY && tree.caller[at] !== 0 && isAllocator(frames.facts[tree.frame[at]]); at = tree.caller[at]) {
    if (frames.kind[tree.frame[tree.caller[at]]] !== NATIVE_KIND) break;
    site.method = frames.label[tree.frame[tree.caller[at]]];
  }
  for (let called = -1; node !== 0 && site.owner < OWNERS.library; node = tree.caller[node]) {
    const facts = frames.facts[tree.frame[node]];
    const label = frames.label[tree.frame[node]];
    const owner = isGlue(facts) ? OWNERS.jdk : ownerOf(facts);
    if (owner > site.owner) [site.method, site.owner] = [label, owner];
    if (owner > OWNERS.jdk && hasCall) site.waitsIn = called;
    if (owner === OWNERS.jdk && !isGlue(facts)) called = label;
  }
  if (rule === NATIVE_LOCK) site.waitsIn = [locker, lockFunction].find((label) => label !== site.method) ?? -1;
  findCallers(recording, leaf, site, hasCall);
  return site;
}

/** The distinct keys, and that of each stack in the state in which it was last seen. Each rule has its own. */
const knownKeys = memoized((/** @type {Recording} */ recording) => [PLAIN, NATIVE_MEMORY, NATIVE_LOCK].map(() => ({
  /** @type {SiteKey[]} */
  keys: [],
  /** @type {Map<string | number, number>} */
  numbers: new Map(),
  ofStack: new Int32Array(recording.tree.caller.length).fill(-1),
})));

/**
 * The sites that another one resembles.
 * @param {Site[]} sites
 * @param {(site: Site) => number[]} shown What is seen of a site, besides what is always seen.
 */
function unclearAmong(sites, shown) {
  const likenesses = sites.map((site) => [site.method, site.type, site.state, site.pinned, site.pool, shown(site)].join());
  /** @type {Map<string, number>} */
  const alike = new Map();
  for (const likeness of likenesses) alike.set(likeness, (alike.get(likeness) ?? 0) + 1);
  return sites.filter((_, at) => alike.get(likenesses[at]) !== 1);
}

/** @type {(a: Aged, b: Aged) => number} The fastest-growing first, and then the heaviest. */
const byGrowth = (a, b) => b.growing - a.growing || b.first - a.first;

/** @param {Site[]} sites */
function tellApart(sites) {
  for (let shown = 1; shown < MOST_CALLERS; shown++) {
    for (const site of unclearAmong(sites, ({ waitsIn, callers }) => [waitsIn, ...callers.slice(0, shown)])) site.telling = shown + 1;
  }
  for (const site of unclearAmong(sites, ({ callers }) => callers.slice(0, 1))) site.needsCall = true;
  return sites;
}

/** @type {(key: SiteKey, pool: string) => Site} Sites that are all made by one literal are far quicker to add to. */
function newSite({ method, owner, waitsIn, type, state, pinned, jvm, callers }, pool) {
  return { method, owner, waitsIn, type, state, pinned, jvm, callers, pool, telling: 1, needsCall: false, blames: new Map(), first: 0, second: 0, squares: 0, ages: 0, growing: 0 };
}

/**
 * The sites of some samples of one event.
 * @param {Recording} recording
 * @param {Int32Array} selected
 */
export function sitesOf(recording, selected) {
  const { event, stack, state, thread, weight, count, time, labels } = recording.samples;
  const rule = RULES[recording.settings.kinds[event[selected[0]]]?.kind] ?? PLAIN;
  const { keys, numbers, ofStack } = knownKeys(recording)[rule];
  const grows = Uint8Array.from(recording.context.labelSets, (set) => Number(set.growth === 'growing'));
  const pools = recording.settings.threadFacts.map(([pool]) => pool);
  const blames = Uint8Array.from(recording.context.labelSets, (set) => Number(set[BLAME.holder] !== undefined));
  /** @type {Map<string, Site>[]} By key, and then by pool. */
  const sites = [];
  /** @type {[Site[], string[]]} For each key, its last site and that site's pool. A thread's samples follow one another. */
  const [lastSites, lastPools] = [[], []];
  for (let at = 0; at < selected.length; at++) {
    const sample = selected[at];
    let number = ofStack[stack[sample]];
    if (number < 0 || keys[number].state !== state[sample]) {
      const place = stack[sample] * STATES.length + state[sample];
      number = numbers.get(place) ?? -1;
      if (number < 0) {
        const key = siteAt(recording, stack[sample], state[sample], rule);
        key.jvm = rule === NATIVE_LOCK && recording.context.labelSets[labels[sample]].mutex === 'jvm';
        const text = Object.values(key).join();
        number = numbers.get(text) ?? keys.push(key) - 1;
        numbers.set(text, number).set(place, number);
      }
      ofStack[stack[sample]] = number;
    }
    const pool = BROADER[state[sample]] === RUNNING ? '' : pools[thread[sample]];
    if (lastPools[number] !== pool) {
      const known = (sites[number] ??= new Map());
      lastSites[number] = known.get(pool) ?? newSite(keys[number], pool);
      known.set((lastPools[number] = pool), lastSites[number]);
    }
    const site = lastSites[number];
    site.first += weight[sample];
    site.second += count[sample];
    site.squares += (weight[sample] * weight[sample]) / Math.max(count[sample], 1);
    site.ages += Math.max(recording.origin.duration - time[sample], 0) * weight[sample];
    if (grows[labels[sample]]) site.growing += weight[sample];
    if (blames[labels[sample]]) site.blames.set(labels[sample], (site.blames.get(labels[sample]) ?? 0) + weight[sample]);
  }
  return tellApart(sites.flatMap((known) => [...known.values()])).sort(byGrowth);
}

/**
 * The method that a site's samples most blame, the pool in which it mainly ran, and its share of the samples that blame any.
 * @param {Recording} recording
 * @param {Site} site
 */
export function mainHolderOf(recording, { blames }) {
  const sets = [...blames].map(([set, weight]) => ({ labels: recording.context.labelSets[set], weight }));
  /** @type {(among: typeof sets, keyOf: (labels: LabelSet) => string) => [string, number]} */
  const heaviest = (among, keyOf) => {
    /** @type {Map<string, number>} */
    const sums = new Map();
    for (const { labels, weight } of among) sums.set(keyOf(labels), (sums.get(keyOf(labels)) ?? 0) + weight);
    return [...sums].reduce((best, next) => (next[1] > best[1] || (next[1] === best[1] && next[0] < best[0]) ? next : best), ['', 0]);
  };
  const [method, weight] = heaviest(sets, (labels) => labels[BLAME.holder] ?? '');
  if (weight === 0) return null;
  const poolOf = (/** @type {LabelSet} */ labels) => recording.settings.threadFacts[holderEntryOf(recording, labels)]?.[0] ?? '';
  const [pool] = heaviest(sets.filter(({ labels }) => labels[BLAME.holder] === method), poolOf);
  return { method, pool, share: weight / sets.reduce((sum, set) => sum + set.weight, 0) };
}

/**
 * The allocated or locked classes.
 * @param {Site[]} sites
 */
export function classesOf(sites) {
  /** @type {Map<number, Aged & {label: number}>} */
  const classes = new Map();
  for (const site of sites.filter(({ type }) => type >= 0)) {
    const sum = classes.get(site.type) ?? { label: site.type, first: 0, second: 0, squares: 0, ages: 0, growing: 0 };
    for (const part of /** @type {const} */ (['first', 'second', 'squares', 'ages', 'growing'])) sum[part] += site[part];
    classes.set(site.type, sum);
  }
  return [...classes.values()].sort(byGrowth);
}
