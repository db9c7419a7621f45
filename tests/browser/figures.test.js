// The page's figures against `report`'s, on the random profile of `tests/page/varied.rs`.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertLikeFocus, assertLikeReport } from './figures.js';
import { open } from './reader.js';

const EVENTS = ['cpu', 'wall', 'alloc', 'live', 'lock', 'holder', 'nativelock', 'ttsp'];
const RANGE = [{ from: 1.101, to: 4.503 }, ['--from', '1101ms', '--to', '4503ms']];
const POOL = [{ thread: 'pool:pool-1-thread-*' }, ['--thread', 'pool-1-*']];
const STATES = [{ states: 'lock,idle' }, ['--state', 'lock,idle']];
const BROAD_STATES = [{ states: 'running,wait' }, ['--state', 'running,wait']];

test("every table of every event has report's figures, whatever is selected", async (t) => {
  const reader = await open(t, 'varied');
  const together = (...parts) => [Object.assign({}, ...parts.map(([state]) => state)), parts.flatMap(([, flags]) => flags)];
  assert.deepEqual(await assertLikeReport(reader, 'varied.html'), EVENTS);
  assert.deepEqual(await reader.page.locator('#event option').allTextContents(), ['cpu', 'wall', 'alloc', 'live objects', 'lock', 'holder', 'nativelock', 'ttsp']);
  assert.deepEqual(await assertLikeReport(reader, 'varied.html', ...RANGE), EVENTS);
  assert.deepEqual(await assertLikeReport(reader, 'varied.html', ...together(POOL, STATES, RANGE)), ['wall', 'lock', 'holder', 'nativelock']);
  assert.deepEqual(await assertLikeReport(reader, 'varied.html', ...together(BROAD_STATES, RANGE)), EVENTS.filter((event) => !event.endsWith('lock')));
  const thread = await reader.page.locator('#thread option', { hasText: 'pool-2-thread-1' }).getAttribute('value');
  assert.deepEqual(await assertLikeReport(reader, 'varied.html', { thread }, ['--thread', 'pool-2-thread-1']), EVENTS);
});

test("a recursive method has report's lines, callers and callees", async (t) => {
  await assertLikeFocus(await open(t, 'varied'), 'varied.html', 'shop.Cart.add');
});
