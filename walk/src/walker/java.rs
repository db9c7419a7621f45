//! Regular Java frames: those that are complete and wait for a call to return.

use super::{Arrival, Cursor, Next, Walker};
use crate::arch::{return_address, slot};
use crate::hotspot::{Nmethod, Vm};
use crate::memory::{Address, Memory};
use crate::trace::{Break, End, Frame};

/// A Java frame, and where its caller is.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub frame: Frame,
    /// How many methods the frame holds.
    pub depth: u32,
    pub caller: Cursor,
}

impl<M: Memory> Walker<'_, '_, M> {
    /// Adds regular Java frames for as long as they last, and then deals with what called them.
    pub(super) fn java_frames(&mut self, vm: &Vm, mut at: Cursor) -> Next {
        while let Some(step) = self.java_step(vm, at) {
            self.push_java(step.frame, step.depth)?;
            at = step.caller;
        }
        if at.pc == vm.entry_return {
            self.entry_frame(vm, at)
        } else if vm.continuations.is_some_and(|continuations| continuations.stubs.contains(at.pc)) {
            self.frozen_frames(vm, at)
        } else if self.is_upcall_stub(vm, at.pc) {
            self.irregular_frame(vm, Cursor { arrival: Arrival::Return, ..at })
        } else if vm.interpreter.code.contains(at.pc) {
            Err(End::Broken(Break::Interpreted))
        } else {
            Err(End::Broken(Break::Compiled))
        }
    }

    /// Whether `pc` is in a stub through which foreign functions call Java.
    pub(super) fn is_upcall_stub(&self, vm: &Vm, pc: Address) -> bool {
        let is_upcall =
            |name| self.memory.holds(name, b"upcall_stub") || self.memory.holds(name, b"UpcallStub");
        vm.code.find(self.memory, pc).is_some_and(|blob| is_upcall(blob.name))
    }

    /// The regular Java frame at the cursor, if there is one.
    #[inline]
    pub(super) fn java_step(&mut self, vm: &Vm, at: Cursor) -> Option<Step> {
        if vm.interpreter.code.contains(at.pc) {
            return self.interpreted_step(vm, at, Address::NULL);
        }
        let known = match self.cached_pc_desc(vm, at.pc) {
            Some(known) => known,
            None => self.new_pc_desc_of_call(vm, at)?,
        };
        let caller = self.sized_caller(at.sp, known.frame_size, Arrival::Call)?;
        Some(Step { frame: Frame::Compiled(known.id), depth: known.depth, caller })
    }

    #[inline(never)]
    fn new_pc_desc_of_call(&mut self, vm: &Vm, at: Cursor) -> Option<crate::caches::KnownPcDesc> {
        let nmethod = Nmethod::of(vm, self.memory, vm.code.find(self.memory, at.pc)?)?;
        self.pc_desc_of_call(vm, &nmethod, at.pc, at.sp)
    }

    /// The caller of a frame of a known size, which ends with the saved frame pointer and the return address.
    #[inline]
    pub(super) fn sized_caller(&self, sp: Address, frame_size: u32, arrival: Arrival) -> Option<Cursor> {
        let sp = sp.plus(Some(frame_size).filter(|&size| size > 0)?.into());
        Some(Cursor { pc: self.return_address_below(sp)?, fp: self.saved_fp_below(sp)?, sp, arrival })
    }

    /// The caller of a frame that has a frame pointer.
    #[inline]
    pub(super) fn linked_caller(&self, at: Cursor, arrival: Arrival) -> Option<Cursor> {
        let fp = at.fp.plausible().filter(|&fp| fp >= at.sp)?;
        Some(Cursor {
            pc: return_address(self.load(fp.words(slot::RETURN_ADDRESS))?),
            fp: self.load(fp.words(slot::SAVED_FP))?,
            sp: fp.words(slot::CALLER_SP),
            arrival,
        })
    }

    /// `bytecode` is the register that holds the current bytecode, which the frame's own copy may lag behind.
    #[inline]
    pub(super) fn interpreted_step(&mut self, vm: &Vm, at: Cursor, bytecode: Address) -> Option<Step> {
        let linked = self.linked_caller(at, Arrival::Call)?;
        let sp = self.load(at.fp.words(slot::SENDER_SP)).filter(|&sp| sp > at.fp)?;
        let frame = self.interpreted_frame(vm, at.fp, bytecode)?;
        Some(Step { frame, depth: 1, caller: Cursor { sp, ..linked } })
    }

    #[inline]
    pub(super) fn interpreted_frame(&mut self, vm: &Vm, fp: Address, bytecode: Address) -> Option<Frame> {
        let method = self.seen_method(vm, self.load(fp.words(slot::METHOD))?)?;
        let saved = self.load(fp.words(slot::bytecode(vm.release)))?;
        let bci = if method.code.contains(saved) {
            if method.code.contains(bytecode) { bytecode } else { saved }.since(method.code.start)
        } else if method.is_native {
            0
        } else {
            // During a collection, JDK 8 keeps the index in place of the pointer.
            Some(saved.0)
                .filter(|&index| vm.release == 8 && method.code.contains(method.code.start.plus(index)))?
        };
        Some(Frame::Interpreted { method: method.id, bci: bci as u16 })
    }

    /// The frame through which native code called Java. The thread's first one is where its stack ends for us:
    /// the launcher's and the JVM's frames beyond it are the same for every sample.
    pub(super) fn entry_frame(&mut self, vm: &Vm, at: Cursor) -> Next {
        let anchor = vm.anchor_of_entry(self.memory, at.fp, self.stack).ok_or(End::Broken(Break::Entry))?;
        if anchor.is_none() && self.has_java_frames {
            return Err(End::Root);
        }
        self.anchor = anchor;
        self.linked_caller(at, Arrival::Return).map_or_else(|| self.skip_to_anchor(Break::Entry), Ok)
    }
}
