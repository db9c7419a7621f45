//! What is certain of an instruction in code that was compiled without `DebugNonSafepoints`.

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
        let [before, after] = if is_in_body { nmethod.described_around(pc, is_safepoint)? } else { [None; 2] };
        let site = self.described_site(vm, nmethod, after)?;
        if !is_in_body || after.is_some_and(|after| after.pc == pc) {
            return Some((Frame::Compiled(site.id), site));
        }
        let _ = before;
        let certain = 1;
        let innermost = match after {
            Some(after) => nmethod.scopes(after.scope).nth((site.depth as usize).checked_sub(certain)?)?.0,
            None => nmethod.method()?,
        };
        let may_be_inlined = !calls_nothing(self.memory, Method::at(vm, self.memory, innermost)?.code);
        let depth = (certain as u32).wrapping_add(may_be_inlined.into());
        Some((Frame::Inexact { site: site.id, certain: certain as u16, may_be_inlined }, Site { depth, ..site }))
    }
}
