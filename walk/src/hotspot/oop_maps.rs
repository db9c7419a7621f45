//! An nmethod's oop maps, which tell its safepoints from the other places that it describes.

use super::tables::{LayoutError, Tables};
use super::{Nmethod, PcDesc};
use crate::memory::{Address, Memory, partition_point};

/// Where a set of oop maps keeps the code offset of each. They are sorted by it.
#[derive(Clone, Copy, Debug)]
pub struct OopMaps(Layout);

#[derive(Clone, Copy, Debug)]
enum Layout {
    /// `ImmutableOopMapSet` is followed by an array of pairs.
    Pairs { first: u64, size: u64, pc_offset: u64 },
    /// JDK 8's `OopMapSet` points to an array of `OopMap*`.
    Pointers { array: u64, pc_offset: u64 },
}

impl OopMaps {
    /// Reads the layout.
    pub fn read(tables: &Tables<impl Memory>) -> Result<OopMaps, LayoutError> {
        Ok(OopMaps(match tables.size("ImmutableOopMapSet") {
            Ok(first) => Layout::Pairs {
                first,
                size: tables.size("ImmutableOopMapPair")?,
                pc_offset: tables.offset("ImmutableOopMapPair", "_pc_offset")?,
            },
            Err(_) => Layout::Pointers {
                array: tables.offset("OopMapSet", "_om_data")?,
                pc_offset: tables.offset("OopMap", "_pc_offset")?,
            },
        }))
    }

    /// Whether the place would be described even without `DebugNonSafepoints`.
    pub(crate) fn is_safepoint<M: Memory>(&self, memory: &M, nmethod: &Nmethod<M>, place: &PcDesc) -> bool {
        let Some((maps, count)) = nmethod.oop_maps() else { return false };
        let pc_of = |index: u64| -> Option<Address> {
            let field = match self.0 {
                Layout::Pairs { first, size, pc_offset } => {
                    maps.plus(first).element(index, size).plus(pc_offset)
                }
                Layout::Pointers { array, pc_offset } => {
                    memory.structure(memory.structure(maps.plus(array))?.element(index, 8))?.plus(pc_offset)
                }
            };
            Some(nmethod.blob.code.start.offset(memory.int(field)?))
        };
        let index = partition_point(count.into(), |index| Some(pc_of(index)? < place.pc));
        index.filter(|&index| index < count.into()).and_then(pc_of) == Some(place.pc)
    }
}
