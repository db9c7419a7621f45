//! Makes the JIT map every instruction to bytecode, and not only its safepoints.

use super::Jvm;
use super::flags::Flag;

/// Turns on `DebugNonSafepoints` for all code that is compiled from now on, and says whether it could.
///
/// The flag changes no generated instruction, so it stays on after a recording: the next profile is
/// then more exact. JVMTI's CompiledMethodLoad event has the same effect, but it creates a
/// jmethodID for every inlined method and races with unloading in old JVMs (JDK-8173361).
pub fn make_exact(jvm: &Jvm) -> bool {
    Flag::named(jvm, "DebugNonSafepoints").map(|flag| flag.replace(true)).is_some()
}
