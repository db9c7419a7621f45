//! The references in the frames of a thread that has left Java code.
//!
//! Compiled code leaves much of its frame as an earlier call left it, so there only the oop map tells a reference from
//! a stale word. The interpreter fills all of its frame.

use super::shapes::{Shapes, Slots};
use super::tables::Tables;
use super::{Anchor, Nmethod, Vm};
use crate::arch::{return_address, slot};
use crate::memory::{Address, Memory, Reader, Span, partition_point};

/// An oop map names registers, and after those the frame's places of four bytes.
const PLACE_BYTES: u64 = 4;
const MAX_REGISTERS: u64 = 1 << 12;
const MAX_VALUES: u32 = 1 << 14;

/// The encoding of oop maps.
#[derive(Clone, Copy, Debug)]
pub struct FrameRoots {
    vm: &'static Vm,
    /// The sizes of an `ImmutableOopMapSet`, of each pair that follows it, and of a map before its values.
    set_size: u64,
    pair_size: u64,
    map_size: u64,
    pc_offset: u64,
    map_offset: u64,
    type_mask: u32,
    place_shift: u32,
    wide: u32,
    narrow: u32,
    registers: u64,
}

#[derive(Clone, Copy)]
struct Frame {
    state: Anchor,
    /// Where its callee has saved the frame pointer, in which compiled code may keep a reference.
    saved_fp: Address,
}

impl Frame {
    fn at(state: Anchor) -> Frame {
        Frame { state, saved_fp: state.sp.words(slot::SAVED_FP_FROM_CALLER) }
    }
}

impl FrameRoots {
    /// Reads the encoding.
    pub fn read(tables: &Tables<impl Memory>, vm: &'static Vm) -> Option<FrameRoots> {
        let constant = |name| tables.constant(name).ok().map(|value| value as u32);
        Some(FrameRoots {
            vm,
            set_size: tables.size("ImmutableOopMapSet").ok()?,
            pair_size: tables.size("ImmutableOopMapPair").ok()?,
            map_size: tables.size("ImmutableOopMap").ok()?,
            pc_offset: tables.offset("ImmutableOopMapPair", "_pc_offset").ok()?,
            map_offset: tables.offset("ImmutableOopMapPair", "_oopmap_offset").ok()?,
            type_mask: constant("OopMapValue::type_mask_in_place")?,
            place_shift: constant("OopMapValue::register_shift")?,
            wide: constant("OopMapValue::oop_value")?,
            narrow: constant("OopMapValue::narrowoop_value")?,
            registers: Some(tables.pointer("VMRegImpl", "stack0").ok()?.0)
                .filter(|&it| it < MAX_REGISTERS)?,
        })
    }

    /// Visits the slots of a thread's Java frames. Every place counts in the frames that it cannot decode.
    ///
    /// `None` if the thread was running Java code at some point, and then what was visited is void.
    pub fn each_slots(
        &self,
        memory: &impl Memory,
        shapes: &Shapes,
        thread: Address,
        visit: &mut dyn FnMut(Slots),
    ) -> Option<()> {
        let (stack, anchor) = (self.vm.stack_of(memory, thread)?, self.vm.anchor_of(memory, thread)?);
        let mut next = Some(Frame::at(Some(anchor).filter(|anchor| stack.contains(anchor.sp))?));
        while let Some(frame) = next {
            let is_above =
                |caller: &Frame| caller.state.sp > frame.state.sp && stack.contains(caller.state.sp);
            let caller = self.visit_frame(memory, shapes, frame, stack, visit);
            next = caller.filter(|caller| caller.as_ref().is_none_or(is_above)).unwrap_or_else(|| {
                shapes.ambiguous(Span { start: frame.saved_fp, ..stack }).for_each(&mut *visit);
                None
            });
        }
        let now = self.vm.anchor_of(memory, thread)?;
        ((now.sp, now.pc) == (anchor.sp, anchor.pc)).then_some(())
    }

    /// Gives the next Java frame, if there is one; `None` if this frame is of no known kind.
    fn visit_frame(
        &self,
        memory: &impl Memory,
        shapes: &Shapes,
        frame: Frame,
        stack: Span,
        visit: &mut dyn FnMut(Slots),
    ) -> Option<Option<Frame>> {
        let Anchor { pc, sp, fp } = frame.state;
        if pc == self.vm.entry_return {
            // The callee's parameters are here, above what it takes for its caller's stack pointer.
            shapes
                .ambiguous(Span { start: sp, end: Some(fp).filter(|&fp| stack.contains(fp))? })
                .for_each(visit);
            return Some(self.vm.anchor_of_entry(memory, fp, stack)?.map(Frame::at));
        }
        let (caller_sp, link);
        if self.vm.interpreter.code.contains(pc) {
            // Its locals are between its link and its caller's stack pointer.
            link = Some(fp).filter(|&fp| fp >= sp && stack.contains(fp))?.words(slot::CALLER_SP);
            caller_sp =
                memory.structure(fp.words(slot::SENDER_SP)).filter(|&it| it >= link && stack.contains(it))?;
            visit(Slots { count: (caller_sp.since(sp) / 8) as u32, ..Slots::root(sp) });
        } else {
            let blob = self.vm.code.find(memory, pc).filter(|blob| blob.frame_size > 0)?;
            link = Some(sp.plus(blob.frame_size.into())).filter(|&link| stack.contains(link))?;
            caller_sp = link;
            let nmethod = Nmethod::of(self.vm, memory, blob);
            if nmethod.and_then(|nmethod| self.visit_compiled(memory, &nmethod, frame, visit)).is_none() {
                shapes.ambiguous(Span { start: frame.saved_fp, end: link }).for_each(visit);
            }
        }
        let saved_fp = link.words(slot::SAVED_FP_FROM_CALLER);
        let pc = return_address(memory.address(link.words(slot::RETURN_ADDRESS_FROM_CALLER))?);
        Some(Some(Frame { state: Anchor { pc, sp: caller_sp, fp: memory.address(saved_fp)? }, saved_fp }))
    }

    /// `None` if there is no map for this place, as in a frame that is to be deoptimised.
    fn visit_compiled<M: Memory>(
        &self,
        memory: &M,
        nmethod: &Nmethod<M>,
        Frame { state: Anchor { pc, sp, .. }, saved_fp }: Frame,
        visit: &mut dyn FnMut(Slots),
    ) -> Option<()> {
        let (set, count) = nmethod.oop_maps()?;
        let pair = |index| set.plus(self.set_size).element(index, self.pair_size);
        let pc_of =
            |index| Some(nmethod.blob.code.start.offset(memory.int(pair(index).plus(self.pc_offset))?));
        let index = partition_point(count.into(), |index| Some(pc_of(index)? < pc))?;
        (index < count.into() && pc_of(index)? == pc).then_some(())?;
        let map = pair(count.into()).offset(memory.int(pair(index).plus(self.map_offset))?);
        let mut reader = Reader::new(memory, map.plus(self.map_size));
        for _ in 0..memory.u32(map).filter(|&values| values < MAX_VALUES)? {
            let value = reader.unsigned5(self.vm.release)?;
            let (kind, place) = (value & self.type_mask, u64::from(value.wrapping_shr(self.place_shift)));
            if kind != self.wide && kind != self.narrow {
                // A saved register or a derived pointer, with a second place.
                reader.unsigned5(self.vm.release)?;
                continue;
            }
            // Across a call, only the frame pointer can hold one. A stub that saves others is scanned whole.
            let in_frame = place.checked_sub(self.registers).map(|place| sp.element(place, PLACE_BYTES));
            visit(Slots { is_narrow: kind == self.narrow, ..Slots::root(in_frame.unwrap_or(saved_fp)) });
        }
        Some(())
    }
}
