//! Walks the stack of a thread that is off its processor, from another thread.

use jprof_walk::{Address, Definitions, End, Frame, Objects, Output, Process, Registers, Request, walk};

use super::{Capture, Workspace, end_word, without_hook};
use crate::record::Writer;

/// Where the walk of another thread begins.
pub(crate) struct Start<'a> {
    /// `None` for its last Java frame.
    pub registers: Option<&'a Registers>,
    /// Whether they are a hook's, whose frames are left out.
    pub is_in_hook: bool,
}

/// What a walk has found, before it is recorded.
#[derive(Clone, Copy)]
pub struct Outline<'a> {
    ring: usize,
    frames: &'a [u64],
    end: End,
    objects: Objects<'a>,
}

impl Outline<'_> {
    /// A hash that is equal for two walks only if their stacks are. Each ring has its own ids for frames.
    pub fn fingerprint(self) -> u64 {
        let mix = |hash: u64, &word: &u64| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        [self.ring as u64, end_word(self.end)].iter().chain(self.frames).fold(1, mix)
    }

    /// Whether every frame was found, in known code.
    pub fn is_whole(self) -> bool {
        let is_doubtful = |&word: &u64| matches!(Frame::of_word(word), Some(Frame::Gap | Frame::Foreign(_)));
        matches!(self.end, End::Root | End::Truncated) && !self.frames.iter().any(is_doubtful)
    }

    /// The address that the native frame with this index from the leaf goes on at, once its callee has returned.
    pub fn return_address(self, index: usize) -> Option<Address> {
        let Frame::Library { object, address } = Frame::of_word(*self.frames.get(index)?)? else {
            return None;
        };
        let object = self.objects.sorted.iter().find(|known| known.number == object)?;
        Some(Address(object.bias).plus(address).plus(1))
    }
}

impl Capture {
    /// Writes the stack if `keep` wants it. Only the own walker can take another thread's.
    pub(crate) fn walk_other(
        &self,
        Start { registers, is_in_hook }: Start,
        thread: Option<Address>,
        objects: Objects,
        workspace: &mut Workspace,
        out: &mut Writer,
        keep: &mut dyn FnMut(Outline) -> bool,
    ) {
        let Workspace { caches, frames, last, definitions, ring, .. } = workspace;
        let has_gap = registers.is_none() && (self.native_frames || thread.is_none());
        let (gap, rest) = frames.split_at_mut(has_gap.into());
        gap.fill(Frame::Gap.word());
        let hook = registers.filter(|_| is_in_hook).map(Registers::pc);
        let (native_frames, depth) = (self.native_frames, self.depth_from(hook));
        let request = Request { registers, thread, native_frames, second_opinion: None, depth };
        let process = Process { memory: &self.java_threads.memory, vm: self.vm, objects };
        let trace = walk(&process, request, caches, Output { frames: rest, definitions });
        let (count, end) = (trace.frames.len().wrapping_add(has_gap.into()), trace.end);
        let defined = trace.definitions.len();
        let (frames, definitions) =
            (frames.get(..count).unwrap_or_default(), definitions.get(..defined).unwrap_or_default());
        if !keep(Outline { ring: *ring, frames, end, objects }) {
            caches.retract(Definitions(definitions));
            out.is_abandoned = true;
            return;
        }
        out.push_bytes(definitions);
        last.write_next(without_hook(frames, hook, objects), out);
        out.push(end_word(end));
        out.push(0);
    }
}
