//! Has the Java API's spans and labels follow tasks, in a recording that began without the executors' hooks.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use crate::jvm::Jvm;
use crate::recording::Recording;
use crate::{instrument, tasks};

const UNUSED: u8 = 0;
const WANTED: u8 = 1;
const SETTLED: u8 = 2;

const NOT_FOLLOWED: &str = "Spans and labels do not follow tasks to other threads, since hooking the executors would \
                            make this JVM discard its compiled code. To hook them all the same, add --requests.";

/// How far the present recording has come.
static STATE: AtomicU8 = AtomicU8::new(SETTLED);
static IS_UNDER_RUN: AtomicBool = AtomicBool::new(false);

/// Says that `jprof run` has started this JVM.
pub fn note_run() {
    IS_UNDER_RUN.store(true, Relaxed);
}

/// Says that the application has a span or a label. Any thread may call this.
pub fn want() {
    if STATE.load(Relaxed) == UNUSED {
        let _ = STATE.compare_exchange(UNUSED, WANTED, Relaxed, Relaxed);
    }
}

/// Begins a recording, which may have the hooks already.
pub(super) fn reset(are_hooked: bool) {
    STATE.store(if are_hooked { SETTLED } else { UNUSED }, Relaxed);
}

/// Asks for the hooks once they are wanted, unless that would slow a JVM that has been running without jprof.
///
/// An old JVM under `jprof run` may discard its compiled code too, but its first label usually comes while it has little.
pub(super) fn hook_if_wanted(jvm: &Jvm, recording: &mut Recording) {
    if STATE.compare_exchange(WANTED, SETTLED, Relaxed, Relaxed).is_ok() {
        match IS_UNDER_RUN.load(Relaxed) || instrument::spares_compiled_code(jvm) {
            true => instrument::add_table(&tasks::HOOKS),
            false => recording.note(NOT_FOLLOWED.into()),
        }
    }
}
