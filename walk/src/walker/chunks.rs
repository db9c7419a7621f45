//! The frames of a virtual thread that are frozen in the heap, and the way on to its carrier's frames.

use super::{Arrival, Cursor, Next, Walker};
use crate::arch::{follows_call, slot};
use crate::hotspot::Vm;
use crate::memory::{Address, Memory, Span};
use crate::trace::{Break, End, Frame};

const BROKEN: End = End::Broken(Break::Continuation);
/// More chunks than a continuation has; ends the walk of a list that garbage has made circular.
const MAX_CHUNKS: u32 = 1 << 12;

impl<M: Memory> Walker<'_, '_, M> {
    /// Whether a frame returns to the barrier that thaws its callers. No call leads there.
    pub(super) fn is_barrier(&self, vm: &Vm, at: Cursor) -> bool {
        vm.continuations.is_some_and(|continuations| continuations.stubs.contains(at.pc))
            && !follows_call(self.memory, at.pc)
    }

    /// Adds all that lies between a stub that thaws frames and the caller of the continuation's entry.
    pub(super) fn frozen_frames(&mut self, vm: &Vm, at: Cursor) -> Next {
        let (continuations, thread) = vm.continuations.zip(self.request.thread).ok_or(BROKEN)?;
        // The last frame's caller may be a little past the entry, by the room for arguments and alignment.
        let entry = continuations.entry(self.memory, thread, at.sp.words(-slot::LINK_WORDS)).ok_or(BROKEN)?;
        let mut chunk = continuations.first_chunk(self.memory, entry).ok_or(BROKEN)?;
        for _ in 0..MAX_CHUNKS {
            if chunk == Address::NULL {
                self.push_java(Frame::ContinuationEntry, 1)?;
                let frame = Cursor { sp: entry, fp: continuations.frame_of(entry), ..at };
                return self.linked_caller(frame, Arrival::Call).ok_or(BROKEN);
            }
            let (frames, parent) = continuations.chunk(self.memory, chunk).ok_or(BROKEN)?;
            // The top frame's address and frame pointer lie just before it, and the last one's locals past the end.
            let stack = core::mem::replace(
                &mut self.stack,
                Span {
                    start: frames.start.words(-slot::LINK_WORDS),
                    end: frames.end.words(slot::LINK_WORDS),
                },
            );
            let walked = self.chunk_frames(vm, frames);
            self.stack = stack;
            walked?;
            chunk = parent;
        }
        Err(BROKEN)
    }

    fn chunk_frames(&mut self, vm: &Vm, frames: Span) -> Result<(), End> {
        let (mut sp, mut unextended_sp) = (frames.start, frames.start);
        while sp < frames.end.words(-slot::LINK_WORDS) {
            let pc = self.return_address_below(sp).ok_or(BROKEN)?;
            let next = if vm.interpreter.code.contains(pc) {
                let saved_fp = sp.words(slot::SAVED_FP_FROM_CALLER);
                let fp = self.relative(saved_fp, saved_fp).ok_or(BROKEN)?;
                let frame = self.interpreted_frame(vm, fp, Address::NULL).ok_or(BROKEN)?;
                self.push_java(frame, 1)?;
                let locals = self.relative(fp, fp.words(slot::locals(vm.release))).ok_or(BROKEN)?;
                if locals.words(1) >= frames.end {
                    break;
                }
                unextended_sp = self.relative(fp, fp.words(slot::SENDER_SP)).ok_or(BROKEN)?;
                fp.words(slot::CALLER_SP)
            } else {
                let at = Cursor { pc, sp: unextended_sp, fp: Address::NULL, arrival: Arrival::Call };
                unextended_sp = match self.java_step(vm, at) {
                    Some(step) => self.push_java(step.frame, step.depth).map(|()| step.caller.sp)?,
                    // A thread that was preempted has the stub on top in which it waited.
                    None if sp == frames.start => {
                        let stub = vm.code.find(self.memory, pc).filter(|blob| !blob.is_nmethod(self.memory));
                        sp.plus(stub.ok_or(BROKEN)?.frame_size.into())
                    }
                    None => return Err(BROKEN),
                };
                unextended_sp
            };
            sp = Some(next).filter(|&next| next > sp).ok_or(BROKEN)?;
        }
        Ok(())
    }

    /// A chunk can move, so its pointers into itself are counts of words from some base.
    fn relative(&self, base: Address, at: Address) -> Option<Address> {
        Some(base.words(self.load(at)?.0 as i64))
    }
}
