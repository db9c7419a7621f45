// Splits running time among the application, libraries, the JDK, the JIT, the collector and the kernel, as `analysis/split.rs` does.

import { CONSUMERS, consumerOf, isJvmCode } from './facts.js';
import { BROADER, KERNEL_KIND, LAST_JAVA_KIND, NATIVE_KIND, RUNNING } from './recording.js';
import { memoized, sumBy } from './tally.js';
/** @import { Recording } from './recording.js' */

/** What the frames of a stack say, in one byte: a consumer, and which kinds of code it has. */
const [SAID, HAS_JAVA, HAS_JVM, HAS_NATIVE, IN_KERNEL, IS_KNOWN] = [7, 8, 16, 32, 64, 128];

/**
 * @param {number} evidence
 * @param {number} ofThread What the thread's name says.
 */
function consumerFrom(evidence, ofThread) {
  const said = evidence & SAID;
  if (ofThread === CONSUMERS.jit) return ofThread;
  if (said === CONSUMERS.jit || said === CONSUMERS.gc) return said;
  if (said === CONSUMERS.none && ofThread !== CONSUMERS.none) return ofThread;
  if (evidence & IN_KERNEL) return CONSUMERS.kernel;
  if (said !== CONSUMERS.none) return said;
  return (evidence & (HAS_NATIVE | HAS_JVM)) === HAS_NATIVE ? CONSUMERS.libraries : CONSUMERS.jdk;
}

/** Each sample's consumer; none unless it was running. */
const consumersOf = memoized((/** @type {Recording} */ { tree: { caller, frame }, frames, samples, settings }) => {
  const ofFrame = frames.facts.map((facts, at) => {
    const kind = frames.kind[at];
    const code = kind <= LAST_JAVA_KIND ? HAS_JAVA : kind === NATIVE_KIND ? HAS_NATIVE : kind === KERNEL_KIND ? IN_KERNEL : 0;
    return consumerOf(facts) | code | (isJvmCode(facts) ? HAS_JVM : 0);
  });
  const evidence = new Uint8Array(caller.length);
  /** @type {number[]} */
  const path = [];
  /** The innermost Java method decides, whatever called it. With none, the innermost telling function does. */
  const evidenceAt = (/** @type {number} */ leaf) => {
    let found = 0;
    for (let node = leaf; node !== 0; node = caller[node]) {
      const own = ofFrame[frame[node]];
      found = own & HAS_JAVA && own & SAID ? own : evidence[node];
      if (found !== 0) break;
      path.push(node);
    }
    for (let node = path.pop(); node !== undefined; node = path.pop()) {
      const own = ofFrame[frame[node]];
      const decides = own & SAID && !(found & HAS_JAVA);
      evidence[node] = found = ((own | found) & ~SAID) | ((decides ? own : found) & SAID) | IS_KNOWN;
    }
    return found;
  };
  const consumers = new Int32Array(samples.stack.length);
  for (let sample = 0; sample < consumers.length; sample++) {
    if (BROADER[samples.state[sample]] !== RUNNING) continue;
    consumers[sample] = consumerFrom(evidenceAt(samples.stack[sample]), settings.threadFacts[samples.thread[sample]][1]);
  }
  return consumers;
});

/**
 * The sums of some samples, by consumer.
 * @param {Recording} recording
 * @param {Int32Array} selected
 */
export function splitOf(recording, selected) {
  return sumBy(recording, selected, consumersOf(recording), Object.keys(CONSUMERS).length);
}
