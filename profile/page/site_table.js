// The tables of sites and of classes: where the application waits or allocates, and for what.

import { methodLink, nameColumn, shareColumns } from './columns.js';
import { element, swatch } from './dom.js';
import { OWNERS } from './facts.js';
import { quantity } from './format.js';
import { BROADER, RUNNING, STATES } from './recording.js';
import { classesOf, mainHolderOf, sitesOf } from './sites.js';
import { memoized } from './tally.js';
/** @import { Scene } from './scene.js' */
/** @import { Aged, Site } from './sites.js' */
/** @import { Column, Table } from './table.js' */

const cachedSites = memoized(sitesOf);
/** From this share on, a part goes for the whole. */
const NEARLY_ALL = 0.9;

/**
 * ` (62%)`, or nothing for nearly all.
 * @param {number} share
 */
export function holdingPart(share) {
  return share < NEARLY_ALL ? ` (${Math.round(share * 100)}%)` : '';
}

/**
 * The line beneath a wait that names its main holder.
 * @param {Scene} scene
 * @param {Site} site
 */
function holderLine(scene, site) {
  const holder = mainHolderOf(scene.recording, site);
  if (!holder) return [];
  const { method, pool, share } = holder;
  const name = methodLink(scene, scene.labelOf(method)) || element('span', { class: 'place', title: method }, element('span', {}, method));
  return [element('div', { class: 'detail holder' }, element('small', {}, 'holder '), name, element('small', {}, (pool ? ` on ${pool}` : '') + holdingPart(share)))];
}

/**
 * @param {Scene} scene
 * @param {Aged[]} rows
 * @returns {Column<Aged>[]}
 */
function agedColumns(scene, rows) {
  const columns = shareColumns(scene, 'Share', (/** @type {Aged} */ row) => row);
  if (rows.some(({ growing }) => growing > 0)) {
    columns.push({ title: 'Growing', kind: 'amount', cell: ({ growing }) => (growing > 0 ? quantity(growing, 'bytes') : '') });
  }
  if (scene.kind?.isSnapshot) {
    columns.push({ title: 'Mean age', kind: 'amount age', cell: ({ ages, first }) => quantity(ages / Math.max(first, 1), 'nanoseconds') });
  }
  return columns;
}

/**
 * A site as a chain of calls that starts at the application's method, if it has one, and that method's callers.
 * @param {Site} site
 */
function chainOf({ method, owner, callers, telling, type, waitsIn, needsCall }) {
  const from = callers.slice(0, telling);
  const starts = owner === OWNERS.application ? [] : from.splice(0, 1);
  const [start, ...calls] = [...starts, method, type < 0 || needsCall ? waitsIn : -1, type].filter((label) => label >= 0);
  return { start, calls, from };
}

/**
 * The cell that names a site. Its parts stand side by side where there is room.
 * @param {Scene} scene
 * @param {Site[]} sites
 * @returns {Column<Site>}
 */
function siteColumn(scene, sites) {
  /** @param {string} text */
  const word = (text) => element('small', {}, `${text} `);
  /** @param {Site} site */
  const calls = (site) => {
    const isMonitor = site.type < 0 && site.waitsIn < 0 && STATES[site.state] === 'lock' && site.owner > OWNERS.jdk;
    return [
      ...chainOf(site).calls.flatMap((label, at) => [word(at > 0 ? ' →' : '→'), methodLink(scene, label)]),
      ...(isMonitor ? [word(chainOf(site).calls.length > 0 ? ' →' : '→'), 'synchronized'] : []),
      ...(site.pinned ? [element('em', { class: 'tag' }, 'pinned')] : []),
      ...(site.jvm ? [element('em', { class: 'tag' }, 'JVM')] : []),
    ];
  };
  /** @param {Site} site */
  const from = (site) => chainOf(site).from.flatMap((label, at) => [word(at > 0 ? ' ←' : 'from'), methodLink(scene, label)]);
  /** @type {[string, string, (site: Site) => (Node | string)[]][]} */
  const parts = [
    ['start', 'Method', (site) => [methodLink(scene, chainOf(site).start)]],
    ['calls', scene.kind?.hasStates ? 'Waits in' : scene.event.unit === 'bytes' ? 'Allocates' : 'Waits for', calls],
  ];
  if (sites.some((site) => chainOf(site).from.length > 0)) parts.push(['from', 'Called from', from]);
  if (sites.some(({ pool }) => pool)) parts.push(['pool', 'Threads', ({ pool }) => (pool ? [word('on'), element('span', { title: pool }, pool)] : [])]);
  /** @param {(part: (typeof parts)[number]) => (Node | string)[]} content */
  const spread = (content) => element('div', { class: 'parts' }, ...parts.map((part) => element('div', { class: part[0] }, ...content(part))));
  return { title: spread(([, title]) => [title]), kind: 'name wide', cell: (site) => element('div', {}, spread(([, , part]) => part(site)), ...holderLine(scene, site)) };
}

/**
 * Among the sites of `wall`, the waits come first, and among those, the application's. HotSpot's own locks come last.
 * @param {Scene} scene
 * @returns {Table<Site>}
 */
export function sitesTable(scene) {
  const sites = [...cachedSites(scene.recording, scene.selected)];
  sites.sort((a, b) => Number(a.jvm) - Number(b.jvm));
  /** @type {Column<Site>[]} */
  const columns = agedColumns(scene, sites);
  if (scene.kind?.hasStates) {
    const least = (scene.tally.whole.first * scene.recording.settings.minTotal) / 100;
    /** @param {Site} site */
    const leads = ({ owner, callers, first }) => (owner === OWNERS.application || callers.length > 0) && first >= least;
    /** @param {Site} site */
    const rank = (site) => 2 * Number(BROADER[site.state] === RUNNING) + Number(!leads(site));
    sites.sort((a, b) => rank(a) - rank(b));
    columns.push({ title: 'State', kind: 'word', cell: ({ state }) => element('span', {}, swatch(scene.palette.states[state]), STATES[state]) });
  }
  const verb = scene.event.unit === 'bytes' ? 'allocates' : 'waits';
  const kept = scene.kind?.kind === 'unfreed' ? 'blocks that were not freed' : 'live objects';
  const caption = scene.kind?.isSnapshot ? `Where the ${kept} were allocated` : `Where the application ${verb}`;
  const rows = sites.filter((site) => scene.finds(site.method, site.type, site.waitsIn, ...site.callers));
  return { id: 'sites', caption, columns: [...columns, siteColumn(scene, sites)], rows };
}

/**
 * @param {Scene} scene
 * @returns {Table<Aged & {label: number}>}
 */
export function classesTable(scene) {
  const rows = classesOf(cachedSites(scene.recording, scene.selected)).filter(({ label }) => scene.finds(label));
  const name = nameColumn(scene, 'Class', (/** @type {{label: number}} */ { label }) => label);
  return { id: 'classes', caption: scene.event.unit === 'bytes' ? 'Classes' : 'Lock classes', columns: [...agedColumns(scene, rows), name], rows };
}
