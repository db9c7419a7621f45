//! Has HotSpot discard one method's compiled code, by the entry point that its own tests use.
//!
//! The standard way, `RetransformClasses`, makes the running frames of the class obsolete. An obsolete
//! frame is never compiled again, so a loop that does not return would stay in the interpreter. It also
//! runs other agents' transformers, and up to JDK 21 discards all compiled code. WhiteBox's
//! `deoptimizeMethod` is an ordinary deoptimisation, from which the JIT recovers by itself.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use jvmti_bindings::sys::jni::{JNIEnv, JNINativeInterface_, JNINativeMethod, jclass, jobject};

use super::Jvm;
use super::flags::Flag;
use super::jni::{Jni, Object, jni_call};
use super::jvmti::jvmti_call;
use super::methods::MethodId;

/// `final class sun.hotspot.WhiteBox { static native void registerNatives(); }`. HotSpot links
/// that method to its own code if the class is in the bootstrap loader.
const CLASS_FILE: &[u8] = b"\xca\xfe\xba\xbe\0\0\0\x34\0\x07\
    \x01\0\x14sun/hotspot/WhiteBox\x07\0\x01\x01\0\x10java/lang/Object\x07\0\x03\
    \x01\0\x0fregisterNatives\x01\0\x03()V\
    \0\x30\0\x02\0\x04\0\0\0\0\0\x01\x01\x08\0\x05\0\x06\0\0\0\0";
const SIGNATURE: &CStr = c"(Ljava/lang/reflect/Executable;Z)I";

type Deoptimize = unsafe extern "system" fn(*mut JNIEnv, jobject, jobject, u8) -> i32;

static FOUND: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// HotSpot's `WB_DeoptimizeMethod`.
#[derive(Clone, Copy)]
pub struct Deoptimizer(Deoptimize);

impl Deoptimizer {
    /// Finds the entry point, once for the life of the process.
    pub fn find(jvm: &Jvm, jni: Jni) -> Option<Deoptimizer> {
        static ONCE: OnceLock<Option<Deoptimizer>> = OnceLock::new();
        *ONCE.get_or_init(|| {
            jni.frame(|| overhear_registration(jvm, jni))?;
            let found = FOUND.load(Ordering::Relaxed);
            // SAFETY: HotSpot offered this address as a native method with `SIGNATURE`.
            (!found.is_null())
                .then(|| Deoptimizer(unsafe { std::mem::transmute::<*mut c_void, Deoptimize>(found) }))
        })
    }

    /// Discards the method's compiled code, its on-stack replacements, and the code that inlined it.
    pub fn discard(self, jni: Jni, class: Object, method: MethodId, is_static: bool) {
        // SAFETY: the method is of this class. The function ignores its receiver, and takes an `Executable`.
        jni.frame(|| unsafe {
            let executable = jni_call!(jni, ToReflectedMethod, class.raw(), method.raw(), is_static.into());
            if !jni.clear_exception() && !executable.is_null() {
                for on_stack_replacement in [0, 1] {
                    self.0(jni.raw(), null_mut(), executable, on_stack_replacement);
                    jni.clear_exception();
                }
            }
        });
    }
}

/// Has HotSpot offer its WhiteBox methods to this thread's own copy of `RegisterNatives`, which
/// binds none of them: the application gains nothing that it could call.
fn overhear_registration(jvm: &Jvm, jni: Jni) -> Option<()> {
    let flag = Flag::named(jvm, "WhiteBoxAPI")?;
    // The class exists already if another release of the agent has been here.
    let class = jni.define_class(CLASS_FILE).or_else(|| jni.class(c"sun/hotspot/WhiteBox"))?;
    let mut table: *mut JNINativeInterface_ = null_mut();
    // SAFETY: JVMTI gives a private copy of the function table. Only this thread's environment points
    // to it, and only during the call.
    unsafe {
        let register =
            jni_call!(jni, GetStaticMethodID, class.raw(), c"registerNatives".as_ptr(), c"()V".as_ptr());
        if jni.clear_exception() {
            return None;
        }
        jvmti_call!(jvm.jvmti, GetJNIFunctionTable, &mut table).ok()?;
        (*table).RegisterNatives = overhear;
        let (functions, was_enabled) = (jni.raw().replace(table), flag.replace(true));
        jni_call!(jni, CallStaticVoidMethodA, class.raw(), register, null());
        flag.replace(was_enabled);
        jni.raw().write(functions);
        jni.clear_exception();
        jvmti_call!(jvm.jvmti, Deallocate, table.cast()).ok()
    }
}

unsafe extern "system" fn overhear(
    _: *mut JNIEnv,
    _: jclass,
    methods: *const JNINativeMethod,
    count: i32,
) -> i32 {
    // SAFETY: the arguments are those of `RegisterNatives`.
    unsafe {
        for method in std::slice::from_raw_parts(methods, count as usize) {
            let named = [c"deoptimizeMethod0", c"deoptimizeMethod"].contains(&CStr::from_ptr(method.name));
            if named && CStr::from_ptr(method.signature) == SIGNATURE {
                FOUND.store(method.fnPtr, Ordering::Relaxed);
            }
        }
    }
    0
}
