//! Puts functions of the agent's in front of libjvm's calls of `_exit` and `abort`, which run no exit handlers.
//!
//! `-XX:+ExitOnOutOfMemoryError` and `-XX:+CrashOnOutOfMemoryError` end there, before JVMTI's `ResourceExhausted`.
//! Only libjvm's own slots in its global offset table change, so no other library's calls do.

use std::ffi::c_int;
use std::sync::OnceLock;

use jprof_sampler::hook;

use crate::imports::{self, HookSet};

static BEFORE_END: OnceLock<fn()> = OnceLock::new();

hook!(static EXIT = "_exit", exit);
hook!(static ABORT = "abort", abort);
static HOOKS: HookSet =
    HookSet { hooks: &[&EXIT, &ABORT], essential: &[], wanted: |import| import.importer.is_libjvm() };

extern "C" fn exit<const V: usize>(status: c_int) -> ! {
    BEFORE_END.get().inspect(|before_end| before_end());
    // SAFETY: this is the call that libjvm was making.
    unsafe { EXIT.original::<extern "C" fn(c_int) -> !>(V)(status) }
}

extern "C" fn abort<const V: usize>() -> ! {
    BEFORE_END.get().inspect(|before_end| before_end());
    // SAFETY: this is the call that libjvm was making.
    unsafe { ABORT.original::<extern "C" fn() -> !>(V)() }
}

/// Has `before_end` run first from now on.
pub fn install(before_end: fn()) -> Result<(), String> {
    if BEFORE_END.set(before_end).is_err() || imports::intercept_for_good(&HOOKS)? {
        return Ok(());
    }
    Err("libjvm's imports cannot be changed".into())
}
