//! What is certain of an instruction in code that was compiled without `DebugNonSafepoints`.
//!
//! Such code describes only its safepoints. The compiler orders blocks by how often they run and moves instructions
//! freely between them, so the safepoints on either side say nothing certain about what lies between.

use super::Walker;
use crate::caches::Site;
use crate::hotspot::{Described, Method, Nmethod, Vm, calls_nothing};
use crate::memory::{Address, Memory};
use crate::trace::Frame;

impl<M: Memory> Walker<'_, '_, M> {
    /// The frame at any address of an nmethod, by the places that pass `is_safepoint` alone.
    pub(super) fn inexact_frame(
        &mut self,
        vm: &Vm,
        nmethod: &Nmethod<M>,
        pc: Address,
        is_safepoint: impl Fn(&Described) -> bool,
    ) -> Option<(Frame, Site)> {
        let is_in_body = pc > nmethod.frame_complete()?;
        let next = nmethod.descriptions_from(pc).find(is_safepoint).filter(|_| is_in_body);
        let site = self.described_site(vm, nmethod, next)?;
        if !is_in_body || next.is_some_and(|next| next.pc == pc) {
            return Some((Frame::Compiled(site.id), site));
        }
        let may_be_inlined =
            !calls_nothing(self.memory, Method::at(vm, self.memory, nmethod.method()?)?.code);
        let depth = if may_be_inlined { 2 } else { 1 };
        Some((Frame::Inexact { site: site.id, may_be_inlined }, Site { depth, ..site }))
    }
}
