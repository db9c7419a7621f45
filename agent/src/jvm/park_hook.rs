//! Puts a function of the agent's in front of `Unsafe.park`, for which JVMTI has no event.
//!
//! The hook stays for the life of the JVM, because each rebinding discards compiled code. While
//! nothing observes it, it costs a park one load and a jump.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};

use jvmti_bindings::sys::jni::{JNIEnv, JNINativeMethod, jobject, jvalue};

use super::jni::{Jni, Object, jni_call};
use super::{Jvm, natives};

/// `final class jprof.ParkBinder { static native void bind(); static void run() { bind(); } }`.
///
/// From JDK 15, HotSpot prints a warning to the application's stdout if a platform method is rebound,
/// unless the caller of the native method that does so is in the bootstrap loader (JDK-8238460).
const BINDER: &[u8] = b"\xca\xfe\xba\xbe\0\0\0\x34\0\x0b\
    \x01\0\x10jprof/ParkBinder\x07\0\x01\x01\0\x10java/lang/Object\x07\0\x03\
    \x01\0\x04bind\x01\0\x03()V\x01\0\x03run\x01\0\x04Code\x0c\0\x05\0\x06\x0a\0\x02\0\x09\
    \0\x30\0\x02\0\x04\0\0\0\0\0\x02\x01\x08\0\x05\0\x06\0\0\
    \0\x08\0\x07\0\x06\0\x01\0\x08\0\0\0\x10\0\0\0\0\0\0\0\x04\xb8\0\x0a\xb1\0\0\0\0\0\0";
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
    match OBSERVER.get().filter(|_| OBSERVED.load(SeqCst)) {
        // SAFETY: the JVM passed this thread's environment.
        Some(observer) => observer(unsafe { Jni::from_raw(environment) }, &park),
        None => park(),
    }
}

fn unsafe_class(jvm: &Jvm, jni: Jni) -> Option<(Object, &'static CStr)> {
    let (name, descriptor) = match jvm.release() {
        ..=8 => (c"sun/misc/Unsafe", c"Lsun/misc/Unsafe;"),
        _ => (c"jdk/internal/misc/Unsafe", c"Ljdk/internal/misc/Unsafe;"),
    };
    Some((jni.class(name)?, descriptor))
}

fn reaches_hook(jvm: &Jvm, jni: Jni) -> Option<bool> {
    let (class, descriptor) = unsafe_class(jvm, jni)?;
    let (instance, park) =
        (jni.static_object(class, c"theUnsafe", descriptor)?, jni.method(class, c"park", c"(ZJ)V")?);

    TESTED.store(false, SeqCst);
    let arguments = [jvalue { z: 1 }, jvalue { j: TEST_DEADLINE }];
    // SAFETY: the arguments fit the descriptor. HotSpot returns at once from a park with a negative time.
    unsafe { jni_call!(jni, CallVoidMethodA, instance.raw(), park, arguments.as_ptr()) };
    Some(!jni.clear_exception() && TESTED.load(SeqCst))
}

fn install(jvm: &Jvm, jni: Jni) -> Option<()> {
    let (class, _) = unsafe_class(jvm, jni)?;
    ORIGINAL.store(natives::address_of(jvm, jni, class, &[c"park"], c"(ZJ)V")?, SeqCst);
    let binder = jni.define_class(BINDER).or_else(|| jni.class(c"jprof/ParkBinder"))?;
    // SAFETY: `bind` takes what a static method without parameters is given.
    unsafe { register(jni, binder, c"bind", c"()V", bind as *mut c_void) }?;
    jni.call_static_void(binder, c"run")
}

unsafe extern "system" fn bind(environment: *mut JNIEnv, _binder: jobject) {
    // SAFETY: the JVM passed this thread's environment.
    let jni = unsafe { Jni::from_raw(environment) };
    if let Some((class, _)) = Jvm::get().and_then(|jvm| unsafe_class(jvm, jni)) {
        // SAFETY: `hook` takes `park`'s arguments.
        unsafe { register(jni, class, c"park", c"(ZJ)V", hook as *mut c_void) };
    }
}

/// # Safety
/// `function` takes the arguments that JNI passes to this method.
unsafe fn register(
    jni: Jni,
    class: Object,
    name: &CStr,
    descriptor: &CStr,
    function: *mut c_void,
) -> Option<()> {
    let method = JNINativeMethod { name: name.as_ptr(), signature: descriptor.as_ptr(), fnPtr: function };
    // SAFETY: the caller's promise.
    let status = unsafe { jni_call!(jni, RegisterNatives, class.raw(), &method, 1) };
    (!jni.clear_exception() && status == 0).then_some(())
}
