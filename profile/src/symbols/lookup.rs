//! Finds the symbols that a user means by a name such as `malloc`, `os::malloc` or `G1CollectedHeap::humongous*`.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::by_name::each_in;
use super::demangle::without_suffixes;
use super::library::Library;
use super::{TargetFiles, demangle};
use crate::wire::LibraryRecord;

/// A pattern as wide as `a*` gives no more than this many symbols of a library.
const MAX_MATCHES: usize = 1000;

/// A symbol that has the name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// The linker's name, which tells overloads apart.
    pub mangled: String,
    /// Where it is, in the terms of the function that found it.
    pub address: u64,
}

/// The symbols of a library that a name means, each once, at their virtual addresses and with the likeliest first.
///
/// The name is the linker's or the source's, with no parameters, and a last `*` stands for any ending. A stripped library
/// has only those that it exports.
pub fn find_symbols(record: LibraryRecord, files: &TargetFiles, name: &str, variables: bool) -> Vec<Symbol> {
    matching(&Library::open(record, files), name, variables)
}

/// The same for the functions of a file, at their offsets into it. `None` if it is no ELF file that can be read.
pub fn find_in_file(path: &Path, name: &str) -> Option<Vec<Symbol>> {
    let library = open(path);
    let binary = library.binary_elf()?;
    let at_offset = |it: Symbol| Some(Symbol { address: binary.offset_of(it.address)?, ..it });
    Some(matching(&library, name, false).into_iter().filter_map(at_offset).collect())
}

/// Whether a symbol says that a function begins at this offset into a file.
pub fn begins_function(path: &Path, offset: u64) -> bool {
    let (library, mut begins) = (open(path), false);
    if let (Some(binary), Some((elf, array))) = (library.binary_elf(), library.best_symbols()) {
        each_in(elf, array, (true, false), |_, span| begins |= binary.offset_of(span.start) == Some(offset));
    }
    begins
}

fn open(path: &Path) -> Library {
    let record = LibraryRecord { path: path.as_os_str().as_bytes().to_vec(), ..LibraryRecord::default() };
    Library::open(record, &TargetFiles::own())
}

fn matching(library: &Library, name: &str, variables: bool) -> Vec<Symbol> {
    let Some((elf, array)) = library.best_symbols() else { return Vec::new() };
    // Demangling is slow, and every scheme leaves the longest word of a name as it is, but for `std`'s.
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let finder = memchr::memmem::Finder::new(words.max_by_key(|word| word.len()).unwrap_or_default());
    let mut found = Vec::new();
    each_in(elf, array, (true, variables), |symbol, span| {
        if found.len() < MAX_MATCHES
            && finder.find(symbol).is_some()
            && let Some(symbol) = str::from_utf8(symbol).ok().filter(|symbol| is_meant(name, symbol))
        {
            found.push(Symbol { mangled: symbol.to_owned(), address: span.start });
        }
    });
    // A compiler's copy has a longer name than its original, and so comes after it.
    found.sort_by(|a, b| (a.mangled.len(), &a.mangled).cmp(&(b.mangled.len(), &b.mangled)));
    let mut seen = rustc_hash::FxHashSet::default();
    found.retain(|symbol| seen.insert(symbol.address));
    found
}

fn is_meant(name: &str, symbol: &str) -> bool {
    let fits = |text: &str| name.strip_suffix('*').map_or(text == name, |start| text.starts_with(start));
    // The rare paths of a function are jumped to, and never called.
    symbol == name
        || !symbol.contains(".cold") && (fits(without_suffixes(symbol)) || fits(&demangle(symbol).name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_the_linkers_or_the_sources_and_may_end_in_a_star() {
        const SYMBOL: &str = "_ZN15G1CollectedHeap22humongous_obj_allocateEm";
        for (name, symbol, expected) in [
            ("G1CollectedHeap::humongous_obj_allocate", SYMBOL, true),
            ("G1CollectedHeap::humongous*", SYMBOL, true),
            ("_ZN15G1CollectedHeap*", SYMBOL, true),
            (SYMBOL, SYMBOL, true),
            ("G1CollectedHeap::humongous", SYMBOL, false),
            ("humongous_obj_allocate", SYMBOL, false),
            ("memcpy", "memcpy@@GLIBC_2.14", true),
            ("inflate", "inflate.isra.0", true),
            ("inflate*", "inflate.cold", false),
        ] {
            assert_eq!(is_meant(name, symbol), expected, "{name} and {symbol}");
        }
    }
}
