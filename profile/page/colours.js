// The colours of frames, changes and thread states, in the light and the dark theme.

/** @typedef {{name: string, hue: number, saturation: number, lighter?: number}} Hue */

/** @type {Hue[]} The kinds of frame, in the order of their stored numbers. */
export const FRAME_KINDS = [
  { name: 'Java', hue: 128, saturation: 46 },
  { name: 'Interpreted', hue: 100, saturation: 34, lighter: 9 },
  { name: 'C1 compiled', hue: 76, saturation: 58 },
  { name: 'C2 compiled', hue: 136, saturation: 50, lighter: -3 },
  { name: 'Inlined', hue: 178, saturation: 48 },
  { name: 'Stub', hue: 48, saturation: 82 },
  { name: 'Native', hue: 6, saturation: 74, lighter: 4 },
  { name: 'Kernel', hue: 28, saturation: 88, lighter: -3 },
  { name: 'Class', hue: 216, saturation: 74, lighter: 4 },
  { name: 'Pseudo-frame', hue: 220, saturation: 10, lighter: 8 },
];

/** @type {Record<'more' | 'less' | 'gone' | 'same' | 'match', Hue>} */
export const HIGHLIGHTS = {
  more: { name: 'Grew', hue: 8, saturation: 86 },
  less: { name: 'Shrank', hue: 210, saturation: 82 },
  gone: { name: 'Vanished', hue: 268, saturation: 70, lighter: 9 },
  same: { name: 'Within noise', hue: 220, saturation: 8, lighter: 13 },
  match: { name: 'Match', hue: 312, saturation: 86, lighter: 2 },
};

/** @type {Record<'more' | 'less' | 'same', Hue>} The selected spans against typical ones. */
export const CONTRASTS = { more: { ...HIGHLIGHTS.more, name: 'More than typical' }, less: { ...HIGHLIGHTS.less, name: 'Less than typical' }, same: HIGHLIGHTS.same };

/** @type {Record<string, Hue>} The kinds of span. */
export const SPAN_HUES = {
  request: { name: 'request', hue: 250, saturation: 70, lighter: 5 },
  custom: { name: 'span', hue: 330, saturation: 60, lighter: 5 },
  call: { name: 'call', hue: 100, saturation: 44 },
  query: { name: 'query', hue: 186, saturation: 56, lighter: -4 },
  task: { name: 'task', hue: 28, saturation: 84 },
};

/**
 * In the order of `STATES`. Any two are 20 or more apart in CIELAB, also without the red, the green or the blue cones.
 * The states in which threads mostly rest are the nearest to the page's colour.
 */
const STATE_COLOURS = {
  light: ['#1b9f76', '#d7401f', '#2c6dd7', '#a6d7f8', '#d9c48e', '#b2bdbd', '#f3b900', '#d567b8', '#3d2a80'],
  dark: ['#2cb98a', '#f2592a', '#3f86f0', '#376083', '#896841', '#4c5356', '#f7dc3f', '#e07cc4', '#e9e2ff'],
};

/** The variables of `page.css` that a canvas draws with. */
const INKS = /** @type {const} */ (['page', 'panel', 'grid', 'line', 'text', 'faint', 'accent', 'chosen', 'warning']);

/** How many shades of a hue tell neighbouring boxes apart. */
export const SHADES = 4;

/** Colours for one theme. Every fill keeps a contrast of 4.5 or more with `text`. */
export class Palette {
  /** @type {Map<Hue, string[]>} */
  #fills = new Map();
  /** @type {Record<(typeof INKS)[number], string> | null} */
  #inks = null;

  /** @param {boolean} dark */
  constructor(dark) {
    this.dark = dark;
    this.text = dark ? '#f6f8fa' : '#14181f';
    this.states = STATE_COLOURS[dark ? 'dark' : 'light'];
  }

  /** They are read from the page, which has this theme by the time that anything is drawn. */
  get inks() {
    const read = (/** @type {string} */ name) => [name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim()];
    return (this.#inks ??= /** @type {Record<(typeof INKS)[number], string>} */ (Object.fromEntries(INKS.map(read))));
  }

  /**
   * The colour for text on a fill.
   * @param {string} fill As `#rrggbb`.
   */
  inkOn(fill) {
    const brightness = [0.3, 0.59, 0.11].reduce((sum, weight, at) => sum + weight * parseInt(fill.slice(1 + 2 * at, 3 + 2 * at), 16), 0);
    return brightness > 125 ? '#14181f' : '#ffffff';
  }

  /**
   * A cell of the heat map. One that has anything at all differs from one that has nothing.
   * @param {number} share Of the greatest.
   */
  heat(share) {
    if (share === 0) return this.inks.panel;
    const step = Math.round(share * 64) / 64;
    return this.dark ? `hsl(${205 - step * 30} 62% ${17 + step * 45}%)` : `hsl(${178 + step * 30} 62% ${89 - step * 60}%)`;
  }

  /**
   * @param {Hue} hue
   * @param {number} shade From 0, the palest, to `SHADES - 1`.
   */
  fill(hue, shade = 1) {
    let fills = this.#fills.get(hue);
    if (!fills) {
      fills = Array.from({ length: SHADES }, (_, step) => this.#mix(hue, step));
      this.#fills.set(hue, fills);
    }
    return fills[shade];
  }

  /**
   * @param {Hue} hue
   * @param {number} shade
   */
  #mix({ hue, saturation, lighter = 0 }, shade) {
    if (!this.dark) return `hsl(${hue} ${saturation}% ${76 + lighter - shade * 3}%)`;
    // Yellows and greens look much brighter than reds and blues of the same lightness.
    const lightness = (hue > 40 && hue < 190 ? 25 : 35) - Math.max(lighter, 0) * 0.8 + shade * 1.7;
    return `hsl(${hue} ${saturation * 0.85}% ${lightness}%)`;
  }
}
