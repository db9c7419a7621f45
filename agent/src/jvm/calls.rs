//! Calls into Java code. Only the agent's own threads do this, and an exception is swallowed.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use jvmti_bindings::sys::jni::{jmethodID, jvalue};

use super::jni::{Jni, Object, decode_text, jni_call};

impl Jni {
    /// An instance method of a class or of its ancestors.
    pub fn method(self, class: Object, name: &CStr, descriptor: &CStr) -> Option<jmethodID> {
        // SAFETY: the reference is valid, and the texts are C strings.
        let method = unsafe { jni_call!(self, GetMethodID, class.raw(), name.as_ptr(), descriptor.as_ptr()) };
        (!self.clear_exception() && !method.is_null()).then_some(method)
    }

    /// A static method.
    pub fn static_method(self, class: Object, name: &CStr, descriptor: &CStr) -> Option<jmethodID> {
        // SAFETY: the reference is valid, and the texts are C strings.
        let method =
            unsafe { jni_call!(self, GetStaticMethodID, class.raw(), name.as_ptr(), descriptor.as_ptr()) };
        (!self.clear_exception() && !method.is_null()).then_some(method)
    }

    /// Calls a static method that takes and returns nothing.
    pub fn call_static_void(self, class: Object, name: &CStr) -> Option<()> {
        let method = self.static_method(class, name, c"()V")?;
        // SAFETY: the method takes no arguments.
        unsafe { jni_call!(self, CallStaticVoidMethodA, class.raw(), method, null()) };
        (!self.clear_exception()).then_some(())
    }

    /// The class of the monitor that a platform thread is blocked on, as `java.lang.Object` or `[I`.
    ///
    /// JVMTI tells this only to agents that were there at start-up. This way loads the management
    /// classes, which could block, so it needs a thread that nothing waits for without a limit.
    pub fn contended_monitor_class(self, java_id: u64) -> Option<String> {
        let factory = self.class(c"java/lang/management/ManagementFactory")?;
        let get_bean =
            self.static_method(factory, c"getThreadMXBean", c"()Ljava/lang/management/ThreadMXBean;")?;
        // SAFETY: the method takes no arguments.
        let bean = self
            .result(unsafe { jni_call!(self, CallStaticObjectMethodA, factory.raw(), get_bean, null()) })?;
        let call = |object: Object, name, descriptor| {
            let (method, id) =
                (self.method(self.class_of(object)?, name, descriptor)?, jvalue { j: java_id as i64 });
            // SAFETY: each method below takes one `long` or nothing, and returns a reference.
            self.result(unsafe { jni_call!(self, CallObjectMethodA, object.raw(), method, &id) })
        };
        let thread = call(bean, c"getThreadInfo", c"(J)Ljava/lang/management/ThreadInfo;")?;
        let monitor = call(thread, c"getLockInfo", c"()Ljava/lang/management/LockInfo;")?;
        self.text(call(monitor, c"getClassName", c"()Ljava/lang/String;")?)
    }

    /// The characters of a `String`.
    pub fn text(self, string: Object) -> Option<String> {
        // SAFETY: the reference is valid, and the characters are released after they are copied.
        unsafe {
            let characters = jni_call!(self, GetStringUTFChars, string.raw(), null_mut());
            self.result(characters.cast_mut().cast())?;
            let text = decode_text(CStr::from_ptr(characters).to_bytes());
            jni_call!(self, ReleaseStringUTFChars, string.raw(), characters);
            Some(text)
        }
    }

    fn result(self, raw: *mut std::ffi::c_void) -> Option<Object> {
        if self.clear_exception() { None } else { Object::from_raw(raw) }
    }
}
