//! Walks the calling thread's stack into a record. `collector::frames` reads what this writes.

mod agct;

use jprof_walk::Address;

use super::context::Context;
use super::fault::Guard;
use super::ring::Writer;
use crate::jvm::java_thread::JavaThreads;

/// Where a walk starts.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// At the instruction that a signal interrupted.
    Signal(Context<'a>),
}

/// The first word of each item of a stack: a tag in the top byte, and a value.
pub mod item {
    /// The shift of the tag.
    pub const TAG_SHIFT: u32 = 56;
    /// The value is an address in native or unknown code.
    pub const NATIVE: u64 = 1;
    /// The value is a bytecode index, and the next word a jmethodID.
    pub const METHOD_ID: u64 = 2;
    /// The value is AsyncGetCallTrace's error, negated.
    pub const REFUSED: u64 = 3;
}

/// The memory that one ring's producer walks with. All zeros is a valid value.
pub struct Workspace {
    agct: agct::Frames,
}

impl Workspace {
    /// The collector will never see the record that was just written.
    pub fn record_was_lost(&mut self) {}
}

/// How stacks are walked.
pub struct Capture {
    /// `AsyncGetCallTrace`.
    pub agct: Address,
    /// The way to a thread's `JNIEnv`.
    pub java_threads: JavaThreads,
    /// The depth limit, in frames.
    pub depth: usize,
    /// Whether native frames are wanted.
    pub native_frames: bool,
}

impl Capture {
    /// Writes the stack's items, leaf first. `thread` is the calling thread's `JavaThread`.
    pub fn walk(
        &self,
        origin: Origin,
        thread: Option<Address>,
        guard: &Guard,
        workspace: &mut Workspace,
        out: &mut Writer,
    ) {
        let Origin::Signal(context) = origin;
        if self.native_frames || thread.is_none() {
            out.push(item::NATIVE << item::TAG_SHIFT | context.pc().0);
        }
        let Some(thread) = thread else { return };
        let environment = self.java_threads.environment_of(thread);
        match workspace.agct.fill(self.agct, environment, self.depth.saturating_add(1), context, guard) {
            Ok(frames) => frames.iter().for_each(|frame| {
                out.push(item::METHOD_ID << item::TAG_SHIFT | u64::from(frame.bci.max(0) as u32));
                out.push(frame.method);
            }),
            Err(error) => out.push(item::REFUSED << item::TAG_SHIFT | u64::from(error.unsigned_abs())),
        }
    }
}
