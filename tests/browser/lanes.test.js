// The lanes and the heat map. `tests/page/stalled.rs` has the answers.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { across, click, colourAt, drag, hover, inUrl, names, place, texts } from './lane_reader.js';
import { assertReadable } from './layout.js';
import { assertShare, open } from './reader.js';

const MARKUP = '</script><img onerror=alert(1) src=x>';
const LANES = { fragment: '#view=lanes', viewport: { width: 1400, height: 1300 } };
/** A second of `web-1` in each state, and one for which it has no sample. */
const STORY = { running: 3.5, lock: 6, io: 9, gc: 10.2, runnable: 11, none: 13, wait: 15, safepoint: 16.5, sleep: 17.5, idle: 19 };

/** The least distance in CIELAB between two of the colours, with all cones and, by Machado's matrices, without each kind. */
function leastDistance(colours) {
  const visions = [
    [1, 0, 0, 0, 1, 0, 0, 0, 1],
    [0.152, 1.053, -0.205, 0.115, 0.786, 0.099, -0.004, -0.048, 1.052],
    [0.367, 0.861, -0.228, 0.28, 0.673, 0.047, -0.012, 0.043, 0.969],
    [1.256, -0.077, -0.179, -0.078, 0.931, 0.148, 0.005, 0.691, 0.304],
  ];
  const times = (matrix, parts) => [0, 3, 6].map((row) => Math.min(Math.max(parts.reduce((sum, part, at) => sum + part * matrix[row + at], 0), 0), 1));
  const linear = (colour) => colour.match(/\d+/g).map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4);
  return Math.min(...visions.flatMap((vision) => {
    const seen = colours.map((colour) => times([0.434, 0.376, 0.19, 0.213, 0.715, 0.072, 0.018, 0.109, 0.873], times(vision, linear(colour))).map(Math.cbrt));
    const labs = seen.map(([x, y, z]) => [116 * y, 500 * (x - y), 200 * (y - z)]);
    return labs.flatMap((lab, at) => labs.slice(0, at).map((other) => Math.hypot(...lab.map((part, axis) => part - other[axis]))));
  }));
}

test('a lane has the colour of each state for as long as it lasted, in colours that anyone can tell apart', async (t) => {
  const reader = await open(t, 'stalled', { ...LANES, fragment: '#view=lanes&states=running,lock,io,sleep,wait,idle' });
  for (const theme of ['light', 'dark']) {
    const [[start, y], end] = [await place(reader, 'web-1', 0), await across(reader, 20)];
    const seconds = [...Object.entries(STORY), ['running', 3.9], ['lock', 4.05], ['lock', 7.9], ['io', 8.05], ['none', 12.05], ['none', 13.9]];
    for (const [state, second] of seconds) assert.equal(await colourAt(reader, [start + ((end - start) * second) / 20, y]), state, `${theme}, ${second} s`);
    const colours = await reader.page.locator('#legend li:not(#holding) .swatch').evaluateAll((all) => all.map(({ style }) => style.background));
    assert.ok(colours.length === 9 && leastDistance(colours) >= 20, `${theme}: ${leastDistance(colours)}`);
    await reader.press('Theme');
  }
});

test('samples that the agent added up share their span by their weights', async (t) => {
  const reader = await open(t, 'coarse', LANES);
  for (const second of [0.5, 6]) assert.match(await hover(reader, 'web-1', second), /In this pixel: running 61\.5%, lock 38\.5%/);
});

test('pools are grouped, deadlocked threads come first, and idle ones are folded away', async (t) => {
  const reader = await open(t, 'stalled', LANES);
  const tracks = ['JVM', 'gc pause', 'throttled', 'request', 'CPU', 'heap', 'sessions'];
  const web = ['web-* (100)', ...[1, 2, 3, 4, 5, 6].map((number) => `web-${number}`), '94 more threads'];
  assert.deepEqual((await names(reader)).map((name) => name.slice(0, 15)), [...tracks, 'left', 'right', ...web, 'batch', MARKUP.slice(0, 15), '1 idle thread']);
  await click(reader, '1 idle thread');
  await click(reader, 'JVM');
  assert.deepEqual((await names(reader)).filter((name) => /cleaner|heap/.test(name)), ['cleaner']);
  assert.equal(await colourAt(reader, await place(reader, 'JVM', 10.2)), 'gc');
  await click(reader, '94 more');
  await reader.page.reload();
  assert.ok((await names(reader)).includes('web-20') && !(await names(reader)).includes('web-100'));
  await reader.page.locator('#lanes .scroller').press('End');
  assert.ok((await names(reader)).includes('web-100') && (await names(reader)).includes('JVM'));
  await reader.page.keyboard.type('fWEB-10');
  assert.deepEqual(await names(reader), ['JVM', 'web-* (100)', 'web-10', 'web-100']);
});

test('a tooltip tells of a sample, a pool, a marker or a counter, in parts and read back too, and all stays text', async (t) => {
  for (const name of ['parts', 'again']) {
    const reader = await open(t, name, LANES);
    assert.match(await hover(reader, 'web-1', 6.2), /^web-1 tid=6 lock at 6\.000 s · 500 ms in 10 wall samples Waits for batch tid=1 in shop\.Reports\.rebuild java\.util\.Lock\.lock shop\.Web\.price /);
    assert.match(await hover(reader, 'web-1', 2), /request: GET \/cart at 1\.000 s · 2 s reply: 4 KiB/);
    assert.match(await hover(reader, 'web-*', 0.2), /io: 99 threads running: 1\.00 threads$/);
    assert.equal(await hover(reader, 'gc pause', 10.2), `gc pause: Full at 10.000 s · 500 ms cause: ${MARKUP} heap before: 2 GiB heap after: 1 GiB`);
    assert.equal(await hover(reader, 'throttled', 11), 'throttled at 10.500 s · 15 times, for 750 ms in 1.5 s (50.0%) longest: 50 ms');
    assert.match(await hover(reader, 'CPU', 5.5), /process cpu: 0\.25 cores cpu limit: 0\.50 cores$/);
    assert.match(await hover(reader, 'sessions', 5.5), /sessions: 55$/);
    await click(reader, MARKUP.slice(0, 9), 3);
    assert.ok((await reader.text('#picked')).includes(`endpoint: ${MARKUP}`));
    assert.match(await reader.text('#trust'), /JVM.*1 GC pause/);
    assert.equal(await reader.page.locator('img').count(), 0);
  }
});

test('a name, a range and a pause select samples for the graph, and the URL keeps them with the zoom', async (t) => {
  const reader = await open(t, 'stalled', LANES);
  await click(reader, 'web-1');
  await drag(reader, await place(reader, 'web-1', 2), await place(reader, 'web-1', 7.8));
  assert.ok(Math.abs((await reader.box('Web.price')).share - 2 / 3) < 0.01);
  await click(reader, 'gc pause', 10.2);
  assert.deepEqual(['thread', 'from', 'to'].map((key) => inUrl(reader, key) !== null), [true, true, true]);
  await reader.keys('z');
  await reader.page.waitForURL(/left=10&right=10.5/);
  await reader.page.reload();
  assert.ok((await texts(reader)).some(({ text }) => text === `Full · ${MARKUP}`));
  await reader.press('Whole time');
  const [x, y] = await place(reader, 'web-1', 6);
  await reader.page.mouse.move(x, y);
  await reader.page.keyboard.down('Control');
  await reader.page.mouse.wheel(0, -400);
  await reader.page.keyboard.up('Control');
  await reader.page.waitForURL(/left=4\.[45]\d*&right=9\.[45]/);
  await reader.page.mouse.wheel(1e5, 0);
  await reader.page.waitForURL(/left=15$/);
});

test('a click on a wait leads to its holder, wherever that lane is', async (t) => {
  const reader = await open(t, 'stalled', LANES);
  const holderLane = async () => {
    const all = await texts(reader);
    return all.find(({ isName, y }) => isName && y === all.find(({ text }) => text === 'holder').y).text;
  };
  assert.equal(await reader.page.locator('#inspector:visible').count(), 0);
  assert.deepEqual([await hover(reader, 'batch', 6), await hover(reader, 'batch', 9)].map((text) => text.includes('Other threads wait')), [true, false]);
  await click(reader, 'web-1', 6.2);
  assert.equal(await holderLane(), 'batch');
  assert.match(await reader.text('#holder'), /^waits for batch tid=1 io at 6\.[12]\d+ s .* Socket\. ?read shop\. ?Reports\. ?rebuild ?:7$/);
  await reader.page.getByLabel('Filter threads').fill('web');
  await reader.page.reload();
  assert.deepEqual((await names(reader)).slice(8, 11), ['web-1', 'batch', 'web-2']);
  await reader.page.getByLabel('Event').selectOption('lock');
  await click(reader, 'web-1', 5);
  assert.equal(await holderLane(), 'batch');
  assert.equal(await colourAt(reader, await place(reader, 'web-1', 7.9)), 'lock');
  await reader.keys('Escape');
  assert.deepEqual([inUrl(reader, 'pick'), (await names(reader)).includes('batch')], [null, false]);
  const alone = await open(t, 'lock', LANES);
  await click(alone, 'web-1', 5);
  assert.equal(await alone.text('#holder'), 'waits for batch tid=1 in shop.Reports.rebuild Record with -e holder for its stack.');
});

test('a deadlock stands above every view, and leads round its cycle', async (t) => {
  const reader = await open(t, 'stalled');
  assert.match(await reader.text('.deadlock'), /left tid=4 waits in shop\.Bank\.debit for right tid=5/);
  assert.ok((await reader.rows('sites', '.holder')).includes('holder shop.Reports.rebuild on batch'));
  await reader.press('left tid=4');
  assert.match(await reader.text('#holder'), /^waits for right tid=5 .* It waits in turn for left tid=4 .*credit$/);
  await reader.page.click('#follow');
  assert.match(await reader.text('#holder'), /^waits for left tid=4/);
});

test('the keyboard reaches a wait, its holder, a thread and a range', async (t) => {
  const reader = await open(t, 'stalled', { fragment: '#lanes=web&left=3&right=7&pick=99999999_1&folds=x..' });
  await reader.keys('4', 'ArrowDown');
  assert.match(await reader.text('#lanes [aria-live]'), /^web-1 tid=6\. lock/);
  await reader.keys('Enter', 'Space', 'Shift+ArrowRight', 'Shift+ArrowRight');
  assert.match(await reader.text('#holder'), /^waits for batch/);
  assert.equal(await reader.text('#thread :checked'), 'web-1 tid=6');
  assert.ok(Math.abs(inUrl(reader, 'from') - 5) < 0.01 && inUrl(reader, 'to') > 5.2);
});

test('a state can be hidden without its parts, and a link that names only the broad state has them', async (t) => {
  const reader = await open(t, 'stalled', { fragment: '#states=running,wait' });
  const shown = () => reader.page.locator('.chip[aria-pressed="true"] span').allTextContents();
  assert.deepEqual(await shown(), ['running', 'runnable', 'gc', 'safepoint', 'wait']);
  await reader.press(/^runnable/);
  await reader.press(/^wait/);
  await reader.page.reload();
  await reader.settle();
  assert.deepEqual(await shown(), ['running', 'gc', 'safepoint']);
});

test('the heat map has a column for each second, shows pauses, and selects a range', async (t) => {
  const reader = await open(t, 'stalled', { fragment: '#view=heat' });
  const { y, height } = await reader.page.locator('#heat .surface').boundingBox();
  const cell = async (second, side = 0.3) => [await across(reader, Math.floor(second) + side, '#heat'), y + 20 + (second % 1) * (height - 20)];
  assert.deepEqual([await colourAt(reader, await cell(10.25, 0.92), '#heat'), await colourAt(reader, await cell(9.25, 0.92), '#heat')], ['gc pause', 'none']);
  await reader.page.mouse.move(...(await cell(6.51)));
  assert.match(await reader.text('.tooltip:visible'), /^6\.5\d* s to 6\.5\d* s 3\.00 threads$/);
  await drag(reader, await cell(4.31), await cell(7.71));
  assert.ok(Math.abs(inUrl(reader, 'from') - 4.3) < 0.03 && Math.abs(inUrl(reader, 'to') - 7.72) < 0.03);
  assertShare(await reader.box('Web.price'), 1 / 3);
  await reader.keys('ArrowRight', 'Enter');
  assert.deepEqual([inUrl(reader, 'from'), inUrl(reader, 'to')], ['8', '9']);
});

test("a recording without samples still has the JVM's tracks", async (t) => {
  const reader = await open(t, 'quiet', LANES);
  assert.deepEqual((await names(reader)).slice(0, 2), ['JVM', 'gc pause']);
  await reader.keys('5');
  assert.equal(await reader.text('.lower'), 'This profile has no samples.');
});

test('both views, and the holders, fit a narrow window', async (t) => {
  const reader = await open(t, 'stalled', LANES);
  await click(reader, 'web-1', 6);
  await assertReadable(reader, '', ['lanes', 'heat', 'graph']);
  await reader.page.getByLabel('Event').selectOption('holder');
  await assertReadable(reader, '', ['graph']);
});
