//! A compiled method, and the debug information that says which inlined methods an address is in.

use super::{Blob, Method, Vm};
use crate::memory::{Address, Memory, Reader, Span, partition_point};

/// A blob that is an `nmethod`.
#[derive(Clone, Copy)]
pub(crate) struct Nmethod<'a, M> {
    vm: &'a Vm,
    memory: &'a M,
    pub blob: Blob,
}

/// HotSpot's record of the methods and the bytecode of the instructions that end at `pc`, back to the one before it.
#[derive(Clone, Copy)]
pub(crate) struct PcDesc {
    pub pc: Address,
    /// Where its innermost scope is in the debug information; 0 if it has none.
    pub scope: u32,
}

impl Vm {
    /// For a compiled method, where its class name, name, signature and source file name are.
    pub fn names_of(&self, memory: &impl Memory, blob: Blob) -> Option<[Span; 4]> {
        Method::at(self, memory, Nmethod::of(self, memory, blob)?.method()?)?.names()
    }
}

impl<'a, M: Memory> Nmethod<'a, M> {
    pub fn of(vm: &'a Vm, memory: &'a M, blob: Blob) -> Option<Self> {
        blob.is_nmethod(memory).then_some(Nmethod { vm, memory, blob })
    }

    fn field(&self, offset: u64) -> Address {
        self.blob.address.plus(offset)
    }

    /// The `Method*` that was compiled.
    pub fn method(&self) -> Option<Address> {
        self.memory.structure(self.field(self.vm.nmethods.method))
    }

    /// Whether it wraps a native method, and so has no debug information.
    pub fn is_wrapper(&self) -> bool {
        self.blob.is_named(self.memory, b"native")
    }

    /// HotSpot's compilation level: 1 to 3 for C1, 4 for C2.
    pub fn tier(&self) -> Option<u8> {
        self.memory.u8(self.field(self.vm.nmethods.tier))
    }

    /// The end of the prologue.
    pub fn frame_complete(&self) -> Option<Address> {
        // The field is 16 bits wide in JDK 25, and no prologue is longer than that.
        let offset = self.memory.u16(self.field(self.vm.code.layout.frame_complete))? as i16;
        Some(self.blob.code.start.offset(offset.into()))
    }

    /// Whether `pc` is after the method's body, among its call stubs and its handlers.
    pub fn is_in_stubs(&self, pc: Address) -> bool {
        !self.is_wrapper()
            && self.vm.nmethods.stubs.of(self.memory, self.blob.address).is_some_and(|stubs| pc >= stubs)
    }

    /// Where a frame keeps its real return address once that has been pointed at the deoptimisation handler.
    pub fn original_pc_slot(&self, sp: Address) -> Option<Address> {
        Some(sp.offset(self.memory.int(self.field(self.vm.nmethods.original_pc))?))
    }

    /// The table of `PcDesc`s and its length. It is sorted, and begins and ends with sentinels.
    fn table(&self) -> Option<(Address, u64)> {
        let layout = &self.vm.nmethods;
        let start = layout.pcs_start.of(self.memory, self.blob.address)?;
        let count =
            layout.pcs_end.of(self.memory, self.blob.address)?.since(start).checked_div(layout.pc_size)?;
        (count < 1 << 24).then_some((start, count))
    }

    fn row(&self, table: Address, index: u64) -> Option<PcDesc> {
        let layout = &self.vm.nmethods;
        let row = table.element(index, layout.pc_size);
        Some(PcDesc {
            pc: self.blob.code.start.offset(self.memory.int(row.plus(layout.pc_offset))?),
            scope: self.memory.u32(row.plus(layout.pc_scope))?,
        })
    }

    /// The first `PcDesc` at or after `pc` that has a scope.
    pub fn pc_desc_from(&self, pc: Address) -> Option<PcDesc> {
        let (table, count) = self.table()?;
        let index = partition_point(count, |index| Some(self.row(table, index)?.pc < pc))?;
        self.row(table, Some(index).filter(|&index| index < count)?).filter(|pc_desc| pc_desc.scope != 0)
    }

    /// The first `PcDesc` at or after `pc`, with the bytes of code that it covers.
    pub fn range_at(&self, pc: Address) -> Option<(PcDesc, u64)> {
        let (table, count) = self.table()?;
        let index = partition_point(count, |index| Some(self.row(table, index)?.pc < pc))?;
        let pc_desc = self.row(table, Some(index).filter(|&index| index < count)?)?;
        Some((pc_desc, pc_desc.pc.since(self.row(table, index.checked_sub(1)?)?.pc)))
    }

    /// The `PcDesc`s with a scope, from the first at or after `pc` on.
    pub fn pc_descs_from(&self, pc: Address) -> impl Iterator<Item = PcDesc> {
        let rest = self.table().and_then(|(table, count)| {
            let first = partition_point(count, |index| Some(self.row(table, index)?.pc < pc))?;
            Some((first..count).map_while(move |index| self.row(table, index)))
        });
        rest.into_iter().flatten().filter(|pc_desc| pc_desc.scope != 0)
    }

    /// The set of its oop maps, if it has any.
    pub(super) fn oop_maps(&self) -> Option<(Address, u32)> {
        let layout = &self.vm.nmethods;
        let maps = self.memory.structure(self.field(layout.oop_maps))?;
        Some((maps, self.memory.u32(maps.plus(layout.oop_map_count))?))
    }

    /// Whether it was compiled with `PcDesc`s of more than its safepoints, each of which has one oop map.
    pub fn is_exact(&self) -> Option<bool> {
        if self.is_wrapper() {
            return Some(true);
        }
        let safepoints = self.oop_maps().map_or(0, |(_, count)| count);
        let (table, count) = self.table()?;
        let after_safepoints = u64::from(safepoints).wrapping_add(1);
        Some(after_safepoints < count && self.row(table, after_safepoints)?.scope != 0)
    }

    /// The scope at this place in the debug information: its `Method*`, its bytecode index, and the place
    /// of the scope that it is inlined into, or 0.
    pub fn scope(&self, place: u32) -> Option<(Address, u16, u32)> {
        let (layout, release) = (&self.vm.nmethods, self.vm.release);
        let scopes = layout.scopes.of(self.memory, self.blob.address)?;
        let mut reader = Reader::new(self.memory, scopes.plus(place.into()));
        let outer = reader.unsigned5(release)?;
        let index = reader.unsigned5(release)?.checked_sub(1)?;
        // Indices are stored from -1, which stands for the method's entry.
        let bci = reader.unsigned5(release)?.saturating_sub(1) as u16;
        let method =
            self.memory.structure(layout.metadata.of(self.memory, self.blob.address)?.words(index.into()))?;
        Some((method, bci, outer))
    }
}
