//! What JVMTI knows of threads: the list of them, and their names, states and stacks.

use std::ptr::null_mut;
use std::sync::OnceLock;

use jni::Env;
use jni::ids::JFieldID;
use jni::objects::{JObject, JThread};
use jni::refs::Reference;
use jni::sys::jobject;
use jvmti_bindings::sys::jvmti::{self as sys, jvmtiFrameInfo, jvmtiThreadInfo};

use super::env::{Jni, jni_call};
use super::field::Field;
use super::jvmti::{Jvmti, jvmti_call};
use super::methods::MethodId;
use super::references::{Global, Local};
use super::{Jvm, lookup};

/// The first release whose JNI has `IsVirtualThread`.
const FIRST_WITH_VIRTUAL_THREADS: u32 = 19;

/// Java frames, leaf first: each method with its bytecode index, which is 0 in a native method.
pub type Frames = Vec<(MethodId, u32)>;

/// A thread's state as Java sees it.
#[derive(Clone, Copy, Default)]
pub struct ThreadStatus(i32);

impl ThreadStatus {
    /// Whether it is runnable, as it also is while it is blocked in native code.
    pub fn is_runnable(self) -> bool {
        self.0 & sys::JVMTI_THREAD_STATE_RUNNABLE != 0
    }

    /// Whether it is in a native method.
    pub fn is_in_native(self) -> bool {
        self.0 & sys::JVMTI_THREAD_STATE_IN_NATIVE != 0
    }

    /// Whether it waits to enter a monitor.
    pub fn is_blocked(self) -> bool {
        self.0 & sys::JVMTI_THREAD_STATE_BLOCKED_ON_MONITOR_ENTER != 0
    }

    /// Whether it is parked.
    pub fn is_parked(self) -> bool {
        self.0 & sys::JVMTI_THREAD_STATE_PARKED != 0
    }
}

/// The fields of a platform thread. From JDK 21, asking JVMTI about one holds up the switches of all virtual threads.
struct PlatformFields {
    /// From JDK 19, they are in an object of their own.
    holder: Option<Field>,
    status: JFieldID,
    daemon: JFieldID,
}

impl PlatformFields {
    fn find(env: &mut Env) -> Option<PlatformFields> {
        let thread = c"java/lang/Thread";
        let holder = Field::find(env, thread, c"holder", c"Ljava/lang/Thread$FieldHolder;");
        let class =
            lookup::class(env, if holder.is_some() { c"java/lang/Thread$FieldHolder" } else { thread })?;
        let field = |name, descriptor| lookup::field(env, &class, name, descriptor);
        Some(PlatformFields {
            holder,
            status: field(c"threadStatus", c"I")?,
            daemon: field(c"daemon", c"Z")?,
        })
    }

    /// Lends them to `work`, with the object that has them; `None` for a virtual thread. Only for the agent's own threads.
    fn with<T>(jni: Jni, thread: &JThread, work: impl FnOnce(&PlatformFields, jobject) -> T) -> Option<T> {
        static FIELDS: OnceLock<PlatformFields> = OnceLock::new();
        let fields =
            FIELDS.get().or_else(|| jni.frame(PlatformFields::find).map(|it| FIELDS.get_or_init(|| it)))?;
        match &fields.holder {
            Some(holder) => holder.object(jni, thread).map(|holder| work(fields, holder.as_raw())),
            None => (!thread.is_null()).then(|| work(fields, thread.as_raw())),
        }
    }
}

/// One thread's part of a snapshot of all stacks.
pub struct ThreadStack<'a> {
    /// The thread.
    pub thread: &'a JThread<'a>,
    /// Its state.
    pub status: ThreadStatus,
    frames: &'a [jvmtiFrameInfo],
}

impl ThreadStack<'_> {
    /// A copy of its frames.
    pub fn frames(&self) -> Frames {
        copy_frames(self.frames)
    }
}

fn copy_frames(frames: &[jvmtiFrameInfo]) -> Frames {
    frames.iter().map(|frame| (MethodId(frame.method as u64), frame.location.max(0) as u32)).collect()
}

impl Jvm {
    /// A thread's state. Only for the agent's own threads.
    pub fn thread_status(&self, jni: Jni, thread: &JThread) -> ThreadStatus {
        // SAFETY: the object is of the class in which the `int` was found. It holds JVMTI's bits.
        let bits = PlatformFields::with(jni, thread, |fields, object| unsafe {
            jni_call!(jni, v1_1.GetIntField, object, fields.status.into_raw())
        });
        bits.map_or_else(|| self.jvmti.thread_status(thread), ThreadStatus)
    }

    /// Whether the JVM may end while a thread is alive. Only for the agent's own threads.
    pub fn is_daemon(&self, jni: Jni, thread: &JThread) -> bool {
        // SAFETY: the object is of the class in which the `boolean` was found.
        let is_daemon = PlatformFields::with(jni, thread, |fields, object| unsafe {
            jni_call!(jni, v1_1.GetBooleanField, object, fields.daemon.into_raw())
        });
        is_daemon.unwrap_or(true)
    }

    /// Whether a thread is virtual.
    pub fn is_virtual(&self, jni: Jni, thread: &JThread) -> bool {
        // SAFETY: the release has been checked.
        self.release() >= FIRST_WITH_VIRTUAL_THREADS && unsafe { jni.is_virtual(thread) }
    }

    /// Up to `depth` Java frames of an unmounted virtual thread, without a safepoint.
    pub fn unmounted_stack_trace(&self, thread: &JThread, depth: usize) -> Option<Frames> {
        // In JDK 21 GetStackTrace stops the world for this (JDK-8319244). The list only delays mounts.
        if self.release() > 21 {
            return self.jvmti.stack_trace(thread, depth);
        }
        let (thread, mut stack) = (thread.as_raw().cast(), null_mut());
        // SAFETY: JVMTI gives one block, which holds the entry and its frames, and is freed last.
        unsafe {
            jvmti_call!(self.jvmti, GetThreadListStackTraces, 1, &thread, depth as i32, &mut stack).ok()?;
            let frames = match (*stack).frame_count as usize {
                0 => Frames::new(),
                count => copy_frames(std::slice::from_raw_parts((*stack).frame_buffer, count)),
            };
            jvmti_call!(self.jvmti, Deallocate, stack.cast()).ok().map(|()| frames)
        }
    }
}

impl Jvmti {
    /// Lends every live platform thread that Java can see to `work`, on one of the agent's own threads.
    pub fn with_all_threads<T>(self, jni: Jni, work: impl FnOnce(&[JThread]) -> T) -> Option<T> {
        jni.frame(|env| {
            let (mut count, mut threads) = (0, null_mut());
            // SAFETY: both pointers are writable, and JVMTI makes the references in this frame.
            let threads = unsafe {
                jvmti_call!(self, GetAllThreads, &mut count, &mut threads).ok()?;
                self.take_references::<JThread>(env, threads, count)
            };
            Some(work(&threads))
        })
    }

    /// Lends the calling thread's `Thread` object to `work`.
    pub fn with_current_thread<T>(self, jni: Jni, work: impl FnOnce(&JThread) -> T) -> Option<T> {
        let mut thread = null_mut();
        // SAFETY: the pointer is writable, and JVMTI gives a new reference to a thread.
        let thread = unsafe {
            jvmti_call!(self, GetCurrentThread, &mut thread).ok()?;
            Local::<JThread>::from_raw(jni, thread.cast())
        }?;
        Some(work(&thread))
    }

    /// The root of all thread groups.
    pub(super) fn system_thread_group(self, jni: Jni) -> Option<Global<JObject<'static>>> {
        let (mut count, mut groups) = (0, null_mut());
        // SAFETY: both pointers are writable, and JVMTI gives new references. HotSpot has only one such group.
        let group = unsafe {
            jvmti_call!(self, GetTopThreadGroups, &mut count, &mut groups).ok()?;
            Local::<JObject>::from_raw(jni, self.take_array(groups, count).first()?.cast())
        }?;
        Global::new(jni, &*group)
    }

    /// A thread's name, even after it has ended.
    pub fn thread_name(self, jni: Jni, thread: &JThread) -> Option<String> {
        // SAFETY: all zeros is a valid value of the struct, which JVMTI fills with a string and two new references.
        unsafe {
            let mut info: jvmtiThreadInfo = std::mem::zeroed();
            jvmti_call!(self, GetThreadInfo, thread.as_raw().cast(), &mut info).ok()?;
            for unused in [info.thread_group, info.context_class_loader] {
                drop(Local::<JObject>::from_raw(jni, unused.cast()));
            }
            Some(self.take_text(info.name))
        }
    }

    /// The calling thread's name.
    pub fn current_thread_name(self, jni: Jni) -> Option<String> {
        self.with_current_thread(jni, |thread| self.thread_name(jni, thread))?
    }

    /// A thread's state; on failure, that of one which has not started.
    pub fn thread_status(self, thread: &JThread) -> ThreadStatus {
        let mut state = 0;
        // SAFETY: the reference is valid, and the pointer is writable.
        let _ = unsafe { jvmti_call!(self, GetThreadState, thread.as_raw().cast(), &mut state) };
        ThreadStatus(state)
    }

    /// Up to `depth` Java frames of a thread.
    ///
    /// Even the calling thread is named: on JDK 21, null stops every virtual thread's switches.
    pub fn stack_trace(self, thread: &JThread, depth: usize) -> Option<Frames> {
        let (thread, mut frames, mut count) = (thread.as_raw().cast(), Vec::with_capacity(depth), 0);
        // SAFETY: JVMTI initialises `count` elements, at most `depth`.
        unsafe {
            jvmti_call!(self, GetStackTrace, thread, 0, depth as i32, frames.as_mut_ptr(), &mut count)
                .ok()?;
            frames.set_len(count as usize);
        }
        Some(copy_frames(&frames))
    }

    /// Stops every thread at a safepoint, and passes their stacks to `visit` once they run again. Only for the agent's
    /// own threads.
    pub fn all_stack_traces(self, jni: Jni, depth: usize, mut visit: impl FnMut(ThreadStack)) {
        let (mut stacks, mut count) = (null_mut(), 0);
        // SAFETY: JVMTI gives one block, which holds the array and every frame, and is freed last. It makes the
        // references in this frame.
        jni.frame(|env| unsafe {
            jvmti_call!(self, GetAllStackTraces, depth as i32, &mut stacks, &mut count).ok()?;
            jni.expect_references(count);
            let all = (0..count as usize).map(|index| &*stacks.add(index));
            for stack in all.filter(|stack| stack.frame_count > 0 && !stack.thread.is_null()) {
                let frames = std::slice::from_raw_parts(stack.frame_buffer, stack.frame_count as usize);
                let thread = &JThread::from_raw(env, stack.thread.cast());
                visit(ThreadStack { thread, status: ThreadStatus(stack.state), frames });
            }
            jvmti_call!(self, Deallocate, stacks.cast()).ok()
        });
    }
}
