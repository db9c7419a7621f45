//! The native methods of async-profiler's class `AsyncProfiler`.
//!
//! They are bound on whichever class loads the library, since JMH has a class of its own and others shade the jar's.
//! The exports are for `-agentpath`, where no class does.

use jprof_profile::asprof::{Command, Refusal, reply};

use super::{Caller, execute, read};
use crate::control::application;
use crate::jvm::answers::{Exception, Returned, TextArgument};
use crate::jvm::loading_class::{self, NativeMethod};
use crate::jvm::{Jni, Jvm, Object, ThreadObject, recording_class};
use crate::{failure, gates};

/// A `String` holds fewer than 2³⁰ characters that are not all Latin-1.
const LONGEST_ANSWER: usize = (1 << 30) - 1;

/// Binds them on the class that is loading the library, and says whether it has any.
pub fn bind(jvm: &Jvm, jni: Jni) -> bool {
    let methods: [NativeMethod; 6] = [
        (c"start0", c"(Ljava/lang/String;JZ)V", Java_one_profiler_AsyncProfiler_start0 as _),
        (c"stop0", c"()V", Java_one_profiler_AsyncProfiler_stop0 as _),
        (
            c"execute0",
            c"(Ljava/lang/String;)Ljava/lang/String;",
            Java_one_profiler_AsyncProfiler_execute0 as _,
        ),
        (c"execute1", c"(Ljava/lang/String;)[B", Java_one_profiler_AsyncProfiler_execute1 as _),
        (c"getSamples", c"()J", Java_one_profiler_AsyncProfiler_getSamples as _),
        (c"filterThread0", c"(Ljava/lang/Thread;Z)V", Java_one_profiler_AsyncProfiler_filterThread0 as _),
    ];
    // SAFETY: each function has the parameters of its descriptor.
    let is_bound = unsafe { loading_class::bind(jvm, jni, &methods) };
    if is_bound {
        recording_class::bind_beside_loading_class(jvm, jni);
    }
    is_bound
}

/// Does the work of a native method. A refusal or a panic becomes an exception.
fn answer<T>(jni: Jni, work: impl FnOnce(Caller) -> Result<T, Refusal>) -> Option<T> {
    let work = || {
        let jvm =
            Jvm::get().ok_or(Refusal::state("jprof could not attach to this JVM; see its standard error"))?;
        work(Caller { jvm, jni, is_start_up: false })
    };
    let refusal = match failure::catch(work) {
        Some(Ok(result)) => return Some(result),
        Some(Err(refusal)) => refusal,
        None => Refusal::state(failure::check().err().unwrap_or_default()),
    };
    let exception = match refusal {
        Refusal::IllegalArgument(_) => Exception::IllegalArgument,
        Refusal::IllegalState(_) => Exception::IllegalState,
        Refusal::Io(_) => Exception::Io,
    };
    failure::catch(|| exception.throw(jni, &refusal.to_string()));
    None
}

/// `start(event, interval)` and `resume(event, interval)`.
#[unsafe(no_mangle)]
pub extern "C" fn Java_one_profiler_AsyncProfiler_start0(
    jni: Jni,
    _: Object,
    event: TextArgument,
    interval: i64,
    resets: u8,
) {
    answer(jni, |caller| execute(caller, &Command::starting(&event.read(jni), interval, resets != 0)));
}

/// `stop()`.
#[unsafe(no_mangle)]
pub extern "C" fn Java_one_profiler_AsyncProfiler_stop0(jni: Jni, _: Object) {
    answer(jni, |caller| execute(caller, &read("stop")?));
}

/// `execute(command)`.
#[unsafe(no_mangle)]
pub extern "C" fn Java_one_profiler_AsyncProfiler_execute0(
    jni: Jni,
    _: Object,
    text: TextArgument,
) -> Returned {
    let work = |caller| match execute(caller, &read(&text.read(jni))?)? {
        Some(bytes) if bytes.len() > LONGEST_ANSWER => {
            Err(Refusal::state("Output exceeds string size limit"))
        }
        Some(bytes) => Ok(Returned::text(jni, &String::from_utf8_lossy(&bytes))),
        None => Ok(Returned::text(jni, reply::WRITTEN)),
    };
    answer(jni, work).unwrap_or(Returned::NULL)
}

/// The same for an answer that is not text.
#[unsafe(no_mangle)]
pub extern "C" fn Java_one_profiler_AsyncProfiler_execute1(
    jni: Jni,
    _: Object,
    text: TextArgument,
) -> Returned {
    let work = |caller| match read(&text.read(jni))? {
        command if command.answers_in_file() => Err(Refusal::IllegalArgument(reply::FILE_FOR_BYTES.into())),
        command => Ok(Returned::bytes(jni, &execute(caller, &command)?.unwrap_or_default())),
    };
    answer(jni, work).unwrap_or(Returned::NULL)
}

/// `getSamples()`.
#[unsafe(no_mangle)]
pub extern "C" fn Java_one_profiler_AsyncProfiler_getSamples(jni: Jni, _: Object) -> u64 {
    answer(jni, |_| Ok(reply::samples(&application::status()))).unwrap_or(0)
}

/// `addThread(thread)` and `removeThread(thread)`. A null thread is the calling one.
#[unsafe(no_mangle)]
pub extern "C" fn Java_one_profiler_AsyncProfiler_filterThread0(
    jni: Jni,
    _: Object,
    thread: ThreadObject,
    is_added: u8,
) {
    answer(jni, |caller| {
        gates::choose_thread(caller.jvm, jni, &thread, is_added != 0);
        Ok(())
    });
}
