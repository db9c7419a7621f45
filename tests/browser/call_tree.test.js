// The call tree of `-o tree`. `known_profile` in `tests/page.rs` has the answers.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { open } from './reader.js';

const MARKUP = '</script><img onerror=alert(1) src=x>';

test('the tree opens on its hot paths, with total and self, and its rows fold', async (t) => {
  const reader = await open(t, 'tree');
  assert.equal(await reader.text('#tabs [aria-pressed="true"]'), 'Tree');
  const rows = await reader.shares('tree');
  assert.deepEqual(rows.slice(0, 6), [
    '90.0% |  | shop.Main.main',
    '80.0% |  | shop.Handler.handle',
    '50.0% | 40.0% | lib.text.Json.write',
    '10.0% | 10.0% | lib.text.Json.write',
    '30.0% |  | lib.data.Sql.query',
    '30.0% | 30.0% | read_[k]',
  ]);
  assert.deepEqual(rows.slice(6), [`10.0% | 10.0% | ${MARKUP.replace('/', '.')}.run`, '10.0% | 10.0% | [broken: stub]']);
  await reader.press('Rows under shop.Handler.handle');
  assert.equal((await reader.shares('tree')).length, 4);
  await reader.keys('Enter');
  assert.deepEqual(await reader.shares('tree'), rows);
  await reader.press('Collapse all');
  assert.equal((await reader.shares('tree')).length, 2);
  await reader.page.getByRole('button', { name: 'Rows under shop.Main.main' }).click({ modifiers: ['Shift'] });
  assert.deepEqual(await reader.shares('tree'), rows);
  await reader.press('lib.data.Sql.query');
  assert.equal(await reader.text('.details h2'), 'lib.data.Sql.query');
  await reader.keys('7');
  assert.deepEqual(await reader.shares('tree'), rows);
});

test('a search opens the way to its matches, and Enter goes through them', async (t) => {
  const reader = await open(t, 'tree');
  await reader.press('Collapse all');
  await reader.page.keyboard.type('/read_');
  await reader.keys('Enter');
  assert.match(await reader.text('.call-tree .found[aria-current]'), /^30\.0% 300 30\.0% 300 read_\[k\]$/);
  assert.equal((await reader.shares('tree')).filter((row) => row.endsWith('Json.write')).length, 1);
});

test('reversed, it has the methods by self, and their callers beneath', async (t) => {
  const reader = await open(t, 'backtrace');
  assert.deepEqual((await reader.shares('tree')).slice(0, 2), ['50.0% | 50.0% | lib/text/Json.write', '30.0% | 30.0% | read_[k]']);
  await reader.press('Rows under read_[k]');
  assert.deepEqual((await reader.shares('tree')).slice(2, 5), ['30.0% |  | lib/data/Sql.query', '30.0% |  | shop/Handler.handle', '30.0% |  | shop/Main.main']);
});

test('a deep tree comes in steps, and an empty one says so', async (t) => {
  const reader = await open(t, 'deep', { fragment: '#view=tree' });
  assert.equal((await reader.shares('tree')).length, 1000);
  await reader.press('Show more');
  await reader.press('Show more');
  assert.equal((await reader.shares('tree')).at(-1), '100.0% | 100.0% | leaf');
  assert.equal(await (await open(t, 'empty', { fragment: '#view=tree' })).text('#view'), 'This profile has no samples.');
});

test('an inverted graph has its root at the top, and a classic page shows idle threads', async (t) => {
  const reader = await open(t, 'inverted');
  assert.ok((await reader.box('Main.main')).y < (await reader.box('Pool.take')).y + 1);
  assert.equal(await reader.page.locator('#icicle').getAttribute('aria-pressed'), 'true');
  assert.ok((await reader.box('Pool.take')).share > 0.89);
});
