// Holds what a page shows equal to what `jprof report --json` and `jprof diff --json` say.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

const UNITS = { ns: 1, µs: 1e3, ms: 1e6, s: 1e9, min: 60e9, h: 3600e9, B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40 };
/** The tables that the text of `report` has for each event, as docs/reading.md lists them. */
const TABLES = {
  cpu: ['methods', 'by-total'],
  wall: ['sites', 'by-total', 'methods'],
  alloc: ['sites', 'classes', 'methods'],
  live: ['sites', 'classes', 'methods'],
  lock: ['sites', 'classes', 'by-total', 'methods'],
  nativelock: ['sites', 'by-total', 'methods'],
  holder: ['holders', 'by-total', 'methods'],
  ttsp: ['methods', 'by-total'],
};

export async function jprof(...words) {
  const { stdout } = await promisify(execFile)(process.env.JPROF, words, { cwd: process.env.PAGES, maxBuffer: 1 << 30 });
  return JSON.parse(stdout);
}

/** Runs in the page: every row of every table, with amounts as samples and as weights, and the lines above them. */
function readEverything() {
  const view = document.getElementById('view');
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const read = (amounts) => {
    document.querySelector(`#amounts [value="${amounts}"]`).click();
    const tables = all('.table', view).map((table) => {
      for (const [more] = all(':scope > .link', table); more && !more.hidden; ) more.click();
      const rows = all('tbody tr', table).map((row) => ({
        figures: all('td:not(.name, .word)', row).map((cell) => cell.textContent),
        name: row.querySelector('.name').textContent,
        chain: all('.start .method, .calls .method, .from .method', row).map((link) => link.title),
        remarks: all('.word, .tag, .pool span', row).map((part) => part.textContent),
        heading: row.querySelector('.tagged')?.textContent,
        details: all('.detail', row).map((line) => line.textContent),
        isMarked: row.querySelector('strong') !== null,
      }));
      all(':scope > .link', table)[1]?.click();
      return [table.dataset.table, rows];
    });
    return Object.fromEntries(tables);
  };
  // Thousands of rows would take long to lay out.
  view.style.display = 'none';
  const [samples, weights] = [read('false'), read('true')];
  view.style.display = '';
  const texts = (selector) => all(selector).map((part) => part.textContent);
  return {
    samples,
    weights,
    lines: texts('#whole, #pinned').join(' '),
    chips: texts('.chip'),
    split: all('#split [title]').map((part) => [part.textContent, part.title]),
    picker: texts('#thread [label="Threads"] option'),
  };
}

/** A figure on the page must be the exact one, rounded to the digits that it has. */
function assertRounds(text, exact, what) {
  const [, sign, digits, decimals = '', unit] = /^([−+±<]?)([\d,]+)(?:\.(\d+))?(?:%| (\S+))?$/.exec(text) ?? assert.fail(`${what}: "${text}" for ${exact}`);
  const scale = UNITS[unit] ?? 1;
  const shown = Number(`${sign === '−' ? '-' : ''}${digits.replaceAll(',', '')}.${decimals}0`) * scale;
  const step = unit ? Math.max(shown / 100, 1) : 10 ** -decimals.length;
  assert.ok(sign === '<' ? exact < shown : Math.abs(shown - exact) <= step * 0.501, `${what}: "${text}" for ${exact}`);
}

/** What the cells of a share should hold. One without samples has only its percentage. */
function cellsOf({ percent, error, samples, weight }, amounts) {
  return samples > 0 ? [percent, error, amounts === 'samples' ? samples : weight] : [percent, null, null];
}

function assertCells({ figures, name }, exact, what) {
  assert.equal(figures.length, exact.length, `${what}: ${name}`);
  exact.forEach((value, at) => (value === null ? assert.equal(figures[at], '') : assertRounds(figures[at], value, `${what}: ${name}, column ${at}`)));
}

/** A table must have just these rows, each under its name and with its cells, as samples and as weights. */
function assertTable(seen, table, expected, nameOf, cells) {
  for (const amounts of ['samples', 'weights']) {
    const rows = seen[amounts][table] ?? [];
    assert.deepEqual(rows.map(({ name }) => name).sort(), expected.map(nameOf).sort(), table);
    const byName = new Map(rows.map((row) => [row.name, row]));
    for (const row of expected) assertCells(byName.get(nameOf(row)), cells(row, amounts), table);
  }
}

const onPool = (pool) => (pool ? ` on ${pool}` : '');
const partOf = (percent) => (percent < 90 ? ` (${Math.round(percent)}%)` : '');
const nameOf = ({ name }) => name;
const costCells = ({ self, total }, amounts) => [...cellsOf(self, amounts), ...cellsOf(total, amounts)];
const groupCells = (group, amounts) => [...cellsOf(group, amounts), ...(typeof group.age_ns === 'number' ? [group.age_ns] : [])];

/** A row leaves out the callers that it does not need, so it is matched with the one site that has all that it shows. */
function assertSites(seen, { sites, kind }) {
  const keyOf = (chain, remarks) => JSON.stringify([chain, remarks]);
  const byKey = new Map();
  for (const site of sites) {
    const callers = [...site.callers];
    const start = [...(site.application ? [] : callers.splice(0, 1)), site.method];
    const remarks = [kind === 'wall' && site.state, site.pinned && 'pinned', site.jvm && 'JVM', site.pool].filter(Boolean);
    for (const ends of [[site.waits_in, site.class], ...(site.class && site.waits_in ? [[site.class]] : [])]) {
      for (let shown = Math.min(Number(site.application), callers.length); shown <= callers.length; shown++) {
        const key = keyOf([...start, ...ends.filter(Boolean), ...callers.slice(0, shown)], remarks);
        // A site that has no more to show comes first.
        const rank = ends.length === 1 ? Infinity : callers.length - shown;
        if (!(byKey.get(key)?.rank <= rank)) byKey.set(key, { rank, site });
      }
    }
  }
  for (const amounts of ['samples', 'weights']) {
    const rows = seen[amounts].sites;
    const matched = rows.map((row) => byKey.get(keyOf(row.chain, row.remarks))?.site ?? assert.fail(`report has no site ${row.name}`));
    assert.deepEqual([rows.length, new Set(matched).size], [sites.length, sites.length], 'each site has one row');
    rows.forEach((row, at) => {
      const { holder, holder_pool: pool, holder_percent: percent } = matched[at];
      assertCells(row, groupCells(matched[at], amounts), 'sites');
      assert.deepEqual(row.details, holder === null ? [] : [`holder ${holder}${onPool(pool)}${partOf(percent)}`]);
    });
  }
}

/** Each holder has a row, with its heaviest activities and waiters. */
function assertHolders(seen, { holders }) {
  const notable = (details) => details.filter(({ percent }, at) => at === 0 || (at === 1 && percent >= 20));
  const linesOf = ({ method, pool, waited_for: object, activities, waiters }) => [
    method + onPool(pool),
    ...notable(activities).map(({ state, calls, percent }) => state + (calls.length > 0 ? ` in ${calls.join(' → ')}` : '') + partOf(percent)),
    ...notable(waiters).map(({ method: waiter, percent }) => `keeps ${waiter} waiting${object ? ` for ${object}` : ''}${partOf(percent)}`),
  ];
  for (const amounts of ['samples', 'weights']) {
    const rows = seen[amounts].holders;
    assert.deepEqual(rows.map(({ heading, details }) => [heading, ...details]), holders.map(linesOf));
    rows.forEach((row, at) => assertCells(row, groupCells(holders[at], amounts), 'holders'));
  }
}

/** The page has all of the application's methods, and the other rows to which `report` gives the first claim. */
function assertByTotal(seen, { methods, by_total: claims }) {
  const byName = new Map(methods.map((method) => [method.name, method]));
  const shown = new Set(seen.samples['by-total']?.map(nameOf));
  assertTable(seen, 'by-total', claims.filter((name) => shown.has(name) || byName.get(name).application).map((name) => byName.get(name)), nameOf, costCells);
  const others = claims.filter((name) => !byName.get(name).application && byName.get(name).total.percent >= 0.5).map((name) => shown.has(name));
  assert.deepEqual(others, others.toSorted().reverse(), 'a better claim has no row');
}

function assertLinesAbove({ lines, chips, split, picker }, report) {
  const [, samples, weight] = /^100% is (\S+) samples? · (\S+ \S+)/.exec(lines);
  assertRounds(samples, report.samples, 'samples');
  assertRounds(weight, report.weight, 'weight');
  assert.equal(/pinned/.test(lines), report.pinned !== null);
  if (report.pinned) assertRounds(/pinned .*\((.*)\)/.exec(lines)[1], report.pinned.percent, 'pinned');
  const states = new Map(chips.map((chip) => chip.split(/ (.*)/)));
  if (report.states.length > 1) for (const { name, percent } of report.states) assertRounds(states.get(name), percent, name);
  if (report.hidden_idle?.samples > 0) assertRounds(states.get('idle').replace(' hidden', ''), report.hidden_idle.weight, 'idle');
  assert.deepEqual(split.map(([text]) => text.split(' ')[0]), report.split.map(nameOf));
  report.split.forEach((part, at) => {
    const figures = [split[at][0].split(' ')[1], ...split[at][1].replace(' points', '').split(', ')];
    assertCells({ name: part.name, figures }, [part.percent, part.weight, part.error], 'split');
  });
  // With one thread chosen, the picker says that its shares are of all threads.
  if (picker.length === report.threads.length && !picker.some((text) => !text.endsWith('%'))) {
    picker.forEach((text, at) => assertRounds(text.split(' · ').at(-1), report.threads[at].percent, `the picker's ${text}`));
  }
}

async function go(reader, changes) {
  await reader.page.evaluate((given) => {
    const shown = new Promise((done) => addEventListener('popstate', done, { once: true }));
    location.hash = new URLSearchParams({ ...given, step: history.length + Math.random() });
    return shown;
  }, changes);
}

/**
 * Every table of every event that has samples, with the same selection in the page's URL and in `report`'s flags.
 * Gives the names of those events.
 */
export async function assertLikeReport(reader, file, selection = {}, flags = []) {
  const { events } = await jprof('report', file, '--json', ...flags);
  for (const [event, report] of events.entries()) {
    await go(reader, { view: 'methods', event, ...selection });
    if (report.samples === 0) {
      assert.match(await reader.text('#view'), /^(No sample is in these|There are no samples of)/);
      continue;
    }
    const seen = await reader.page.evaluate(readEverything);
    try {
      const tables = [...TABLES[report.kind], 'lines', 'threads'].filter((table) => report[table.replace('-', '_')].length > 0);
      assert.deepEqual(Object.keys(seen.samples), tables);
      assertTable(seen, 'methods', report.methods, nameOf, costCells);
      assertTable(seen, 'lines', report.lines, ({ method, line }) => `${method}:${line}`, costCells);
      assertTable(seen, 'threads', report.threads, ({ name }) => name.slice(1, -1), groupCells);
      if (tables.includes('classes')) assertTable(seen, 'classes', report.classes, nameOf, groupCells);
      if (tables.includes('sites')) assertSites(seen, report);
      if (tables.includes('holders')) assertHolders(seen, report);
      if (tables.includes('by-total')) assertByTotal(seen, report);
      assertLinesAbove(seen, report);
    } catch (error) {
      throw new Error(`${report.event} ${flags.join(' ')}: ${error.message}`, { cause: error });
    }
  }
  return events.filter(({ samples }) => samples > 0).map(({ event }) => event);
}

/** A method's self and total, lines, callers and callees, against `report --method`. Every event must have the method. */
export async function assertLikeFocus(reader, file, method) {
  const { events } = await jprof('report', file, '--json', '--method', method);
  for (const [event, { focus: [focus] }] of events.entries()) {
    await go(reader, { view: 'method', event, method });
    const seen = await reader.page.evaluate(readEverything);
    assertTable(seen, 'costs', [{ ...focus.self, name: 'Self' }, { ...focus.total, name: 'Total' }], nameOf, groupCells);
    assertTable(seen, 'hot-lines', focus.lines, ({ file: path, line }) => `${path.split('/').at(-1)}:${line}`, costCells);
    for (const table of ['callers', 'callees']) assertTable(seen, table, focus[table], nameOf, groupCells);
  }
}

/** Every method's shares, change, error and verdict. */
export async function assertLikeDiff(reader, { methods }) {
  await go(reader, { view: 'methods' });
  const seen = await reader.page.evaluate(readEverything);
  assert.equal(seen.samples.changes?.length ?? 0, methods.filter(({ self, total }) => self.significant || total.significant).length);
  for (const table of ['self', 'total']) {
    const expected = methods.filter((method) => method[table].base + method[table].new > 0);
    const rows = new Map(seen.samples[table].map((row) => [row.name, row]));
    assert.deepEqual([...rows.keys()].sort(), expected.map(nameOf).sort());
    for (const { name, [table]: shift } of expected) {
      const { figures: [change, error, base, , next], isMarked } = rows.get(name);
      assertCells({ name, figures: [change, error, base, next] }, [shift.change, shift.error, shift.base, shift.new], table);
      assert.equal(isMarked, shift.significant, name);
    }
  }
}
