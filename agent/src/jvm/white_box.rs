//! Has HotSpot discard one method's compiled code, by the entry point that its own tests use.
//!
//! The standard way, `RetransformClasses`, makes the running frames of the class obsolete. An obsolete
//! frame is never compiled again, so a loop that does not return would stay in the interpreter. It also
//! runs other agents' transformers, and up to JDK 21 discards all compiled code. WhiteBox's
//! `deoptimizeMethod` is an ordinary deoptimisation, from which the JIT recovers by itself.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use jvmti_bindings::sys::jni::{JNIEnv, jmethodID, jobject};

use super::flags::Flag;
use super::jni::{Global, Jni, Object, jni_call};
use super::{Jvm, natives};

use super::methods::MethodId;

/// `final class sun.hotspot.WhiteBox { static native void registerNatives(); }`. HotSpot links
/// that method to its own code if the class is in the bootstrap loader.
const CLASS_FILE: &[u8] = b"\xca\xfe\xba\xbe\0\0\0\x34\0\x07\
    \x01\0\x14sun/hotspot/WhiteBox\x07\0\x01\x01\0\x10java/lang/Object\x07\0\x03\
    \x01\0\x0fregisterNatives\x01\0\x03()V\
    \0\x30\0\x02\0\x04\0\0\0\0\0\x01\x01\x08\0\x05\0\x06\0\0\0\0";
const SIGNATURE: &CStr = c"(Ljava/lang/reflect/Executable;Z)I";

type Deoptimize = unsafe extern "system" fn(*mut JNIEnv, jobject, jobject, u8) -> i32;

/// The method that `FromReflectedMethod` is made to give.
static VICTIM: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// HotSpot's `WB_DeoptimizeMethod`.
pub struct Deoptimizer {
    function: Deoptimize,
    /// Any `Executable`. Reflecting the real method would load and initialise the application's classes.
    stand_in: Global,
}

impl Deoptimizer {
    /// Finds the entry point, once for the life of the process. The application gains nothing that it could call.
    pub fn find(jvm: &Jvm, jni: Jni) -> Option<&'static Deoptimizer> {
        static ONCE: OnceLock<Option<Deoptimizer>> = OnceLock::new();
        let find = || {
            let flag = Flag::named(jvm, "WhiteBoxAPI")?;
            // The class exists already if another release of the agent has been here.
            let class = jni.define_class(CLASS_FILE).or_else(|| jni.class(c"sun/hotspot/WhiteBox"))?;
            let was_enabled = flag.replace(true);
            let address =
                natives::address_of(jvm, jni, class, &[c"deoptimizeMethod0", c"deoptimizeMethod"], SIGNATURE);
            flag.replace(was_enabled);
            let method = jni.static_method(class, c"registerNatives", c"()V")?;
            // SAFETY: HotSpot offered the address as a native method with `SIGNATURE`, and `method` is the class's.
            let (function, stand_in) = unsafe {
                let stand_in = jni_call!(jni, ToReflectedMethod, class.raw(), method, 1);
                (std::mem::transmute::<*mut c_void, Deoptimize>(address?), Object::from_raw(stand_in))
            };
            jni.clear_exception();
            Some(Deoptimizer { function, stand_in: jni.global(stand_in?)? })
        };
        ONCE.get_or_init(|| jni.frame(find)).as_ref()
    }

    /// Discards a method's compiled code, its on-stack replacements, and the code that inlined it.
    /// The caller holds a reference to its class.
    pub fn discard(&self, jvm: &Jvm, jni: Jni, method: MethodId) {
        VICTIM.store(method.raw(), Ordering::Relaxed);
        natives::with_functions(
            jvm,
            jni,
            |table| table.FromReflectedMethod = victim,
            || {
                for on_stack_replacement in [0, 1] {
                    // SAFETY: the function ignores its receiver, and takes an `Executable`.
                    unsafe {
                        (self.function)(
                            jni.raw(),
                            null_mut(),
                            self.stand_in.object().raw(),
                            on_stack_replacement,
                        )
                    };
                    jni.clear_exception();
                }
            },
        );
    }
}

extern "system" fn victim(_: *mut JNIEnv, _: jobject) -> jmethodID {
    VICTIM.load(Ordering::Relaxed)
}
