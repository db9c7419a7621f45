//! Creates the jmethodIDs that AsyncGetCallTrace needs, because it cannot create them in a handler.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use jni::objects::JClass;
use jprof_sampler::clock;

use super::Jvm;
use super::env::Jni;
use super::events::{Callbacks, Event};
use super::jvmti::Jvmti;

/// AsyncGetCallTrace refuses every sample unless ClassLoad is enabled.
const EVENTS: [Event; 2] = [Event::ClassLoad, Event::ClassPrepare];

/// HotSpot never frees an id, so a program that keeps defining classes would leak without end. This many take
/// up to about 50 MB.
const MAX_IDS: usize = 2_000_000;
/// JDK 8 searches all of a class loader's ids for each new one (JDK-8062116), so the time, in nanoseconds of CPU, has a
/// limit too.
const MAX_TIME: u64 = 3_000_000_000;
/// Sampling begins after this long, even if loaded classes still lack their ids. The work then goes on at half speed.
const HEAD_START: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_millis(50);

/// The methods given ids by this recording. Those of an earlier one that are still loaded are counted again.
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// The time that it took.
static TIME: AtomicU64 = AtomicU64::new(0);

fn are_used_up() -> bool {
    COUNT.load(Ordering::Relaxed) >= MAX_IDS || TIME.load(Ordering::Relaxed) >= MAX_TIME
}

fn give_ids(jvmti: Jvmti, class: &JClass) {
    if !are_used_up() {
        let before = clock::thread_cpu_time();
        COUNT.fetch_add(jvmti.methods_of(class).len(), Ordering::Relaxed);
        TIME.fetch_add(clock::thread_cpu_time().saturating_sub(before), Ordering::Relaxed);
    }
}

/// While this lives, every method gets an id, up to a limit.
pub struct MethodIds {
    jvmti: Jvmti,
    is_cancelled: Arc<AtomicBool>,
    /// Whether the classes that were loaded before had all been seen to when sampling began.
    was_ready: bool,
}

impl MethodIds {
    /// Gives ids to the loaded classes, on a thread of its own, and to each class that is prepared from now on.
    pub fn create(jvm: &'static Jvm, jni: Jni) -> Result<MethodIds, String> {
        static ENVIRONMENT: OnceLock<Result<Jvmti, String>> = OnceLock::new();
        let jvmti = ENVIRONMENT.get_or_init(|| jvm.new_jvmti()).clone()?;
        jvmti.set_callbacks::<MethodIds>()?;
        COUNT.store(0, Ordering::Relaxed);
        TIME.store(0, Ordering::Relaxed);
        let mut ids = MethodIds { jvmti, is_cancelled: Arc::default(), was_ready: false };
        jvmti.set_events(&EVENTS, true)?;
        let (began, is_cancelled, is_done) =
            (Instant::now(), ids.is_cancelled.clone(), Arc::new(AtomicBool::new(false)));
        let done = is_done.clone();
        let thread = jvm.spawn(jni, c"jprof-methods", move |jni| {
            jvmti.with_loaded_classes(jni, |classes| {
                let is_wanted = |_: &&JClass| !is_cancelled.load(Ordering::Relaxed) && !are_used_up();
                for class in classes.iter().take_while(is_wanted) {
                    let before = Instant::now();
                    give_ids(jvmti, class);
                    if before - began > HEAD_START {
                        std::thread::sleep(before.elapsed().min(LONGEST_REST));
                    }
                }
            });
            done.store(true, Ordering::Relaxed);
        })?;
        while !thread.is_finished() && began.elapsed() < HEAD_START {
            std::thread::sleep(Duration::from_millis(1));
        }
        ids.was_ready = is_done.load(Ordering::Relaxed);
        Ok(ids)
    }

    /// Whether some method may have been sampled while it had no id.
    pub fn were_lacking(&self) -> bool {
        !self.was_ready || are_used_up()
    }

    /// Gives no more ids. It acts only once: by the time that this is dropped, another recording may be running.
    pub fn cancel(&self) {
        if !self.is_cancelled.swap(true, Ordering::Relaxed) {
            let _ = self.jvmti.set_events(&EVENTS, false);
        }
    }
}

impl Drop for MethodIds {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl Callbacks for MethodIds {
    fn class_prepare(_: Jni, class: &JClass) {
        if let Some(jvm) = Jvm::get() {
            give_ids(jvm.jvmti, class);
        }
    }
}
