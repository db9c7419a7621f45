//! What a native method takes from its caller, returns and throws. All of it is harmless on an application's thread.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;

use jni::objects::JString;
use jni::sys::jobject;

use super::api_natives::with_beginning;
use super::env::{Jni, encode_text, jni_call};

/// A `String` that a native method is given. It may be null.
#[repr(transparent)]
pub struct TextArgument<'local>(JString<'local>);

impl TextArgument<'_> {
    /// Its characters; none for null.
    pub fn read(&self, jni: Jni) -> String {
        jni.text(&self.0).unwrap_or_default()
    }

    /// Lends as much of it as a name can have to `work`, in modified UTF-8. This allocates nothing.
    pub fn with_beginning<T>(&self, jni: Jni, work: impl FnOnce(&[u8]) -> T) -> T {
        match self.0.as_raw() {
            string if string.is_null() => work(&[]),
            // SAFETY: the reference is to a `String`.
            string => unsafe { with_beginning(jni, string, work) },
        }
    }
}

/// A local reference that a native method returns at once. It is null while an exception is pending.
#[repr(transparent)]
pub struct Returned(jobject);

impl Returned {
    /// Null.
    pub const NULL: Returned = Returned(null_mut());

    /// A new `String`.
    pub fn text(jni: Jni, text: &str) -> Returned {
        let text = encode_text(text);
        // SAFETY: the text is a C string in modified UTF-8.
        Returned(unsafe { jni_call!(jni, v1_1.NewStringUTF, text.as_ptr()) })
    }

    /// A new direct `ByteBuffer` over a word.
    pub fn buffer(jni: Jni, word: &'static AtomicU64) -> Returned {
        // SAFETY: the word lasts for ever, and may be read or written at any time.
        Returned(unsafe {
            jni_call!(jni, v1_4.NewDirectByteBuffer, word.as_ptr().cast(), size_of::<u64>() as i64)
        })
    }

    /// A new `byte[]`, with as many of the bytes as an array holds.
    pub fn bytes(jni: Jni, bytes: &[u8]) -> Returned {
        let length = i32::try_from(bytes.len()).unwrap_or(i32::MAX);
        // SAFETY: both the array and the slice have `length` bytes.
        unsafe {
            let array = jni_call!(jni, v1_1.NewByteArray, length);
            if !array.is_null() {
                jni_call!(jni, v1_1.SetByteArrayRegion, array, 0, length, bytes.as_ptr().cast());
            }
            Returned(array)
        }
    }
}

/// An exception of the JDK's.
#[derive(Clone, Copy)]
pub enum Exception {
    /// `IllegalArgumentException`.
    IllegalArgument,
    /// `IllegalStateException`.
    IllegalState,
    /// `IOException`.
    Io,
}

impl Exception {
    /// Has the native method throw it when it returns. Nothing may be asked of the JVM until then.
    pub fn throw(self, jni: Jni, message: &str) {
        let name: &CStr = match self {
            Exception::IllegalArgument => c"java/lang/IllegalArgumentException",
            Exception::IllegalState => c"java/lang/IllegalStateException",
            Exception::Io => c"java/io/IOException",
        };
        let message = encode_text(message);
        // SAFETY: both are C strings, and the class is a `Throwable`. If it is not found, an error is pending already.
        unsafe {
            let class = jni_call!(jni, v1_1.FindClass, name.as_ptr());
            if !class.is_null() {
                jni_call!(jni, v1_1.ThrowNew, class, message.as_ptr());
            }
        }
    }
}
