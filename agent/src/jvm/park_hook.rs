//! Puts a function of the agent's in front of `Unsafe.park`, for which JVMTI has no event.
//!
//! The hook stays for the life of the JVM, because each rebinding discards compiled code. While
//! nothing observes it, it costs a park one load and a jump.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};

use jvmti_bindings::sys::jni::{JNIEnv, jobject, jvalue};

use super::Jvm;
use super::jni::{Jni, jni_call};
use super::natives::{self, Binding};

/// No application parks until a date before 1970, so this deadline marks the agent's own test.
const TEST_DEADLINE: i64 = -0x006a_7072_6f66;

type Park = unsafe extern "system" fn(*mut JNIEnv, jobject, u8, i64);
/// Runs on the parking thread in place of the park, which it must call exactly once.
pub type Observer = fn(Jni, &dyn Fn());

static OBSERVER: OnceLock<Observer> = OnceLock::new();
static OBSERVED: AtomicBool = AtomicBool::new(false);
static TESTED: AtomicBool = AtomicBool::new(false);

static ORIGINAL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// Sends every later park through `observer`, and says whether that worked.
pub fn observe(jvm: &Jvm, jni: Jni, observer: Observer) -> bool {
    OBSERVER.get_or_init(|| observer);
    // Another profiler may have put the original back since the last recording.
    let is_hooked = || jni.frame(|| reaches_hook(jvm, jni)) == Some(true);
    let hooked = is_hooked() || (jni.frame(|| install(jvm, jni)).is_some() && is_hooked());
    OBSERVED.store(hooked, SeqCst);
    hooked
}

/// Lets later parks go straight to the JVM.
pub fn stop_observing() {
    OBSERVED.store(false, SeqCst);
}

unsafe extern "system" fn hook(environment: *mut JNIEnv, receiver: jobject, absolute: u8, time: i64) {
    if time == TEST_DEADLINE {
        return TESTED.store(true, SeqCst);
    }
    // SAFETY: the JVM offered this address for `park` before the hook was bound, and these are `park`'s arguments.
    let park = || unsafe {
        std::mem::transmute::<*mut c_void, Park>(ORIGINAL.load(SeqCst))(environment, receiver, absolute, time)
    };
    let Some(observer) = OBSERVER.get().filter(|_| OBSERVED.load(SeqCst)) else { return park() };
    // SAFETY: the JVM passed this thread's environment.
    let (jni, has_parked) = (unsafe { Jni::from_raw(environment) }, std::cell::Cell::new(false));
    let park_once = || _ = (!has_parked.replace(true)).then(park);
    crate::failure::observe(|| observer(jni, &park_once));
    park_once();
}

/// The name and the descriptor of the class that has `park`.
fn unsafe_class(jvm: &Jvm) -> (&'static CStr, &'static CStr) {
    match jvm.release() {
        ..=8 => (c"sun/misc/Unsafe", c"Lsun/misc/Unsafe;"),
        _ => (c"jdk/internal/misc/Unsafe", c"Ljdk/internal/misc/Unsafe;"),
    }
}

fn reaches_hook(jvm: &Jvm, jni: Jni) -> Option<bool> {
    let (name, descriptor) = unsafe_class(jvm);
    let class = jni.class(name)?;
    let (instance, park) =
        (jni.static_object(class, c"theUnsafe", descriptor)?, jni.method(class, c"park", c"(ZJ)V")?);

    TESTED.store(false, SeqCst);
    let arguments = [jvalue { z: 1 }, jvalue { j: TEST_DEADLINE }];
    // SAFETY: the arguments fit the descriptor. HotSpot returns at once from a park with a negative time.
    unsafe { jni_call!(jni, CallVoidMethodA, instance.raw(), park, arguments.as_ptr()) };
    Some(!jni.clear_exception() && TESTED.load(SeqCst))
}

fn install(jvm: &Jvm, jni: Jni) -> Option<()> {
    let (class, _) = unsafe_class(jvm);
    ORIGINAL.store(natives::offers(jvm, jni, jni.class(class)?).address("park", "(ZJ)V")?, SeqCst);
    // SAFETY: `hook` takes `park`'s arguments.
    unsafe {
        natives::rebind(
            jni,
            Binding { class, name: c"park", descriptor: c"(ZJ)V", function: hook as *mut c_void },
        )
    }
}
