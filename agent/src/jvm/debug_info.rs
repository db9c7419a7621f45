//! Makes the JIT map every instruction to bytecode, and not only its safepoints.

use std::sync::OnceLock;

use super::Jvm;
use super::flags::Flag;

/// Decided when the agent first looks at the flag.
static ALL_EXACT: OnceLock<bool> = OnceLock::new();

/// Turns on `DebugNonSafepoints` for all code that is compiled from now on.
///
/// The flag changes no generated instruction, so it stays on after a recording: the next profile is
/// then more exact. JVMTI's CompiledMethodLoad event has the same effect, but it creates a
/// jmethodID for every inlined method and races with unloading in old JVMs (JDK-8173361).
pub fn make_exact(jvm: &Jvm, is_starting: bool) {
    let was_on = Flag::named(jvm, "DebugNonSafepoints").map(|flag| flag.replace(true));
    ALL_EXACT.get_or_init(|| was_on.is_some_and(|was_on| was_on || is_starting));
}

/// Whether the flag was on before any code was compiled.
pub fn is_all_exact() -> bool {
    ALL_EXACT.get() == Some(&true)
}
