//! Has the Java API's spans and labels follow tasks, in a recording that began without the executors' hooks.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use crate::jvm::Jvm;
use crate::jvm::flags::Flag;
use crate::recording::Recording;
use crate::{instrument, tasks};

const UNUSED: u8 = 0;
const WANTED: u8 = 1;
const SETTLED: u8 = 2;

const NOT_FOLLOWED: &str = "Spans and labels do not follow tasks to other threads, since hooking the executors would \
                            make this JVM discard its compiled code. To hook them all the same, add --requests.";

/// How far the present recording has come.
static STATE: AtomicU8 = AtomicU8::new(SETTLED);
static CAME_AT_START: AtomicBool = AtomicBool::new(false);

/// Says that the agent has been in the JVM from its start.
pub fn note_early_arrival() {
    CAME_AT_START.store(true, Relaxed);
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
/// A JVM without this flag (JDK-8324241) discards all compiled code at its first retransformation, unless an agent
/// warned it at its start. `jprof run` comes too late for that, but there the first label usually comes early too.
pub(super) fn hook_if_wanted(jvm: &Jvm, recording: &mut Recording) {
    if STATE.compare_exchange(WANTED, SETTLED, Relaxed, Relaxed).is_ok() {
        let keeps_code =
            || Flag::named(jvm, "AlwaysRecordEvolDependencies").is_some_and(|flag| flag.is_set());
        match CAME_AT_START.load(Relaxed) || instrument::has_retransformed() || keeps_code() {
            true => instrument::add_table(&tasks::HOOKS),
            false => recording.note(NOT_FOLLOWED.into()),
        }
    }
}
