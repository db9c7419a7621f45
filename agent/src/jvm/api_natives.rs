//! The native methods of the jars in `java/`, as safe calls that contain the agent's failures.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use jni::objects::JString;
use jni::sys::{jclass, jstring};

use super::env::{Jni, encode_text, jni_call};
use crate::failure;

/// No more characters of a name or a label are read.
const LONGEST_TEXT: usize = 300;

/// What the methods do. `Agent.java` describes them. `thread` is the id of a virtual thread, or 0.
pub trait Api {
    /// Starts, dumps or stops a recording.
    fn control(jni: Jni, verb: i32, options: &str) -> String;
    /// Gives the id of a text in modified UTF-8.
    fn text(bytes: &[u8]) -> u64;
    /// Begins a span, and gives its token.
    fn span(jni: Jni, thread: u64, is_request: bool, name: u64) -> u64;
    /// The same for a label.
    fn label(jni: Jni, thread: u64, key: u64, value: u64) -> u64;
    /// The same for the ids of a trace and its span.
    fn link(jni: Jni, thread: u64, trace: u128, span: u64) -> u64;
    /// Ends what gave a token.
    fn exit(jni: Jni, thread: u64, token: u64);
}

/// A static method's name and descriptor, and the address of a function that fits them.
pub(super) type Native = (&'static CStr, &'static CStr, usize);

/// A class of the jars.
pub(super) struct ApiClass {
    pub signature: &'static [u8],
    pub natives: Vec<Native>,
}

/// Both classes.
pub(super) fn classes<A: Api>() -> [ApiClass; 2] {
    let native = |name, descriptor, function: *const c_void| (name, descriptor, function as usize);
    let bridge = vec![native(c"link", c"(JJJJ)J", link::<A> as _), native(c"exit", c"(JJ)V", exit::<A> as _)];
    let own = vec![
        native(c"control", c"(ILjava/lang/String;)Ljava/lang/String;", control::<A> as _),
        native(c"text", c"(Ljava/lang/String;)J", text::<A> as _),
        native(c"span", c"(JZJ)J", span::<A> as _),
        native(c"label", c"(JJJ)J", label::<A> as _),
    ];
    [
        ApiClass { signature: b"Ljprof/Agent;", natives: [own, bridge.clone()].concat() },
        ApiClass { signature: b"Ljprof/otel/Agent;", natives: bridge },
    ]
}

/// Gives null after a panic, and with an `OutOfMemoryError` pending.
extern "system" fn control<A: Api>(jni: Jni, _: jclass, verb: i32, options: JString) -> jstring {
    let answer = failure::catch(|| {
        let answer = A::control(jni, verb, &jni.text(&options).unwrap_or_default());
        encode_text(&answer)
    });
    // SAFETY: the text is a C string in modified UTF-8.
    answer.map_or(null_mut(), |answer| unsafe { jni_call!(jni, v1_1.NewStringUTF, answer.as_ptr()) })
}

extern "system" fn text<A: Api>(jni: Jni, _: jclass, string: jstring) -> u64 {
    if string.is_null() {
        return 0;
    }
    // SAFETY: JNI has passed a `String`.
    unsafe { with_beginning(jni, string, |bytes| failure::catch(|| A::text(bytes)).unwrap_or(0)) }
}

/// Lends as much of a text as a name or a label can have to `work`, in modified UTF-8.
///
/// # Safety
/// The reference is to a `String`, and is not null.
#[inline]
pub(super) unsafe fn with_beginning<T>(jni: Jni, string: jstring, work: impl FnOnce(&[u8]) -> T) -> T {
    // A character takes up to three bytes, none of which is 0, and HotSpot puts a 0 at the end.
    let mut buffer = [0u8; 3 * LONGEST_TEXT + 1];
    // SAFETY: the reference is to a `String`, which has these characters, and the buffer has room for them.
    unsafe {
        let length = jni_call!(jni, v1_1.GetStringLength, string).min(LONGEST_TEXT as i32);
        jni_call!(jni, v1_2.GetStringUTFRegion, string, 0, length, buffer.as_mut_ptr().cast());
    }
    work(CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_bytes())
}

extern "system" fn span<A: Api>(jni: Jni, _: jclass, thread: u64, is_request: u8, name: u64) -> u64 {
    failure::catch(|| A::span(jni, thread, is_request != 0, name)).unwrap_or(0)
}

extern "system" fn label<A: Api>(jni: Jni, _: jclass, thread: u64, key: u64, value: u64) -> u64 {
    failure::catch(|| A::label(jni, thread, key, value)).unwrap_or(0)
}

extern "system" fn link<A: Api>(jni: Jni, _: jclass, thread: u64, high: u64, low: u64, span: u64) -> u64 {
    failure::catch(|| A::link(jni, thread, u128::from(high) << 64 | u128::from(low), span)).unwrap_or(0)
}

extern "system" fn exit<A: Api>(jni: Jni, _: jclass, thread: u64, token: u64) {
    failure::catch(|| A::exit(jni, thread, token));
}
