// Measures how much CPU time the lanes and the heat map, or else the spans, take for each frame: `node tests/browser/speed.js PAGE.html`.

import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium', args: ['--disable-gpu'] });
const page = await browser.newPage({ viewport: { width: 1400, height: 860 }, reducedMotion: 'reduce' });
const session = await page.context().newCDPSession(page);
page.setDefaultTimeout(300_000);
page.on('pageerror', (error) => console.error(error));
await session.send('Performance.enable');

/** The main thread's CPU time in milliseconds, once what was asked for has been drawn. */
async function cpuTime() {
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
  return (await session.send('Performance.getMetrics')).metrics.find(({ name }) => name === 'ThreadTime').value * 1000;
}

async function measure(name, times, act) {
  const costs = [];
  for (let [step, before] = [0, await cpuTime()]; step < times; step++) {
    await act(step);
    const after = await cpuTime();
    costs.push(after - before);
    before = after;
  }
  costs.sort((a, b) => a - b);
  const [median, worst] = [costs[times >> 1], costs.at(-1)].map((cost) => cost.toFixed(1).padStart(8));
  console.log(`${name.padEnd(36)}${median}${worst}`);
}

/** The same with a key held down. */
async function measureWith(key, ...measurement) {
  await page.keyboard.down(key);
  await measure(...measurement);
  await page.keyboard.up(key);
}

console.log(`${'CPU time, in ms'.padEnd(36)}  median   worst`);
await page.goto(pathToFileURL(process.argv[2]).href);
await page.waitForFunction(() => !document.body.hasAttribute('aria-busy'), null, { polling: 500 });
console.log(`${'Load and draw the graph'.padEnd(36)}${(await cpuTime()).toFixed(1).padStart(8)}`);
await measure('Nothing', 20, () => {});
if (await page.locator('#spans').isVisible()) {
  const press = (name) => page.locator('#spans button', { hasText: name }).first().dispatchEvent('click');
  const bars = await page.locator('#latency').boundingBox();
  await measure('Select a name', 5, (step) => page.locator('[data-table=spans] .method').nth(step).dispatchEvent('click'));
  await measure('Select the slowest 1%', 1, () => press('Slowest'));
  await measure('Against typical', 1, () => press('Against'));
  await page.mouse.move(bars.x + bars.width - 2, bars.y + 50);
  await page.mouse.down();
  await measure('Drag a range of latency', 30, (step) => page.mouse.move(bars.x + bars.width - step * 10, bars.y + 50));
  await measure('Select that range', 1, () => page.mouse.up());
  await measure('Open the lanes of those spans', 1, () => page.keyboard.press('4'));
  await measure('Select everything again', 1, () => page.locator('.chip.narrowed').dispatchEvent('click'));
  await page.keyboard.press('1');
}
await measure('Open the lanes', 1, () => page.keyboard.press('4'));
// Every name has a `t` in its `tid`, and a filter unfolds the pools.
await measure('Filter, and unfold every pool', 1, () => page.fill('#lane-filter', 't'));
const { x, y, width, height } = await page.locator('#lanes .scroller').boundingBox();
const [middle, low] = [x + width / 2, y + height * 0.8];
await page.mouse.move(middle, low);
await measure('Scroll by 120 px', 60, () => page.mouse.wheel(0, 120));
await measure('Hover', 60, (step) => page.mouse.move(middle + step * 7, low - step * 3));
await measureWith('Control', 'Zoom, from 10 min to 1 s and back', 74, (step) => page.mouse.wheel(0, step < 37 ? -50 : 50));
await page.mouse.wheel(0, -1e6);
await measureWith('Control', 'The same, with pools and counters', 74, (step) => page.mouse.wheel(0, step < 37 ? -50 : 50));
await measureWith('Control', 'Zoom to a quarter', 1, () => page.mouse.wheel(0, -400));
await measure('Pan', 40, () => page.mouse.wheel(30, 0));
await page.mouse.move(middle, low);
await page.mouse.down();
await measure('Drag a range', 30, (step) => page.mouse.move(middle + 10 + step * 10, low));
await measure('Select that range', 1, () => page.mouse.up());
await measure('Clear the range', 1, () => page.locator('#clear').dispatchEvent('click'));
await measure('Pick a sample', 10, (step) => page.mouse.click(middle + step * 20, y + 200));
await measure('Select a thread', 4, (step) => page.mouse.click(x + 60, y + 220 - step * 18));
await measure('Select all threads', 1, () => page.selectOption('#thread', ''));
await measure('Open the heat map', 1, () => page.locator('#tabs [value=heat]').dispatchEvent('click'));
await measure('Hover in it', 30, (step) => page.mouse.move(middle + step * 7, low - step * 3));
await page.mouse.down();
await measure('Drag a range in it', 30, (step) => page.mouse.move(middle - step * 7, low));
await measure('Select that range', 1, () => page.mouse.up());
await browser.close();
