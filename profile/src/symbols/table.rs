//! An ELF object's functions, sorted by address. Their names stay in the file until one is asked for.

use object::LittleEndian as LE;
use object::elf::{self, Sym64};

use super::elf::{Elf, Image};
use super::symbol_array::SymbolArray;

/// The largest programs have about a million symbols.
pub(super) const MAX_SYMBOLS: u64 = 4 << 20;
pub(super) const SYMBOLS_PER_READ: u64 = 2048;
/// How far back a function that encloses others is looked for.
const MAX_NESTED: usize = 16;

/// A function. No object has 4 GB of code, so 32 bits hold its address.
#[derive(Clone, Copy)]
pub(super) struct Symbol {
    pub(super) start: u32,
    pub(super) size: u32,
    /// An offset into the array's names.
    pub(super) name: u32,
}

/// Functions by address.
#[derive(Default)]
pub(super) struct SymbolTable {
    symbols: Vec<Symbol>,
    names: u64,
}

impl SymbolTable {
    pub(super) fn new(mut symbols: Vec<Symbol>, names: u64) -> SymbolTable {
        symbols.sort_unstable_by_key(|symbol| (symbol.start, symbol.name));
        symbols.shrink_to_fit();
        SymbolTable { symbols, names }
    }

    /// Reads the functions of an array, a piece at a time.
    pub(super) fn read(elf: &Elf, array: SymbolArray) -> SymbolTable {
        let pieces = (0..array.count.min(MAX_SYMBOLS)).step_by(SYMBOLS_PER_READ as usize);
        let symbols = pieces.map_while(|first| array.read(&elf.image, first, SYMBOLS_PER_READ)).flatten();
        SymbolTable::new(symbols.filter_map(|symbol| function(elf, &symbol)).collect(), array.names)
    }

    /// The start of the innermost function that covers an address.
    ///
    /// A symbol without a size covers only its first byte: in a stripped library, the code that
    /// follows a symbol is usually another function's.
    pub(super) fn start_of(&self, address: u64) -> Option<u32> {
        let address = u32::try_from(address).ok()?;
        let before = self.symbols.get(..self.symbols.partition_point(|symbol| symbol.start <= address))?;
        let mut nearest = before.iter().rev().take(MAX_NESTED);
        nearest.find(|symbol| address - symbol.start < symbol.size.max(1)).map(|symbol| symbol.start)
    }

    /// The best known of the names of the function that starts here: `malloc`, not `__GI___libc_malloc`.
    pub(super) fn name(&self, start: u32, image: &Image) -> Option<String> {
        let rest = self.symbols.get(self.symbols.partition_point(|symbol| symbol.start < start)..)?;
        let aliases = rest.iter().take_while(|symbol| symbol.start == start).take(MAX_NESTED);
        let names = aliases.filter_map(|symbol| image.string(self.names.checked_add(symbol.name.into())?));
        let underscores = |name: &[u8]| name.iter().take_while(|&&byte| byte == b'_').count();
        // A version after a single `@` marks a name that is kept only for old programs, such as `cfree`.
        let is_obsolete = |name: &[u8]| name.iter().filter(|&&byte| byte == b'@').count() == 1;
        let best = names
            .filter(|name| !name.is_empty())
            .min_by_key(|name| (underscores(name), is_obsolete(name), name.len()))?;
        Some(String::from_utf8_lossy(&best).into_owned())
    }
}

fn function(elf: &Elf, symbol: &Sym64<LE>) -> Option<Symbol> {
    let (section, size) = (symbol.st_shndx.get(LE), symbol.st_size.get(LE));
    let is_code = match symbol.st_type() {
        elf::STT_FUNC | elf::STT_GNU_IFUNC => section != elf::SHN_UNDEF,
        // Assembly code often declares a size and no type.
        elf::STT_NOTYPE if size > 0 => {
            elf.sections.get(usize::from(section.0))?.sh_flags.get(LE).contains(elf::SHF_EXECINSTR)
        }
        _ => false,
    };
    let start = u32::try_from(symbol.st_value.get(LE)).ok()?;
    is_code.then_some(Symbol { start, size: u32::try_from(size).ok()?, name: symbol.st_name.get(LE) })
}
