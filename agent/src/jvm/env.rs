//! A thread's JNI environment: the few calls that are harmless on an application's thread, and local frames for the rest.
//!
//! The `jni` crate's `Env` is only for the agent's own threads. It keeps its nesting level in a thread-local, and glibc
//! aborts if it cannot allocate a thread's copy. It also calls `ExceptionCheck` around every call, which doubles the
//! cost and delivers a `Thread.stop` that was meant for the application.

use std::ffi::{CStr, CString};

use jni::ids::JFieldID;
use jni::objects::{JClass, JObject, JString, JThread};
use jni::refs::Reference;
use jni::sys::JNIEnv;
use jni::{AttachGuard, Env};

/// Calls a function of the JNI table, by the version that added it. The caller answers for the arguments.
macro_rules! jni_call {
    ($jni:expr, $version:ident . $function:ident $(, $argument:expr)*) => {
        ((**$jni.raw()).$version.$function)($jni.raw() $(, $argument)*)
    };
}
pub(super) use jni_call;

/// The local references that a frame may make without asking for more.
const FRAME_CAPACITY: usize = 64;

/// The calling thread's JNI environment. It cannot be sent to another thread, and gives out no local reference.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Jni(*mut JNIEnv);

impl Jni {
    /// # Safety
    /// `raw` is the calling thread's environment, and the result is not used after the thread has detached.
    pub(super) unsafe fn from_raw(raw: *mut JNIEnv) -> Jni {
        Jni(raw)
    }

    /// The environment of a frame.
    pub(super) fn of(env: &Env) -> Jni {
        Jni(env.get_raw())
    }

    /// The environment as JNI takes it.
    pub(super) fn raw(self) -> *mut JNIEnv {
        self.0
    }

    /// Where it is, which tells the calling platform thread from every other that is alive.
    pub fn address(self) -> jprof_walk::Address {
        jprof_walk::Address(self.0 as u64)
    }

    /// Runs `work` in a new local frame, which its references cannot outlive, and clears any exception that it leaves.
    /// Only for the agent's own threads.
    pub(super) fn frame<T>(self, work: impl FnOnce(&mut Env) -> Option<T>) -> Option<T> {
        // SAFETY: the environment is this thread's, and the guard is dropped here, after every guard inside it.
        let mut guard = unsafe { AttachGuard::from_unowned(self.0) };
        let work = |env: &mut Env| Ok::<_, jni::errors::Error>(work(env));
        let result = guard.borrow_env_mut().with_local_frame(FRAME_CAPACITY, work);
        self.clear_exception();
        result.ok().flatten()
    }

    /// Tells `-Xcheck:jni` that JVMTI has just made this many local references on purpose. Any other call would warn.
    pub(super) fn expect_references(self, count: i32) {
        let capacity = count.saturating_add(FRAME_CAPACITY as i32);
        // SAFETY: takes no pointer.
        if unsafe { jni_call!(self, v1_2.EnsureLocalCapacity, capacity) } != jni::sys::JNI_OK {
            self.clear_exception();
        }
    }

    /// Clears the exception of one of the agent's own calls, if it threw one.
    pub(super) fn clear_exception(self) {
        // SAFETY: neither takes a pointer.
        unsafe {
            if jni_call!(self, v1_2.ExceptionCheck) {
                jni_call!(self, v1_1.ExceptionClear);
            }
        }
    }

    /// The result of a function that throws only when it gives null. No other exception is touched.
    pub(super) fn unless_thrown<T>(self, result: *mut T) -> Option<*mut T> {
        if result.is_null() {
            self.clear_exception();
            return None;
        }
        Some(result)
    }

    /// Allocates an `int[]` with so many bytes of elements that nothing refers to, and says whether there was room.
    pub fn allocate_garbage(self, bytes: u16) -> bool {
        // SAFETY: the first takes no pointer, and the second the reference that it gave.
        unsafe {
            let array = self.unless_thrown(jni_call!(self, v1_1.NewIntArray, (bytes / 4).into()));
            array.inspect(|&array| jni_call!(self, v1_1.DeleteLocalRef, array)).is_some()
        }
    }

    /// Whether `object instanceof class`, where null counts as an instance.
    pub(super) fn is_instance(self, object: &JObject, class: &JClass) -> bool {
        // SAFETY: both references are valid, and the class is not null.
        !class.is_null() && unsafe { jni_call!(self, v1_1.IsInstanceOf, object.as_raw(), class.as_raw()) }
    }

    /// Whether two references are to the same object.
    pub fn is_same(self, first: &JObject, second: &JObject) -> bool {
        // SAFETY: both references are valid.
        unsafe { jni_call!(self, v1_1.IsSameObject, first.as_raw(), second.as_raw()) }
    }

    /// Whether a thread is virtual.
    ///
    /// # Safety
    /// The JVM is of release 19 or later. The table of an earlier one ends before this function.
    pub(super) unsafe fn is_virtual(self, thread: &JThread) -> bool {
        // SAFETY: the caller's promise, and the reference is valid.
        unsafe { jni_call!(self, v19.IsVirtualThread, thread.as_raw()) }
    }

    /// The value of a `long` field; 0 for a null object.
    ///
    /// # Safety
    /// The object's class has this field, with that type.
    pub(super) unsafe fn long_field(self, object: &JObject, field: JFieldID) -> i64 {
        if object.is_null() {
            return 0;
        }
        // SAFETY: the caller's promise.
        unsafe { jni_call!(self, v1_1.GetLongField, object.as_raw(), field.into_raw()) }
    }

    /// Lends a `String` in modified UTF-8 to `work`. A short one needs no memory.
    pub(super) fn with_bytes<T>(self, string: &JString, work: impl FnOnce(&[u8]) -> T) -> T {
        const SHORT: usize = 64;
        /// A character takes up to three bytes, none of which is 0, and HotSpot puts a 0 at the end.
        const fn room_for(characters: usize) -> usize {
            3 * characters + 1
        }
        if string.is_null() {
            return work(&[]);
        }
        // SAFETY: the reference is valid.
        let length = unsafe { jni_call!(self, v1_1.GetStringLength, string.as_raw()) };
        let (mut short, mut long) = ([0u8; room_for(SHORT)], Vec::new());
        let buffer = short.get_mut(..room_for(length as usize)).unwrap_or_else(|| {
            long.resize(room_for(length as usize), 0);
            &mut long
        });
        // SAFETY: the string has these characters, and the buffer has room for them.
        unsafe {
            jni_call!(self, v1_2.GetStringUTFRegion, string.as_raw(), 0, length, buffer.as_mut_ptr().cast())
        };
        work(CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_bytes())
    }

    /// The characters of a `String`.
    pub(super) fn text(self, string: &JString) -> Option<String> {
        (!string.is_null()).then(|| self.with_bytes(string, decode_text))
    }
}

/// Decodes the JVM's modified UTF-8, which spells NUL in two bytes and other planes as surrogate pairs.
pub fn decode_text(bytes: &[u8]) -> String {
    simd_cesu8::mutf8::decode_lossy(bytes).into_owned()
}

/// Encodes a text in that form, which has no zero byte.
pub(super) fn encode_text(text: &str) -> CString {
    CString::new(simd_cesu8::mutf8::encode(text)).unwrap_or_default()
}
