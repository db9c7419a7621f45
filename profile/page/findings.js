// The panel that a diagnosed page leads with: the ranked findings, the open one in full, and what was checked.

import { button, byId, element } from './dom.js';
import { counted, percent, plusMinus } from './format.js';
import { describeDeadlocks } from './header.js';
import { partsOf } from './names.js';
/** @import { Starts } from './proofs.js' */
/** @import { Diagnosis, Finding } from './recording.js' */
/** @import { Scene } from './scene.js' */

const PROOF_TITLES = { graph: 'Graph', timeline: 'Lanes', spans: 'Latencies', memory: 'Memory' };
const COPIED_MILLISECONDS = 2000;

/**
 * One of jprof's own sentences, with what stands between backticks set as code. A finding's text may have those of SQL.
 * @param {string} text
 */
function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 === 1 ? element('code', {}, part) : part));
}

/**
 * A finding's cause, method and cost. When space is short, the package gives way first.
 * @param {Finding} finding
 */
function headlineOf({ cause, method, percent: cost, error }) {
  const type = method === null ? 0 : partsOf(method).type;
  const name = method === null ? [] : [element('small', {}, method.slice(0, type)), element('b', {}, method.slice(type))];
  return [
    element('span', { class: 'cause' }, cause),
    element('span', { class: 'blamed', title: method ?? '' }, ...name),
    element('span', { class: 'cost' }, element('b', {}, percent(cost / 100)), error === null ? '' : element('small', {}, ` ${plusMinus(error)}`)),
  ];
}

/**
 * Copies a text, or where the browser allows no copying, selects the element that shows it.
 * @param {string} text
 * @param {HTMLElement} shown
 */
function copyButton(text, shown) {
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      made.textContent = 'Copied';
    } catch {
      getSelection()?.selectAllChildren(shown);
      made.textContent = 'Selected';
    }
    setTimeout(() => (made.textContent = 'Copy'), COPIED_MILLISECONDS);
  };
  const made = button({ id: 'copy-next', title: 'Copy the next step', 'aria-live': 'polite' }, copy, 'Copy');
  return element('span', { class: 'switches' }, made);
}

/** @param {Finding} finding */
function nextStepOf({ next }) {
  if (next === '') return [];
  const shown = element('span', { id: 'next-step' }, next);
  return [element('p', { class: 'next' }, element('small', {}, 'Next'), shown, copyButton(next, shown))];
}

/**
 * The stack from its leaf, folded to the line of the method.
 * @param {Finding} finding
 */
function foldedStackOf({ stack }) {
  if (stack.length === 0) return [];
  const fromLeaf = stack.toReversed();
  const items = fromLeaf.map(({ frame, isMethod, isOwn }) => element('li', isOwn ? { class: 'own' } : {}, isMethod ? element('mark', {}, frame) : frame));
  const at = fromLeaf.findIndex(({ isMethod }) => isMethod);
  const list = element('ol', { tabindex: '0', 'aria-label': 'The stack, from its leaf' }, ...items);
  const summary = element('summary', {}, `Stack of ${counted(stack.length, 'frame')}`, ...(at < 0 ? [] : [', through ', element('code', {}, fromLeaf[at].frame)]));
  const details = element('details', { id: 'finding-stack' }, summary, list);
  details.addEventListener('toggle', () => {
    if (at >= 0) list.scrollTop = items[at].offsetTop - list.clientHeight / 2;
  });
  return [details];
}

/**
 * What the verdict covers. Beside findings it is folded to a line, which still names the causes that were not checked.
 * @param {Diagnosis} diagnosis
 */
function coverageOf({ findings, checked, unchecked, notes }) {
  /** @type {(title: string, text: string) => HTMLElement} */
  const line = (title, text) => element('li', {}, element('b', {}, title), ' ', ...withCode(text));
  const lines = element(
    'ul',
    {},
    line('Checked:', checked.join(', ') || 'nothing'),
    ...unchecked.map(([causes, reason]) => line(`Not checked: ${causes.join(', ')},`, `since ${reason}`)),
  );
  const missed = [...new Set(unchecked.flatMap(([causes]) => causes))];
  const summary = element('summary', {}, `Checked ${counted(checked.length, 'cause')}${missed.length > 0 ? `, and not ${missed.join(', ')}` : ''}`);
  const covered = findings.length > 0 ? element('details', {}, summary, lines) : lines;
  return element('div', { id: 'coverage' }, covered, ...notes.map((note) => element('p', {}, ...withCode(note))));
}

export class FindingsPanel {
  #open = element('span', { id: 'open-finding' });
  #detail = element('div', { id: 'finding', role: 'region', 'aria-label': 'The open finding' });
  #back;
  #rows;
  #starts;
  #rank = 0;

  /**
   * @param {Diagnosis} diagnosis
   * @param {Starts} starts
   * @param {() => Scene} scene
   */
  constructor(diagnosis, starts, scene) {
    const { findings, checked } = diagnosis;
    /** @param {number} rank */
    const prove = (rank) => {
      const { state: { theme, icicle }, update } = scene();
      update({ ...starts.of(rank), theme, icicle });
      this.#unfoldProof(findings[rank - 1]);
    };
    this.#starts = starts;
    this.#back = button({ id: 'back-to-proof', class: 'link' }, () => prove(this.#rank), 'Back to the proof');
    this.#rows = findings.map((finding, at) => {
      const proof = element('span', { class: 'link' }, PROOF_TITLES[finding.proof.kind]);
      return button({ id: `finding-${at + 1}`, title: finding.text }, () => prove(at + 1), element('small', {}, `${at + 1}`), ...headlineOf(finding), proof);
    });
    const list = element('ol', { id: 'ranked', 'aria-label': 'Findings, the most costly first' }, ...this.#rows.map((row) => element('li', {}, row)));
    const verdict = element('h2', {}, findings.length > 0 ? counted(findings.length, 'finding') : 'No findings');
    const body = element('div', { class: 'findings-body' }, ...(findings.length > 0 ? [list, this.#detail] : []), coverageOf(diagnosis));
    const panel = byId('findings', HTMLDetailsElement);
    panel.append(element('summary', {}, verdict, this.#open), body);
    // With nothing checked, the lack of findings is no sign of health.
    panel.className = findings.length > 0 ? 'found' : checked.length > 0 ? 'healthy' : '';
    panel.hidden = false;
  }

  /**
   * The table of areas is the one proof that is in the header, and not in the state.
   * @param {Finding} finding
   */
  #unfoldProof({ proof }) {
    byId('memory', HTMLDetailsElement).open = proof.kind === 'memory';
  }

  /** @param {Scene} scene */
  show(scene) {
    const { finding, state } = scene;
    if (!finding) return;
    this.#back.hidden = this.#starts.showsProof(state);
    if (state.finding === this.#rank) return;
    this.#rank = state.finding;
    this.#rows.forEach((row, at) => row.setAttribute('aria-current', String(at + 1 === state.finding)));
    this.#open.replaceChildren(...headlineOf(finding));
    this.#detail.replaceChildren(
      element('p', { id: 'finding-text' }, finding.text, ' ', this.#back),
      ...nextStepOf(finding),
      ...(finding.cause === 'deadlock' ? describeDeadlocks(scene) : []),
      ...foldedStackOf(finding),
    );
    this.#detail.scrollTop = 0;
    this.#unfoldProof(finding);
  }
}
