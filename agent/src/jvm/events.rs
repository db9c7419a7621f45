//! JVMTI's events, as safe callbacks that contain the agent's failures.

use std::ffi::{CStr, c_char};

use jni::objects::{JClass, JObject, JThread};
use jni::refs::Reference;
use jvmti_bindings::sys::jni::{JNIEnv, jobject};
use jvmti_bindings::sys::jvmti::{self as sys, jvmtiEnv, jvmtiEventCallbacks};

use super::env::Jni;
use super::jvmti::{Failure, Jvmti, jvmti_call};
use crate::failure;

/// An event, by JVMTI's name for it. [`Callbacks`] has a function for each.
#[derive(Clone, Copy)]
pub enum Event {
    VmInit,
    VmDeath,
    ThreadStart,
    ThreadEnd,
    ClassFileLoadHook,
    ClassLoad,
    ClassPrepare,
    MonitorContendedEnter,
    MonitorContendedEntered,
    SampledObjectAlloc,
    GarbageCollectionStart,
    GarbageCollectionFinish,
}

impl Event {
    fn number(self) -> sys::jvmtiEvent {
        match self {
            Event::VmInit => sys::JVMTI_EVENT_VM_INIT,
            Event::VmDeath => sys::JVMTI_EVENT_VM_DEATH,
            Event::ThreadStart => sys::JVMTI_EVENT_THREAD_START,
            Event::ThreadEnd => sys::JVMTI_EVENT_THREAD_END,
            Event::ClassFileLoadHook => sys::JVMTI_EVENT_CLASS_FILE_LOAD_HOOK,
            Event::ClassLoad => sys::JVMTI_EVENT_CLASS_LOAD,
            Event::ClassPrepare => sys::JVMTI_EVENT_CLASS_PREPARE,
            Event::MonitorContendedEnter => sys::JVMTI_EVENT_MONITOR_CONTENDED_ENTER,
            Event::MonitorContendedEntered => sys::JVMTI_EVENT_MONITOR_CONTENDED_ENTERED,
            Event::SampledObjectAlloc => sys::JVMTI_EVENT_SAMPLED_OBJECT_ALLOC,
            Event::GarbageCollectionStart => sys::JVMTI_EVENT_GARBAGE_COLLECTION_START,
            Event::GarbageCollectionFinish => sys::JVMTI_EVENT_GARBAGE_COLLECTION_FINISH,
        }
    }
}

/// A class file that is about to be loaded, or to replace a class's.
pub struct ClassFileLoad<'a> {
    /// Its class's internal name, unless the loader has not said it.
    pub name: Option<&'a [u8]>,
    /// The loader, which is null for the bootstrap loader.
    pub loader: &'a JObject<'a>,
    /// The class if it is loaded already, and else null.
    pub class: &'a JClass<'a>,
    /// The bytes, with the changes of earlier agents.
    pub bytes: &'a [u8],
}

/// What an environment does at each event that is enabled in it, on the thread where the event happens.
///
/// A panic is caught. Once the recording has failed, only `vm_init`, `vm_death` and `class_file_load` are still called.
pub trait Callbacks {
    /// The JVM is ready to run the application.
    fn vm_init(_: Jni) {}

    /// The JVM is about to exit.
    fn vm_death(_: Jni) {}

    /// A platform thread is about to run.
    fn thread_start(_: Jni, _: &JThread) {}

    /// A platform thread is about to end.
    fn thread_end(_: Jni, _: &JThread) {}

    /// Gives other bytes for a class, or leaves them.
    fn class_file_load(_: Jni, _: &ClassFileLoad) -> Option<Vec<u8>> {
        None
    }

    /// A class has been loaded, and has no methods yet.
    fn class_load(_: Jni, _: &JClass) {}

    /// A class has its methods, and none has run.
    fn class_prepare(_: Jni, _: &JClass) {}

    /// A thread begins to wait for a monitor.
    fn monitor_contended_enter(_: Jni, _: &JThread, _monitor: &JObject) {}

    /// It has got the monitor.
    fn monitor_contended_entered(_: Jni, _: &JThread, _monitor: &JObject) {}

    /// The JVM has sampled an allocation.
    fn sampled_object_alloc(_: Jni, _: &JThread, _: &JObject, _: &JClass, _bytes: u64) {}

    /// The collector has stopped the application. This may not call the JVM, allocate or wait.
    fn garbage_collection_start() {}

    /// It is about to let the application go on. The same limits apply.
    fn garbage_collection_finish() {}
}

/// Makes the function that JVMTI calls. It takes the event's arguments after the two environments, and runs the body
/// under `guard`, with a type given to each reference that is listed in brackets. It does nothing if one is null.
macro_rules! entry_point {
    ($guard:path, || $body:expr) => {{
        unsafe extern "system" fn entry<C: Callbacks>(_: *mut jvmtiEnv) {
            $guard(|| $body);
        }
        Some(entry::<C>)
    }};
    ($guard:path, |$jni:ident $(, $raw:tt: $kind:ty)*| [$($name:ident: $class:ident),*] $body:expr) => {{
        unsafe extern "system" fn entry<C: Callbacks>(_: *mut jvmtiEnv, jni: *mut JNIEnv $(, $raw: $kind)*) {
            // SAFETY: JVMTI passes this thread's environment.
            let $jni = unsafe { Jni::from_raw(jni.cast()) };
            $(
                // SAFETY: JVMTI passes a local reference of this type, which lasts for the call and is only lent.
                let $name = &unsafe { $class::kind_from_raw($name.cast()) };
                if $name.is_null() {
                    return;
                }
            )*
            $guard(|| $body);
        }
        Some(entry::<C>)
    }};
}

unsafe extern "system" fn class_file_load_hook<C: Callbacks>(
    jvmti: *mut jvmtiEnv,
    jni: *mut JNIEnv,
    redefined: jobject,
    loader: jobject,
    name: *const c_char,
    _protection_domain: jobject,
    length: i32,
    bytes: *const u8,
    new_length: *mut i32,
    new_bytes: *mut *mut u8,
) {
    if jni.is_null() || bytes.is_null() || length <= 0 {
        return;
    }
    // SAFETY: JVMTI passes its environment and this thread's, a local reference or null, a C string or null, and so many
    // bytes. All last for the call.
    let (jvmti, jni, loader, name, bytes) = unsafe {
        let name = (!name.is_null()).then(|| CStr::from_ptr(name).to_bytes());
        let bytes = std::slice::from_raw_parts(bytes, length as usize);
        (
            Jvmti::from_raw(jvmti),
            Jni::from_raw(jni.cast()),
            JObject::kind_from_raw(loader.cast()),
            name,
            bytes,
        )
    };
    // SAFETY: it is a local reference to a class, or null.
    let class = unsafe { JClass::kind_from_raw(redefined.cast()) };
    failure::catch(|| {
        let load = ClassFileLoad { name, loader: &loader, class: &class, bytes };
        let Some(changed) = C::class_file_load(jni, &load) else { return };
        let (Ok(length), mut copy) = (i32::try_from(changed.len()), std::ptr::null_mut()) else { return };
        // SAFETY: the copy has room for the bytes, both outputs are writable, and the JVM frees the copy.
        unsafe {
            if jvmti_call!(jvmti, Allocate, length.into(), &mut copy).is_err() {
                return failure::Failure::Allocation.report();
            }
            copy.copy_from_nonoverlapping(changed.as_ptr(), changed.len());
            (*new_length, *new_bytes) = (length, copy);
        }
    });
}

impl Jvmti {
    /// Replaces all of this environment's callbacks.
    pub fn set_callbacks<C: Callbacks>(self) -> Result<(), Failure> {
        use failure::{catch, observe};
        let mut callbacks = jvmtiEventCallbacks::default();
        callbacks.VMInit = entry_point!(catch, |jni, _: jobject| [] C::vm_init(jni));
        callbacks.VMDeath = entry_point!(catch, |jni| [] C::vm_death(jni));
        callbacks.ThreadStart = entry_point!(observe, |jni, thread: jobject|
            [thread: JThread] C::thread_start(jni, thread));
        callbacks.ThreadEnd = entry_point!(observe, |jni, thread: jobject|
            [thread: JThread] C::thread_end(jni, thread));
        callbacks.ClassFileLoadHook = Some(class_file_load_hook::<C>);
        callbacks.ClassLoad = entry_point!(observe, |jni, _: jobject, class: jobject|
            [class: JClass] C::class_load(jni, class));
        callbacks.ClassPrepare = entry_point!(observe, |jni, _: jobject, class: jobject|
            [class: JClass] C::class_prepare(jni, class));
        callbacks.MonitorContendedEnter = entry_point!(observe, |jni, thread: jobject, monitor: jobject|
            [thread: JThread, monitor: JObject] C::monitor_contended_enter(jni, thread, monitor));
        callbacks.MonitorContendedEntered = entry_point!(observe, |jni, thread: jobject, monitor: jobject|
            [thread: JThread, monitor: JObject] C::monitor_contended_entered(jni, thread, monitor));
        callbacks.SampledObjectAlloc = entry_point!(observe, |jni, thread: jobject, object: jobject, class: jobject, size: i64|
            [thread: JThread, object: JObject, class: JClass]
            C::sampled_object_alloc(jni, thread, object, class, size as u64));
        callbacks.GarbageCollectionStart = entry_point!(observe, || C::garbage_collection_start());
        callbacks.GarbageCollectionFinish = entry_point!(observe, || C::garbage_collection_finish());
        // SAFETY: the JVM copies as much of the struct as it knows.
        unsafe { jvmti_call!(self, SetEventCallbacks, &callbacks, size_of_val(&callbacks) as i32) }
    }

    /// Turns events on or off for all threads, in this order.
    pub fn set_events(self, events: &[Event], enabled: bool) -> Result<(), Failure> {
        let every_thread = std::ptr::null_mut();
        events.iter().try_for_each(|event| {
            // SAFETY: takes no other pointer.
            unsafe {
                jvmti_call!(self, SetEventNotificationMode, enabled.into(), event.number(), every_thread)
            }
        })
    }
}
