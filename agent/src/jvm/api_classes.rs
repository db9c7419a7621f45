//! Finds the classes of the jars in `java/`, in every class loader, binds their native methods to this copy of the
//! agent, and tells them when it records.
//!
//! The agent calls on the classes, so they never have to look for it, and `RegisterNatives` needs no native access.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock};

use jni::ids::JStaticFieldID;
use jni::objects::JClass;
use jni::sys::{JNI_OK, JNINativeMethod};

use super::api_natives::{self, Api, ApiClass, Native};
use super::env::{Jni, jni_call};
use super::events::{Callbacks, Event};
use super::jvmti::{Jvmti, jvmti_call};
use super::{Jvm, Weak, recording_class};
use crate::sync::lock;

/// `ACC_STATIC`.
const STATIC: i32 = 8;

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

/// Binds one method, if the class has it.
pub(super) fn register(jni: Jni, class: &JClass, &(name, descriptor, function): &Native) -> bool {
    let text = |text: &CStr| text.as_ptr().cast_mut();
    let method = JNINativeMethod { name: text(name), signature: text(descriptor), fnPtr: function as *mut _ };
    // SAFETY: the function takes what JNI passes to a method of this descriptor, and ignores its class or receiver.
    let is_bound = unsafe { jni_call!(jni, v1_1.RegisterNatives, class.as_raw(), &method, 1) } == JNI_OK;
    if !is_bound {
        jni.clear_exception();
    }
    is_bound
}

/// JNI's look-up would initialise the class, which may be in the middle of being linked.
pub(super) fn static_field(
    jvmti: Jvmti,
    class: &JClass,
    name: &str,
    descriptor: &str,
) -> Option<JStaticFieldID> {
    let (class, mut count, mut fields) = (class.as_raw().cast(), 0, null_mut());
    // SAFETY: the reference is valid, the ids are of its fields, and JVMTI sets all of its outputs or none.
    unsafe {
        jvmti_call!(jvmti, GetClassFields, class, &mut count, &mut fields).ok()?;
        let found = jvmti.take_array(fields, count).into_iter().find(|&field| {
            let (mut own_name, mut own_descriptor, mut modifiers) = (null_mut(), null_mut(), 0);
            let _ = jvmti_call!(
                jvmti,
                GetFieldName,
                class,
                field,
                &mut own_name,
                &mut own_descriptor,
                null_mut()
            );
            let _ = jvmti_call!(jvmti, GetFieldModifiers, class, field, &mut modifiers);
            let own = [own_name, own_descriptor].map(|text| jvmti.take_text(text));
            own == [name, descriptor] && modifiers & STATIC != 0
        });
        found.map(|field| JStaticFieldID::from_raw(field.cast()))
    }
}
