//! Counts the resident pages of a range of addresses.
//!
//! `pagemap` locks the address space for one page table at a time. `smaps` does so for a whole mapping, which for a
//! large heap would hold up every `mmap` for a long time, and it cannot divide a mapping among its owners.

use std::fs::File;
use std::ops::{AddAssign, Range};
use std::os::unix::fs::FileExt;

use super::mappings::Mappings;
use crate::arch::page_size;

/// The bits of an entry of `pagemap`.
const PRESENT: u64 = 1 << 63;
const FILE: u64 = 1 << 61;
const EXCLUSIVE: u64 = 1 << 56;

/// A process with more resident pages than this, or a range with more pages, is sampled.
const EXACT_PAGES: u64 = 1 << 18;
/// A sample is a run of this many pages, and a range that is sampled has at least this many runs.
const RUN_PAGES: u64 = 32;
const LEAST_RUNS: u64 = 16;
const PAGES_PER_READ: usize = 512;

/// Resident bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub anonymous: u64,
    /// Those of files and of shared memory.
    pub file: u64,
}

impl Count {
    pub fn total(self) -> u64 {
        self.anonymous + self.file
    }
}

impl AddAssign for Count {
    fn add_assign(&mut self, other: Count) {
        self.anonymous += other.anonymous;
        self.file += other.file;
    }
}

/// `None` in a process that is not dumpable, and in sandboxes that only imitate Linux.
pub fn open_pagemap() -> Option<File> {
    File::open("/proc/self/pagemap").ok().filter(|file| file.read_exact_at(&mut [0; 8], 0).is_ok())
}

/// Where residence is looked up.
pub enum Pages<'a> {
    Pagemap(Pagemap<'a>),
    /// Mappings from `smaps`. The owners of one share its bytes in proportion to their lengths.
    Smaps(&'a Mappings),
}

pub struct Pagemap<'a> {
    file: &'a File,
    page: u64,
    /// One page in this many is looked at.
    stride: u64,
    /// The bits that an anonymous page needs, to count.
    anonymous_bits: u64,
}

impl<'a> Pages<'a> {
    /// A page that has only been read is the kernel's page of zeros, which is not resident. It looks like any page that
    /// is shared with another process, so those count only `with_shared`.
    pub fn of_pagemap(file: &'a File, resident: u64, with_shared: bool) -> Pages<'a> {
        let page = page_size() as u64;
        let stride = (resident / page).div_ceil(EXACT_PAGES).next_power_of_two();
        let anonymous_bits = if with_shared { PRESENT } else { PRESENT | EXCLUSIVE };
        Pages::Pagemap(Pagemap { file, page, stride, anonymous_bits })
    }

    pub fn count(&self, range: Range<u64>) -> Count {
        self.count_in_any(range, &[0])
    }

    /// The bytes that are resident in any of several views of the same memory, at these distances from the range.
    pub fn count_in_any(&self, range: Range<u64>, views: &[u64]) -> Count {
        match self {
            Pages::Pagemap(pagemap) => pagemap.estimate(range, views),
            Pages::Smaps(mappings) => {
                let counts =
                    views.iter().map(|view| share_of(mappings, range.start + view..range.end + view));
                counts.max_by_key(|count| count.total()).unwrap_or_default()
            }
        }
    }

    /// The first page of a range that `accept` takes. It is asked only about pages that are present, and without
    /// `pagemap` only about the first. The pages that are searched are taken from `most`.
    pub fn find<T>(
        &self,
        range: Range<u64>,
        most: &mut u64,
        mut accept: impl FnMut(u64) -> Option<T>,
    ) -> Option<T> {
        let Pages::Pagemap(pagemap) = self else { return accept(range.start) };
        let (mut first, end, mut buffer) =
            (range.start / pagemap.page, range.end / pagemap.page, [[0; 8]; PAGES_PER_READ]);
        // What is looked for is mostly on the first page, which is therefore free.
        let mut length = 1;
        while first < end && length > 0 {
            let entries = pagemap.read(first, &mut buffer[..length.min(end - first) as usize]);
            let mut present = (first..).zip(entries).filter(|(_, entry)| entry & PRESENT != 0);
            if let Some(found) = present.find_map(|(page, _)| accept(page * pagemap.page)) {
                return Some(found);
            }
            first += length;
            length = (2 * length).min(PAGES_PER_READ as u64).min(*most);
            *most -= length;
        }
        None
    }
}

fn share_of(mappings: &Mappings, range: Range<u64>) -> Count {
    let mut count = Count::default();
    for mapping in mappings.overlapping(&range) {
        let inside = range.end.min(mapping.range.end) - range.start.max(mapping.range.start);
        let part = |bytes| scaled(bytes, inside, mapping.range.end - mapping.range.start);
        let file = mapping.resident.saturating_sub(mapping.anonymous);
        count += Count { anonymous: part(mapping.anonymous), file: part(file) };
    }
    count
}

fn scaled(value: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(value) * u128::from(numerator) / u128::from(denominator.max(1))) as u64
}

impl Pagemap<'_> {
    /// A run stands for its stratum. Its place there depends only on the address, so that memory which stays the same
    /// gives the same estimate each time.
    fn estimate(&self, range: Range<u64>, views: &[u64]) -> Count {
        let pages = (range.end - range.start) / self.page;
        let stride = self.stride.min(pages / (LEAST_RUNS * RUN_PAGES)).max(pages.div_ceil(EXACT_PAGES));
        if stride <= 1 {
            return self.count(range, views);
        }
        let run = RUN_PAGES * self.page;
        let stratum = run << stride.ilog2();
        let (mut count, mut start) = (Count::default(), range.start);
        while start < range.end {
            let end = range.end.min((start / stratum + 1) * stratum);
            let mixed = (start / stratum).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            let first = start + scaled((end - start) / run, mixed, 1 << 32) * run;
            let last = end.min(first + run);
            let found = self.count(first..last, views);
            let [anonymous, file] =
                [found.anonymous, found.file].map(|it| scaled(it, end - start, last - first));
            count += Count { anonymous, file };
            start = end;
        }
        count
    }

    fn count(&self, range: Range<u64>, views: &[u64]) -> Count {
        let (mut count, mut buffer) = (Count::default(), [[0; 8]; PAGES_PER_READ]);
        let end = range.end.div_ceil(self.page);
        for first in (range.start / self.page..end).step_by(PAGES_PER_READ) {
            let length = PAGES_PER_READ.min((end - first) as usize);
            let mut entries = [0; PAGES_PER_READ];
            for view in views {
                let more = self.read(first + view / self.page, &mut buffer[..length]);
                entries.iter_mut().zip(more).for_each(|(entry, more)| *entry |= more);
            }
            for (page, entry) in (first..).zip(&entries[..length]) {
                let bytes = range.end.min((page + 1) * self.page) - range.start.max(page * self.page);
                if entry & (PRESENT | FILE) == PRESENT | FILE {
                    count.file += bytes;
                } else if entry & self.anonymous_bits == self.anonymous_bits {
                    count.anonymous += bytes;
                }
            }
        }
        count
    }

    fn read<'b>(&self, first: u64, buffer: &'b mut [[u8; 8]]) -> impl Iterator<Item = u64> + use<'b> {
        let length = self.file.read_at(buffer.as_flattened_mut(), first * 8).unwrap_or(0) / 8;
        buffer[..length].iter().map(|&entry| u64::from_ne_bytes(entry))
    }
}

#[cfg(test)]
mod tests {
    use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

    use super::*;

    #[test]
    fn written_pages_count_and_those_that_were_only_read_do_not() {
        let (page, pages, file) = (page_size(), 1 << 14, open_pagemap().unwrap());
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: every access is within the new mapping.
        let start = unsafe {
            let start =
                mmap_anonymous(std::ptr::null_mut(), pages * page, access, MapFlags::PRIVATE).unwrap();
            _ = madvise(start, pages * page, Advice::LinuxNoHugepage);
            (0..pages).for_each(|at| _ = start.byte_add(at * page).cast::<u8>().read_volatile());
            (0..pages).step_by(4).for_each(|at| start.byte_add(at * page).cast::<u8>().write_volatile(1));
            start
        };
        let (range, quarter) =
            (start as u64..start as u64 + (pages * page) as u64, (pages * page / 4) as u64);
        let count =
            |resident, with_shared| Pages::of_pagemap(&file, resident, with_shared).count(range.clone());
        assert_eq!(count(0, false), Count { anonymous: quarter, file: 0 });
        assert_eq!(count(0, true).anonymous, 4 * quarter);
        assert!(count(100 << 30, false).anonymous.abs_diff(quarter) < quarter / 100);
        // SAFETY: nothing refers to it.
        unsafe { munmap(start, pages * page).unwrap() };
    }
}
