//! One reading of the resident size by area.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;

use jprof_profile::model::{Area, MemoryCounter};
use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Span, Vm};

use super::ledger::Ledger;
use super::malloc::{Malloc, jemalloc_totals, tcmalloc_totals};
use super::mappings::{Backing, Mappings};
use super::pages::{Pages, open_pagemap};
use super::stacks;
use crate::headroom;
use crate::jvm::statistics::Regions;
use crate::procfs::{self, numeric_field};

/// `smaps` holds up `mmap` for milliseconds for each GB of a mapping, so it is not read in a larger process.
const MOST_FOR_SMAPS: u64 = 4 << 30;
/// The size of a view of ZGC's heap in JDK 11, and the least in any release.
const JDK_11_VIEW: u64 = 1 << 42;

const NO_PAGEMAP: &str = "The areas of the resident size are rough, since the JVM may not read its /proc/self/pagemap, \
                          as after setcap or a change of user.";
const NO_PAGES: &str = "The resident size is not divided into areas, since the JVM may not read its /proc/self/pagemap, \
                        as after setcap or a change of user.";
const NO_MALLOC: &str = "In the resident size, malloc's memory is part of 'other': of the allocators, only glibc's, \
                         jemalloc and tcmalloc say what is in use, and musl's does not.";
const NO_METASPACE: &str = "In the resident size, metaspace is part of 'other', since it was not found.";
const NO_HEAP: &str =
    "In the resident size, the heap is part of 'other' or 'mapped files', since it was not found.";
const MANY_FREE_CHUNKS: &str =
    "malloc has more free blocks than jprof counts, so 'malloc in use' includes some of them.";

/// The values of one instant.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub values: Vec<(MemoryCounter, u64)>,
    /// What could not be told.
    pub notes: Vec<&'static str>,
}

/// The kernel's totals, which cost nothing to read.
#[derive(Clone, Copy)]
struct Status {
    /// With the pages of hugetlbfs, as under `-XX:+UseLargePages`, which the kernel counts apart.
    resident: u64,
    /// With shared memory.
    files: u64,
    shared_memory: u64,
    swapped: u64,
}

impl Status {
    fn read() -> Option<Status> {
        let text = procfs::read("/proc/self/status")?;
        let bytes = |name| numeric_field(&text, name).map(|kilobytes| kilobytes << 10);
        // Before Linux 4.5, only the sum of these two is known.
        let (files, shared_memory) = match bytes("RssFile").zip(bytes("RssShmem")) {
            Some((files, shared_memory)) => (files + shared_memory, shared_memory),
            None => procfs::resident_bytes().map(|[_, files]| (files, files))?,
        };
        let resident = bytes("VmRSS")? + bytes("HugetlbPages").unwrap_or(0);
        Some(Status { resident, files, shared_memory, swapped: bytes("VmSwap").unwrap_or(0) })
    }

    /// What comes or goes during a reading may be in any area, so it must not be left over for the last ones.
    fn least(self, other: Status) -> Status {
        Status {
            resident: self.resident.min(other.resident),
            files: self.files.min(other.files),
            shared_memory: self.shared_memory.min(other.shared_memory),
            swapped: other.swapped,
        }
    }
}

/// The areas of anonymous memory, and the heap.
#[derive(Default)]
struct Division {
    areas: BTreeMap<Area, u64>,
    /// The anonymous bytes that were found, and the bytes of files that are in an area.
    anonymous: u64,
    files: u64,
    /// The bytes of ZGC's heap in the kernel's count of shared memory.
    shared_memory: u64,
    notes: Vec<&'static str>,
}

/// Takes readings, and keeps what does not change between them.
pub struct Survey {
    memory: SafeMemory,
    regions: Option<&'static Regions>,
    vm: Option<&'static Vm>,
    malloc: Option<Malloc>,
    /// Whether anonymous pages that other processes map too were last found to matter.
    with_shared: bool,
}

impl Survey {
    pub fn new(memory: SafeMemory, regions: Option<&'static Regions>, vm: Option<&'static Vm>) -> Survey {
        Survey { memory, regions, vm, malloc: None, with_shared: false }
    }

    /// `direct_buffers` is the JDK's count of their bytes.
    pub fn read(&mut self, direct_buffers: Option<u64>) -> Option<Reading> {
        let before = Status::read()?;
        let Division { mut areas, files, shared_memory, notes, .. } = match open_pagemap() {
            Some(pagemap) => self.by_pagemap(&pagemap, &before)?,
            None if before.resident <= MOST_FOR_SMAPS => {
                let mappings = Mappings::read("/proc/self/smaps")?;
                let mut division = self.divide(&mappings, &Pages::Smaps(&mappings));
                division.notes.push(NO_PAGEMAP);
                division
            }
            None => Division { notes: vec![NO_PAGES], ..Division::default() },
        };
        let status = before.least(Status::read()?);
        let elsewhere = files + shared_memory.min(status.shared_memory);
        *areas.entry(Area::MappedFiles).or_default() += status.files.saturating_sub(elsewhere);
        let rest = status.resident.saturating_sub(areas.values().sum());
        *areas.entry(Area::Other).or_default() += rest;
        if let Some(bytes) = direct_buffers {
            // The JDK fills each with zeros, so all of it is resident.
            let source = if areas.contains_key(&Area::MallocInUse) { Area::MallocInUse } else { Area::Other };
            let source = areas.entry(source).or_default();
            let moved = bytes.min(*source);
            *source -= moved;
            areas.insert(Area::DirectBuffers, moved);
        }
        let mut values = vec![(MemoryCounter::Resident, areas.values().sum())];
        values.extend(areas.into_iter().map(|(area, bytes)| (MemoryCounter::Area(area), bytes)));
        values.extend((status.swapped > 0).then_some((MemoryCounter::Swapped, status.swapped)));
        if let Some(cgroup) = headroom::tightest_cgroup() {
            values.extend([(MemoryCounter::Limit, cgroup.limit), (MemoryCounter::CgroupUsed, cgroup.used)]);
        }
        Some(Reading { values, notes })
    }

    /// After a `fork`, with merged pages, and before Linux 4.2, most pages look shared. The kernel's total shows that.
    fn by_pagemap(&mut self, pagemap: &File, status: &Status) -> Option<Division> {
        let mappings = Mappings::read("/proc/self/maps")?;
        let expected = status.resident.saturating_sub(status.files);
        let divide = |survey: &mut Survey, with_shared| {
            let pages = Pages::of_pagemap(pagemap, status.resident, with_shared);
            let division = survey.divide(&mappings, &pages);
            (division.anonymous.abs_diff(expected), division)
        };
        let (error, division) = divide(self, self.with_shared);
        if error <= expected / 16 {
            return Some(division);
        }
        let (other_error, other) = divide(self, !self.with_shared);
        let is_better = other_error < error / 2;
        self.with_shared ^= is_better;
        Some(if is_better { other } else { division })
    }

    fn divide(&mut self, mappings: &Mappings, pages: &Pages) -> Division {
        let (mut ledger, mut notes) = (Ledger::new(mappings, pages), Vec::new());
        let shared_memory = claim_zgc_heap(&mut ledger);
        self.regions.inspect(|regions| claim_regions(regions, &mut ledger));
        notes.extend((!ledger.areas.contains_key(&Area::Heap)).then_some(NO_HEAP));
        notes.extend((!ledger.areas.contains_key(&Area::Metaspace)).then_some(NO_METASPACE));
        for stack in stacks::each(self.memory, self.vm, mappings) {
            ledger.claim(Area::ThreadStacks, stack);
        }
        let files = ledger.claimed.file;
        for range in mappings.ranges(|backing| matches!(backing, Backing::PrivateFile(_))) {
            let written = ledger.take(range).anonymous;
            ledger.add(Area::MappedFiles, written);
        }
        if self.malloc.is_none() {
            self.malloc = Malloc::find(self.memory, mappings);
        }
        let totals = match &mut self.malloc {
            Some(Malloc::Glibc(glibc)) => {
                notes.extend((!glibc.claim(&mut ledger)).then_some(MANY_FREE_CHUNKS));
                None
            }
            Some(Malloc::Jemalloc(mallctl)) => jemalloc_totals(*mallctl),
            Some(Malloc::Tcmalloc(property)) => tcmalloc_totals(*property),
            None => None,
        };
        let rest = mappings.ranges(|backing| matches!(backing, Backing::Anonymous | Backing::Break));
        let mut rest: u64 = rest.map(|range| ledger.take(range).anonymous).sum();
        if let Some(totals) = totals.map(|totals| totals.within(rest)) {
            ledger.add(Area::MallocInUse, totals.in_use);
            ledger.add(Area::MallocFree, totals.free);
            rest -= totals.in_use + totals.free;
        }
        ledger.add(Area::Other, rest);
        notes.extend((!ledger.areas.contains_key(&Area::MallocInUse)).then_some(NO_MALLOC));
        Division { areas: ledger.areas, anonymous: ledger.claimed.anonymous, files, shared_memory, notes }
    }
}

fn claim_regions(regions: &Regions, ledger: &mut Ledger) {
    let mappings = ledger.mappings;
    let is_data = |address| {
        mappings.at(address).is_some_and(|it| matches!(it.backing, Backing::Anonymous | Backing::Break))
    };
    let mut claim =
        |area, spans: &[Span]| spans.iter().for_each(|it| ledger.claim(area, it.start.0..it.end.0));
    claim(Area::Heap, regions.heap.as_slice());
    claim(Area::CodeCache, &regions.code_cache);
    claim(Area::Metaspace, &regions.metaspace.nodes(is_data));
    claim(Area::GcTables, regions.gc_tables(is_data));
}

/// Gives the bytes of shared memory that it has put in an area.
///
/// Without generations, ZGC maps each page of its heap at an offset from 1, 2 and 4 times a power of two. The kernel
/// counts a page in the resident size once for each of those views through which it has been touched.
fn claim_zgc_heap(ledger: &mut Ledger) -> u64 {
    let (mappings, pages) = (ledger.mappings, ledger.pages);
    let is_heap = |backing| matches!(backing, Backing::ZgcHeap { .. });
    let mut ranges: Vec<Range<u64>> = mappings.ranges(is_heap).collect();
    ranges.dedup_by(|next, range| (range.end == next.start).then(|| range.end = next.end).is_some());
    let Some(base) = ranges.first().and_then(|first| Some(1u64 << first.start.checked_ilog2()?)) else {
        return 0;
    };
    let is_aliased = |range: &Range<u64>| {
        [base, 3 * base]
            .iter()
            .all(|view| mappings.at(range.start + view).is_some_and(|it| is_heap(it.backing)))
    };
    let mapped: u64 = ranges.iter().map(|range| pages.count(range.clone()).total()).sum();
    let has_huge_pages =
        mappings.ranges(|it| it == Backing::ZgcHeap { has_huge_pages: true }).next().is_some();
    let mut heap = mapped;
    if ranges.iter().any(is_aliased) {
        let first_view = ranges.into_iter().filter(|range| range.start < 2 * base);
        heap =
            heap.min(first_view.map(|range| pages.count_in_any(range, &[0, base, 3 * base]).total()).sum());
        ledger.add(Area::ZgcAliases, mapped - heap);
        if base == JDK_11_VIEW {
            // There, the mark stacks are just beyond the views.
            ledger.claim(Area::GcTables, 5 * base..6 * base);
        }
    }
    ledger.add(Area::Heap, heap);
    if has_huge_pages { 0 } else { mapped }
}
