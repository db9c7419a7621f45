// A tooltip beside the pointer, which is also read out where the keyboard has led to it.

import { element } from './dom.js';

export class Tooltip {
  #box = element('div', { class: 'tooltip', role: 'tooltip', hidden: '' });
  #announcer = element('div', { class: 'unseen', 'aria-live': 'polite' });
  elements = [this.#box, this.#announcer];

  /**
   * @param {HTMLElement[]} lines
   * @param {{x: number, top: number, bottom: number}} place What it is about, in the window.
   * @param {boolean} isRead
   */
  show(lines, { x, top, bottom }, isRead) {
    this.#box.replaceChildren(...lines);
    this.#box.hidden = lines.length === 0;
    this.#announcer.textContent = isRead ? lines.map((line) => line.textContent).join('. ') : '';
    const { offsetWidth, offsetHeight } = this.#box;
    const left = Math.min(x + 12, document.documentElement.clientWidth - offsetWidth - 8);
    const y = bottom + 10 + offsetHeight < innerHeight ? bottom + 10 : top - offsetHeight - 10;
    Object.assign(this.#box.style, { left: `${Math.max(left, 4)}px`, top: `${Math.max(y, 4)}px` });
  }

  hide() {
    this.#box.hidden = true;
    this.#announcer.textContent = '';
  }
}
