//! References that do not keep their objects alive.

use std::ptr::null_mut;

use super::Jvm;
use super::jni::{Jni, Object, jni_call};

/// A weak reference that any thread may use. It must be dropped on an attached thread, or it leaks.
pub struct Weak(Object);

// SAFETY: a weak global reference belongs to no thread.
unsafe impl Send for Weak {}

impl Weak {
    /// Refers to an object.
    pub fn to(jni: Jni, object: Object) -> Option<Weak> {
        // SAFETY: the reference is valid.
        or_clear(jni, unsafe { jni_call!(jni, NewWeakGlobalRef, object.raw()) }).map(Weak)
    }

    /// Refers to a new object of the smallest size, which is garbage from the start.
    pub fn to_garbage(jni: Jni) -> Option<Weak> {
        // SAFETY: takes no pointer.
        jni.frame(|| Weak::to(jni, or_clear(jni, unsafe { jni_call!(jni, NewByteArray, 0) })?))
    }

    /// Whether a collection has found the object unreachable. Asking does not keep it alive.
    pub fn is_cleared(&self, jni: Jni) -> bool {
        // SAFETY: the reference is valid.
        unsafe { jni_call!(jni, IsSameObject, self.0.raw(), null_mut()) != 0 }
    }
}

impl Drop for Weak {
    fn drop(&mut self) {
        if let Some(jni) = Jvm::get().and_then(Jvm::jni) {
            // SAFETY: the reference is weak, and is deleted once.
            unsafe { jni_call!(jni, DeleteWeakGlobalRef, self.0.raw()) };
        }
    }
}

/// Checks for an exception only after a failure. On an application's thread, the check would also
/// deliver and swallow a `Thread.stop` that was meant for the application.
fn or_clear(jni: Jni, raw: *mut std::ffi::c_void) -> Option<Object> {
    if raw.is_null() {
        jni.clear_exception();
    }
    Object::from_raw(raw)
}
