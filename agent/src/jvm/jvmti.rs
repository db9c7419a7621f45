//! The JVMTI functions for capabilities, events, threads and classes.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use jvmti_bindings::sys::jvmti::{
    jvmtiCapabilities, jvmtiEnv, jvmtiError, jvmtiEvent, jvmtiEventCallbacks, jvmtiFrameInfo, jvmtiThreadInfo,
};

use super::jni::{Jni, Object, decode_text};

/// Calls a function of the JVMTI table, giving a `Result`. The caller answers for the arguments.
macro_rules! jvmti_call {
    ($jvmti:expr, $function:ident $(, $argument:expr)*) => {
        $crate::jvm::jvmti::outcome(
            stringify!($function),
            (*(*$jvmti.raw()).functions).$function.map(|function| function($jvmti.raw() $(, $argument)*)),
        )
    };
}
pub(crate) use jvmti_call;

/// A JVMTI function that failed.
#[derive(Debug)]
pub struct Failure(&'static str, jvmtiError);

impl From<Failure> for String {
    fn from(Failure(function, error): Failure) -> String {
        format!("the JVM refused {function} with {error}")
    }
}

/// The result of `jvmti_call!`.
pub fn outcome(function: &'static str, error: Option<jvmtiError>) -> Result<(), Failure> {
    match error.unwrap_or(jvmtiError::NOT_AVAILABLE) {
        jvmtiError::NONE => Ok(()),
        error => Err(Failure(function, error)),
    }
}

/// One thread's part of a snapshot of all stacks.
pub struct ThreadStack<'a> {
    /// The `Thread` object.
    pub thread: Object,
    /// JVMTI's state bits.
    pub state: i32,
    /// The frames, leaf first.
    pub frames: &'a [jvmtiFrameInfo],
}

/// A JVMTI environment. Most functions work only on attached threads.
#[derive(Clone, Copy)]
pub struct Jvmti(*mut jvmtiEnv);

// SAFETY: a JVMTI environment belongs to no thread, and the agent disposes of none.
unsafe impl Send for Jvmti {}
// SAFETY: as above.
unsafe impl Sync for Jvmti {}

impl Jvmti {
    /// Wraps an environment that came from the JVM.
    pub(super) fn from_raw(raw: *mut jvmtiEnv) -> Jvmti {
        Jvmti(raw)
    }

    /// The environment as JVMTI takes it.
    pub fn raw(self) -> *mut jvmtiEnv {
        self.0
    }

    /// Adds the capabilities that `choose` sets.
    pub fn add_capabilities(self, choose: impl FnOnce(&mut jvmtiCapabilities)) -> Result<(), Failure> {
        let mut wanted = jvmtiCapabilities::default();
        choose(&mut wanted);
        // SAFETY: the JVM only reads the struct.
        unsafe { jvmti_call!(self, AddCapabilities, &wanted) }
    }

    /// Gives up the capabilities that `choose` sets.
    pub fn relinquish_capabilities(self, choose: impl FnOnce(&mut jvmtiCapabilities)) -> Result<(), Failure> {
        let mut unwanted = jvmtiCapabilities::default();
        choose(&mut unwanted);
        // SAFETY: the JVM only reads the struct.
        unsafe { jvmti_call!(self, RelinquishCapabilities, &unwanted) }
    }

    /// Sets the mean bytes between allocation samples. The table has this function from JDK 11.
    pub fn set_heap_sampling_interval(self, bytes: u64) -> Result<(), Failure> {
        // SAFETY: takes no pointer.
        unsafe { jvmti_call!(self, SetHeapSamplingInterval, i32::try_from(bytes).unwrap_or(i32::MAX)) }
    }

    /// Replaces all of this environment's callbacks with those that `choose` sets.
    pub fn set_callbacks(self, choose: impl FnOnce(&mut jvmtiEventCallbacks)) -> Result<(), Failure> {
        let mut callbacks = jvmtiEventCallbacks::default();
        choose(&mut callbacks);
        // SAFETY: the JVM copies as much of the struct as it knows.
        unsafe { jvmti_call!(self, SetEventCallbacks, &callbacks, size_of_val(&callbacks) as i32) }
    }

    /// Turns events on or off for all threads.
    pub fn set_events(self, events: &[jvmtiEvent], enabled: bool) -> Result<(), Failure> {
        events.iter().try_for_each(|&event| {
            // SAFETY: a null thread means every thread.
            unsafe { jvmti_call!(self, SetEventNotificationMode, enabled.into(), event, null_mut()) }
        })
    }

    /// Copies and frees an array that JVMTI allocated.
    ///
    /// # Safety
    /// `items` is null, or came from this environment with `count` elements.
    pub unsafe fn take_array<T: Copy>(self, items: *mut T, count: i32) -> Vec<T> {
        if items.is_null() {
            return Vec::new();
        }
        // SAFETY: the caller's promise.
        unsafe {
            let copy = std::slice::from_raw_parts(items, count as usize).to_vec();
            let _ = jvmti_call!(self, Deallocate, items.cast());
            copy
        }
    }

    /// Copies and frees a string that JVMTI allocated.
    ///
    /// # Safety
    /// `text` is null, or came from this environment.
    pub unsafe fn take_text(self, text: *mut c_char) -> String {
        // SAFETY: the caller's promise.
        unsafe {
            let length = if text.is_null() { 0 } else { libc::strlen(text) };
            decode_text(&self.take_array(text.cast::<u8>(), length as i32))
        }
    }

    /// A system property as it was at start-up; empty if there is none.
    pub fn property(self, name: &CStr) -> String {
        let mut value = null_mut();
        // SAFETY: `value` stays null on failure.
        unsafe {
            let _ = jvmti_call!(self, GetSystemProperty, name.as_ptr(), &mut value);
            self.take_text(value)
        }
    }

    fn objects(self, jni: Jni, fill: impl FnOnce(&mut i32, &mut *mut *mut std::ffi::c_void)) -> Vec<Object> {
        let (mut count, mut items) = (0, null_mut());
        fill(&mut count, &mut items);
        jni.expect_references(count as usize);
        // SAFETY: JVMTI has set both, or neither.
        unsafe { self.take_array(items, count) }.into_iter().filter_map(Object::from_raw).collect()
    }

    /// Every live platform thread that Java can see.
    pub fn all_threads(self, jni: Jni) -> Vec<Object> {
        // SAFETY: both pointers are writable.
        self.objects(jni, |count, items| unsafe {
            jvmti_call!(self, GetAllThreads, count, items).unwrap_or(())
        })
    }

    /// Every loaded class.
    pub fn loaded_classes(self, jni: Jni) -> Vec<Object> {
        // SAFETY: both pointers are writable.
        self.objects(jni, |count, items| unsafe {
            jvmti_call!(self, GetLoadedClasses, count, items).unwrap_or(())
        })
    }

    /// The root of all thread groups.
    pub(super) fn system_thread_group(self) -> Option<Object> {
        let (mut count, mut items) = (0, null_mut());
        // SAFETY: both pointers are writable.
        unsafe {
            jvmti_call!(self, GetTopThreadGroups, &mut count, &mut items).ok()?;
            self.take_array(items, count).first().copied().and_then(Object::from_raw)
        }
    }

    /// The calling thread's `Thread` object.
    pub fn current_thread(self) -> Option<Object> {
        let mut thread = null_mut();
        // SAFETY: the pointer is writable.
        unsafe { jvmti_call!(self, GetCurrentThread, &mut thread) }
            .ok()
            .and_then(|()| Object::from_raw(thread))
    }

    /// A thread's name, even after it has ended. This makes two local references.
    pub fn thread_name(self, thread: Object) -> Option<String> {
        // SAFETY: all zeros is a valid value of the struct, which JVMTI fills.
        unsafe {
            let mut info: jvmtiThreadInfo = std::mem::zeroed();
            jvmti_call!(self, GetThreadInfo, thread.raw(), &mut info).ok()?;
            Some(self.take_text(info.name))
        }
    }

    /// JVMTI's state bits for a thread; 0 on failure.
    pub fn thread_state(self, thread: Object) -> i32 {
        let mut state = 0;
        // SAFETY: the reference is valid, and the pointer is writable.
        let _ = unsafe { jvmti_call!(self, GetThreadState, thread.raw(), &mut state) };
        state
    }

    /// Up to `depth` Java frames of a thread, leaf first. `None` is the calling thread.
    pub fn stack_trace(self, thread: Option<Object>, depth: usize) -> Option<Vec<jvmtiFrameInfo>> {
        let (mut frames, mut count) = (Vec::with_capacity(depth), 0);
        let thread = thread.map_or(null_mut(), Object::raw);
        // SAFETY: JVMTI initialises `count` elements, at most `depth`.
        unsafe {
            jvmti_call!(self, GetStackTrace, thread, 0, depth as i32, frames.as_mut_ptr(), &mut count)
                .ok()?;
            frames.set_len(count as usize);
        }
        frames.shrink_to_fit();
        Some(frames)
    }

    /// Up to `depth` Java frames of an unmounted virtual thread, leaf first, without a safepoint.
    pub fn unmounted_stack_trace(
        self,
        release: u32,
        thread: Object,
        depth: usize,
    ) -> Option<Vec<jvmtiFrameInfo>> {
        // In JDK 21 GetStackTrace stops the world for this (JDK-8319244). The list only delays mounts.
        if release > 21 {
            return self.stack_trace(Some(thread), depth);
        }
        let mut stack = null_mut();
        // SAFETY: JVMTI gives one block, which holds the entry and its frames, and is freed last.
        unsafe {
            jvmti_call!(self, GetThreadListStackTraces, 1, &thread.raw(), depth as i32, &mut stack).ok()?;
            let frames =
                (0..(*stack).frame_count as usize).map(|index| *(*stack).frame_buffer.add(index)).collect();
            jvmti_call!(self, Deallocate, stack.cast()).ok().map(|()| frames)
        }
    }

    /// Stops every thread at a safepoint, and passes their stacks to `visit` once they run again.
    pub fn all_stack_traces(
        self,
        jni: Jni,
        depth: usize,
        mut visit: impl FnMut(ThreadStack),
    ) -> Result<(), Failure> {
        let (mut stacks, mut count) = (null_mut(), 0);
        // SAFETY: JVMTI gives one block, which holds the array and every frame, and is freed last.
        unsafe {
            jvmti_call!(self, GetAllStackTraces, depth as i32, &mut stacks, &mut count)?;
            jni.expect_references(count as usize);
            for stack in
                (0..count as usize).map(|index| &*stacks.add(index)).filter(|stack| stack.frame_count > 0)
            {
                let frames = std::slice::from_raw_parts(stack.frame_buffer, stack.frame_count as usize);
                if let Some(thread) = Object::from_raw(stack.thread) {
                    visit(ThreadStack { thread, state: stack.state, frames });
                }
            }
            jvmti_call!(self, Deallocate, stacks.cast())
        }
    }

    /// A class's name as `java/lang/String`; an array's is its descriptor.
    pub fn class_name(self, class: Object) -> Option<String> {
        let mut signature = null_mut();
        // SAFETY: the reference is valid, and the pointer is writable.
        let signature = unsafe {
            jvmti_call!(self, GetClassSignature, class.raw(), &mut signature, null_mut()).ok()?;
            self.take_text(signature)
        };
        let plain = signature.strip_prefix('L').and_then(|rest| rest.strip_suffix(';')).map(str::to_owned);
        Some(plain.unwrap_or(signature))
    }
}
