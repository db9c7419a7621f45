//! Finds the caller of code that nothing describes, by proposing callers and checking what follows from each.

use super::{Arrival, Cursor, Walker};
use crate::arch::{Bounds, Emulator, Exit, Register, Registers, follows_call};
use crate::hotspot::{Blob, Nmethod, Vm};
use crate::memory::{Address, Memory, Span};

/// How many regular frames must follow from a caller that was worked out.
pub(super) const PROOF: u32 = 2;
/// How many must follow from one that was searched for: a stack is littered with stale return addresses.
const STRONG_PROOF: u32 = 8;
/// How many instructions are emulated to find the end of a routine.
const LONGEST_RUN: u32 = 400;
/// How many words of the stack are searched. A stub that saves every vector register takes up about 330.
const LONGEST_SEARCH: i64 = 512;

impl<'a, M: Memory> Walker<'a, '_, M> {
    /// An emulator with all that is known of the frame's registers.
    pub(super) fn emulator(&self, at: Cursor) -> Emulator<'a, M> {
        let known = at.arrival == Arrival::Interrupted;
        Emulator::new(
            self.memory,
            self.stack,
            if known { self.registers } else { Registers::new(at.pc, at.sp, at.fp) },
        )
    }

    /// Whether `pc` is just after a call in code that is known.
    pub(super) fn is_return_address(&self, vm: Option<&Vm>, pc: Address) -> bool {
        let is_known = vm.is_some_and(|vm| vm.code.find(self.memory, pc).is_some())
            || self.objects.index_of(pc).is_some();
        is_known && follows_call(self.memory, pc)
    }

    /// Whether this many frames follow from the cursor by the rules, or fewer that end properly.
    pub(super) fn leads_on(&mut self, vm: Option<&Vm>, at: Cursor, frames: u32) -> bool {
        match vm.filter(|vm| vm.code.bounds.contains(at.pc)) {
            Some(vm) => self.java_leads_on(vm, at, frames),
            None => {
                at.arrival == Arrival::Return
                    && self.is_return_address(None, at.pc)
                    && self.rules_lead_on(vm, at, frames)
            }
        }
    }

    pub(super) fn java_leads_on(&mut self, vm: &Vm, mut at: Cursor, frames: u32) -> bool {
        for _ in 0..frames {
            at = match self.java_step(vm, at) {
                Some(step) => step.caller,
                None if at.pc == vm.entry_return => {
                    return vm.anchor_of_entry(self.memory, at.fp, self.stack).is_some();
                }
                None if self.is_barrier(vm, at) || self.is_upcall_stub(vm, at.pc) => return true,
                None => match self.caller_of_leaf_call(vm, at) {
                    Some(caller) => caller,
                    None => return false,
                },
            };
        }
        vm.code.bounds.contains(at.pc)
    }

    /// Steps over a stub, or over compiled code that made a call without debug information.
    fn caller_of_leaf_call(&self, vm: &Vm, at: Cursor) -> Option<Cursor> {
        let blob = vm.code.find(self.memory, at.pc).filter(|_| at.arrival != Arrival::Call)?;
        let arrival =
            if Nmethod::of(vm, self.memory, blob).is_some() { Arrival::Call } else { Arrival::Return };
        self.sized_caller(at.sp, blob.frame_size, arrival).filter(|_| follows_call(self.memory, at.pc))
    }

    /// The first of these callers that regular frames follow from.
    pub(super) fn first_proven<const N: usize>(
        &mut self,
        vm: Option<&Vm>,
        callers: [Option<Cursor>; N],
    ) -> Option<Cursor> {
        callers.into_iter().flatten().find(|&caller| self.leads_on(vm, caller, PROOF))
    }

    /// The caller, if the routine has no frame at this point of the emulation.
    pub(super) fn frameless_caller(emulator: &Emulator<M>, arrival: Arrival) -> Cursor {
        Cursor::of(emulator.returned_to(), arrival)
    }

    /// The same, on the way into the interpreter, for which the stack has been extended past the caller's frame.
    pub(super) fn caller_of_interpreter(emulator: &Emulator<M>) -> Option<Cursor> {
        let (frameless, sp) =
            (Self::frameless_caller(emulator, Arrival::Call), emulator.get(Register::SENDER_SP));
        (sp.since(frameless.sp) < 1 << 20).then_some(Cursor { sp, ..frameless })
    }

    /// The callers that a jump through a register may be going back to: by returning, or with an exception.
    pub(super) fn callers_by_jump(emulator: &Emulator<M>, target: Address) -> [Option<Cursor>; 2] {
        let (sp, fp) = (emulator.get(Register::SP), emulator.get(Register::FP));
        [target, emulator.get(Register::THROWING_PC)]
            .map(|pc| Some(Cursor { pc, sp, fp, arrival: Arrival::Call }))
    }

    /// The caller that emulating the code to its end arrives at.
    pub(super) fn emulated_caller(
        &mut self,
        vm: Option<&Vm>,
        at: Cursor,
        blob: Option<Blob>,
    ) -> Option<Cursor> {
        let mut emulator = self.emulator(at);
        let code = blob.map_or(Span::ALL, |blob| blob.code);
        let exit = emulator.run(Bounds { code, goal: Address::NULL, budget: LONGEST_RUN })?;
        let frameless =
            Some(Self::frameless_caller(&emulator, Arrival::Return)).filter(|caller| caller.sp >= at.sp);
        let extended = Self::caller_of_interpreter(&emulator);
        let proven = match exit {
            Exit::Return | Exit::Goal => self.first_proven(vm, [frameless]),
            _ if blob.is_some_and(|blob| blob.is_named(self.memory, b"I2C/C2I")) => {
                self.first_proven(vm, [extended, frameless])
            }
            Exit::Jump => self.first_proven(vm, [frameless, extended]),
            Exit::JumpTo(_) => {
                let [_, thrown] = Self::callers_by_jump(&emulator, Address::NULL);
                self.first_proven(vm, [frameless, extended, thrown])
            }
        };
        // The caller may be irregular too. Code that returns to just after a call is proof enough. Foreign code
        // may return to more of its kind, as in a library that has only just been loaded.
        let is_caller = |caller: &Cursor| {
            self.is_return_address(vm, caller.pc)
                || (caller.sp > at.sp && self.is_foreign(vm, at.pc) && self.is_foreign_return(vm, caller.pc))
        };
        proven.or(frameless.filter(|caller| exit == Exit::Return && is_caller(caller)))
    }

    /// The caller of a stub, or of native code that has no rule.
    pub(super) fn inferred_caller(
        &mut self,
        vm: Option<&Vm>,
        at: Cursor,
        blob: Option<Blob>,
    ) -> Option<Cursor> {
        let sized = blob.and_then(|blob| self.sized_caller(at.sp, blob.frame_size, Arrival::Return));
        let recorded = sized.filter(|_| at.arrival == Arrival::Anchor);
        if let Some(caller) = self.first_proven(vm, [recorded]).or_else(|| self.emulated_caller(vm, at, blob))
        {
            return Some(caller);
        }
        let linked = self.linked_caller(at, Arrival::Return);
        let frameless = (at.arrival == Arrival::Interrupted)
            .then(|| Self::frameless_caller(&self.emulator(at), Arrival::Return));
        // A frame pointer that an outer frame left in the register would skip frames, so it comes last.
        self.first_proven(vm, [sized, frameless])
            .or_else(|| self.searched_caller(vm, at, linked.map(|caller| caller.sp), Arrival::Return))
            .or_else(|| {
                linked.filter(|caller| {
                    self.leads_on(vm, *caller, PROOF) || self.is_return_address(vm, caller.pc)
                })
            })
            .or_else(|| linked.filter(|caller| self.is_foreign_return(vm, caller.pc)))
    }

    /// Whether `pc` is in code that nothing is known of, such as another JIT's.
    fn is_foreign(&self, vm: Option<&Vm>, pc: Address) -> bool {
        let is_jvms = vm.is_some_and(|vm| vm.code.bounds.contains(pc));
        !is_jvms && Span::ALL.contains(pc) && self.objects.index_of(pc).is_none()
    }

    /// Whether `pc` is just after a call in such code.
    fn is_foreign_return(&self, vm: Option<&Vm>, pc: Address) -> bool {
        self.is_foreign(vm, pc) && follows_call(self.memory, pc)
    }

    /// The nearest return address on the stack, before `limit`, that many regular frames follow from.
    pub(super) fn searched_caller(
        &mut self,
        vm: Option<&Vm>,
        at: Cursor,
        limit: Option<Address>,
        arrival: Arrival,
    ) -> Option<Cursor> {
        for index in 1..=LONGEST_SEARCH {
            let sp = at.sp.words(index);
            if limit == Some(sp) || self.anchor.is_some_and(|anchor| anchor.sp < sp && at.sp < anchor.sp) {
                break;
            }
            let pc = self.return_address_below(sp)?;
            if !vm.is_some_and(|vm| vm.code.bounds.contains(pc)) && self.objects.index_of(pc).is_none() {
                continue;
            }
            // The caller's frame pointer was saved next to the return address, or is still in its register.
            for fp in [self.saved_fp_below(sp), Some(at.fp)].into_iter().flatten() {
                let caller = Cursor { pc, sp, fp, arrival };
                if self.leads_on(vm, caller, STRONG_PROOF) {
                    return Some(caller);
                }
            }
        }
        None
    }
}
