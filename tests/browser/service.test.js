// The page of a real recording of the Gradle service.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { open } from './reader.js';

test('the graph shows the handlers, the JSON code and the SQL code', async (t) => {
  const reader = await open(t, 'service');
  assert.match(await reader.text('#subject'), /^cpu every 2 ms · .* samples .* shop\.Service · pid \d+ · OpenJDK/);
  await reader.box('all');
  for (const code of ['shop.ShopHandler', 'com.fasterxml.jackson', 'org.h2']) {
    await reader.page.getByRole('searchbox').fill(code);
    await reader.page.keyboard.press('Enter');
    assert.ok((await reader.labels()).some(({ text, share }) => text.startsWith(code) && share > 0.99), code);
    assert.match(await reader.text('#matched'), /% matched$/);
  }
});
