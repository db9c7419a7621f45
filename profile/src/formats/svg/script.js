// Zoom and search for the SVG flame graph. Each frame is an `svg` element whose x and width are percentages.

{
  /** Frames narrower than this percentage have no room for a name. */
  const MIN_NAMED = 2;
  /** Places are rounded, so edges this close are the same. */
  const ROUNDING = 1e-5;

  const frames = [...document.querySelectorAll('#frames > svg')].map((box) => {
    const title = box.querySelector('title')?.textContent ?? '';
    const [x, width] = ['x', 'width'].map((name) => parseFloat(box.getAttribute(name) ?? ''));
    return { box, title, x, width, name: title.slice(0, title.lastIndexOf(' (')) };
  });

  /**
   * @param {string} id
   * @param {string} text
   */
  const say = (id, text) => document.getElementById(id)?.replaceChildren(text);

  /** @param {{x: number, width: number}} target */
  const zoom = (target) => {
    for (const { box, name, x, width } of frames) {
      const [start, end] = [Math.max(x, target.x), Math.min(x + width, target.x + target.width)];
      const shown = end - start > ROUNDING ? ((end - start) / target.width) * 100 : 0;
      box.setAttribute('x', `${((start - target.x) / target.width) * 100}%`);
      box.setAttribute('width', `${shown}%`);
      box.querySelector('text')?.remove();
      if (shown < MIN_NAMED) continue;
      const label = box.appendChild(document.createElementNS(box.namespaceURI, 'text'));
      label.setAttribute('x', '3');
      label.setAttribute('y', '11.5');
      label.textContent = name;
    }
    say('reset', target.width < 100 ? 'Reset zoom' : '');
  };

  const search = () => {
    const text = prompt('Search for a name, or a regular expression') ?? '';
    const isLiteral = frames.some(({ name }) => name.includes(text));
    /** @param {string} name */
    const matches = (name) => text !== '' && (isLiteral ? name.includes(text) : new RegExp(text).test(name));
    const found = frames.filter(({ box, name }) => box.classList.toggle('found', matches(name)));
    let [share, covered] = [0, 0];
    for (const { x, width } of found.sort((left, right) => left.x - right.x)) {
      share += Math.max(0, x + width - Math.max(x, covered));
      covered = Math.max(covered, x + width);
    }
    say('search', text === '' ? 'Search' : `Matched ${share.toFixed(1)}%`);
  };

  for (const frame of frames) {
    frame.box.addEventListener('click', () => zoom(frame));
    frame.box.addEventListener('mouseover', () => say('details', frame.title));
  }
  document.getElementById('reset')?.addEventListener('click', () => zoom({ x: 0, width: 100 }));
  document.getElementById('search')?.addEventListener('click', search);
  document.addEventListener('keydown', (event) => {
    if (event.key !== '/' && !(event.ctrlKey && event.key === 'f')) return;
    event.preventDefault();
    search();
  });
}
