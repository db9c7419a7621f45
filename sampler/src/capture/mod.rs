//! Walks the calling thread's stack into a record. The agent's `collector::frames` reads what this writes.
//!
//! A record is the own walker's definitions, the number of frames at the root that are as in the ring's record
//! before, its other frames (counted), its [`end_word`], and its other name for the top frame or 0. If
//! AsyncGetCallTrace has a part in the sample, a word follows with its error, negated, or 0, and then its frames:
//! a bytecode index and a jmethodID each.

mod agct;
mod last_walk;
mod outside;

use jprof_walk::{
    Address, Break, Caches, End, Frame, Objects, OopMaps, Opinion, Output, Process, Request, Vm, walk,
};

pub use self::agct::AsyncGetCallTrace;
use self::last_walk::LastWalk;
pub use self::outside::Outline;
pub(crate) use self::outside::Start;
use crate::MAX_DEPTH;
use crate::context::Context;
use crate::java_thread::JavaThreadLayout;
use crate::record::Writer;

/// With the deepest stack, this still fits the room that a ring has for any record.
const DEFINITION_BYTES: usize = 96 << 10;

/// The most frames that the agent has between a hook's caller and the start of a walk.
const HOOK_FRAMES: usize = 6;

/// Where a walk starts.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// At the instruction that a signal interrupted.
    Signal(Context<'a>),
    /// In a hook. The agent's own frames are left out.
    Hook(Context<'a>),
    /// At the Java frame that has led to a callback. Only the own walker can, and it takes only Java frames.
    LastJavaFrame,
}

/// Which walker's Java frames are taken.
#[derive(Clone, Copy)]
pub enum Choice {
    /// The own walker's.
    Vm,
    /// AsyncGetCallTrace's, and the own walker's where it fails.
    Agct(AsyncGetCallTrace),
    /// Both, for comparison.
    Both(AsyncGetCallTrace),
    /// The own walker's, and what it would make of the top frame after a late attach.
    Oracle(OopMaps),
}

impl Choice {
    /// Whether AsyncGetCallTrace has no part in it.
    pub fn is_own(self) -> bool {
        matches!(self, Choice::Vm | Choice::Oracle(_))
    }
}

/// How a walk ended, as a word.
fn end_word(end: End) -> u64 {
    match end {
        End::Root => 0,
        End::Truncated => 1,
        End::Java => 2,
        End::Broken(reason) => (reason as u64).wrapping_add(3),
    }
}

/// The reverse of [`end_word`].
pub fn end_of_word(word: u64) -> Option<End> {
    let ends = [End::Root, End::Truncated, End::Java].into_iter().chain(Break::ALL.map(End::Broken));
    ends.into_iter().find(|&end| end_word(end) == word)
}

/// The memory that one ring's producer walks with. All zeros is a valid value.
pub(crate) struct Workspace {
    /// The number of its ring.
    pub ring: usize,
    caches: Caches,
    frames: [u64; MAX_DEPTH],
    last: LastWalk,
    definitions: [u8; DEFINITION_BYTES],
    agct: agct::Frames,
}

impl Workspace {
    /// The collector will never see the record that was just written.
    pub fn record_was_lost(&mut self) {
        self.caches.forget();
        self.last.forget();
    }
}

/// How stacks are walked.
pub struct Capture {
    /// The JVM's layout, if it is understood.
    pub vm: Option<&'static Vm>,
    /// Which walker's Java frames are taken.
    pub choice: Choice,
    /// The way to a thread's `JNIEnv`.
    pub java_threads: JavaThreadLayout,
    /// The depth limit, in frames.
    pub depth: usize,
    /// Whether native frames are wanted.
    pub native_frames: bool,
}

impl Capture {
    /// Writes the stack. `thread` is the calling thread's `JavaThread`.
    pub(crate) fn walk(
        &self,
        origin: Origin,
        thread: Option<Address>,
        objects: Objects,
        workspace: &mut Workspace,
        out: &mut Writer,
    ) {
        let (context, hook) = match origin {
            Origin::Signal(context) => (Some(context), None),
            Origin::Hook(context) => (Some(context), Some(context.pc())),
            Origin::LastJavaFrame => (None, None),
        };
        if let Some(context) = context.filter(|context| context.faults_are_blocked()) {
            return write_unread(context, &mut workspace.last, out);
        }
        let Workspace { caches, frames, last, definitions, agct, ring } = workspace;
        let by_agct = self.agct_for(thread).zip(context).map(|((function, thread), context)| {
            let environment = self.java_threads.environment_of(thread);
            agct.fill(
                function,
                environment,
                self.depth.saturating_add(1),
                context,
                self.java_threads.memory,
                *ring,
            )
        });
        let registers = context.and_then(|context| context.registers(self.java_threads.memory));
        let request = Request {
            registers: registers.as_ref(),
            thread,
            native_frames: self.native_frames && context.is_some(),
            second_opinion: match &self.choice {
                Choice::Both(_) => Some(Opinion::NextInstruction),
                Choice::Oracle(maps) => Some(Opinion::Safepoints(maps)),
                Choice::Vm | Choice::Agct(_) => None,
            },
            depth: self.depth_from(hook),
        };
        let process = Process { memory: &self.java_threads.memory, vm: self.vm, objects };
        let trace = walk(&process, request, caches, Output { frames, definitions });
        out.push_bytes(trace.definitions);
        last.write_next(without_hook(trace.frames, hook, objects), out);
        out.push(end_word(trace.end));
        out.push(trace.other_top.map_or(0, Frame::word));

        if let Some(frames) = by_agct {
            out.push(frames.err().map_or(0, |error| error.unsigned_abs().into()));
            for frame in frames.unwrap_or_default() {
                out.push(frame.bci.max(0) as u64);
                out.push(frame.method);
            }
        }
    }

    /// The limit for a walk that may begin in a hook. The collector cuts what is too much.
    fn depth_from(&self, hook: Option<Address>) -> usize {
        self.depth.saturating_add(if hook.is_some() { HOOK_FRAMES } else { 0 })
    }

    /// AsyncGetCallTrace and the thread, if it is to be asked.
    fn agct_for(&self, thread: Option<Address>) -> Option<(AsyncGetCallTrace, Address)> {
        let thread = thread?;
        match self.choice {
            Choice::Vm | Choice::Oracle(_) => None,
            // It leaves out a virtual thread's frozen frames, and does not say so.
            Choice::Agct(_)
                if self.vm.is_some_and(|vm| vm.is_in_continuation(&self.java_threads.memory, thread)) =>
            {
                None
            }
            Choice::Agct(function) | Choice::Both(function) => Some((function, thread)),
        }
    }
}

/// The frames below those in the object of the instruction `hook`.
fn without_hook<'a>(leaf_first: &'a [u64], hook: Option<Address>, objects: Objects) -> &'a [u64] {
    let Some(agent) = hook.and_then(|pc| objects.sorted.get(objects.index_of(pc)?)) else {
        return leaf_first;
    };
    let is_own = |&&word: &&u64| matches!(Frame::of_word(word), Some(Frame::Library { object, .. }) if object == agent.number);
    leaf_first.get(leaf_first.iter().take_while(is_own).count()..).unwrap_or_default()
}

/// Where a fault would kill the process, no memory is read, and the stack is the one interrupted instruction.
fn write_unread(context: Context, last: &mut LastWalk, out: &mut Writer) {
    out.push_bytes(&[]);
    last.write_next(&[Frame::Foreign(context.pc()).word()], out);
    out.push(end_word(End::Broken(Break::Native)));
    out.push(0);
}
