// Finds where the application waits or allocates, and in which classes. `analysis/sites.rs` does the same for `report`.

import { OWNERS, isGlue, ownerOf } from './facts.js';
import { CLASS_KIND, RUNNING, STATES } from './recording.js';
import { memoized } from './tally.js';
/** @import { Recording } from './recording.js' */
/** @import { Sum } from './tally.js' */

/** How many of the application's callers tell waits apart, and among how many of its frames they are looked for. */
const [MOST_CALLERS, LONGEST_CLIMB] = [3, 32];

/**
 * What a stack and a state say of a site. The numbers are labels, of which -1 is none.
 * @typedef {object} SiteKey
 * @property {number} method The innermost frame outside the JDK; else the innermost Java frame, or the leaf.
 * @property {number} owner Whose code that is.
 * @property {number} waitsIn What it called.
 * @property {number} type The class of the allocated object, or of the lock.
 * @property {number} state
 * @property {boolean} pinned
 * @property {number[]} callers The application's methods above it, the nearest first.
 *
 * @typedef {Sum & {ages: number}} Aged With the sum of the samples' ages at the end, each times its weight.
 * @typedef {SiteKey & Aged & {pool: string, telling: number, needsCall?: boolean}} Site To tell it from the others takes
 *   `telling` of its callers, and with `needsCall`, what it waits in as well as the lock's class.
 */

/**
 * @param {Recording} recording
 * @param {number} leaf
 * @param {SiteKey} site
 */
function findCallers({ tree, frames }, leaf, { method, owner, state, callers }) {
  const wanted = state !== RUNNING ? MOST_CALLERS : Number(owner !== OWNERS.application);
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
 */
export function siteAt(recording, leaf, state) {
  const { tree, frames } = recording;
  /** @type {SiteKey} */
  const site = { method: -1, owner: OWNERS.system, waitsIn: -1, type: -1, state, pinned: false, callers: [] };
  let node = leaf;
  for (; node !== 0 && !frames.isCode[tree.frame[node]]; node = tree.caller[node]) {
    site.method = frames.label[tree.frame[node]];
    if (frames.kind[tree.frame[node]] !== CLASS_KIND) site.pinned = true;
    else if (site.type < 0) site.type = site.method;
  }
  if (node !== 0) site.method = frames.label[tree.frame[node]];
  for (let called = -1; node !== 0 && site.owner < OWNERS.library; node = tree.caller[node]) {
    const facts = frames.facts[tree.frame[node]];
    const label = frames.label[tree.frame[node]];
    const owner = isGlue(facts) ? OWNERS.jdk : ownerOf(facts);
    if (owner > site.owner) [site.method, site.owner] = [label, owner];
    if (owner > OWNERS.jdk && state !== RUNNING) site.waitsIn = called;
    if (owner === OWNERS.jdk && !isGlue(facts)) called = label;
  }
  findCallers(recording, leaf, site);
  return site;
}

/** The distinct keys, and each sample's. A sample's is found when it is first selected. */
const knownKeys = memoized((/** @type {Recording} */ recording) => ({
  /** @type {SiteKey[]} */
  keys: [],
  /** @type {Map<string | number, number>} */
  numbers: new Map(),
  ofSample: new Int32Array(recording.samples.stack.length).fill(-1),
}));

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

/** @param {Site[]} sites */
function tellApart(sites) {
  for (let shown = 1; shown < MOST_CALLERS; shown++) {
    for (const site of unclearAmong(sites, ({ waitsIn, callers }) => [waitsIn, ...callers.slice(0, shown)])) site.telling = shown + 1;
  }
  for (const site of unclearAmong(sites, ({ callers }) => callers.slice(0, 1))) site.needsCall = true;
  return sites;
}

/**
 * The sites of some samples, the heaviest first.
 * @param {Recording} recording
 * @param {Int32Array} selected
 */
export function sitesOf(recording, selected) {
  const { stack, state, thread, weight, count, time } = recording.samples;
  const { keys, numbers, ofSample } = knownKeys(recording);
  /** @type {Map<string, Site>[]} By key, and then by pool. */
  const sites = [];
  for (const sample of selected) {
    if (ofSample[sample] < 0) {
      const ofStack = stack[sample] * STATES.length + state[sample];
      if (!numbers.has(ofStack)) {
        const key = siteAt(recording, stack[sample], state[sample]);
        const text = Object.values(key).join();
        if (!numbers.has(text)) numbers.set(text, keys.push(key) - 1);
        numbers.set(ofStack, numbers.get(text) ?? 0);
      }
      ofSample[sample] = numbers.get(ofStack) ?? 0;
    }
    const pools = (sites[ofSample[sample]] ??= new Map());
    const pool = state[sample] === RUNNING ? '' : recording.settings.threadFacts[thread[sample]][0];
    let site = pools.get(pool);
    if (!site) pools.set(pool, (site = { ...keys[ofSample[sample]], pool, telling: 1, first: 0, second: 0, squares: 0, ages: 0 }));
    site.first += weight[sample];
    site.second += count[sample];
    site.squares += weight[sample] ** 2 / Math.max(count[sample], 1);
    site.ages += Math.max(recording.origin.duration - time[sample], 0) * weight[sample];
  }
  return tellApart(sites.flatMap((pools) => [...pools.values()])).sort((a, b) => b.first - a.first);
}

/**
 * The allocated or locked classes, the heaviest first.
 * @param {Site[]} sites
 */
export function classesOf(sites) {
  /** @type {Map<number, Aged & {label: number}>} */
  const classes = new Map();
  for (const site of sites.filter(({ type }) => type >= 0)) {
    const sum = classes.get(site.type) ?? { label: site.type, first: 0, second: 0, squares: 0, ages: 0 };
    for (const part of /** @type {const} */ (['first', 'second', 'squares', 'ages'])) sum[part] += site[part];
    classes.set(site.type, sum);
  }
  return [...classes.values()].sort((a, b) => b.first - a.first);
}
