//! JVMTI's events, as safe callbacks that contain the agent's failures.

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

/// What an environment does at each event that is enabled in it, on the thread where the event happens.
///
/// A panic is caught. Once the recording has failed, only `vm_init` and `vm_death` are still called.
pub trait Callbacks {
    /// The JVM is ready to run the application.
    fn vm_init(_: Jni) {}

    /// The JVM is about to exit.
    fn vm_death(_: Jni) {}

    /// A platform thread is about to run.
    fn thread_start(_: Jni, _: &JThread) {}

    /// A platform thread is about to end.
    fn thread_end(_: Jni, _: &JThread) {}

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
