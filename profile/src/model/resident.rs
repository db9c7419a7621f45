//! The counters that explain a process's resident size. One reading of it sets all of them at the same instant.

use serde::{Serialize, Serializer};

use super::{Counter, Unit};

/// A part of the resident size. No byte is in two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Area {
    /// The Java heap, garbage and emptied regions included.
    Heap,
    /// The collector's card tables, mark bitmaps and the like.
    GcTables,
    /// Class metadata, with the compressed class space.
    Metaspace,
    /// Compiled code and stubs.
    CodeCache,
    /// The stacks of all platform threads.
    ThreadStacks,
    /// What `ByteBuffer.allocateDirect` has taken from `malloc`.
    DirectBuffers,
    /// Every other block of `malloc`.
    MallocInUse,
    /// What `malloc` has been given back, and has kept.
    MallocFree,
    /// Libraries, class archives, shared memory and other files.
    MappedFiles,
    /// The heap's pages as the kernel counts them a second and a third time, where ZGC maps each at three addresses.
    ZgcAliases,
    /// The rest, which is mostly libraries' own `mmap`.
    Other,
}

impl Area {
    /// Every area, in the order of reports.
    pub const ALL: [Area; 11] = [
        Self::Heap,
        Self::GcTables,
        Self::Metaspace,
        Self::CodeCache,
        Self::ThreadStacks,
        Self::DirectBuffers,
        Self::MallocInUse,
        Self::MallocFree,
        Self::MappedFiles,
        Self::ZgcAliases,
        Self::Other,
    ];

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Heap => "heap",
            Self::GcTables => "gc tables",
            Self::Metaspace => "metaspace",
            Self::CodeCache => "code cache",
            Self::ThreadStacks => "thread stacks",
            Self::DirectBuffers => "direct buffers",
            Self::MallocInUse => "malloc in use",
            Self::MallocFree => "malloc free",
            Self::MappedFiles => "mapped files",
            Self::ZgcAliases => "zgc aliases",
            Self::Other => "other",
        }
    }
}

impl Serialize for Area {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// A counter of a process's memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MemoryCounter {
    /// The sum of the areas.
    Resident,
    /// One area. An area that could not be told from the others has no readings.
    Area(Area),
    /// What is swapped out. It has no readings while that is nothing.
    Swapped,
    /// The limit of the process's cgroup, or of one above it that has less room left. Without one there are no readings.
    Limit,
    /// What that cgroup uses, without the page cache.
    CgroupUsed,
}

impl MemoryCounter {
    const AREA_PREFIX: &str = "resident: ";

    /// The name of its [`Counter`].
    pub fn name(self) -> String {
        match self {
            Self::Resident => "resident size".into(),
            Self::Area(area) => format!("{}{}", Self::AREA_PREFIX, area.name()),
            Self::Swapped => "swapped out".into(),
            Self::Limit => "memory limit".into(),
            Self::CgroupUsed => "cgroup memory".into(),
        }
    }

    /// The one that a counter is.
    pub fn of(counter: &Counter) -> Option<MemoryCounter> {
        match counter.name.strip_prefix(Self::AREA_PREFIX) {
            Some(name) => Area::ALL.into_iter().find(|area| area.name() == name).map(Self::Area),
            None => [Self::Resident, Self::Swapped, Self::Limit, Self::CgroupUsed]
                .into_iter()
                .find(|known| known.name() == counter.name),
        }
    }

    /// The counter of one process. See [`Counter::process`].
    pub fn counter(self, process: u64) -> Counter {
        let description = match self {
            Self::Resident => "The process's pages that are in memory.",
            Self::Area(_) => "One part of the resident size.",
            Self::Swapped => "The process's pages that are in swap.",
            Self::Limit => "The most memory that the cgroup may use.",
            Self::CgroupUsed => "The memory that the cgroup uses, without the page cache.",
        };
        Counter {
            name: self.name(),
            description: description.to_owned(),
            unit: Unit::Bytes,
            is_cumulative: false,
            process,
        }
    }
}
