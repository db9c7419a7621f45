//! The code cache: from an address to the blob of generated code that holds it.

use super::layout::BlobLayout;
use super::tables::{LayoutError, Tables};
use crate::memory::{Address, Memory, Span};

/// The segment map's mark for a segment that is in no block.
const FREE_SEGMENT: u8 = 0xff;
/// Each hop in the segment map goes back up to 254 segments, but merged blocks leave short hops behind.
const MAX_HOPS: u32 = 20_000;

/// One piece of generated code: a compiled method, or one or more stubs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blob {
    /// The `CodeBlob`.
    pub(crate) address: Address,
    /// Its instructions.
    pub code: Span,
    /// Its name, a C string.
    pub name: Address,
    /// The bytes of its frame, with the return address; 0 if it has no one size.
    pub(crate) frame_size: u32,
}

impl Blob {
    /// Whether it is a Java method's compiled code, or the wrapper of a native method.
    pub fn is_nmethod(&self, memory: &impl Memory) -> bool {
        self.is_named(memory, b"nmethod\0") || self.is_named(memory, b"native nmethod\0")
    }

    pub(crate) fn is_named(&self, memory: &impl Memory, prefix: &[u8]) -> bool {
        memory.holds(self.name, prefix)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Heap {
    reserved: Span,
    /// Where the end of the committed part is kept.
    committed_end: Address,
    segment_map: Address,
    segment_shift: u32,
}

/// Every code heap.
#[derive(Clone, Debug)]
pub(crate) struct CodeCache {
    pub bounds: Span,
    heaps: [Heap; 4],
    pub(super) layout: BlobLayout,
}

impl CodeCache {
    pub(super) fn read(tables: &Tables<impl Memory>) -> Result<CodeCache, LayoutError> {
        const IMPLAUSIBLE: LayoutError = LayoutError::Implausible("code cache");
        let memory = tables.memory;
        let (pointers, count) = match tables.address("CodeCache", "_heap") {
            Ok(only) => (only, 1),
            Err(_) => {
                let array = tables.pointer("CodeCache", "_heaps")?;
                let length = tables
                    .offset("GrowableArrayBase", "_len")
                    .or_else(|_| tables.offset("GenericGrowableArray", "_len"))?;
                let data = memory.address(array.plus(tables.offset("GrowableArray<int>", "_data")?));
                data.zip(memory.int(array.plus(length))).ok_or(IMPLAUSIBLE)?
            }
        };
        let (space, map) = (tables.offset("CodeHeap", "_memory")?, tables.offset("CodeHeap", "_segmap")?);
        let shift = tables.offset("CodeHeap", "_log2_segment_size")?;
        let (low, high) = (tables.offset("VirtualSpace", "_low")?, tables.offset("VirtualSpace", "_high")?);
        let limit = tables.offset("VirtualSpace", "_high_boundary")?;
        let read_heap = |index| {
            let heap = memory.structure(pointers.words(index))?;
            let space = heap.plus(space);
            Some(Heap {
                reserved: Span {
                    start: memory.structure(space.plus(low))?,
                    end: memory.structure(space.plus(limit))?,
                },
                committed_end: space.plus(high),
                segment_map: memory.structure(heap.plus(map).plus(low))?,
                segment_shift: memory.u32(heap.plus(shift)).filter(|shift| (4..16).contains(shift))?,
            })
        };
        let mut heaps = [Heap::default(); 4];
        let mut bounds = Span { start: Address(u64::MAX), end: Address::NULL };
        for index in 0..count.max(1) {
            let heap = read_heap(index).ok_or(IMPLAUSIBLE)?;
            *heaps.get_mut(index as usize).ok_or(IMPLAUSIBLE)? = heap;
            bounds =
                Span { start: bounds.start.min(heap.reserved.start), end: bounds.end.max(heap.reserved.end) };
        }
        Ok(CodeCache { bounds, heaps, layout: BlobLayout::read(tables)? })
    }

    /// The blob whose instructions hold `pc`, or end at it as they do after a last call.
    pub fn find(&self, memory: &impl Memory, pc: Address) -> Option<Blob> {
        let heap = self.heaps.iter().find(|heap| heap.reserved.contains(pc))?;
        if pc >= memory.address(heap.committed_end)? {
            return None;
        }
        let mut segment = pc.since(heap.reserved.start).wrapping_shr(heap.segment_shift);
        for _ in 0..MAX_HOPS {
            match memory.u8(heap.segment_map.plus(segment))? {
                FREE_SEGMENT => return None,
                0 => {
                    let block = heap.reserved.start.plus(segment.wrapping_shl(heap.segment_shift));
                    return self
                        .blob_in(memory, block)
                        .filter(|blob| blob.code.start <= pc && pc <= blob.code.end);
                }
                hop => segment = segment.checked_sub(hop.into())?,
            }
        }
        None
    }

    /// Whether the block of the blob at this address has not been freed.
    #[inline]
    pub fn is_in_use(&self, memory: &impl Memory, blob: Address) -> bool {
        memory.u8(blob.plus(self.layout.block_used.wrapping_sub(self.layout.block_size))) == Some(1)
    }

    fn blob_in(&self, memory: &impl Memory, block: Address) -> Option<Blob> {
        let address = block.plus(self.layout.block_size);
        if !self.is_in_use(memory, address) {
            return None;
        }
        let code = Span {
            start: self.layout.code_start.of(memory, address)?,
            end: self.layout.code_end.of(memory, address)?,
        };
        let frame_words = memory.int(address.plus(self.layout.frame_size))?;
        let blob = Blob {
            address,
            code,
            name: memory.address(address.plus(self.layout.name))?,
            frame_size: u32::try_from(frame_words.saturating_mul(8)).unwrap_or(0),
        };
        (address < code.start && code.start <= code.end && code.end <= self.bounds.end).then_some(blob)
    }

    /// Every blob. No lock is taken, so those made or freed meanwhile may be missed.
    pub fn blobs<'a>(&'a self, memory: &'a impl Memory) -> impl Iterator<Item = Blob> + 'a {
        let heaps = self.heaps.iter().filter(|heap| heap.reserved.start != Address::NULL);
        heaps.flat_map(|heap| self.blocks(memory, heap)).filter_map(move |block| self.blob_in(memory, block))
    }

    /// The start of each block, free or in use, and then that of the part that has never been given out.
    fn blocks<'a>(&'a self, memory: &'a impl Memory, heap: &'a Heap) -> impl Iterator<Item = Address> + 'a {
        let end = memory.address(heap.committed_end).unwrap_or_default().min(heap.reserved.end);
        core::iter::successors(Some(heap.reserved.start), move |block| {
            let segments =
                memory.u32(block.plus(self.layout.block_length)).filter(|&segments| segments > 0)?;
            Some(block.plus(u64::from(segments).wrapping_shl(heap.segment_shift))).filter(|next| *next < end)
        })
    }

    /// See [`Vm::code_heap_has_room`](super::Vm::code_heap_has_room).
    pub fn has_room(&self, memory: &impl Memory, blob: Address, wanted: impl Fn(u64) -> u64) -> Option<bool> {
        let heap = self.heaps.iter().find(|heap| heap.reserved.contains(blob))?;
        let wanted = wanted(heap.reserved.end.since(heap.reserved.start));
        let free_bytes = |block: Address| match memory.u32(block.plus(self.layout.block_length))? {
            0 => Some(heap.reserved.end.since(block)),
            _ if self.is_in_use(memory, block.plus(self.layout.block_size)) => None,
            segments => Some(u64::from(segments).wrapping_shl(heap.segment_shift)),
        };
        let uncommitted = heap.reserved.end.since(memory.address(heap.committed_end)?);
        Some(
            uncommitted >= wanted
                || self.blocks(memory, heap).filter_map(free_bytes).any(|free| free >= wanted),
        )
    }
}
