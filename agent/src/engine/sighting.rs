//! An allocation or a wait, with its stack and its class, on its way to the collector.

use std::sync::Mutex;

use jprof_profile::model::{FrameKind, Sample, Thread};

use super::Setup;
use super::traced::copy_frames;
use crate::collector::Collector;
use crate::jvm::Jvm;
use crate::jvm::java_thread::JavaThreads;
use crate::jvm::jni::{Jni, Object};
use crate::jvm::methods::MethodId;
use crate::signal::clock::Tid;
use crate::signal::stamp::EventIndex;
use crate::sync::lock;

/// The leaf where the JVM does not say what the class is.
pub const UNKNOWN_CLASS: &str = "[unknown class]";
/// The most that waits for the collector, which comes every few milliseconds.
const MOST_BYTES: usize = 8 << 20;

/// What a sample is made from.
#[derive(Clone)]
pub struct Sighting {
    /// The thread.
    pub thread: Thread,
    /// Each method with its bytecode index, leaf first.
    pub frames: Vec<(MethodId, u32)>,
    /// The class of the object or of the lock, as JVMTI names it.
    pub class: String,
    /// When the object was allocated or the wait began, by `clock::now()`.
    pub time: u64,
    /// What it stands for.
    pub weight: u64,
    /// The object's own bytes, or the wait's own nanoseconds.
    pub size: u64,
}

impl Sighting {
    /// The sample, with the class as its leaf.
    pub fn into_sample(self, event: EventIndex, collector: &mut Collector) -> Sample {
        let (thread, callers) = (collector.java_thread(self.thread), collector.java_stack(&self.frames));
        let leaf = collector.tables.named_frame(&source_name(&self.class), FrameKind::Class);
        let stack = collector.tables.push(callers, leaf);
        Sample { thread, stack, size: self.size, ..collector.sample(event, self.time, self.weight) }
    }
}

/// Spells an array class as the source does: `[[B` is `byte[][]`.
fn source_name(class: &str) -> String {
    let descriptor = class.trim_start_matches('[');
    let element = match descriptor {
        _ if descriptor.len() == class.len() || class == UNKNOWN_CLASS => return class.to_owned(),
        "Z" => "boolean",
        "B" => "byte",
        "C" => "char",
        "S" => "short",
        "I" => "int",
        "J" => "long",
        "F" => "float",
        "D" => "double",
        _ => descriptor.strip_prefix('L').unwrap_or(descriptor).trim_end_matches(';'),
    };
    element.to_owned() + &"[]".repeat(class.len() - descriptor.len())
}

/// Takes stacks through JVMTI, which is exact in a callback, where the thread is at a known bytecode.
#[derive(Clone, Copy)]
pub struct Observer {
    /// The JVM.
    pub jvm: &'static Jvm,
    /// The way to a thread's id and `JavaThread`.
    pub java_threads: JavaThreads,
    release: u32,
}

impl Observer {
    /// The observer for a recording.
    pub fn new(setup: &Setup) -> Observer {
        Observer { jvm: setup.jvm, java_threads: setup.java_threads, release: setup.jvm.release() }
    }

    /// Whether a `Thread` object is a virtual thread.
    pub fn is_virtual(&self, jni: Jni, thread: Object) -> bool {
        // SAFETY: JNI has this function from JDK 19, and the reference is valid.
        self.release >= 19 && unsafe { crate::jvm::jni::jni_call!(jni, IsVirtualThread, thread.raw()) != 0 }
    }

    /// The name of an object's class.
    pub fn class_of(&self, jni: Jni, object: Object) -> String {
        let name = jni.frame(|| self.jvm.jvmti.class_name(jni.class_of(object)?));
        name.unwrap_or_else(|| UNKNOWN_CLASS.into())
    }

    /// A thread with up to `depth` of its frames, and nothing else yet.
    ///
    /// `tid` is the caller's if the thread is the caller, and 0 for another virtual thread or if unknown.
    pub fn look(&self, jni: Jni, thread: Object, tid: Tid, depth: usize) -> Sighting {
        let is_virtual = self.is_virtual(jni, thread);
        let os_id = if is_virtual { 0 } else { tid.0 };
        let frames = match is_virtual && tid == Tid(0) {
            true => self.jvm.jvmti.unmounted_stack_trace(self.release, thread, depth),
            // Even the caller is named: on JDK 21, null stops every virtual thread's switches.
            false => self.jvm.jvmti.stack_trace(Some(thread), depth),
        };
        let thread = Thread { os_id, is_virtual, ..self.java_threads.describe(self.jvm, jni, thread) };
        Sighting {
            thread,
            frames: copy_frames(&frames.unwrap_or_default()),
            class: String::new(),
            time: 0,
            weight: 0,
            size: 0,
        }
    }
}

/// A bounded queue from callbacks to the control thread. No JNI call is made under its lock.
pub struct Inbox<T>(Mutex<Contents<T>>);

struct Contents<T> {
    /// 0 while no recording wants anything.
    depth: usize,
    items: Vec<(Sighting, T)>,
    bytes: usize,
    dropped: u64,
}

impl<T> Inbox<T> {
    /// A closed inbox.
    pub const fn new() -> Inbox<T> {
        Inbox(Mutex::new(Contents { depth: 0, items: Vec::new(), bytes: 0, dropped: 0 }))
    }

    /// Takes sightings for this recording.
    pub fn open(&self, setup: &Setup) {
        // One frame more than the limit shows that a stack was cut.
        lock(&self.0).depth = setup.sampling.depth + 1;
    }

    /// Takes no more, though a callback may still be running.
    pub fn close(&self) {
        lock(&self.0).depth = 0;
    }

    /// Adds what `make` makes, given the depth limit. Without room it is not called, and a drop is counted.
    pub fn post(&self, make: impl FnOnce(usize) -> Option<(Sighting, T)>) {
        let mut contents = lock(&self.0);
        let (depth, is_full) = (contents.depth, contents.bytes > MOST_BYTES);
        contents.dropped += u64::from(is_full && depth > 0);
        drop(contents);
        if depth == 0 || is_full {
            return;
        }
        let Some(item) = make(depth) else { return };
        let mut contents = lock(&self.0);
        if contents.depth > 0 {
            contents.bytes += 2 * size_of_val(&item) + size_of_val(item.0.frames.as_slice());
            contents.items.push(item);
        }
    }

    /// Takes out all that has come, and counts what found no room.
    pub fn empty(&self, event: EventIndex, collector: &mut Collector) -> Vec<(Sighting, T)> {
        let mut contents = lock(&self.0);
        collector.count_dropped(event, std::mem::take(&mut contents.dropped));
        contents.bytes = 0;
        std::mem::take(&mut contents.items)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_are_spelt_as_in_source() {
        let names = ["[B", "[[J", "[Ljava/lang/String;", "[LList;", "B", UNKNOWN_CLASS].map(source_name);
        assert_eq!(names, ["byte[]", "long[][]", "java/lang/String[]", "List[]", "B", UNKNOWN_CLASS]);
    }
}
