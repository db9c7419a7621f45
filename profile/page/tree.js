// The call tree, as typed arrays in preorder: node 0 is the root, and a subtree is a range of nodes.

/**
 * @typedef {object} Tree
 * @property {Int32Array} caller The node that calls each node.
 * @property {Int32Array} frame Each node's frame.
 * @property {Int32Array} end One past the last node of each node's subtree.
 */

/**
 * @param {Int32Array} caller
 * @param {Int32Array} frame
 * @returns {Tree}
 */
export function treeOf(caller, frame) {
  const end = new Int32Array(caller.length);
  for (let node = caller.length - 1; node > 0; node--) {
    if (end[node] === 0) end[node] = node + 1;
    if (end[caller[node]] === 0) end[caller[node]] = end[node];
  }
  end[0] = caller.length;
  return { caller, frame, end };
}

/** Collects nodes in preorder when their number is not known in advance. */
class TreeBuilder {
  caller = new Int32Array(1024);
  frame = new Int32Array(1024);
  length = 1;

  /**
   * @param {number} caller
   * @param {number} frame
   */
  add(caller, frame) {
    if (this.length === this.caller.length) {
      const [callers, frames] = [new Int32Array(this.length * 2), new Int32Array(this.length * 2)];
      callers.set(this.caller);
      frames.set(this.frame);
      [this.caller, this.frame] = [callers, frames];
    }
    this.caller[this.length] = caller;
    this.frame[this.length] = frame;
    return this.length++;
  }

  finish() {
    return treeOf(this.caller.subarray(0, this.length), this.frame.subarray(0, this.length));
  }
}

/**
 * The tree in which every stack starts with a frame for its thread, and each sample's node in it.
 * @param {Tree} tree
 * @param {Int32Array} stacks Each sample's node.
 * @param {Int32Array} threads Each sample's thread.
 * @param {number} firstThreadFrame The frame of thread 0; those of the others follow it.
 */
export function splitByThread(tree, stacks, threads, firstThreadFrame) {
  const order = stacks.map((_, sample) => sample).sort((a, b) => threads[a] - threads[b] || stacks[a] - stacks[b]);
  const built = new TreeBuilder();
  const moved = new Int32Array(stacks.length);
  const copy = new Int32Array(tree.caller.length);
  const missing = [];
  let thread = -1;
  let previous = 0;
  for (const sample of order) {
    if (threads[sample] !== thread) {
      thread = threads[sample];
      copy[0] = built.add(0, firstThreadFrame + thread);
      previous = 0;
    }
    // Stacks come in preorder, so the callers that have a copy are those not after the stack before.
    let node = stacks[sample];
    for (; node > previous; node = tree.caller[node]) missing.push(node);
    for (let next = missing.pop(); next !== undefined; next = missing.pop()) {
      copy[next] = built.add(copy[tree.caller[next]], tree.frame[next]);
    }
    previous = stacks[sample];
    moved[sample] = copy[previous];
  }
  return { tree: built.finish(), stacks: moved };
}
