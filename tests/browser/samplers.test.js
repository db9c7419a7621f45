// The page of `jprof compare`, on a real JVM that runs `Truth inlined`.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { open } from './reader.js';

test('both samplers are drawn side by side, above their difference', async (t) => {
  const reader = await open(t, 'compare');
  assert.deepEqual(await reader.page.locator('.pane h2').allInnerTexts(), ['Unbiased (cpu)', 'Safepoint', 'Difference']);
  const [unbiased, safepoint, difference] = [await reader.box('driver', 0), await reader.box('driver', 1), await reader.box('driver', 2)];
  assert.ok(unbiased.x < safepoint.x && Math.max(unbiased.y, safepoint.y) < difference.y);
  assert.match(await reader.text('#trust'), /Safepoint.*safepoint pause/);
});
