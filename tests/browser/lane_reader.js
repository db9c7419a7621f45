// Finds places in the lanes and the heat map, and reads what is drawn there.

import assert from 'node:assert/strict';

export const inUrl = ({ page }, key) => new URLSearchParams(new URL(page.url()).hash.slice(1)).get(key);

/** The texts on a canvas, at their places in the window. */
export async function texts(reader, view = '#lanes') {
  await reader.settle();
  return reader.page.locator(`${view} canvas`).first().evaluate((canvas) => {
    const { left, top } = canvas.getBoundingClientRect();
    return canvas.labels.map(({ text, x, y }) => ({ text, x: x + left, y: y + top, isName: x < 60 && text.length > 1, isTick: y === 10 }));
  });
}

export const names = async (reader) => (await texts(reader)).filter(({ isName }) => isName).sort((a, b) => a.y - b.y).map(({ text }) => text);

/** Where a second is across the window, going by the axis. */
export async function across(reader, second, view) {
  const ticks = (await texts(reader, view)).filter(({ isTick }) => isTick);
  const [first, last] = [ticks[0], ticks.at(-1)];
  return first.x - 4 + ((second - parseFloat(first.text)) / (parseFloat(last.text) - parseFloat(first.text))) * (last.x - first.x);
}

/** The place of a second in a lane, or else of the lane's name. */
export async function place(reader, name, second) {
  const { x, y } = (await texts(reader)).find(({ text, isName }) => isName && text.startsWith(name)) ?? assert.fail(`no lane ${name}`);
  return [second === undefined ? x + 8 : await across(reader, second), y];
}

export const click = async (reader, ...where) => reader.page.mouse.click(...(await place(reader, ...where)));

export async function hover(reader, ...where) {
  await reader.page.mouse.move(...(await place(reader, ...where)));
  return reader.text('.tooltip:visible');
}

export async function drag({ page: { mouse } }, from, to) {
  await mouse.move(...from);
  await mouse.down();
  await mouse.move(...to);
  await mouse.up();
}

/** What the legend calls the colour at a place. */
export function colourAt({ page }, [x, y], view = '#lanes') {
  return page.locator(`${view} canvas`).first().evaluate((canvas, at) => {
    const { left, top } = canvas.getBoundingClientRect();
    const colour = `rgb(${canvas.getContext('2d').getImageData(at.x - left, at.y - top, 1, 1).data.slice(0, 3).join(', ')})`;
    return [...document.querySelectorAll('#legend li')].find((item) => item.firstChild.style.background === colour)?.textContent ?? 'none';
  }, { x, y });
}
