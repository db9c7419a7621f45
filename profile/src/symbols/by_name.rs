//! Finds a library's functions and variables by their mangled names, whether it exports them or not.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf;

use super::TargetFiles;
use super::elf::Elf;
use super::library::Library;
use super::symbol_array::SymbolArray;
use super::table::{MAX_SYMBOLS, SYMBOLS_PER_READ};
use crate::wire::LibraryRecord;

/// Names are read in pieces of this many bytes, since libjvm has megabytes of them.
const NAME_BYTES_PER_READ: usize = 64 << 10;
/// A longer name is cut.
const LONGEST_NAME: usize = 256;

/// Calls `visit` with the name and the virtual addresses of each symbol that a library or its debug file defines.
///
/// It visits nothing if the library has been stripped, or its file is not the one that was loaded.
pub fn each_symbol(record: LibraryRecord, files: &TargetFiles, visit: impl FnMut(&[u8], Range<u64>)) {
    each_defined(record, files, true, visit);
}

/// The same without the functions, which are most of the symbols.
pub fn each_variable(record: LibraryRecord, files: &TargetFiles, visit: impl FnMut(&[u8], Range<u64>)) {
    each_defined(record, files, false, visit);
}

fn each_defined(
    record: LibraryRecord,
    files: &TargetFiles,
    with_functions: bool,
    visit: impl FnMut(&[u8], Range<u64>),
) {
    let Some((elf, array)) = Library::full_symbols(record, files) else { return };
    each_in(&elf, array, (with_functions, true), visit);
}

/// The same for one array. `kinds` says whether functions are wanted, and whether variables are.
pub(super) fn each_in(
    elf: &Elf,
    array: SymbolArray,
    kinds: (bool, bool),
    mut visit: impl FnMut(&[u8], Range<u64>),
) {
    let (mut piece, mut start, mut length) = (vec![0; NAME_BYTES_PER_READ], 0, 0);
    for [name, address, size] in defined(elf, array, kinds).into_iter().map(|symbol| symbol.map(u64::from)) {
        let is_last_piece = (1..piece.len()).contains(&length);
        if name + LONGEST_NAME as u64 > start + length as u64 && !is_last_piece {
            start = name;
            length = elf.image.read_at(&mut piece, array.names.saturating_add(name)).unwrap_or(0);
        }
        let rest = piece[..length].get((name - start) as usize..).unwrap_or_default();
        let rest = &rest[..rest.len().min(LONGEST_NAME)];
        visit(&rest[..memchr::memchr(0, rest).unwrap_or(rest.len())], address..address + size);
    }
}

/// Each function's and variable's offset into the names, its address and its size, in the order of the names.
fn defined(elf: &Elf, array: SymbolArray, (functions, variables): (bool, bool)) -> Vec<[u32; 3]> {
    let pieces = (0..array.count.min(MAX_SYMBOLS)).step_by(SYMBOLS_PER_READ as usize);
    let symbols = pieces.map_while(|first| array.read(&elf.image, first, SYMBOLS_PER_READ)).flatten();
    let mut defined: Vec<[u32; 3]> = symbols
        .filter(|it| {
            variables && it.st_type() == elf::STT_OBJECT || functions && it.st_type() == elf::STT_FUNC
        })
        .filter(|it| it.st_shndx.get(LE) != elf::SHN_UNDEF)
        .filter_map(|it| {
            let (address, size) = (it.st_value.get(LE).try_into().ok()?, it.st_size.get(LE).try_into().ok()?);
            Some([it.st_name.get(LE), address, size])
        })
        .collect();
    defined.sort_unstable_by_key(|&[name, ..]| name);
    defined
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;

    static FIRST_BY_NAME: [u8; 24] = [1; 24];
    static SECOND_BY_NAME: [u8; 40] = [2; 40];

    #[test]
    fn private_variables_are_found_with_their_sizes_and_their_distance() {
        let path = std::env::current_exe().unwrap().into_os_string().into_vec();
        let mut found = [0..0, 0..0];
        each_symbol(LibraryRecord { path, ..LibraryRecord::default() }, &TargetFiles::own(), |name, span| {
            for (wanted, found) in ["FIRST_BY_NAME", "SECOND_BY_NAME"].iter().zip(&mut found) {
                if memchr::memmem::find(name, wanted.as_bytes()).is_some() {
                    *found = span.clone();
                }
            }
        });
        let [first, second] = std::hint::black_box([FIRST_BY_NAME.as_ptr(), SECOND_BY_NAME.as_ptr()]);
        assert_eq!(found.clone().map(|span| span.end - span.start), [24, 40]);
        assert_eq!(found[1].start.wrapping_sub(found[0].start), (second as u64).wrapping_sub(first as u64));
    }
}
