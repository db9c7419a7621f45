// Spans: their table, the latency histogram, labels, and their rows in the lanes. `tests/page/requests.rs` has the answers.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { quantity } from '../../profile/page/format.js';
import { colourAt, drag, inUrl, names, place } from './lane_reader.js';
import { assertReadable } from './layout.js';
import { assertShare, open } from './reader.js';

const MARKUP = '</script><img onerror=alert(1) src=x>';
const SLOW_CARTS = '100% is 345 samples · 3.45 s of thread time · 690 ms a request';
const EVERYTHING = /^100% is 1,365 samples · 13.7 s of thread time \(0.7 threads\)$/;

const jprof = (command, ...options) => execFileSync(process.env.JPROF, [command, join(process.env.PAGES, 'requests.html'), '-e', 'wall', ...options], { encoding: 'utf8', stdio: 'pipe', maxBuffer: 1 << 26 });

/** The histogram's texts and its bars, at their places in the window. */
async function histogram(reader) {
  await reader.settle();
  return reader.page.locator('#latency canvas').evaluate((canvas) => {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const [{ data }, bars] = [canvas.getContext('2d').getImageData(0, 0, width, height), []];
    const isBar = (x, y) => data.slice((y * canvas.width + x) * 4, (y * canvas.width + x + 1) * 4).join() === '31,95,208,255';
    for (let x = 0; x < canvas.width; x++) {
      const tall = Array.from({ length: canvas.height }, (_, y) => isBar(x, y)).filter(Boolean).length;
      if (tall > 0 && !(left + x - bars.at(-1)?.end <= 2)) bars.push({ x: left + x + 2, tall });
      if (tall > 0) bars.at(-1).end = left + x;
    }
    return { bars, texts: canvas.labels.map(({ text }) => text), y: top + height / 2, right: left + width };
  });
}

const legendOf = (reader, { fill }) => reader.page.evaluate((wanted) => {
  const context = document.createElement('canvas').getContext('2d');
  return [...document.querySelectorAll('#legend li')].filter((item) => Object.assign(context, { fillStyle: item.firstChild.style.background }).fillStyle === wanted).map((item) => item.textContent).join();
}, fill);

test('the table counts markers and sums, also in parts and once read back', async (t) => {
  for (const name of ['requests', 'parts', 'again']) {
    const reader = await open(t, name);
    assert.deepEqual((await reader.rows('spans')).slice(0, 6), [
      '500 | 10 ms | 400 ms | 400 ms | 6.95 s | request | GET /cart0.01 tasks a request',
      '30 | 200 ms | 200 ms | 200 ms | 5 s | request | GET /ordersN+1101 queries a request',
      '1,000,003 | 999 ns | 999 ns | 1 s | 4 s | request | GET /ping',
      `4 | 50 ms | 80 ms | 80 ms | 230 ms | custom | ${MARKUP}`,
      '5 | 290 ms | 290 ms | 290 ms | 1.45 s | call | shop.Catalogue.reload',
      '5,000,000 |  |  |  |  | call | shop.Hash.mixcounted only',
    ]);
    assert.match(await reader.text('#whole'), EVERYTHING);
    await reader.press('Slowest 1%');
    assert.equal(await reader.text('#whole'), SLOW_CARTS);
    await reader.page.selectOption('#where', 'tenant=b');
    await reader.press('GET /orders');
    assert.match(await reader.text('#whole'), /300 samples .* 120 ms a request$/);
  }
});

test('a range of latency selects the samples of those spans and their tasks, in every view', async (t) => {
  const reader = await open(t, 'requests');
  const { bars, texts, y, right } = await histogram(reader);
  assert.ok(bars.length === 2 && texts.includes('p50 10 ms') && texts.includes('p99 400 ms'), `${texts}`);
  await drag(reader, [bars[0].x + 100, y], [right + 5, y]);
  assert.equal(await reader.text('#whole'), SLOW_CARTS);
  assert.match(await reader.text('#span-note'), /^5 of 500 requests \(1.0%\) · 400 ms on average.*In a request: 1 task in 300 ms, after 90 ms queued: reload$/);
  assertShare(await reader.box('Catalogue.reload'), 290 / 690);
  assert.deepEqual([inUrl(reader, 'span'), inUrl(reader, 'longest')], ['request:GET /cart', null]);

  await reader.press('Against typical');
  assert.match(await reader.hover('Catalogue.reload'), /290 ms a request · typical: 0 ns Self/);
  const [, red, blue] = /^#(..)..(..)$/.exec((await reader.box('Catalogue.reload')).fill).map((part) => parseInt(part, 16));
  assert.ok(red > blue + 100, 'what the slow ones do more is red');
  await reader.page.fill('#search', 'Db.query');
  await reader.keys('Enter');
  await reader.page.fill('#search', '');
  assert.match(await reader.hover('Db.query'), /10 ms a request · typical: 10 ms · within noise/);
  assert.equal(await legendOf(reader, await reader.box('Db.query')), 'Within noise');

  await reader.page.reload();
  assert.equal(await reader.text('#whole'), SLOW_CARTS);
  await reader.keys('Escape', '2');
  assert.deepEqual((await reader.shares('threads')).map((row) => row.replace(/ tid.*/, '')), ['58.0% | web', '42.0% | loader']);
  await reader.keys('4');
  assert.deepEqual((await names(reader)).sort(), ['loader', 'web']);
  assert.equal(await colourAt(reader, await place(reader, 'web', 1.2)), 'wait');
  assert.equal(await colourAt(reader, await place(reader, 'web', 2.5)), 'idle');
  await reader.keys('Escape');
  assert.match(await reader.text('#whole'), /840 samples .* 16.8 ms a request$/);
  await reader.press('Clear GET /cart');
  assert.match(await reader.text('#whole'), EVERYTHING);
  await reader.page.goBack();
  assert.match(await reader.text('#whole'), /840 samples/);
});

test('the keyboard and typed latencies select too, and the page says when samples are few', async (t) => {
  const reader = await open(t, 'requests');
  await reader.keys('ArrowRight');
  assert.match(await reader.text('.tooltip:visible'), /5 requests \(1.0%\) None is slower/);
  await reader.keys('Enter');
  assert.equal(await reader.text('#whole'), SLOW_CARTS);
  await reader.keys('Shift+Home');
  assert.match(await reader.text('#selected-spans'), /^500 of 500 requests/);
  await reader.page.fill('#latency-to', '20');
  await reader.keys('Enter');
  assert.match(await reader.text('#whole'), /495 samples .* 10 ms a request$/);

  await reader.press('GET /ping');
  const { bars, y } = await histogram(reader);
  assert.ok(bars.length === 2 && bars[1].tall >= 8, 'three spans show beside a million');
  await reader.page.mouse.click(bars[1].x, y);
  assert.match(await reader.text('#selected-spans'), /^3 of 1,000,003 requests \(<0.01%\) · 1 s on average ?No sample of wall is in these/);
  await reader.press('Show all');
  assert.match(await reader.text('#whole'), /^100% is 1,765 samples/);

  // Their parents go in a circle or are missing, and one has two markers.
  await reader.press(MARKUP);
  assert.match(await reader.text('#selected-spans'), /^4 spans · 57.5 ms on average ?Only 23 samples: shares are within ±\d+.\d points. ?2 samples lost their spans.$/);
  await reader.press('shop.Hash.mix');
  assert.match(await reader.text('#span-note'), /^5,000,000 calls .* counted only/);
  await reader.page.fill('#span-filter', 'Step123');
  assert.equal((await reader.rows('spans')).length, 11);
  await reader.page.fill('#span-filter', '');
  await reader.selectTime(0, 10);
  const { spans } = JSON.parse(jprof('report', '--json', '--to', '10s'));
  const figures = ({ count, p50_ns, p99_ns, max_ns, total_ns }) => [count.toLocaleString('en-US'), ...[p50_ns, p99_ns, max_ns, total_ns].map((time) => quantity(time, 'nanoseconds'))].join(' | ');
  assert.deepEqual((await reader.rows('spans', '.figure')).slice(0, 3), spans.slice(0, 3).map(figures));
  await reader.press('GET /orders');
  await assertReadable(reader, '', ['spans', 'methods']);
});

test('the graph of a span opens where its stacks part, however deep that is', async (t) => {
  const reader = await open(t, 'requests');
  await reader.press('GET /orders');
  const shown = await reader.names();
  assert.ok(shown.includes('shop.Web.orders') && shown.includes('shop.Db.query') && !shown.includes('all'), `${shown}`);
});

test('labels select samples as --where does, and ids are not listed', async (t) => {
  const reader = await open(t, 'requests');
  assert.deepEqual(await reader.page.locator('#where optgroup').evaluateAll((groups) => groups.map(({ label }) => label)), ['endpoint', 'tenant']);
  assert.deepEqual(await reader.page.locator('#where [label=tenant] option').allTextContents(), ['b · 22.0%', `${MARKUP} · 7.3%`]);
  const conditions = [];
  for (const [key, value, samples] of [['endpoint', 'GET /cart', 840], ['endpoint', 'GET /orders', 1240], ['tenant', MARKUP, 100]]) {
    await reader.page.selectOption('#where', `${new URLSearchParams([[key, value]])}`);
    conditions.push('--where', `${key}=${value}`);
    const stacks = jprof('convert', '-o', 'collapsed', ...conditions);
    assert.equal(stacks.trim().split('\n').reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0), samples);
    assert.match(await reader.text('#whole'), new RegExp(`^100% is ${samples.toLocaleString('en-US')} samples`));
  }
  assert.deepEqual(await reader.rows('spans', '.count'), ['5']);
  await reader.press(`Clear tenant=${MARKUP}`);
  assert.match(await reader.text('#whole'), /1,240 samples/);
  await reader.page.evaluate(() => (location.hash = '#where=span_id%3D0000000000000031&span=none&shortest=5'));
  assert.match(await reader.text('#whole'), /^100% is 69 samples.*threads\)$/);
});

test('lanes draw spans under their threads, and no sums', async (t) => {
  const reader = await open(t, 'requests', { fragment: '#view=lanes', viewport: { width: 1400, height: 1300 } });
  const rows = await names(reader);
  assert.ok(rows.includes('pinger') && rows.includes('virtual threads (20)') && !rows.some((name) => /JVM|span sum/.test(name)), `${rows}`);
  assert.match(await reader.text('#lane-note'), /^537 of 6,006,547 spans are drawn/);
  const at = async (name, second, below) => (await place(reader, name, second)).map((value, axis) => value + axis * below);
  const hover = async (...where) => {
    await reader.page.mouse.move(...(await at(...where)));
    return reader.text('.tooltip:visible');
  };
  const colours = [['web', 1.2, 15], ['loader', 1.2, 15], ['loader', 1.2, 30], ['pinger', 6, 0]];
  assert.deepEqual(await Promise.all(colours.map(async (where) => colourAt(reader, await at(...where)))), ['request', 'task', 'call', 'none']);
  assert.equal(await hover('loader', 1.2, 15), 'reload task at 1.080 s · 300 ms, after 90 ms queued On loader tid=2 In GET /cart (400 ms, on web tid=1) endpoint: GET /cart visit: 49 Click to select its samples');
  assert.match(await hover('loader', 1.2, 0), /In shop.Catalogue.reload \(290 ms\) In reload \(300 ms\) In GET \/cart/);
  const order = await hover('their outermost', 1.1, 0);
  assert.ok(order.endsWith(`On tid=101 endpoint: GET /orders tenant: ${MARKUP} 100 queries in 150 ms: select item 1 query in 2 ms: ${MARKUP} Click to select its samples`), order);
  await hover('loader', 1.2, 0);
  await reader.keys('ArrowDown', 'ArrowDown', 'ArrowRight');
  assert.match(await reader.text('.tooltip:visible'), /^shop.Catalogue.reload call at/);
  await reader.page.mouse.click(...(await at('web', 1.2, 15)));
  assert.equal(await reader.text('#whole'), SLOW_CARTS);

  await reader.keys('Escape', 'Escape', 'e');
  assert.match(await reader.text('#subject'), /^slow calls · 20 s · 5 samples/);
  assert.match(await hover('loader', 1.2, 0), /slow call at 1.080 s · 290 ms in those calls/);
  await reader.keys('e');
  assert.match(await reader.text('#subject'), /^shop.Catalogue.reload, one call in 100 · /);
  assert.equal(await reader.text('#whole'), '100% is 5 samples · 500 calls (25/s)');
});
