//! What is certain of an instruction in code that was compiled without `DebugNonSafepoints`.
//!
//! Such code describes only its safepoints. The compiler orders blocks by how often they run and moves instructions
//! freely between them, so the safepoints on either side say nothing certain about what lies between.

use super::Walker;
use crate::arch::is_poll;
use crate::caches::KnownPcDesc;
use crate::hotspot::{Method, Nmethod, PcDesc, Vm, calls_nothing, loop_ends_with_call};
use crate::memory::{Address, Memory};
use crate::trace::Frame;

/// More bytes than a loop needs to step its counter and to poll.
const POLL_BYTES: u64 = 64;
const C2: u8 = 4;

impl<M: Memory> Walker<'_, '_, M> {
    /// The frame at any address of an nmethod, by the places that pass `is_safepoint` alone.
    pub(super) fn inexact_frame(
        &mut self,
        vm: &Vm,
        nmethod: &Nmethod<M>,
        pc: Address,
        is_safepoint: impl Fn(&PcDesc) -> bool,
    ) -> Option<(Frame, KnownPcDesc)> {
        let is_in_body = pc > nmethod.frame_complete()?;
        let next = nmethod.pc_descs_from(pc).find(is_safepoint).filter(|_| is_in_body);
        let known = self.pc_desc_or_entry(vm, nmethod, next)?;
        if !is_in_body || next.is_some_and(|next| next.pc == pc) {
            return Some((Frame::Compiled(known.id), known));
        }
        let may_be_inlined =
            !calls_nothing(self.memory, Method::at(vm, self.memory, nmethod.method()?)?.code);
        let depth = if may_be_inlined { 2 } else { 1 };
        Some((Frame::Inexact { pc_desc: known.id, may_be_inlined }, KnownPcDesc { depth, ..known }))
    }

    /// Whether exact code has lost the record of the inlined method at `pc`.
    ///
    /// C2 describes a run of instructions where it ends, and drops that `PcDesc` if a poll has one at the same
    /// address. The run then passes for the loop's own, even if it is all of a method that the loop ends by calling.
    pub(super) fn is_unrecorded(&self, vm: &Vm, nmethod: &Nmethod<M>, pc: Address) -> Option<bool> {
        let (next, bytes) = nmethod.range_at(pc).filter(|(next, _)| next.scope != 0 && next.pc != pc)?;
        if bytes <= POLL_BYTES || nmethod.tier()? < C2 || !is_poll(self.memory, next.pc) {
            return Some(false);
        }
        let (method, bci, _) = nmethod.scope(next.scope)?;
        let code = Method::at(vm, self.memory, method)?.code;
        loop_ends_with_call(self.memory, Some(code.start.plus(bci.into())).filter(|&end| code.contains(end))?)
    }
}
