//! Puts a function of the agent's in front of `Unsafe.park`, for which JVMTI has no event.
//!
//! The hook stays for the life of the JVM, because each rebinding discards compiled code. While
//! nothing observes it, or the park is known to be for no lock, it costs a few loads and a jump.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use jni::objects::JClass;
use jni::sys::jobject;
use jni::{Env, JValue};

use super::env::Jni;
use super::hook::{Bound, Hook};
use super::natives::{Binding, VOID};
use super::park_filter::ParkFilter;
use super::{Jvm, lookup};

type Park = unsafe extern "system" fn(Jni, jobject, u8, i64);
/// Runs on the parking thread, and may call the park. If it does not, the hook parks afterwards.
pub type Observer = fn(Jni, &dyn Fn());

static OBSERVER: OnceLock<Observer> = OnceLock::new();
static STATE: State =
    State { is_observed: AtomicBool::new(false), hook: Hook::new(), filter: ParkFilter::new() };

/// All that most parks read. They find it cold, so it is kept together.
#[repr(C, align(64))]
struct State {
    is_observed: AtomicBool,
    hook: Hook,
    filter: ParkFilter,
}

/// The name and the descriptor of the class that has `park` and `unpark`.
pub(super) fn unsafe_class(jvm: &Jvm) -> (&'static CStr, &'static CStr) {
    match jvm.release() {
        ..=8 => (c"sun/misc/Unsafe", c"Lsun/misc/Unsafe;"),
        _ => (c"jdk/internal/misc/Unsafe", c"Ljdk/internal/misc/Unsafe;"),
    }
}

/// What keeps parks from the observer.
pub fn filter() -> &'static ParkFilter {
    &STATE.filter
}

/// Sends every later park that may be for a lock through `observer`. Repeat it, since another agent may bind its own function at any time.
pub fn observe(jvm: &Jvm, jni: Jni, observer: Observer) -> Option<Bound> {
    OBSERVER.get_or_init(|| observer);
    let (class, class_descriptor) = unsafe_class(jvm);
    let park_for_a_nanosecond = |env: &mut Env, class: &JClass, park| {
        let instance = lookup::static_object(env, class, c"theUnsafe", class_descriptor)?;
        let arguments = [JValue::Bool(false).as_jni(), JValue::Long(1).as_jni()];
        // SAFETY: the arguments fit the descriptor.
        unsafe { env.call_method_unchecked(&instance, park, VOID, &arguments) }.ok().map(drop)
    };
    let binding = Binding { class, name: c"park", descriptor: c"(ZJ)V", function: hook as *mut c_void };
    // SAFETY: `hook` takes `park`'s arguments.
    let bound = unsafe { STATE.hook.bind(jvm, jni, binding, park_for_a_nanosecond) };
    STATE.is_observed.store(true, SeqCst);
    bound
}

/// Lets later parks go straight on.
pub fn stop_observing() {
    STATE.is_observed.store(false, SeqCst);
}

unsafe extern "system" fn hook(jni: Jni, receiver: jobject, absolute: u8, time: i64) {
    let Some(next) = STATE.hook.next(jni) else { return };
    // SAFETY: this was `park`'s function before the hook was bound, and these are `park`'s arguments.
    let park =
        move || unsafe { std::mem::transmute::<*mut c_void, Park>(next)(jni, receiver, absolute, time) };
    if STATE.is_observed.load(SeqCst) && !STATE.filter.is_no_lock(jni) { observed(jni, park) } else { park() }
}

#[cold]
#[inline(never)]
fn observed(jni: Jni, park: impl Fn()) {
    let has_parked = std::cell::Cell::new(false);
    let park_once = || _ = (!has_parked.replace(true)).then(&park);
    crate::failure::observe(|| OBSERVER.get().into_iter().for_each(|observer| observer(jni, &park_once)));
    park_once();
}
