// The arithmetic under the lanes, on random samples and without a browser.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { extentsOf } from '../../profile/page/extents.js';
import { runsOf, sortSamples } from '../../profile/page/order.js';
import { statesIn, statesText } from '../../profile/page/state.js';
import { Strip } from '../../profile/page/strip.js';

let seed = 17;
/** Park and Miller's generator. */
const below = (limit) => Math.floor(((seed = (seed * 48271) % 2147483647) / 2147483647) * limit);

test('sorting keeps each sample whole, and gives every thread and name its ranges', () => {
  const firstEntries = [0, 1, 0, 3];
  for (const disorder of [1, 50, 1e6]) {
    const column = (Type, value) => Type.from({ length: 3000 }, (_, at) => value(at));
    const [event, thread, stack, state, labels, span] = [2, 4, 99, 9, 5, 50].map((limit) => column(Int32Array, () => below(limit)));
    const [time, weight, count, size] = [(at) => at + below(disorder), (at) => at, () => below(9), () => below(9)].map((value) => column(Float64Array, value));
    const samples = { event, thread, stack, state, labels, span, time, weight, count, size };
    const rows = () => [...samples.time.keys()].map((at) => Object.values(samples).map((values) => values[at]).join()).sort();
    const before = rows();
    const starts = sortSamples(samples, 2, firstEntries);
    assert.deepEqual(rows(), before);
    const entries = Uint8Array.of(1, 0, 0, 1);
    const [runs, found] = [runsOf({ starts, firstEntries, samples }, 1, entries), []];
    for (let run = 0; run < runs.length; run += 2) {
      for (let at = runs[run]; at < runs[run + 1]; found.push(at++)) assert.ok(at === runs[run] || samples.time[at] >= samples.time[at - 1]);
    }
    assert.deepEqual(found, [...samples.time.keys()].filter((at) => samples.event[at] === 1 && entries[samples.thread[at]]));
  }
});

test('a column has the mean of what overlaps it, with a summary and without', () => {
  const [whole, count] = [1e9, 20_000];
  const time = Float64Array.from({ length: count }, () => below(whole));
  for (const half of [time.subarray(0, count / 2), time.subarray(count / 2)]) half.sort();
  const [length, height] = [() => 1 + below(below(20) === 0 ? 3e7 : 1e5), () => 1 + below(3)].map((value) => Float32Array.from(time, value));
  const state = Int32Array.from(time, () => below(3) * 4);
  const strip = new Strip({ time, lead: 500, length, longest: 3e7, height, state }, [0, count / 2, count / 2, count], whole);
  // The first is summarised, and its columns' edges are those of bins. The last takes several slabs.
  for (const [start, end, columns] of [[2e8, 7e8, 50], [123_456_789, 124_000_000, 40], [9.9e8, whole, 5000]]) {
    const [layers, width] = [strip.layers({ start, end }, columns), (end - start) / columns];
    for (let column = 0; column < columns; column += Math.ceil(columns / 50)) {
      const [expected, left] = [new Float64Array(9), start + column * width];
      time.forEach((from, at) => (expected[state[at]] += (height[at] * Math.max(Math.min(from - 500 + length[at], left + width) - Math.max(from - 500, left), 0)) / width));
      expected.forEach((mean, kind) => assert.ok(Math.abs((layers.find((layer) => layer.state === kind)?.heights[column] ?? 0) - mean) < 1e-4, `${start}, column ${column}`));
    }
  }
});

test('a wall sample lasts until the next, but for a gap, and a late one covers the time before it', () => {
  // Jittered ticks; repeats; a signal that waited 300 ms; a gap; and a random subset at a quarter of the rate.
  const rows = [[0, 50, 1], [95, 50, 1], [100, 500, 10], [600, 50, 1], [900, 300, 1], [950, 50, 1], [2000, 200, 1], [2050, 200, 1], [2900, 200, 1]];
  const [time, weight, count] = [0, 1, 2].map((column) => Float64Array.from(rows, (row) => row[column]));
  const [events, settings] = [[{ unit: 'nanoseconds', interval: 50, coverage: {} }], { kinds: [{ kind: 'wall' }] }];
  const extents = extentsOf({ samples: { time, weight, count, state: new Int32Array(rows.length) }, events, settings, starts: [0, rows.length], firstEntries: [0] }, 0);
  assert.deepEqual([...extents.time], [0, 95, 100, 600, 650, 950, 1850, 2050, 2900]);
  assert.deepEqual([...extents.length], [95, 5, 500, 50, 300, 50, 200, 850, 200]);
});

test('repeats that were added up go on after the running samples between them', () => {
  const rows = [[0, 400, 8, 2], [100, 50, 1, 0], [300, 50, 1, 0], [500, 50, 1, 1]];
  const [time, weight, count, state] = [0, 1, 2, 3].map((column) => Float64Array.from(rows, (row) => row[column]));
  const [event, kind] = [{ unit: 'nanoseconds', interval: 50, coverage: {} }, { kind: 'wall' }];
  const extents = extentsOf({ samples: { time, weight, count, state }, events: [event, event], settings: { kinds: [kind, kind] }, starts: [0, 0, 4], firstEntries: [0] }, 1);
  const strip = new Strip(extents, [0, 4], 550);
  const layers = strip.layers({ start: -25, end: 525 }, 11);
  assert.equal(Array.from({ length: 11 }, (_, column) => layers.find(({ heights }) => heights[column] > 0.99)?.state).join(''), '22022202221');
  assert.deepEqual(strip.within({ start: 400, end: 401 }), [0]);
});

test('the URL can hold any choice of states, and a broad name covers its parts', () => {
  for (let bits = 0; bits < 512; bits++) assert.equal(statesIn(statesText(bits)), bits);
  assert.equal(statesIn('running,wait'), statesIn('running,runnable,wait,gc,safepoint'));
});
