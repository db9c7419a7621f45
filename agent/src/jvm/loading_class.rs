//! Binds native methods on the class that is loading the library, whatever its name.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use jni::objects::JClass;
use jvmti_bindings::sys::jvmti::jvmtiFrameInfo;

use super::Jvm;
use super::class_members::register;
use super::env::{Jni, jni_call};
use super::jvmti::jvmti_call;

/// The JDK's own frames between `JNI_OnLoad` and the class, reflection included, are fewer than this.
const DEPTH: usize = 32;
const JDK_PACKAGES: [&[u8]; 3] = [b"Ljava/", b"Ljdk/", b"Lsun/"];

/// A method's name and descriptor, and its function.
pub type NativeMethod = (&'static CStr, &'static CStr, *const c_void);

/// Binds those of the methods that the caller of `System.load` has, and says whether it has any.
///
/// # Safety
/// Each function takes what JNI passes to a method of its descriptor, and ignores its class or receiver.
pub unsafe fn bind(jvm: &Jvm, jni: Jni, methods: &[NativeMethod]) -> bool {
    let bind_all = |class: &JClass| {
        let bound = methods
            .iter()
            .filter(|&&(name, descriptor, it)| register(jni, class, &(name, descriptor, it as usize)));
        bound.count() > 0
    };
    with_loading_class(jvm, jni, bind_all).unwrap_or(false)
}

pub(super) fn with_loading_class<T>(jvm: &Jvm, jni: Jni, work: impl Fn(&JClass) -> T) -> Option<T> {
    let (mut frames, mut count) = (Vec::<jvmtiFrameInfo>::with_capacity(DEPTH), 0);
    // SAFETY: a null thread is the calling one, and JVMTI initialises `count` elements, at most `DEPTH`.
    unsafe {
        jvmti_call!(jvm.jvmti, GetStackTrace, null_mut(), 0, DEPTH as i32, frames.as_mut_ptr(), &mut count)
            .ok()?;
        frames.set_len(count as usize);
    }
    frames.iter().find_map(|frame| {
        let mut raw = null_mut();
        // SAFETY: the method is running, so its id is valid. JVMTI gives a local reference to a class, deleted here.
        unsafe {
            jvmti_call!(jvm.jvmti, GetMethodDeclaringClass, frame.method, &mut raw).ok()?;
            let class = &*(&raw const raw).cast::<JClass>();
            let is_own = |signature: &[u8]| Some(!is_the_jdks(signature));
            let result = (jvm.jvmti.with_signature(class, is_own) == Some(true)).then(|| work(class));
            jni_call!(jni, v1_1.DeleteLocalRef, raw.cast());
            result
        }
    })
}

/// From JDK 18, reflection calls `System.load` through a class that it makes in its caller's package.
fn is_the_jdks(signature: &[u8]) -> bool {
    JDK_PACKAGES.iter().any(|package| signature.starts_with(package))
        || memchr::memmem::find(signature, b"$$InjectedInvoker").is_some()
}
