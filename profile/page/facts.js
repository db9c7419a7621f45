// Takes apart the facts that `facts.rs` gives for each frame.

/** Whose code a frame is, from the farthest from the user to the nearest. */
export const OWNERS = { system: 0, jdk: 1, library: 2, application: 3 };
/** Who used a sample's time. */
export const CONSUMERS = { none: 0, application: 1, libraries: 2, jdk: 3, jit: 4, gc: 5, kernel: 6 };

/** @param {number} facts */
export const ownerOf = (facts) => facts & 3;

/**
 * Whether it is in a generated class, such as a proxy or a lambda's.
 * @param {number} facts
 */
export const isGlue = (facts) => (facts & 4) !== 0;

/**
 * Whether it only passes a call on: it is glue, or a library's interceptor or filter.
 * @param {number} facts
 */
export const passesOn = (facts) => (facts & 12) !== 0;

/** @param {number} facts */
export const isJvmCode = (facts) => (facts & 16) !== 0;

/** @param {number} facts */
export const consumerOf = (facts) => (facts >> 5) & 7;

/**
 * Whether its name says what work it does, as `run` and `invoke` do not.
 * @param {number} facts
 */
export const isTelling = (facts) => (facts & 256) !== 0;

/**
 * Whether its name says that it only gets native memory for its caller.
 * @param {number} facts
 */
export const isAllocator = (facts) => (facts & 512) !== 0;
