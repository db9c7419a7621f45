//! Finds the classes of the jars in `java/`, in every class loader, binds their native methods to this copy of the
//! agent, and tells them when it records.
//!
//! The agent calls on the classes, so they never have to look for it, and `RegisterNatives` needs no native access.

use std::sync::{Mutex, OnceLock};

use jni::ids::JStaticFieldID;
use jni::objects::JClass;

use super::api_natives::{self, Api, ApiClass};
use super::class_members::{register, static_field};
use super::env::{Jni, jni_call};
use super::events::{Callbacks, Event};
use super::jvmti::Jvmti;
use super::{Jvm, Weak, recording_class};
use crate::sync::lock;

static CLASSES: OnceLock<[ApiClass; 2]> = OnceLock::new();
/// The environment that hears of new classes.
static WATCHER: OnceLock<Option<Jvmti>> = OnceLock::new();
static STATE: Mutex<State> = Mutex::new(State { bound: Vec::new(), recording: 0, watches: 0 });

struct State {
    /// Each class that has been bound, and its field `recording`.
    bound: Vec<(Weak, JStaticFieldID)>,
    /// The value of those fields.
    recording: u64,
    watches: usize,
}

/// Says what the native methods do. Until then, no class is bound.
pub fn offer<A: Api>() {
    CLASSES.get_or_init(api_natives::classes::<A>);
}

/// Binds the classes that are loaded, and each that is prepared from now on.
fn watch(jvm: &Jvm, jni: Jni) -> Option<Jvmti> {
    let new = || jvm.new_jvmti().ok().filter(|jvmti| jvmti.set_callbacks::<Watch>().is_ok());
    let watcher = *WATCHER.get_or_init(new);
    lock(&STATE).watches += 1;
    watcher.inspect(|jvmti| _ = jvmti.set_events(&[Event::ClassPrepare], true));
    jvm.jvmti.with_loaded_classes(jni, |classes| classes.iter().for_each(|class| bind(jvm, jni, class)));
    watcher
}

/// Does what a [`Watch`] does, for as long as the JVM runs. The calling thread waits for that to begin.
pub fn watch_for_good(jvm: &'static Jvm, jni: Jni) {
    if let Ok(thread) = jvm.spawn(jni, c"jprof", move |jni| _ = watch(jvm, jni)) {
        let _ = thread.join();
    }
}

/// While this lives, every class of the jars is bound to this copy of the agent. They stay so until another copy records.
pub struct Watch {
    jni: Jni,
    watcher: Option<Jvmti>,
}

impl Watch {
    /// Only for the agent's own threads.
    pub fn begin(jvm: &Jvm, jni: Jni) -> Watch {
        Watch { jni, watcher: watch(jvm, jni) }
    }

    /// Gives the classes a number that no other recording has had, or 0 when none runs.
    pub fn set_recording(&self, recording: u64) {
        let (mut state, jni) = (lock(&STATE), self.jni);
        if std::mem::replace(&mut state.recording, recording) != recording {
            state.bound.retain(|(class, field)| {
                // SAFETY: the field is a static `long` of this class, which the local reference keeps loaded.
                let set = class.with_object(jni, |class| unsafe {
                    jni_call!(
                        jni,
                        v1_1.SetStaticLongField,
                        class.as_raw(),
                        field.into_raw(),
                        recording as i64
                    )
                });
                set.is_some()
            });
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.set_recording(0);
        let is_last = {
            let mut state = lock(&STATE);
            state.watches -= 1;
            state.watches == 0
        };
        self.watcher.filter(|_| is_last).inspect(|jvmti| _ = jvmti.set_events(&[Event::ClassPrepare], false));
    }
}

impl Callbacks for Watch {
    fn class_prepare(jni: Jni, class: &JClass) {
        Jvm::get().inspect(|jvm| bind(jvm, jni, class));
    }
}

/// Binds a class, if it is one of the jars' and has been prepared. This runs none of its code.
pub fn bind(jvm: &Jvm, jni: Jni, class: &JClass) {
    let jvmti = jvm.jvmti;
    let known = jvmti.with_signature(class, |signature| {
        if signature == recording_class::SIGNATURE {
            recording_class::adopt(jvm, jni, class);
        }
        CLASSES.get()?.iter().find(|it| it.signature == signature)
    });
    let Some((known, recording)) =
        known.and_then(|it| Some((it, static_field(jvmti, class, "recording", "J")?)))
    else {
        return;
    };
    // A class that a copy has bound while it records stays with that copy.
    // SAFETY: the field is a static `long` of this class.
    let present = unsafe { jni_call!(jni, v1_1.GetStaticLongField, class.as_raw(), recording.into_raw()) };
    if present != 0 || !known.natives.iter().all(|native| register(jni, class, native)) {
        return;
    }
    if let Some(field) = static_field(jvmti, class, "isBound", "Z") {
        // SAFETY: the field is a static `boolean` of this class.
        unsafe { jni_call!(jni, v1_1.SetStaticBooleanField, class.as_raw(), field.into_raw(), true) };
    }
    let Some(weak) = Weak::new(jni, class) else { return };
    let mut state = lock(&STATE);
    state.bound.retain(|(other, _)| other.with_object(jni, |other| jni.is_same(other, class)) == Some(false));
    state.bound.push((weak, recording));
    // A copy that does not record leaves the field to one that may.
    if state.recording != 0 {
        let (field, value) = (recording.into_raw(), state.recording as i64);
        // SAFETY: the field is a static `long` of this class.
        unsafe { jni_call!(jni, v1_1.SetStaticLongField, class.as_raw(), field, value) };
    }
}
