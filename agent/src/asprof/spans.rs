//! The native methods of async-profiler's class `Recording`, which its class `Span` calls.
//!
//! The JVM finds the exports for the class under its own name. A shaded one, and one that has already looked for a
//! library in vain, are bound by `jvm::recording_class`.

use crate::failure;
use crate::jvm::answers::{Returned, TextArgument};
use crate::jvm::recording_class::{self, Binding, UNAVAILABLE};
use crate::jvm::{Class, Jni, Jvm};
use crate::spans::tagged;

/// Says what the methods do. Until then, no such class is bound.
pub fn offer() {
    let natives = [
        (c"registerNatives", c"()I", Java_one_profiler_Recording_registerNatives as _),
        (
            c"getThreadLocalBuffer",
            c"()Ljava/nio/ByteBuffer;",
            Java_one_profiler_Recording_getThreadLocalBuffer as _,
        ),
        (c"emitSpan", c"(JJLjava/lang/String;)V", Java_one_profiler_Recording_emitSpan as _),
    ];
    // SAFETY: each function has the parameters of its descriptor.
    unsafe { recording_class::offer(Binding { natives, on_use: tagged::expect }) }
}

/// The class's initialiser calls this, and keeps the result as its state.
#[unsafe(no_mangle)]
pub extern "C" fn Java_one_profiler_Recording_registerNatives(jni: Jni, class: Class) -> i32 {
    failure::catch(|| recording_class::bind(Jvm::get()?, jni, &class)).flatten().unwrap_or(UNAVAILABLE)
}

/// A buffer whose first `long` is the time of the calling thread's last sample. With null, `Span` keeps every span.
#[unsafe(no_mangle)]
pub extern "C" fn Java_one_profiler_Recording_getThreadLocalBuffer(jni: Jni, _: Class) -> Returned {
    let buffer = || tagged::last_sample_time(jni).map(|time| Returned::buffer(jni, time));
    failure::catch(buffer).flatten().unwrap_or(Returned::NULL)
}

/// A span has ended. Its tag may be null.
#[unsafe(no_mangle)]
pub extern "C" fn Java_one_profiler_Recording_emitSpan(
    jni: Jni,
    _: Class,
    start: i64,
    end: i64,
    tag: TextArgument,
) {
    failure::catch(|| {
        let is_virtual = || Jvm::get().is_some_and(|jvm| recording_class::is_on_virtual_thread(jvm, jni));
        if tagged::are_recorded() {
            tag.with_beginning(jni, |tag| tagged::emit(jni, [start, end], tag, is_virtual));
        }
    });
}
