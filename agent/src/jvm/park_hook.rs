//! Puts a function of the agent's in front of `Unsafe.park`, for which JVMTI has no event.
//!
//! The hook stays for the life of the JVM, because each rebinding discards compiled code. While
//! nothing observes it, it costs a park a few loads and a jump.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use jvmti_bindings::sys::jni::{JNIEnv, jobject, jvalue};

use super::Jvm;
use super::hook::{Bound, Hook};
use super::jni::{Jni, Object, jni_call};
use super::natives::Binding;

type Park = unsafe extern "system" fn(*mut JNIEnv, jobject, u8, i64);
/// Runs on the parking thread in place of the park, which it must call exactly once.
pub type Observer = fn(Jni, &dyn Fn());

static OBSERVER: OnceLock<Observer> = OnceLock::new();
static OBSERVED: AtomicBool = AtomicBool::new(false);
static HOOK: Hook = Hook::new();

/// Sends every later park through `observer`. Repeat it, since another agent may bind its own function at any time.
pub fn observe(jvm: &Jvm, jni: Jni, release: u32, observer: Observer) -> Option<Bound> {
    OBSERVER.get_or_init(|| observer);
    let (class, class_descriptor) = match release {
        ..=8 => (c"sun/misc/Unsafe", c"Lsun/misc/Unsafe;"),
        _ => (c"jdk/internal/misc/Unsafe", c"Ljdk/internal/misc/Unsafe;"),
    };
    let park_for_a_nanosecond = |class: Object, park| {
        let instance = jni.static_object(class, c"theUnsafe", class_descriptor)?;
        let arguments = [jvalue { z: 0 }, jvalue { j: 1 }];
        // SAFETY: the arguments fit the descriptor.
        unsafe { jni_call!(jni, CallVoidMethodA, instance.raw(), park, arguments.as_ptr()) };
        Some(())
    };
    let binding = Binding { class, name: c"park", descriptor: c"(ZJ)V", function: hook as *mut c_void };
    // SAFETY: `hook` takes `park`'s arguments.
    let bound = unsafe { HOOK.bind(jvm, jni, binding, park_for_a_nanosecond) };
    OBSERVED.store(true, SeqCst);
    bound
}

/// Lets later parks go straight on.
pub fn stop_observing() {
    OBSERVED.store(false, SeqCst);
}

unsafe extern "system" fn hook(environment: *mut JNIEnv, receiver: jobject, absolute: u8, time: i64) {
    let Some(next) = HOOK.next(environment) else { return };
    // SAFETY: this was `park`'s function before the hook was bound, and these are `park`'s arguments.
    let park =
        || unsafe { std::mem::transmute::<*mut c_void, Park>(next)(environment, receiver, absolute, time) };
    let Some(observer) = OBSERVER.get().filter(|_| OBSERVED.load(SeqCst)) else { return park() };
    // SAFETY: the JVM passed this thread's environment.
    let (jni, has_parked) = (unsafe { Jni::from_raw(environment) }, std::cell::Cell::new(false));
    let park_once = || _ = (!has_parked.replace(true)).then(park);
    crate::failure::observe(|| observer(jni, &park_once));
    park_once();
}
