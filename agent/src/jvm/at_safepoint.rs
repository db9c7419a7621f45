//! Runs a function of the agent's during a safepoint, with no collection.
//!
//! JVMTI has no call for that, so the function is run from inside an operation of the VM thread that does next to nothing.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use jni::objects::JThread;
use jvmti_bindings::sys::jvmti::{
    JVMTI_HEAP_FILTER_UNTAGGED, JVMTI_VISIT_ABORT, jvmtiHeapCallbacks, jvmtiHeapReferenceInfo,
    jvmtiHeapReferenceKind,
};

use super::jvmti::{Capability, Jvmti, jvmti_call};
use super::{Jni, Jvm};
use crate::{failure, threads, write_trap};

/// Later releases take a thread's stack in a handshake, with no safepoint.
const LAST_WITHOUT_HANDSHAKES: u32 = 11;
/// The walk begins with the threads, in the order of their list. One of this many will not have ended by then.
const FIRST_THREADS: usize = 8;

unsafe extern "system" fn at_first_root(
    _: jvmtiHeapReferenceKind,
    _: *const jvmtiHeapReferenceInfo,
    _class_tag: i64,
    _referrer_class_tag: i64,
    _size: i64,
    _tag: *mut i64,
    _referrer_tag: *mut i64,
    _length: i32,
    work: *mut c_void,
) -> i32 {
    // SAFETY: this is what `in_heap_walk` has passed, whose thread waits meanwhile.
    failure::catch(unsafe { &mut *work.cast::<&mut dyn FnMut()>() });
    JVMTI_VISIT_ABORT
}

/// An environment whose tags nothing else uses.
fn environment(jvm: &Jvm) -> Option<Jvmti> {
    static ENVIRONMENT: OnceLock<Option<Jvmti>> = OnceLock::new();
    *ENVIRONMENT
        .get_or_init(|| jvm.new_jvmti().ok().filter(|jvmti| jvmti.add_capability(Capability::Tags).is_ok()))
}

/// Has the VM thread run `work` while no thread is in Java code or in the JVM. `work` may not call the JVM. The caller
/// is one of the agent's own threads. `None` if the JVM refuses.
pub fn run<T: Send>(jvm: &Jvm, jni: Jni, work: impl FnOnce() -> T + Send) -> Option<T> {
    let (mut work, mut result) = (Some(work), None);
    let mut once = || {
        work.take().into_iter().for_each(|work| result = Some(work()));
    };
    match jvm.release() {
        ..=LAST_WITHOUT_HANDSHAKES => in_stack_trace(jvm, jni, &mut once),
        _ => in_heap_walk(jvm, jni, &mut once),
    }
    result
}

/// Asks for none of another thread's frames, and catches the VM thread as it writes their number.
///
/// A heap walk will not do in these releases. For biased locking, it first visits every frame of every thread, which takes
/// 30 ms or more for 50,000 frames, and memory for each.
fn in_stack_trace(jvm: &Jvm, jni: Jni, work: &mut (dyn FnMut() + Send)) {
    /// If a thread is suspended, as by a debugger, the caller takes its stack by itself.
    const TRIES: usize = 3;
    let (caller, mut has_run) = (threads::current_tid(), false);
    jvm.jvmti.with_all_threads(jni, |all| {
        let mut oldest_first: Vec<&JThread> = all.iter().collect();
        if jvm.release() == 8 {
            oldest_first.reverse();
        }
        // After the main thread come the JVM's own, which never end.
        for thread in oldest_first.into_iter().skip(1).take(TRIES) {
            let mut on_vm_thread = || {
                if threads::current_tid() != caller {
                    has_run = true;
                    work();
                }
            };
            let (thread, mut no_frames) = (thread.as_raw().cast(), Vec::with_capacity(1));
            // SAFETY: the JVM writes only the count, before the call returns, and holds none of the C library's locks then.
            unsafe {
                write_trap::on_write(&mut on_vm_thread, |count| {
                    let _ =
                        jvmti_call!(jvm.jvmti, GetStackTrace, thread, 0, 0, no_frames.as_mut_ptr(), count);
                })
            };
            if has_run {
                break;
            }
        }
    });
}

/// Begins a heap walk, and aborts it at the first root. It has then visited no object, and has no marks to clear.
fn in_heap_walk(jvm: &Jvm, jni: Jni, mut once: &mut dyn FnMut()) {
    let Some(jvmti) = environment(jvm) else { return };
    // SAFETY: all zeros is a struct with no callbacks.
    let none: jvmtiHeapCallbacks = unsafe { std::mem::zeroed() };
    let callbacks = jvmtiHeapCallbacks { heap_reference_callback: Some(at_first_root), ..none };
    // SAFETY: the reference is valid.
    let tag =
        |thread: &JThread, tag| unsafe { jvmti_call!(jvmti, SetTag, thread.as_raw().cast(), tag) }.is_ok();
    // Unless a walk asks for tagged objects only, the JVM first deoptimises every frame that has an eliminated one.
    // The caller's own thread is a root for certain, so the walk cannot get beyond the roots.
    jvmti.with_all_threads(jni, |all| {
        jvmti.with_current_thread(jni, |own| {
            let first = &all[..all.len().min(FIRST_THREADS)];
            first.iter().for_each(|thread| _ = tag(thread, 1));
            if tag(own, 1) {
                let (filter, data) = (JVMTI_HEAP_FILTER_UNTAGGED, (&raw mut once).cast::<c_void>());
                // SAFETY: the callbacks and their data outlast the call.
                let _ = unsafe {
                    jvmti_call!(jvmti, FollowReferences, filter, null_mut(), null_mut(), &callbacks, data)
                };
            }
            first.iter().chain([own]).for_each(|thread| _ = tag(thread, 0));
        })
    });
}
