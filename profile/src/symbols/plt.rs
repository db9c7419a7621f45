//! Names the stubs through which an object calls other objects' functions.

use object::LittleEndian as LE;
use object::elf::{self, Rela64};
use rustc_hash::FxHashMap;

use super::elf::Elf;
use super::symbol_array::SymbolArray;
use super::table::{Symbol, SymbolTable};
use crate::arch;

const MAX_STUBS: usize = 1 << 16;

/// The stubs of an object, each under the name of the function that it jumps to.
pub(super) fn stubs(elf: &Elf) -> Option<SymbolTable> {
    let plt = arch::plt_of(elf.machine)?;
    let mut slots = FxHashMap::default();
    for section in plt.sections.iter().filter_map(|name| elf.section_named(name)) {
        let size = (plt.stub_size)(section.sh_entsize.get(LE));
        let code: Vec<u8> = elf.contents(section).unwrap_or_default();
        for (index, stub) in code.chunks_exact(size).take(MAX_STUBS).enumerate() {
            let start = section.sh_addr.get(LE).wrapping_add((index * size) as u64);
            slots.extend((plt.slot_of)(stub, start).map(|slot| (slot, (start, size as u32))));
        }
    }
    let imports = SymbolArray::exported(elf)?;
    let mut stubs = Vec::new();
    // The relocations of `.plt` are in the last such section, and those of `.plt.got` in the one before.
    for section in
        elf.sections.iter().rev().filter(|section| section.sh_type.get(LE) == elf::SHT_RELA).take(2)
    {
        const PER_READ: u64 = 2048;
        const MAX_READS: usize = 1024;
        let (offset, size) = (section.sh_offset.get(LE), size_of::<Rela64<LE>>() as u64);
        let count = section.sh_size.get(LE) / size;
        let pieces = (0..count).step_by(PER_READ as usize).take(MAX_READS).map_while(|first| {
            elf.image.array::<Rela64<LE>>(offset.checked_add(first * size)?, PER_READ.min(count - first))
        });
        stubs.extend(pieces.flatten().filter_map(|relocation| {
            let import = Some(relocation.r_sym(LE, false)).filter(|&import| import != 0)?;
            let (start, size) = slots.remove(&relocation.r_offset.get(LE))?;
            let name = imports.read(&elf.image, import.into(), 1)?.first()?.st_name.get(LE);
            Some(Symbol { start: u32::try_from(start).ok()?, size, name })
        }));
    }
    Some(SymbolTable::new(stubs, imports.names))
}
