//! One loaded library: finds the file that it came from and its debug file, and names its addresses.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::elf::{Elf, Image};
use super::symbol_array::SymbolArray;
use super::table::SymbolTable;
use super::{TargetFiles, demangle, plt};
use crate::model::Function;
use crate::wire::LibraryRecord;

const DELETED: &[u8] = b" (deleted)";
const DEBUG_DIRECTORY: &str = "/usr/lib/debug";
const MAX_MAPS_BYTES: u64 = 64 << 20;

/// How an image is opened.
#[derive(Clone)]
enum Location {
    /// The record holds it.
    Record,
    /// A path under the target's root.
    Path(PathBuf),
    /// An entry of `/proc/PID/map_files`, which only a privileged process may open.
    MapFile(String),
    /// The target's memory.
    Memory,
}

/// An image that may be closed, and opened again if it has not changed.
struct Source {
    location: Location,
    identity: Option<(u64, u64, i64)>,
    elf: Option<Elf>,
}

impl Source {
    fn open(location: Location, record: &LibraryRecord, files: &TargetFiles) -> Option<Source> {
        let image = match &location {
            Location::Record => Image::Bytes(record.image.clone()),
            Location::Path(path) => Image::File(files.open(path).ok()?),
            Location::MapFile(range) => Image::File(files.open_in_proc(&format!("map_files/{range}")).ok()?),
            Location::Memory => Image::Mapped(files.open_in_proc("mem").ok()?, record.start),
        };
        let identity = match &image {
            Image::File(file) => file.metadata().ok().map(|file| (file.ino(), file.len(), file.mtime())),
            _ => None,
        };
        Some(Source { location, identity, elf: Some(Elf::parse(image)?) })
    }

    fn elf(&mut self, record: &LibraryRecord, files: &TargetFiles) -> Option<&Elf> {
        if self.elf.is_none() {
            let again = Source::open(self.location.clone(), record, files)?;
            self.elf = again.elf.filter(|_| again.identity == self.identity);
        }
        self.elf.as_ref()
    }
}

/// A function of a library, cheap to find and to compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Entry {
    /// The function that starts here.
    Function(u32),
    /// The stub that starts here.
    Stub(u32),
    /// Code that no symbol covers.
    Unnamed,
}

/// Which functions of a library get names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Names {
    /// All: it or its debug file has a symbol table.
    All,
    /// Only those that it exports.
    Exported,
    /// None: it cannot be read.
    None,
}

impl Names {
    /// What a recording would find for the library that the target has loaded from `path` to `start`.
    pub fn of(path: &Path, start: u64, files: &TargetFiles) -> Names {
        let mut record =
            LibraryRecord { path: path.as_os_str().as_bytes().to_vec(), start, ..LibraryRecord::default() };
        let loaded = Source::open(Location::Memory, &record, files).and_then(|source| source.elf);
        record.build_id = loaded.as_ref().map(Elf::build_id).unwrap_or_default();
        let library = Library::load(record, files);
        match library.debug.or(library.binary).and_then(|source| source.elf) {
            Some(elf) if SymbolArray::full(&elf).is_some() => Names::All,
            Some(_) => Names::Exported,
            None => Names::None,
        }
    }
}

/// The symbols of one library.
pub(crate) struct Library {
    record: LibraryRecord,
    binary: Option<Source>,
    /// The separate debug file, if `functions` came from one.
    debug: Option<Source>,
    functions: SymbolTable,
    /// Read when an address is first found in no function.
    stubs: Option<SymbolTable>,
}

impl Library {
    /// Reads the library's symbol table. A library that cannot be read has no symbols.
    pub(crate) fn load(record: LibraryRecord, files: &TargetFiles) -> Library {
        let mut library = Library::open(record, files);
        if let Some((elf, array)) = library.best_symbols() {
            library.functions = SymbolTable::read(elf, array);
        }
        library
    }

    /// The file that has all of the library's symbols, and their place in it.
    pub(super) fn full_symbols(record: LibraryRecord, files: &TargetFiles) -> Option<(Elf, SymbolArray)> {
        let library = Library::open(record, files);
        let elf = library.debug.or(library.binary)?.elf?;
        SymbolArray::full(&elf).map(|array| (elf, array))
    }

    /// The file that was loaded.
    pub(super) fn binary_elf(&self) -> Option<&Elf> {
        self.binary.as_ref()?.elf.as_ref()
    }

    /// All of the library's symbols if a file has them, and else those that it exports.
    pub(super) fn best_symbols(&self) -> Option<(&Elf, SymbolArray)> {
        let elf = self.debug.as_ref().and_then(|source| source.elf.as_ref()).or(self.binary_elf())?;
        Some((elf, SymbolArray::full(elf).or_else(|| SymbolArray::exported(elf))?))
    }

    /// Finds the library's files, and reads no symbol yet.
    pub(super) fn open(record: LibraryRecord, files: &TargetFiles) -> Library {
        let mut library =
            Library { record, binary: None, debug: None, functions: SymbolTable::default(), stubs: None };
        library.binary = library.find_binary(files);
        let binary = library.binary.as_ref().and_then(|source| source.elf.as_ref());
        if binary.and_then(SymbolArray::full).is_none() {
            library.debug = library.find_debug_file(binary, files);
        }
        library
    }

    /// Whether a file with the code that was loaded could be read.
    pub(crate) fn was_found(&self) -> bool {
        self.binary.is_some() || self.debug.is_some()
    }

    /// The name of the library's file, without its directory.
    pub(crate) fn file_name(&self) -> String {
        self.path().file_name().unwrap_or(OsStr::new("unknown library")).to_string_lossy().into_owned()
    }

    /// What covers a virtual address of the library's file.
    pub(crate) fn entry_at(&mut self, address: u64, files: &TargetFiles) -> Entry {
        if let Some(start) = self.functions.start_of(address) {
            return Entry::Function(start);
        }
        if self.stubs.is_none()
            && let Some(elf) = self.binary.as_mut().and_then(|binary| binary.elf(&self.record, files))
        {
            self.stubs = Some(plt::stubs(elf).unwrap_or_default());
        }
        self.stubs.as_ref().and_then(|stubs| stubs.start_of(address)).map_or(Entry::Unnamed, Entry::Stub)
    }

    /// Reads and demangles an entry's name.
    pub(crate) fn function(&mut self, entry: Entry, files: &TargetFiles) -> Function {
        let file = self.file_name();
        let function = self.named(entry, files).unwrap_or_else(|| match file.starts_with('[') {
            true => Function::named(&file),
            false => Function::named(&format!("[{file}]")),
        });
        Function { file, ..function }
    }

    /// Closes the library's files until a name is next needed.
    pub(crate) fn close(&mut self) {
        for source in self.binary.iter_mut().chain(&mut self.debug) {
            source.elf = None;
        }
    }

    fn named(&mut self, entry: Entry, files: &TargetFiles) -> Option<Function> {
        match entry {
            Entry::Function(start) => {
                let elf = self.debug.as_mut().or(self.binary.as_mut())?.elf(&self.record, files)?;
                Some(demangle(&self.functions.name(start, &elf.image)?))
            }
            Entry::Stub(start) => {
                let elf = self.binary.as_mut()?.elf(&self.record, files)?;
                let callee = demangle(&self.stubs.as_ref()?.name(start, &elf.image)?);
                Some(Function::named(&format!("{}@plt", callee.name)))
            }
            Entry::Unnamed => None,
        }
    }

    fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.record.path.strip_suffix(DELETED).unwrap_or(&self.record.path)))
    }

    fn find_binary(&self, files: &TargetFiles) -> Option<Source> {
        let build_id = &self.record.build_id;
        let open = |location| {
            let source = Source::open(location, &self.record, files)?;
            (build_id.is_empty() || source.elf.as_ref()?.build_id() == *build_id).then_some(source)
        };
        let by_path = || open(Location::Path(self.path().to_owned()));
        if !self.record.image.is_empty() {
            return open(Location::Record);
        }
        if !build_id.is_empty()
            && let Some(source) = by_path()
        {
            return Some(source);
        }
        // Without a build id, only the kernel can say that the path now names another file.
        let Some(mapping) = self.mapping(files) else { return by_path() };
        // A file that was moved aside, as an upgrade may do, is found under the kernel's name for it.
        let unchanged = mapping.path.and_then(|path| open(Location::Path(path)).or_else(by_path));
        unchanged.or_else(|| open(Location::MapFile(mapping.range))).or_else(|| open(Location::Memory))
    }

    /// The library's first mapping, if it is still loaded.
    fn mapping(&self, files: &TargetFiles) -> Option<Mapping> {
        let start = format!("{:08x}-", self.record.start);
        let maps = BufReader::new(files.open_in_proc("maps").ok()?.take(MAX_MAPS_BYTES));
        let line = maps.split(b'\n').map_while(Result::ok).find(|line| line.starts_with(start.as_bytes()))?;
        let named = line.strip_suffix(DELETED);
        // Another library may have taken the address; the name differs too if it was loaded by a link.
        let is_same = || Some(named.unwrap_or(&line).ends_with(self.path().file_name()?.as_bytes()));
        if self.record.build_id.is_empty() && !is_same()? {
            return None;
        }
        let end = str::from_utf8(line.get(start.len()..)?.split(|&byte| byte == b' ').next()?).ok()?;
        let range = format!("{:x}-{:x}", self.record.start, u64::from_str_radix(end, 16).ok()?);
        let path = &line[line.iter().position(|&byte| byte == b'/').unwrap_or(line.len())..];
        Some(Mapping { range, path: named.is_none().then(|| OsStr::from_bytes(path).into()) })
    }

    /// Looks where gdb looks: by build id, then by the debug link beside the library.
    fn find_debug_file(&self, binary: Option<&Elf>, files: &TargetFiles) -> Option<Source> {
        let build_id = binary.map_or_else(|| self.record.build_id.clone(), Elf::build_id);
        let link = binary.and_then(Elf::debug_link);
        let mut paths = Vec::new();
        if let Some((first, rest)) = build_id.split_first() {
            let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
            paths.push(PathBuf::from(format!("{DEBUG_DIRECTORY}/.build-id/{first:02x}/{rest}.debug")));
        }
        if let (Some((name, _)), Some(directory)) = (&link, self.path().parent()) {
            let mirror = Path::new(DEBUG_DIRECTORY).join(directory.strip_prefix("/").unwrap_or(directory));
            let directories = [directory.to_owned(), directory.join(".debug"), mirror];
            paths.extend(directories.map(|directory| directory.join(OsStr::from_bytes(name))));
        }
        let belongs = |elf: &Elf| match &link {
            Some((_, checksum)) if build_id.is_empty() => elf.checksum() == Some(*checksum),
            _ => elf.build_id() == build_id,
        };
        let mut sources =
            paths.into_iter().filter_map(|path| Source::open(Location::Path(path), &self.record, files));
        sources.find(|source| {
            source.elf.as_ref().is_some_and(|elf| SymbolArray::full(elf).is_some() && belongs(elf))
        })
    }
}

struct Mapping {
    /// Its name in `map_files`.
    range: String,
    /// Where its file is now; `None` if that was deleted.
    path: Option<PathBuf>,
}
