// The findings of a diagnosed page, and the view that each opens. `tests/page/diagnosed.rs` has the diagnoses.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertShare, open } from './reader.js';

const MARKUP = '</script><img onerror=alert(1) src=x>';
const ESCAPED = `${MARKUP}\\n\\u{202e}`;

const fragmentOf = ({ page }) => new URL(page.url()).hash;
const isShown = ({ page }, selector) => page.locator(selector).isVisible();

/** The open finding, the view, the event and the search. */
async function placeOf(reader) {
  const [row, view] = [await reader.text('#ranked [aria-current="true"] .cause'), await reader.text('#tabs [aria-pressed="true"]')];
  return [row, view, await reader.page.locator('#event option:checked').textContent(), await reader.page.inputValue('#search')];
}

test('the page leads with the ranked findings, and opens on the proof of the first', async (t) => {
  const reader = await open(t, 'stalled', { permissions: ['clipboard-read', 'clipboard-write'] });
  assert.deepEqual(await reader.page.locator('#ranked .cause').allTextContents(), ['lock', 'throttled', 'deadlock', 'cpu']);
  assert.equal(await reader.page.locator('#finding-1').textContent(), '1lockshop.Reports.rebuild62.0% ±3.2Graph');
  assert.equal(await reader.page.locator('#finding-2').textContent(), '2throttled62.0%Lanes');
  assert.equal(await reader.text('#finding-text'), 'This is the finding of lock, with its evidence.');
  assert.deepEqual(await placeOf(reader), ['lock', 'Graph', 'holder', 'shop.Reports.rebuild']);
  assert.equal(await reader.text('#matched'), '100.0% matched');
  assert.equal(await reader.text('#finding-stack'), 'Stack of 2 frames, through shop.Reports.rebuild:7');
  await reader.page.click('#finding-stack summary');
  assert.equal(await reader.text('#finding-stack ol'), 'java.net.Socket.read shop.Reports.rebuild:7');
  assert.equal(await reader.text('#finding-stack .own mark'), 'shop.Reports.rebuild:7');
  await reader.press('Copy');
  await reader.page.getByText('Copied').waitFor();
  assert.equal(await reader.page.evaluate(() => navigator.clipboard.readText()), 'jprof -d 30 -f lock.html 4121');
  assert.equal(await reader.text('#coverage'), 'Checked 13 causes, and not pinning, heap-leak, native-leak The JVM was still warming up.');

  // The throttling and the deadlock are findings, and the collector's pause is not.
  assert.match(await reader.text('#trust'), /GC stopped the application/);
  assert.doesNotMatch(await reader.text('#trust'), /was throttled/);
  assert.equal(await reader.text('#deadlocks'), '');
});

test('the keyboard opens the lanes, and Back and a link open the same proofs', async (t) => {
  const reader = await open(t, 'stalled', { fragment: '#finding=99&theme=dark' });
  await reader.page.focus('#finding-1');
  await reader.keys('Tab', 'Enter');
  assert.deepEqual(await placeOf(reader), ['throttled', 'Lanes', 'wall', '']);
  assert.ok(await reader.page.locator('#lanes canvas').first().evaluate(({ labels }) => labels.some(({ text }) => text === 'throttled')));
  assert.equal(fragmentOf(reader), '#finding=2&theme=dark');
  await reader.keys('Tab', 'Space');
  assert.match(await reader.text('#finding .deadlock'), /left tid=4 waits in shop.Bank.debit for right tid=5/);
  assert.match(await reader.text('#inspector'), /left tid=4.*shop\. ?Bank\. ?debit.*waits for right tid=5/);

  assert.equal(await isShown(reader, '#back-to-proof'), false);
  await reader.keys('2');
  assert.equal(fragmentOf(reader), '#finding=3&view=methods&theme=dark');
  await reader.press('Back to the proof');
  assert.equal(fragmentOf(reader), '#finding=3&theme=dark');
  for (let step = 0; step < 4; step++) await reader.page.goBack();
  assert.deepEqual(await placeOf(reader), ['lock', 'Graph', 'holder', 'shop.Reports.rebuild']);
  await reader.page.goto(reader.page.url().replace(/#.*/, '#finding=4'));
  await reader.page.reload();
  assert.deepEqual(await placeOf(reader), ['cpu', 'Graph', 'wall', 'shop.Web.render']);
  // It has 6 s of 83.5, which is too thin for its name.
  assertShare(await reader.box('Web.render'), 1);
});

test('a finding selects its spans against typical ones, or its states and label, and its method is in sight', async (t) => {
  const reader = await open(t, 'requests');
  assert.deepEqual(await placeOf(reader), ['slow-path', 'Spans', 'wall', 'shop.Catalogue.reload']);
  assert.match(await reader.text('#selected-spans'), /^5 of 500 requests/);
  assert.equal(await reader.page.getByRole('button', { name: 'Against typical' }).getAttribute('aria-pressed'), 'true');
  assert.match(await reader.hover('Catalogue.reload'), /290 ms a request · typical: 0 ns(?! · within)/);

  await reader.page.click('#finding-2');
  assert.deepEqual(await placeOf(reader), ['io', 'Graph', 'wall', 'shop.Db.query']);
  assert.equal(await reader.text('#narrowed'), 'endpoint=GET /cart ✕');
  assert.deepEqual(await reader.page.locator('#states [aria-pressed="true"] span').allTextContents(), ['io']);
  assert.equal(await reader.text('#matched'), '100.0% matched');

  // It lies beyond 200 frames.
  await reader.page.click('#finding-3');
  assert.notEqual((await reader.box('Web.orders')).fill, (await reader.box('Db.query')).fill);
  assert.equal(await reader.text('#narrowed'), '');

  // An N+1 is in every request, and not in the slowest.
  await reader.page.click('#finding-4');
  assert.deepEqual(await placeOf(reader), ['io', 'Spans', 'wall', 'shop.Web.orders']);
  assert.match(await reader.text('#span-note'), /^30 requests.*100 queries/);
});

test('a finding of memory opens the table of areas, above the blocks that were not freed', async (t) => {
  const reader = await open(t, 'leaking');
  assert.equal(await isShown(reader, '#memory table'), false);
  await reader.page.click('#finding-2');
  assert.match(await reader.text('#memory table'), /malloc in use 20 MiB 60 MiB \+40 MiB/);
  assert.equal(await reader.text('#matched'), '27.3% matched');
  await reader.page.goBack();
  assert.equal(await reader.text('#matched'), '72.7% matched');
  assert.equal(await isShown(reader, '#memory table'), false);
});

test('the method is found however the flags spell its frames', async (t) => {
  const reader = await open(t, 'styled');
  assert.equal(await reader.page.inputValue('#search'), 'Json.write');
  assert.equal(await reader.text('#matched'), '50.0% matched');
  await reader.box('Json.write:12_[j]');
});

test('text from the target stays text, and a proof that the profile lacks still opens a view', async (t) => {
  const reader = await open(t, 'known', { fragment: '#finding=2' });
  assert.equal(await reader.text('#finding-text'), `\`${MARKUP}\` ${ESCAPED}`);
  assert.equal(await reader.text('#next-step'), ESCAPED);
  assert.equal(await reader.text('#matched'), '10.0% matched');
  for (const part of ['#finding-stack ol', '#coverage ul', '#coverage > p:last-child']) assert.ok((await reader.page.textContent(part)).includes(ESCAPED), part);
  assert.equal(await reader.page.locator('img').count(), 0);
  await reader.page.click('#finding-3');
  assert.equal(await reader.text('#narrowed'), `endpoint=${MARKUP} ✕`);
  assertShare(await reader.box('Json.write'), 1);
  for (const rank of [4, 5, 6]) {
    await reader.page.click(`#finding-${rank}`);
    assertShare(await reader.box('Main.main'), 0.9);
  }

  for (const [width, height] of [[1366, 660], [800, 900], [400, 800]]) {
    await reader.page.setViewportSize({ width, height });
    await reader.page.click('#finding-2');
    assert.ok((await reader.page.locator('#findings').boundingBox()).height < height * 0.42, `at ${width} px`);
    assert.equal(await reader.page.evaluate(() => document.documentElement.scrollWidth), width);
  }
  await reader.page.click('#findings > summary');
  assert.match(await reader.text('#findings'), /^6 findings ?cpu.*run ?62\.0% ±3\.2$/);
});

test('a healthy JVM has no findings, and the page says what was checked', async (t) => {
  const reader = await open(t, 'healthy');
  const lines = [
    'No findings',
    'Checked: cpu, io, slow-path, lock, pool, deadlock, event-loop, gc, safepoint, jit, exceptions, throttled, starved',
    'Not checked: pinning, since the JDK has no virtual threads',
    'Not checked: heap-leak, native-leak, since the recording is too short',
    'The JVM was still warming up.',
  ];
  assert.equal(await reader.text('#findings'), lines.join(' '));
  assertShare(await reader.box('Json.write'), 0.5);
  assert.equal(await isShown(await open(t, 'plain'), '#findings'), false);
});
