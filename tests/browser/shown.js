// Usage: `node shown.js PAGE...`. Writes what Chromium shows of each page, jprof's or async-profiler's, to `PAGE.shown`.
//
// The lines are `title TEXT`, `error TEXT`, `box TEXT` for a flame graph's labels from the root outwards,
// and `row TEXT` for a call tree's.

import { writeFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';

const PATIENCE = 120_000;
const FLAGS = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];

/** Runs in the page: notes each label that is drawn on a canvas. */
function watchCanvases() {
  const { fillText } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y, ...rest) {
    (this.canvas.drawn ??= new Map()).set(`${x} ${y}`, { text, y });
    return fillText.call(this, text, x, y, ...rest);
  };
}

/** Runs in the page: opens every branch of a call tree, and gives the lines. */
async function read() {
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
  await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
  shown('button').find((button) => button.textContent === 'Expand all')?.click();
  for (let closed; (closed = shown('#tree li:not(.open, .leaf) > div > .o')).length > 0; ) closed[0].click();
  const boxes = shown('canvas').flatMap((canvas) => {
    const labels = [...(canvas.drawn?.values() ?? [])];
    const root = labels.find(({ text }) => /^all\b/.test(text));
    return root ? labels.sort((a, b) => Math.abs(a.y - root.y) - Math.abs(b.y - root.y)) : [];
  });
  const rows = shown('[data-table="tree"] tbody tr, #tree li > div');
  return [`title ${shown('h1')[0]?.textContent}`, ...boxes.map(({ text }) => `box ${text}`), ...rows.map((row) => `row ${row.textContent}`)];
}

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: FLAGS, timeout: PATIENCE });
// It is so wide that one idle thread's box among twenty has room for its label. Few pixels are quick to draw.
const page = await browser.newPage({ viewport: { width: 8000, height: 1200 }, deviceScaleFactor: 0.25, reducedMotion: 'reduce' });
const errors = [];
page.setDefaultTimeout(PATIENCE);
page.on('pageerror', (error) => errors.push(`error ${error.message}`));
await page.addInitScript(watchCanvases);
for (const file of process.argv.slice(2)) {
  await page.goto(pathToFileURL(file).href);
  await page.waitForSelector('body:not([aria-busy])', { state: 'attached' });
  const lines = await page.evaluate(read);
  writeFileSync(`${file}.shown`, [...errors.splice(0), ...lines].join('\n'));
}
await browser.close();
