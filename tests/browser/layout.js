// Checks that a page can be read at every width.

import assert from 'node:assert/strict';

const WIDTHS = [400, 800, 1280, 1920];

/** Runs in the page: the figures that are cut, and the names whose last part or line number cannot be read. */
function unreadable() {
  const isCut = (part) => part.scrollWidth > part.clientWidth + 1;
  const figures = [...document.querySelectorAll('td:not(.name), th:not(.name), .suffix')].filter(isCut);
  const names = [...document.querySelectorAll('td .last')].filter((part) => isCut(part) && part.clientWidth < 120);
  const outside = [...document.querySelectorAll('td .last, td .suffix')].filter(
    (part) => part.getBoundingClientRect().right > part.closest('.table').getBoundingClientRect().right + 1,
  );
  const page = document.documentElement.scrollWidth > innerWidth ? ['the page scrolls sideways'] : [];
  return [...page, ...[...figures, ...names, ...outside].map((part) => `${part.textContent} in ${part.closest('tr').textContent}`)];
}

/** In the graph, the tables and the view of one method, or in these views. */
export async function assertReadable(reader, method, views = ['graph', 'methods', 'method']) {
  for (const view of views) {
    await reader.page.evaluate((changes) => {
      location.hash = new URLSearchParams({ ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...changes });
    }, { view, method });
    for (const width of WIDTHS) {
      await reader.page.setViewportSize({ width, height: 900 });
      await reader.settle();
      assert.deepEqual(await reader.page.evaluate(unreadable), [], `${view} at ${width} px`);
    }
  }
}
