//! Reads a loaded object's dynamic section: what it imports, and what it defines.
//!
//! The object may be unloaded at any time, so every read may fail.

use std::ffi::CString;
use std::ops::Range;

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory};

use crate::arch::{self, SlotKind};
use crate::{copies, libraries};

const DT_PLTRELSZ: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_VERSYM: u64 = 0x6fff_fff0;
const DT_RELACOUNT: u64 = 0x6fff_fff9;
const DT_VERDEF: u64 = 0x6fff_fffc;
const DT_VERNEED: u64 = 0x6fff_fffe;
const STT_GNU_IFUNC: u8 = 10;
const STB_WEAK: u8 = 2;
/// The size of an `Elf64_Rela`, and of an `Elf64_Sym`.
const ENTRY_BYTES: u64 = 24;
/// No chain of hashes or of versions is longer, unless other memory has taken the object's place.
const LONGEST_CHAIN: usize = 1 << 12;
const LONGEST_VERSION: usize = 128;

/// The program, or a library.
#[derive(Clone)]
pub struct Object {
    pub(super) memory: SafeMemory,
    /// The loader's name for it, which is empty for the program.
    pub(super) name: CString,
    pub(super) bias: u64,
    pub(super) code: Vec<Range<u64>>,
    data: Vec<Range<u64>>,
    /// The data that the loader makes read-only after it has relocated it.
    pub(super) relro: Range<u64>,
    tables: Tables,
}

/// Where its tables are.
#[derive(Clone, PartialEq)]
struct Tables {
    symbols: Address,
    names: Address,
    gnu_hash: Option<Address>,
    hash: Option<Address>,
    versions: Option<Address>,
    defined_versions: Option<Address>,
    needed_versions: Option<Address>,
    /// Those that can name a symbol.
    relocations: [Range<u64>; 2],
}

/// A word that the loader fills with a symbol's address.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Relocation {
    entry: Address,
    pub slot: Address,
    pub kind: SlotKind,
    pub symbol: u32,
}

/// An entry of the symbol table that has an address.
pub(super) struct Symbol {
    pub index: u32,
    pub address: u64,
    /// If not, this is the program's PLT entry, which stands for the function wherever its address is taken.
    pub is_defined: bool,
    /// Whether the address is that of code which chooses the function.
    pub is_indirect: bool,
}

impl PartialEq for Object {
    fn eq(&self, other: &Object) -> bool {
        (self.bias, &self.name, &self.code, &self.tables)
            == (other.bias, &other.name, &other.code, &other.tables)
    }
}

impl Object {
    /// Every object of the default namespace, in the order of loading.
    pub(super) fn all(memory: SafeMemory) -> Vec<Object> {
        libraries::describe_each(|bias, name, headers| Object::new(memory, bias, name, headers))
    }

    fn new(memory: SafeMemory, bias: u64, name: &[u8], headers: &[libc::Elf64_Phdr]) -> Option<Object> {
        let spans = |wanted: u32, flags: u32| {
            let found = headers.iter().filter(move |it| it.p_type == wanted && it.p_flags & flags == flags);
            found.map(move |it| {
                bias.wrapping_add(it.p_vaddr)..bias.wrapping_add(it.p_vaddr).wrapping_add(it.p_memsz)
            })
        };
        let entries = spans(libc::PT_DYNAMIC, 0).next()?.step_by(2 * size_of::<u64>()).map(Address);
        let entries: Vec<(u64, u64)> =
            entries.map(|at| memory.u64(at).zip(memory.u64(at.words(1)))).collect::<Option<_>>()?;
        let value = |wanted: u64| {
            entries
                .iter()
                .take_while(|entry| entry.0 != 0)
                .find(|entry| entry.0 == wanted)
                .map(|entry| entry.1)
        };
        // glibc adds the bias to some of these in place, and musl to none.
        let address = |tag| value(tag).map(|at| Address(if at < bias { at.wrapping_add(bias) } else { at }));
        let relocations = |table, size, skipped: u64| match address(table).zip(value(size)) {
            Some((table, size)) => table.element(skipped, ENTRY_BYTES).0..table.plus(size).0,
            None => 0..0,
        };
        let tables = Tables {
            symbols: address(DT_SYMTAB)?,
            names: address(DT_STRTAB)?,
            gnu_hash: address(DT_GNU_HASH),
            hash: address(DT_HASH),
            versions: address(DT_VERSYM),
            defined_versions: address(DT_VERDEF),
            needed_versions: address(DT_VERNEED),
            relocations: [
                relocations(DT_JMPREL, DT_PLTRELSZ, 0),
                relocations(DT_RELA, DT_RELASZ, value(DT_RELACOUNT).unwrap_or(0)),
            ],
        };
        Some(Object {
            memory,
            name: CString::new(name).ok()?,
            bias,
            code: spans(libc::PT_LOAD, libc::PF_X).collect(),
            data: spans(libc::PT_LOAD, libc::PF_W).collect(),
            relro: spans(libc::PT_GNU_RELRO, 0).next().unwrap_or(0..0),
            tables,
        })
    }

    /// The last part of its path; empty for the program.
    pub fn file_name(&self) -> &[u8] {
        self.name.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// Whether it exports a symbol.
    pub fn defines(&self, symbol: &str) -> bool {
        self.symbols_named(symbol).iter().any(|symbol| symbol.is_defined)
    }

    /// The address of a plain function that it exports.
    pub fn address_of(&self, symbol: &str) -> Option<u64> {
        self.symbols_named(symbol).iter().find(|it| it.is_defined && !it.is_indirect).map(|it| it.address)
    }

    /// From its first executable byte to its last.
    pub fn code_span(&self) -> Range<u64> {
        self.code.iter().cloned().reduce(|all, next| all.start..next.end).unwrap_or(0..0)
    }

    /// Whether it is glibc's `libc.so.6`, or musl.
    pub fn is_libc(&self) -> bool {
        self.defines("gnu_get_libc_version") || self.is_musl()
    }

    /// Whether it is musl, which is both the C library and the loader.
    pub fn is_musl(&self) -> bool {
        self.defines("__libc_start_main") && self.defines("_dl_debug_addr")
    }

    /// Whether it is the C library, or one of those that glibc before 2.34 has beside it for threads and for loading.
    pub fn is_part_of_libc(&self) -> bool {
        self.is_libc() || matches!(self.file_name(), b"libpthread.so.0" | b"libdl.so.2")
    }

    /// Whether it is HotSpot.
    pub fn is_libjvm(&self) -> bool {
        self.defines("gHotSpotVMStructs")
    }

    /// Whether it is a copy of the agent or glibc's loader, whose imports are never changed.
    pub(super) fn is_exempt(&self) -> bool {
        self.defines(&copies::EXPORT.to_string_lossy()) || self.defines("_rtld_global")
    }

    pub(super) fn has_code_at(&self, address: u64) -> bool {
        self.code.iter().any(|code| code.contains(&address))
    }

    /// Its relocations that put a symbol's very address into an aligned word of data.
    pub(super) fn relocations(&self) -> Option<Vec<Relocation>> {
        let entries =
            self.tables.relocations.iter().flat_map(|table| table.clone().step_by(ENTRY_BYTES as usize));
        let mut all = Vec::new();
        for entry in entries {
            all.extend(self.relocation_at(Address(entry))?);
        }
        Some(all)
    }

    fn relocation_at(&self, entry: Address) -> Option<Option<Relocation>> {
        let word = |index| self.memory.u64(entry.words(index));
        let (slot, info, addend) = (Address(self.bias).plus(word(0)?), word(1)?, word(2)?);
        let is_word = slot.0 % 8 == 0 && self.data.iter().any(|data| data.contains(&slot.0));
        let kind = arch::slot_kind(info as u32).filter(|_| is_word && addend == 0);
        Some(kind.map(|kind| Relocation { entry, slot, kind, symbol: (info >> 32) as u32 }))
    }

    /// Whether what is loaded here now has this relocation, for this name. It does not allocate.
    pub(super) fn still_has(&self, relocation: Relocation, name: &str) -> bool {
        self.relocation_at(relocation.entry) == Some(Some(relocation))
            && self.is_named(relocation.symbol, name)
    }

    fn symbol_entry(&self, index: u32) -> Address {
        self.tables.symbols.element(index.into(), ENTRY_BYTES)
    }

    /// As much of a symbol's name as fits.
    pub(super) fn symbol_name<'a>(&self, index: u32, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let name = self.tables.names.plus(self.memory.u32(self.symbol_entry(index))?.into());
        self.memory.u8(name)?;
        Some(self.memory.c_string(name, buffer))
    }

    fn is_named(&self, index: u32, name: &str) -> bool {
        let text =
            self.memory.u32(self.symbol_entry(index)).map(|offset| self.tables.names.plus(offset.into()));
        text.is_some_and(|text| {
            (0..).zip(name.bytes().chain([0])).all(|(at, byte)| self.memory.u8(text.plus(at)) == Some(byte))
        })
    }

    /// Whether the loader leaves the symbol's slots null if nothing defines it.
    pub(super) fn is_weak(&self, index: u32) -> bool {
        self.memory.u8(self.symbol_entry(index).plus(4)).is_some_and(|info| info >> 4 == STB_WEAK)
    }

    /// The symbols of this name that have an address: one for each version.
    pub(super) fn symbols_named(&self, name: &str) -> Vec<Symbol> {
        let read = |index: u32| {
            let entry = self.symbol_entry(index);
            let value = self.memory.u64(entry.plus(8)).filter(|&value| value != 0)?;
            Some(Symbol {
                index,
                address: self.bias.wrapping_add(value),
                is_defined: self.memory.u16(entry.plus(6))? != 0,
                is_indirect: self.memory.u8(entry.plus(4))? & 0xf == STT_GNU_IFUNC,
            })
        };
        let chain = match (self.tables.gnu_hash, self.tables.hash) {
            (Some(table), _) => self.gnu_chain(table, name),
            (None, table) => table.and_then(|table| self.sysv_chain(table, name)),
        };
        chain.into_iter().flatten().filter(|&index| self.is_named(index, name)).filter_map(read).collect()
    }

    fn gnu_chain(&self, table: Address, name: &str) -> Option<Vec<u32>> {
        let word = |table: Address, index: u32| self.memory.u32(table.element(index.into(), 4));
        let hash = name.bytes().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        let (count, first_hashed) = (word(table, 0)?, word(table, 1)?);
        let buckets = table.plus(16).element(word(table, 2)?.into(), 8);
        let hashes = buckets.element(count.into(), 4);
        let first = word(buckets, hash.checked_rem(count)?).filter(|&first| first >= first_hashed.max(1));
        let next = |&index: &u32| {
            index
                .checked_add(1)
                .filter(|_| word(hashes, index - first_hashed).is_some_and(|hash| hash & 1 == 0))
        };
        Some(std::iter::successors(first, next).take(LONGEST_CHAIN).collect())
    }

    fn sysv_chain(&self, table: Address, name: &str) -> Option<Vec<u32>> {
        let word = |index: u64| self.memory.u32(table.element(index, 4)).filter(|&word| word != 0);
        let hash = name.bytes().fold(0u32, |hash, byte| {
            let hash = (hash << 4).wrapping_add(byte.into());
            (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
        });
        let count = u64::from(word(0)?);
        let next = |&index: &u32| word(2 + count + u64::from(index));
        Some(std::iter::successors(word(2 + u64::from(hash) % count), next).take(LONGEST_CHAIN).collect())
    }

    /// The version that a symbol has or asks for, if any.
    pub(super) fn version_of(&self, symbol: u32) -> Option<CString> {
        let memory = self.memory;
        let number = memory.u16(self.tables.versions?.element(symbol.into(), 2))? & 0x7fff;
        // 0 and 1 stand for no version.
        number.checked_sub(2)?;
        let linked = move |from: Address, field: u64| {
            memory.u32(from.plus(field)).filter(|&offset| offset != 0).map(|offset| from.plus(offset.into()))
        };
        let list = move |first: Option<Address>, next: u64| {
            std::iter::successors(first, move |&entry| linked(entry, next)).take(LONGEST_CHAIN)
        };
        // The offsets are those of `Elf64_Verdef`, `Elf64_Verneed` and `Elf64_Vernaux`.
        let defined =
            list(self.tables.defined_versions, 16).find(|it| memory.u16(it.plus(4)) == Some(number));
        let mut needed = list(self.tables.needed_versions, 12).flat_map(|file| list(linked(file, 8), 12));
        let name = match defined {
            Some(defined) => linked(defined, 12)?,
            None => needed.find(|it| memory.u16(it.plus(6)).is_some_and(|it| it & 0x7fff == number))?.plus(8),
        };
        let name = self.tables.names.plus(memory.u32(name)?.into());
        CString::new(memory.c_string(name, &mut [0; LONGEST_VERSION])).ok()
    }

    /// Runs `work`, which must not allocate, if the object is still loaded. It stays so meanwhile.
    pub(super) fn while_loaded<T>(&self, work: impl FnMut() -> T) -> Option<T> {
        libraries::while_loaded(self.bias, &self.name, work)
    }
}
