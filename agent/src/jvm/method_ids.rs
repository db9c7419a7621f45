//! Creates the jmethodIDs that AsyncGetCallTrace needs, because it cannot create them in a handler.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use jvmti_bindings::sys::jni::{JNIEnv, jclass, jthread};
use jvmti_bindings::sys::jvmti::{JVMTI_EVENT_CLASS_LOAD, JVMTI_EVENT_CLASS_PREPARE, jvmtiEnv, jvmtiEvent};

use super::Jvm;
use super::jni::{Jni, Object};
use super::jvmti::Jvmti;
use crate::failure::callback;

/// AsyncGetCallTrace refuses every sample unless ClassLoad is enabled.
const EVENTS: [jvmtiEvent; 2] = [JVMTI_EVENT_CLASS_LOAD, JVMTI_EVENT_CLASS_PREPARE];

/// HotSpot never frees an id, so a program that keeps defining classes would leak without end. This many take
/// up to about 50 MB.
const MOST_IDS: usize = 2_000_000;

/// The methods given ids by this recording. Those of an earlier one that are still loaded are counted again.
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Whether classes that are prepared now get no ids.
pub fn are_used_up() -> bool {
    COUNT.load(Ordering::Relaxed) >= MOST_IDS
}

fn give_ids(jvmti: Jvmti, class: Object) {
    if !are_used_up() {
        COUNT.fetch_add(jvmti.methods_of(class).len(), Ordering::Relaxed);
    }
}

/// While this lives, every method has an id, up to a limit.
pub struct MethodIds(Jvmti);

impl MethodIds {
    /// Gives ids to the loaded classes, and to each class that is prepared from now on.
    pub fn create(jvm: &Jvm, jni: Jni) -> Result<MethodIds, String> {
        static ENVIRONMENT: OnceLock<Result<Jvmti, String>> = OnceLock::new();
        let jvmti = ENVIRONMENT.get_or_init(|| jvm.new_jvmti()).clone()?;
        jvmti.set_callbacks(|callbacks| {
            callbacks.ClassLoad = Some(on_class_load);
            callbacks.ClassPrepare = callback!(on_class_prepare(thread: jthread, class: jclass));
        })?;
        COUNT.store(0, Ordering::Relaxed);
        jvmti.set_events(&EVENTS, true)?;
        jni.frame(|| jvmti.loaded_classes(jni).into_iter().for_each(|class| give_ids(jvmti, class)));
        Ok(MethodIds(jvmti))
    }
}

impl Drop for MethodIds {
    fn drop(&mut self) {
        let _ = self.0.set_events(&EVENTS, false);
    }
}

extern "system" fn on_class_load(_: *mut jvmtiEnv, _: *mut JNIEnv, _: jthread, _: jclass) {}

fn on_class_prepare(jvmti: *mut jvmtiEnv, _: *mut JNIEnv, _: jthread, class: jclass) {
    if let Some(class) = Object::from_raw(class) {
        give_ids(Jvmti::from_raw(jvmti), class);
    }
}
