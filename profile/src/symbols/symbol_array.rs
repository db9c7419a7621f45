//! Finds an ELF object's arrays of symbols, by its sections or by its dynamic segment.

use object::elf::{self, Dyn64, Sym64};
use object::{LittleEndian as LE, U32};

use super::elf::{Elf, Image, Section};

const SYMBOL_SIZE: u64 = size_of::<Sym64<LE>>() as u64;

/// Where in an image an array of symbols and its names are.
#[derive(Clone, Copy)]
pub(super) struct SymbolArray {
    pub(super) offset: u64,
    pub(super) count: u64,
    pub(super) names: u64,
}

impl SymbolArray {
    pub(super) fn of_section(elf: &Elf, section: &Section) -> Option<SymbolArray> {
        let names = elf.sections.get(section.sh_link.get(LE) as usize)?.sh_offset.get(LE);
        Some(SymbolArray {
            offset: section.sh_offset.get(LE),
            count: section.sh_size.get(LE) / SYMBOL_SIZE,
            names,
        })
    }

    /// Every symbol, unless the object was stripped.
    pub(super) fn full(elf: &Elf) -> Option<SymbolArray> {
        SymbolArray::of_section(elf, elf.section_of_type(elf::SHT_SYMTAB)?)
    }

    /// The symbols that other objects can use.
    pub(super) fn exported(elf: &Elf) -> Option<SymbolArray> {
        match elf.section_of_type(elf::SHT_DYNSYM) {
            Some(section) => SymbolArray::of_section(elf, section),
            None => exported_symbols(elf),
        }
    }

    pub(super) fn read(&self, image: &Image, first: u64, count: u64) -> Option<Vec<Sym64<LE>>> {
        image.array(self.offset.checked_add(first * SYMBOL_SIZE)?, count.min(self.count.checked_sub(first)?))
    }
}

/// The symbols that the dynamic segment points to, as the loader finds them.
///
/// JNI libraries are commonly unpacked from a jar, loaded and deleted, and memory holds no section headers.
fn exported_symbols(elf: &Elf) -> Option<SymbolArray> {
    let segment = elf.segments.iter().find(|segment| segment.p_type.get(LE) == elf::PT_DYNAMIC)?;
    let count = segment.p_filesz.get(LE) / size_of::<Dyn64<LE>>() as u64;
    let entries: Vec<Dyn64<LE>> = elf.image.array(elf.offset_of(segment.p_vaddr.get(LE))?, count)?;
    let offset_of = |tag| {
        let address = entries.iter().find(|entry| entry.d_tag.get(LE) == tag)?.d_val.get(LE);
        match elf.image {
            // glibc relocates these entries in place, and musl does not.
            Image::Mapped(_, start) if address >= start => Some(address - start),
            _ => elf.offset_of(address),
        }
    };
    let count = match offset_of(elf::DT_HASH) {
        Some(table) => word(&elf.image, table, 1)?,
        None => count_gnu_hashed(&elf.image, offset_of(elf::DT_GNU_HASH)?)?,
    };
    Some(SymbolArray { offset: offset_of(elf::DT_SYMTAB)?, count, names: offset_of(elf::DT_STRTAB)? })
}

fn word(image: &Image, table: u64, index: u64) -> Option<u64> {
    let words = image.array::<U32<LE>>(table.checked_add(index * 4)?, 1)?;
    Some(words.first()?.get(LE).into())
}

/// A GNU hash table gives no count: the last symbol ends the chain that starts last.
fn count_gnu_hashed(image: &Image, table: u64) -> Option<u64> {
    const MAX_CHAIN_LENGTH: u64 = 1024;
    let (bucket_count, first_hashed) = (word(image, table, 0)?, word(image, table, 1)?);
    let buckets = table.checked_add(16 + 8 * word(image, table, 2)?)?;
    let last_start =
        image.array::<U32<LE>>(buckets, bucket_count)?.iter().map(|start| start.get(LE)).max()?;
    let last_start = u64::from(last_start).checked_sub(first_hashed)?;
    let ends_chain = |&link: &u64| word(image, buckets, bucket_count + link).is_none_or(|hash| hash & 1 == 1);
    (last_start..last_start + MAX_CHAIN_LENGTH).find(ends_chain).map(|last| first_hashed + last + 1)
}
