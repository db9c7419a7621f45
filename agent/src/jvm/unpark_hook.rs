//! Puts a function of the agent's in front of `Unsafe.unpark`, to learn which thread ends a wait.
//!
//! Like the hook on `park`, it stays for the life of the JVM. While nothing observes it, it costs three loads and a jump.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jni::Env;
use jni::objects::{JClass, JThread};
use jni::refs::Reference;
use jni::sys::{jobject, jvalue};

use super::env::Jni;
use super::hook::{Bound, Hook};
use super::natives::{Binding, VOID};
use super::park_hook::unsafe_class;
use super::{Jvm, lookup};

type Unpark = unsafe extern "system" fn(Jni, jobject, jobject);
/// Runs on the thread that wakes another, and may call the unpark. If it does not, the hook unparks afterwards.
pub type Observer = fn(Jni, &JThread, &dyn Fn());

static OBSERVER: OnceLock<Observer> = OnceLock::new();
static IS_OBSERVED: AtomicBool = AtomicBool::new(false);
static HOOK: Hook = Hook::new();

/// Binds the hook. Repeat it, since another agent may bind its own function at any time.
pub fn bind(jvm: &Jvm, jni: Jni, observer: Observer) -> Option<Bound> {
    OBSERVER.get_or_init(|| observer);
    let (class, class_descriptor) = unsafe_class(jvm);
    let unpark_nobody = |env: &mut Env, class: &JClass, unpark| {
        let instance = lookup::static_object(env, class, c"theUnsafe", class_descriptor)?;
        // SAFETY: the argument fits the descriptor, and HotSpot ignores a null thread.
        unsafe { env.call_method_unchecked(&instance, unpark, VOID, &[jvalue { l: std::ptr::null_mut() }]) }
            .ok()
            .map(drop)
    };
    let binding = Binding {
        class,
        name: c"unpark",
        descriptor: c"(Ljava/lang/Object;)V",
        function: hook as *mut c_void,
    };
    // SAFETY: `hook` takes `unpark`'s arguments.
    unsafe { HOOK.bind(jvm, jni, binding, unpark_nobody) }
}

/// Says whether later unparks go through the observer.
pub fn set_observed(is_observed: bool) {
    // Every unpark reads this line of the cache.
    if IS_OBSERVED.load(Relaxed) != is_observed {
        IS_OBSERVED.store(is_observed, Relaxed);
    }
}

unsafe extern "system" fn hook(jni: Jni, receiver: jobject, thread: jobject) {
    let Some(next) = HOOK.next(jni) else { return };
    // SAFETY: this was `unpark`'s function before the hook was bound, and these are `unpark`'s arguments.
    let unpark = move || unsafe { std::mem::transmute::<*mut c_void, Unpark>(next)(jni, receiver, thread) };
    if !IS_OBSERVED.load(Relaxed) || thread.is_null() {
        return unpark();
    }
    // SAFETY: HotSpot's own function takes the argument for a `Thread` too, and the reference outlives the call.
    let thread = unsafe { JThread::kind_from_raw(thread) };
    let has_unparked = std::cell::Cell::new(false);
    let unpark_once = || _ = (!has_unparked.replace(true)).then(&unpark);
    crate::failure::observe(|| {
        OBSERVER.get().into_iter().for_each(|observer| observer(jni, &thread, &unpark_once))
    });
    unpark_once();
}
