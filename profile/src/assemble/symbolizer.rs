//! Names addresses in libraries and in the kernel, and decides how long symbol tables are kept.

use rustc_hash::FxHashMap;

use super::undefined;
use crate::model::{Function, FunctionId, Profile};
use crate::symbols::{Entry, KernelSymbols, Library, TargetFiles};
use crate::wire::{LibraryRecord, WireError};

/// A library that no sample was in for this many windows is forgotten: it may have been unloaded.
const WINDOWS_KEPT: u64 = 8;
/// Beyond this many libraries, files are closed after each record.
const MAX_OPEN: usize = 128;
const MAX_NAMED_IN_NOTE: usize = 3;

struct Known {
    record: LibraryRecord,
    /// Loaded when the first address in it arrives.
    library: Option<Library>,
    /// The last window that announced it.
    window: u64,
}

/// What holds for one window only.
#[derive(Default)]
pub(super) struct Numbers {
    /// The position in `known` of each of its libraries.
    libraries: Vec<usize>,
    functions: FxHashMap<(usize, Entry), FunctionId>,
}

pub(super) struct Symbolizer {
    files: TargetFiles,
    kernel: Option<KernelSymbols>,
    /// `/proc/kallsyms` as another process has opened it, until it is read.
    pub(super) kernel_list: Option<std::fs::File>,
    pub(super) windows_kept: u64,
    known: Vec<Known>,
    positions: FxHashMap<LibraryRecord, usize>,
    window: u64,
    numbers: Numbers,
    /// The libraries that were read since the last rest.
    in_use: Vec<usize>,
}

impl Symbolizer {
    pub(super) fn new(files: TargetFiles) -> Symbolizer {
        Symbolizer {
            files,
            kernel: None,
            kernel_list: None,
            windows_kept: WINDOWS_KEPT,
            known: Vec::new(),
            positions: FxHashMap::default(),
            window: 0,
            numbers: Numbers::default(),
            in_use: Vec::new(),
        }
    }

    pub(super) fn files(&self) -> &TargetFiles {
        &self.files
    }

    #[cfg(test)]
    pub(super) fn library_count(&self) -> usize {
        self.known.len().max(self.positions.len())
    }

    pub(super) fn add_library(&mut self, record: LibraryRecord) {
        let position = *self.positions.entry(record).or_insert_with_key(|record| {
            self.known.push(Known { record: record.clone(), library: None, window: 0 });
            self.known.len() - 1
        });
        self.known[position].window = self.window;
        self.numbers.libraries.push(position);
    }

    pub(super) fn in_library(
        &mut self,
        number: u32,
        address: u64,
        profile: &mut Profile,
    ) -> Result<FunctionId, WireError> {
        let position =
            *self.numbers.libraries.get(number as usize).ok_or_else(|| undefined("library", number))?;
        if !self.in_use.contains(&position) {
            if self.in_use.len() >= MAX_OPEN {
                self.rest();
            }
            self.in_use.push(position);
        }
        let Known { record, library, .. } = &mut self.known[position];
        let library = library.get_or_insert_with(|| Library::load(record.clone(), &self.files));
        let entry = library.entry_at(address, &self.files);
        let function = self.numbers.functions.entry((position, entry));
        Ok(*function.or_insert_with(|| profile.functions.intern(library.function(entry, &self.files))))
    }

    pub(super) fn in_kernel(&mut self, address: u64, profile: &mut Profile) -> FunctionId {
        let name =
            self.kernel.get_or_insert_with(|| KernelSymbols::load(self.kernel_list.take())).name_at(address);
        profile.functions.intern(Function::named(name.as_deref().unwrap_or("[kernel]")))
    }

    /// Closes the files that may not stay open until the next record.
    pub(super) fn rest(&mut self) {
        for position in self.in_use.drain(..) {
            if !self.files.may_hold_descriptors() || position >= MAX_OPEN {
                self.known[position].library.iter_mut().for_each(Library::close);
            }
        }
    }

    /// What could not be named in this window, and why.
    pub(super) fn notes(&self, own_pid: u32) -> Vec<String> {
        let mut notes = Vec::new();
        let current = self.known.iter().filter(|known| known.window == self.window);
        let missing =
            current.filter_map(|known| known.library.as_ref()).filter(|library| !library.was_found());
        let names: Vec<String> = missing.take(MAX_NAMED_IN_NOTE).map(Library::file_name).collect();
        if !names.is_empty() {
            let names = names.join(", ");
            notes.push(format!(
                "Functions in {names} have no names: the file is unreadable, deleted or replaced."
            ));
        }
        if let Some(path) = self.files.chosen_perf_map()
            && let Err(error) = self.files.open_perf_map(own_pid)
        {
            notes.push(format!("The perf map {} could not be read: {error}.", path.display()));
        }
        notes
    }

    pub(super) fn swap_numbers(&mut self, other: Numbers) -> Numbers {
        std::mem::replace(&mut self.numbers, other)
    }

    pub(super) fn end_window(&mut self) {
        self.window += 1;
        self.known.retain(|known| self.window - known.window <= self.windows_kept);
        self.positions = self.known.iter().map(|known| known.record.clone()).zip(0..).collect();
        self.numbers = Numbers::default();
    }
}
