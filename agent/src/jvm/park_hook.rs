//! Puts a function of the agent's in front of `Unsafe.park`, for which JVMTI has no event.
//!
//! The hook stays for the life of the JVM, because each rebinding discards compiled code. While
//! nothing observes it, it costs a park a few loads and a jump.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use jni::objects::JClass;
use jni::sys::jobject;
use jni::{Env, JValue};

use super::env::Jni;
use super::hook::{Bound, Hook};
use super::natives::{Binding, VOID};
use super::{Jvm, lookup};

type Park = unsafe extern "system" fn(Jni, jobject, u8, i64);
/// Runs on the parking thread, and may call the park. If it does not, the hook parks afterwards.
pub type Observer = fn(Jni, &dyn Fn());

static OBSERVER: OnceLock<Observer> = OnceLock::new();
static OBSERVED: AtomicBool = AtomicBool::new(false);
static HOOK: Hook = Hook::new();

/// Sends every later park through `observer`. Repeat it, since another agent may bind its own function at any time.
pub fn observe(jvm: &Jvm, jni: Jni, observer: Observer) -> Option<Bound> {
    OBSERVER.get_or_init(|| observer);
    let (class, class_descriptor) = match jvm.release() {
        ..=8 => (c"sun/misc/Unsafe", c"Lsun/misc/Unsafe;"),
        _ => (c"jdk/internal/misc/Unsafe", c"Ljdk/internal/misc/Unsafe;"),
    };
    let park_for_a_nanosecond = |env: &mut Env, class: &JClass, park| {
        let instance = lookup::static_object(env, class, c"theUnsafe", class_descriptor)?;
        let arguments = [JValue::Bool(false).as_jni(), JValue::Long(1).as_jni()];
        // SAFETY: the arguments fit the descriptor.
        unsafe { env.call_method_unchecked(&instance, park, VOID, &arguments) }.ok().map(drop)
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

unsafe extern "system" fn hook(jni: Jni, receiver: jobject, absolute: u8, time: i64) {
    let Some(next) = HOOK.next(jni) else { return };
    // SAFETY: this was `park`'s function before the hook was bound, and these are `park`'s arguments.
    let park = || unsafe { std::mem::transmute::<*mut c_void, Park>(next)(jni, receiver, absolute, time) };
    let Some(observer) = OBSERVER.get().filter(|_| OBSERVED.load(SeqCst)) else { return park() };
    let has_parked = std::cell::Cell::new(false);
    let park_once = || _ = (!has_parked.replace(true)).then(park);
    crate::failure::observe(|| observer(jni, &park_once));
    park_once();
}
