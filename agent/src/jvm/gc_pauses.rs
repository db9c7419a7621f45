//! The collector's stop-the-world pauses, as JVMTI announces them on the VM thread.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Jvm;
use super::events::{Callbacks, Event};
use super::jvmti::{Capability, Jvmti};

const EVENTS: [Event; 2] = [Event::GarbageCollectionFinish, Event::GarbageCollectionStart];

static IN_PROGRESS: AtomicBool = AtomicBool::new(false);

/// Whether the collector has the application stopped now. It is one atomic load, and valid during every recording.
///
/// A pause begins once every thread has stopped, so the time to safepoint is not part of it.
pub fn in_progress() -> bool {
    IN_PROGRESS.load(Relaxed)
}

struct PauseCallbacks;

impl Callbacks for PauseCallbacks {
    fn garbage_collection_start() {
        IN_PROGRESS.store(true, Relaxed);
    }

    fn garbage_collection_finish() {
        IN_PROGRESS.store(false, Relaxed);
    }
}

/// Has the JVM announce its pauses, until it is dropped.
pub struct GcPauses(Jvmti);

impl GcPauses {
    /// Begins with the next pause.
    pub fn watch(jvm: &Jvm) -> Result<GcPauses, String> {
        static ENVIRONMENT: OnceLock<Result<Jvmti, String>> = OnceLock::new();
        let jvmti = ENVIRONMENT.get_or_init(|| {
            let jvmti = jvm.new_jvmti()?;
            jvmti.add_capability(Capability::GarbageCollectionEvents)?;
            jvmti.set_callbacks::<PauseCallbacks>()?;
            Ok(jvmti)
        });
        let pauses = GcPauses(jvmti.clone()?);
        pauses.0.set_events(&EVENTS, true)?;
        Ok(pauses)
    }
}

impl Drop for GcPauses {
    fn drop(&mut self) {
        let _ = self.0.set_events(&EVENTS, false);
        IN_PROGRESS.store(false, Relaxed);
    }
}
