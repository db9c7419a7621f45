// The page of one profile. `known_profile` in `tests/page.rs` has the answers.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertShare, open } from './reader.js';

const MARKUP = '</script><img onerror=alert(1) src=x>';

test('the header gives the event, duration, JVM, sample count and trust summary', async (t) => {
  const reader = await open(t, 'plain');
  assert.match(await reader.text('#subject'), /^cpu every 10 ms · 10 s · 1,000 samples · .*Test VM 21/);
  assert.equal(await reader.text('#whole'), '100% is 1,000 samples · 10 s of CPU (1.00 cores)');
  assert.match(await reader.text('#trust'), /engine perf.*100 broken \(10\.0%: stub 100\).*could not be walked/);
  assert.match(await reader.text('#legend'), /C2 compiled.*Kernel/);
});

test('boxes have their share of the width, a colour for their kind and a tooltip', async (t) => {
  const reader = await open(t, 'plain');
  assertShare(await reader.box('Json.write'), 0.5);
  assertShare(await reader.box('Sql.query'), 0.3);
  const [java, kernel] = [await reader.box('Json.write'), await reader.box('read_[k]')];
  assert.notEqual(java.fill, kernel.fill);
  assert.ok((await reader.box('all')).y > java.y);
  assert.equal(
    await reader.hover('Json.write'),
    'lib.text.Json.write 50.0% · 500 samples Self: 40.0% · 400 samples In all stacks: 50.0% C2 compiled',
  );
  await reader.press('Time');
  assert.match(await reader.hover('Json.write'), /50\.0% · 5 s/);
});

test('a click zooms, the URL keeps the view, and Back undoes it', async (t) => {
  const reader = await open(t, 'plain', { reducedMotion: 'no-preference' });
  await reader.clickBox('Sql.query');
  await reader.page.waitForFunction(() => !document.querySelector('.graph canvas').labels.some(({ text }) => /write/.test(text)));
  assert.match(await reader.text('#zoomed'), /Sql\. ?query 30\.0%/);
  await reader.press('Icicle');
  const again = await open(t, 'plain', { fragment: new URL(reader.page.url()).hash });
  assertShare(await again.box('Sql.query'), 1);
  assert.ok((await again.box('all')).y < (await again.box('Sql.query')).y);
  await again.press('Reset zoom');
  assertShare(await again.box('Sql.query'), 0.3);
  await again.page.goBack();
  assertShare(await again.box('Sql.query'), 1);
});

test('a URL that makes no sense still shows the profile', async (t) => {
  const reader = await open(t, 'plain', { fragment: '#view=sides&event=9&zoom=x.-1&from=NaN&sort=%' });
  assertShare(await reader.box('Json.write'), 0.5);
});

test('search follows the typing, counts a recursive stack once, and steps through matches', async (t) => {
  const reader = await open(t, 'plain');
  const before = await reader.box('Json.write');
  await reader.page.keyboard.type('/text/json');
  assert.equal(await reader.text('#matched'), '50.0% matched');
  assert.notEqual((await reader.box('Json.write')).fill, before.fill);
  for (const [query, answer] of [['json|sql', '80.0% matched'], ['[broken', '10.0% matched'], ['[truncated]', 'No match'], ['(', '10.0% matched'], ['((', 'No match']]) {
    await reader.page.getByRole('searchbox').fill(query);
    assert.equal(await reader.text('#matched'), answer, query);
  }
  await reader.page.getByRole('searchbox').fill('query');
  await reader.page.keyboard.press('Enter');
  assertShare(await reader.box('Sql.query'), 1);
});

test('the reversed graph starts from the leaves', async (t) => {
  const reader = await open(t, 'plain');
  await reader.press('Reversed');
  const [root, leaf] = [await reader.box('all'), await reader.box('read_[k]')];
  assertShare(leaf, 0.3);
  assert.ok(root.y - leaf.y < 25);
});

test('the table gives self, total and error, and sorts', async (t) => {
  const reader = await open(t, 'plain');
  await reader.press('Tables');
  assert.equal((await reader.rows('methods'))[0], '50.0% | ±3.1 | 500 | 50.0% | ±3.1 | 500 | lib.text.Json.write');
  await reader.page.click('[id="sort-methods.total"]');
  assert.match((await reader.rows('methods'))[0], /90\.0% .* shop\.Main\.main$/);
  await reader.page.click('[id="sort-methods.total"]');
  assert.match((await reader.rows('methods')).at(-1), /shop\.Main\.main$/);
});

test('the table by total has the methods of the application and the calls that they make', async (t) => {
  const reader = await open(t, 'plain', { fragment: '#view=methods' });
  assert.deepEqual(await reader.rows('by-total', '.name'), ['shop.Main.main', 'shop.Handler.handle', 'lib.text.Json.write', 'lib.data.Sql.query', `${MARKUP.replace('/', '.')}.run`]);
  assert.equal(await reader.text('#split'), 'application 0.0% libraries 60.0% JDK 10.0% kernel 30.0%');
});

test('a method has callers, callees and hot lines', async (t) => {
  const reader = await open(t, 'plain', { fragment: '#view=methods' });
  await reader.press(/Json\.write/);
  assert.deepEqual(await reader.shares('hot-lines'), ['40.0% | 40.0% | Json.java:12', '10.0% | 20.0% | Json.java:30']);
  assert.deepEqual(await reader.shares('callers'), ['50.0% | shop.Handler.handle']);
  await reader.clickBox('Handler.handle');
  assert.deepEqual(await reader.shares('callees'), ['50.0% | lib.text.Json.write', '30.0% | lib.data.Sql.query']);
});

test('the timeline and the pickers select samples', async (t) => {
  const reader = await open(t, 'plain');
  const { x, y, width } = await reader.page.locator('#track').boundingBox();
  await reader.page.mouse.move(x + width / 2, y + 5);
  await reader.page.mouse.down();
  await reader.page.mouse.move(x + width * 0.8, y + 5);
  await reader.page.mouse.up();
  assert.ok((await reader.box('Sql.query')).share > 0.98);
  await reader.selectTime(5, 8);
  const picker = reader.page.getByLabel('Thread', { exact: true });
  assert.deepEqual(await picker.locator('option').allTextContents(), ['All threads', 'worker-2 tid=2 · 100.0%']);
  await reader.press('Clear the time range');
  await picker.selectOption({ label: `${MARKUP} tid=3 · 10.0%` });
  await reader.selectTime(8, 5);
  assert.match(await reader.text('#view'), /^No sample is in these/);
  assert.equal(await picker.locator(':checked').textContent(), `${MARKUP} tid=3`);
  await reader.press('Show all');
  await picker.selectOption({ label: 'worker-* (2 threads) · 90.0%' });
  assert.match(await reader.text('#whole'), /^100% is 900 samples/);
  assert.equal(await picker.locator(':checked').textContent(), 'worker-* (2 threads)');
});

test('a renamed thread is listed once with all its samples, and each name can be picked too', async (t) => {
  const reader = await open(t, 'renamed');
  const picker = reader.page.getByLabel('Thread', { exact: true });
  assert.deepEqual(await picker.locator('option').allTextContents(), [
    'All 2 threads',
    'import (1 thread) · 30.0%',
    'export (1 thread) · 20.0%',
    'main tid=1 · 50.0%',
    'import tid=5 (and 1 other name) · 50.0%',
  ]);
  await picker.selectOption({ index: 4 });
  assertShare(await reader.box('A.save'), 0.4);
  await picker.selectOption({ index: 2 });
  assertShare(await reader.box('A.save'), 1);
});

test('a wall profile hides idle samples, says how many, and leads with the waits', async (t) => {
  const reader = await open(t, 'plain');
  await reader.page.getByLabel('Event').selectOption('wall');
  assert.equal(await reader.text('#states'), 'running 10.0% lock 60.0% io 30.0% idle 9 s hidden');
  assert.deepEqual(await reader.shares('sites'), [
    '60.0% | lock | shop.Handler.handle→ java.util.Lock.lockfrom shop.Main.mainon worker-*',
    '30.0% | io | shop.Handler.handle→ lib.data.Sql.query → java.net.Socket.readon worker-*',
    '10.0% | running | shop.Handler.handle→ lib.text.Json.write',
  ]);
  await reader.press('Samples');
  assert.match(await reader.text('#states'), /idle 900 samples hidden/);
  assertShare(await reader.box('Handler.handle'), 1);
  await reader.press(/^idle/);
  assertShare(await reader.box('Pool.take'), 0.9);
  const chosen = await open(t, 'states');
  assertShare(await chosen.box('Pool.take'), 0.9);
});

test('an allocation is the self cost of the method, not of the class', async (t) => {
  const reader = await open(t, 'plain', { fragment: '#event=2&view=methods' });
  assert.match((await reader.rows('methods'))[0], /^100\.0% .* 2 MiB \| lib\.text\.Json\.write$/);
});

test('a leak ranks before a larger pool', async (t) => {
  const reader = await open(t, 'leaking');
  assert.equal(await reader.text('#growth'), '3 MiB keeps growing · 8 MiB has levelled off');
  const [leak, pool] = await reader.rows('sites');
  assert.match(leak, /3 MiB \| 3 MiB .*Zip\.open.*Deflater\.init.*Main\.leak$/);
  assert.match(pool, /8 MiB \| {2}\|.*Main\.pool$/);
});

test('every option of a view takes effect, and names stay text', async (t) => {
  const reader = await open(t, 'styled');
  assert.equal(await reader.page.title(), MARKUP);
  assert.equal(await reader.text('h1'), MARKUP);
  assert.match(await reader.hover('Json.write:12_[j]'), /^Json\.write:12_\[j\] 40\.0% · 4 s/);
  assert.ok((await reader.box('[worker-1 tid=1]')).y > (await reader.box('Json.write:12_[j]')).y);
  assert.ok((await reader.labels()).every(({ share }) => share > 0.15));
  const plain = await open(t, 'plain', { fragment: '#threads=true&search=img', viewport: { width: 4000, height: 900 } });
  assertShare(await plain.box('[worker-2 tid=2]'), 0.4);
  assertShare(await plain.box('Json.write'), 0.5);
  assert.ok((await plain.hover('run')).includes('<img onerror=alert(1) src=x>.run'));
  await plain.hover('tid=3]');
  await plain.page.keyboard.press('m');
  assert.equal(await plain.text('.details h2'), `[${MARKUP} tid=3]`);
  await plain.press('Tables');
  assert.deepEqual(await plain.shares('threads'), [`10.0% | ${MARKUP} tid=3`]);
  assert.equal(await plain.page.locator('img').count(), 0);
});

test('the keyboard reaches frames, zooms and opens a method', async (t) => {
  const reader = await open(t, 'plain');
  await reader.page.getByRole('application').focus();
  for (const key of ['ArrowUp', 'ArrowUp', 'ArrowUp', 'ArrowLeft', 'Enter']) await reader.page.keyboard.press(key);
  assert.match(await reader.text('[aria-live]'), /^lib\.data\.Sql\.query/);
  assertShare(await reader.box('Sql.query'), 1);
  await reader.page.keyboard.press('m');
  assert.equal(await reader.text('.details h2'), 'lib.data.Sql.query');
  for (const key of ['1', 'Escape']) await reader.page.keyboard.press(key);
  assertShare(await reader.box('Sql.query'), 0.3);
});

test('a narrow window keeps the method in a label, and does not scroll sideways', async (t) => {
  const reader = await open(t, 'plain', { viewport: { width: 360, height: 740 } });
  assert.ok((await reader.names()).includes('run'));
  for (const view of ['Graph', 'Tables', 'Callers and callees']) {
    await reader.press(view);
    assert.ok(await reader.page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), view);
  }
});

test('both themes have labels with enough contrast', async (t) => {
  const luminance = (colour) =>
    [0.2126, 0.7152, 0.0722].reduce((sum, weight, at) => {
      const channel = parseInt(colour.slice(1 + 2 * at, 3 + 2 * at), 16) / 255;
      return sum + weight * (channel <= 0.04045 ? channel / 12.92 : ((channel + 0.055) / 1.055) ** 2.4);
    }, 0.05);
  const reader = await open(t, 'plain', { colorScheme: 'dark' });
  for (const dark of [true, false]) {
    for (const { text, fill, ink } of await reader.labels()) {
      assert.ok((luminance(ink) / luminance(fill)) ** (dark ? 1 : -1) >= 4.5, text);
    }
    await reader.press('Theme');
  }
});

test('the root of a very deep stack is on screen, and scrolling reaches its leaf', async (t) => {
  const reader = await open(t, 'deep');
  await reader.box('all');
  await reader.page.getByRole('searchbox').fill('leaf');
  await reader.page.keyboard.press('Enter');
  await reader.box('leaf');
  assert.ok(!(await reader.names()).includes('all'));
  await reader.hover('leaf');
  await reader.page.mouse.wheel(0, 1e6);
  await reader.page.waitForFunction(() => document.querySelector('.graph canvas').labels.some(({ text }) => text === 'all'));
});

test('a profile without samples gets a sentence', async (t) => {
  const reader = await open(t, 'empty');
  assert.equal(await reader.text('#view'), 'This profile has no samples.');
});

test('a page that was written in parts shows what a page of one part does', async (t) => {
  const shown = async (name) => {
    const reader = await open(t, name);
    const seen = [await reader.text('#subject'), await reader.text('#trust'), await reader.labels()];
    seen.push(await reader.page.locator('option').allTextContents());
    for (const button of ['By thread', 'Reversed']) {
      await reader.press(button);
      seen.push(await reader.labels());
    }
    await reader.press('Tables');
    seen.push(await reader.text('#view'));
    await reader.press(/Json\.write$/);
    seen.push(await reader.rows('hot-lines'));
    return seen;
  };
  const whole = await shown('known');
  assert.match(whole.at(-1).join(), /12.*30|30.*12/);
  assert.deepEqual(await shown('parts'), whole);
});

test('an SVG picture zooms and searches', async (t) => {
  const { page } = await open(t, 'known', { extension: 'svg' });
  const box = (name) => page.locator('#frames > svg').filter({ hasText: `${name} (` });
  const share = async (name) => (await box(name).locator('rect').boundingBox()).width / (1400 * 0.98);
  assert.ok(Math.abs((await share('Sql.query')) - 0.3) < 0.005);
  await box('Sql.query').click();
  assert.ok(Math.abs((await share('read_[k]')) - 1) < 0.005);
  await page.locator('#reset').click();
  assert.ok(Math.abs((await share('read_[k]')) - 0.3) < 0.005);
  await page.evaluate(() => (window.prompt = () => 'Json|Sql'));
  await page.locator('#search').click();
  assert.equal(await page.locator('#search').textContent(), 'Matched 80.0%');
});

test('the resident size is a line that opens to its areas', async (t) => {
  const reader = await open(t, 'leaking');
  assert.match(await reader.text('#memory'), /120 MiB → 160 MiB resident.*limit of 512 MiB.*'malloc in use' grew most, by 40 MiB/);
  await reader.page.locator('#memory summary').click();
  assert.deepEqual(await reader.page.locator('#memory tr').nth(2).locator('td').allInnerTexts(), ['malloc in use', '20 MiB', '60 MiB', '+40 MiB']);
  assert.ok(await (await open(t, 'known')).page.locator('#memory').isHidden());
});
