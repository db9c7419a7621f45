//! Divides the memory of glibc's `malloc` into what is in use and what is free, by reading its arenas without a lock.
//!
//! `mallinfo` and `malloc_info` hold each arena's lock while they walk its lists, which stops the threads that use it.
//! They also count free chunks whose pages have been given back. The lists change under this reader, so it checks each
//! link, and begins a list again if one is broken.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use jprof_profile::model::Area;
use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory};

use super::ledger::Ledger;
use super::mappings::{Backing, Mappings};
use crate::arch::page_size;

/// In an arena, `top` comes after a lock, some flags and the fast bins, which have varied. These are its offsets.
const TOP_OFFSETS: [u64; 3] = [96, 88, 8];
const FAST_BINS: u64 = 10;
/// From `top` on there are `last_remainder`, two links for each bin, a bitmap of 16 bytes, and the next arena.
const BINS: u64 = 127;
const TOP_TO_NEXT: u64 = 16 + 16 * BINS + 16;
/// The heaps of all arenas but the first are aligned to this. Each begins with its arena, the heap before, and two sizes.
const HEAP_BYTES: u64 = 64 << 20;
/// A chunk has the size of the one before, its own size with three flags, and while it is free two links.
const SIZE: u64 = 8;
const FORWARD: u64 = 16;
const BACK: u64 = 24;
const FLAGS: u64 = 7;
const PREVIOUS_IS_IN_USE: u64 = 1;
const IS_MMAPPED: u64 = 2;
const LEAST_CHUNK: u64 = 32;

const MAX_ARENAS: usize = 8192;
const MAX_HEAPS: usize = 1 << 16;
/// The links that one reading follows. A look at `pagemap` costs as much as several.
const MAX_STEPS: u64 = 1 << 23;
const STEPS_PER_LOOK: u64 = 16;
const ATTEMPTS: usize = 3;
/// A free chunk of this size is claimed by its address, so it may be met any number of times.
const LARGE_CHUNK: u64 = 1 << 20;
/// While `malloc` cuts pieces off a large chunk, that goes from bin to bin. So the bins' first chunks get more looks.
const GLANCES: usize = 6;
const CHUNKS_PER_GLANCE: u64 = 4;
/// A thread that was preempted inside `malloc` may have such a chunk in no bin. One reading waits this often for them.
const MAX_PAUSES: u32 = 40;
const PAUSE: Duration = Duration::from_micros(250);
/// The most large chunks that are remembered until the next reading.
const MAX_REMEMBERED: usize = 4096;
/// How many pages of other owners one reading searches for chunks that have a mapping of their own.
const MAX_SEARCHED_PAGES: u64 = 1 << 18;

/// Where the arenas are.
pub struct Glibc {
    memory: SafeMemory,
    main_arena: u64,
    top_offset: u64,
    /// Where the large free chunks of the last reading ended. Pieces are cut off the other end.
    large_ends: BTreeSet<u64>,
}

impl Glibc {
    /// Searches the data of the library that has `function` for the first arena. Its last bin is always empty, so
    /// links to itself, and the ring of arenas leads back to it.
    pub fn find(memory: SafeMemory, mappings: &Mappings, function: u64) -> Option<Glibc> {
        let library = mappings.at(function)?.backing;
        let data = mappings.0.iter().filter(|it| it.is_writable && it.backing == library);
        let is_empty_bin =
            |&at: &u64| [FORWARD, BACK].iter().all(|link| memory.u64(Address(at + link)) == Some(at));
        let last_bins =
            data.flat_map(|it| (it.range.start..it.range.end - BACK).step_by(8)).filter(is_empty_bin);
        let candidates = last_bins.flat_map(|bin| {
            TOP_OFFSETS.map(|top_offset| Glibc {
                memory,
                main_arena: bin - 16 * (BINS - 1) - top_offset,
                top_offset,
                large_ends: BTreeSet::new(),
            })
        });
        candidates.into_iter().find(|glibc| glibc.arenas().is_some())
    }

    fn word(&self, at: u64) -> Option<u64> {
        self.memory.u64(Address(at))
    }

    fn arenas(&self) -> Option<Vec<u64>> {
        let mut arenas = vec![self.main_arena];
        while arenas.len() < MAX_ARENAS {
            match self.word(arenas.last()? + self.top_offset + TOP_TO_NEXT)? {
                next if next == self.main_arena => return Some(arenas),
                // Any other arena follows the header of its first heap.
                next if next >= HEAP_BYTES && (32..=64).contains(&(next % HEAP_BYTES)) => arenas.push(next),
                _ => return None,
            }
        }
        None
    }

    /// Claims all of `malloc`'s memory, and says whether every free chunk was counted.
    pub fn claim(&mut self, ledger: &mut Ledger) -> bool {
        let mut progress = Progress { steps: MAX_STEPS, pauses: MAX_PAUSES, large_ends: BTreeSet::new() };
        for arena in self.arenas().unwrap_or_default() {
            let heaps = self.heaps(arena, arena + self.top_offset, ledger.mappings);
            let mut walk = Walk {
                glibc: self,
                heaps: &heaps,
                ledger,
                progress: &mut progress,
                page: page_size() as u64,
            };
            let small_chunks = walk.free_chunks(arena);
            heaps.into_iter().for_each(|heap| ledger.claim(Area::MallocInUse, heap));
            ledger.transfer(Area::MallocInUse, Area::MallocFree, small_chunks);
        }
        self.claim_mapped_chunks(ledger);
        self.large_ends = progress.large_ends;
        progress.steps > 0
    }

    /// An arena's memory, in order of address.
    fn heaps(&self, arena: u64, top: u64, mappings: &Mappings) -> Vec<Range<u64>> {
        if arena == self.main_arena {
            return mappings.ranges(|backing| backing == Backing::Break).collect();
        }
        let is_own = |&heap: &u64| heap != 0 && heap % HEAP_BYTES == 0 && self.word(heap) == Some(arena);
        let last = self.word(top).map(|chunk| chunk - chunk % HEAP_BYTES).filter(is_own);
        let chain = std::iter::successors(last, |heap| self.word(heap + 8).filter(is_own));
        let mut heaps: Vec<_> = chain.take(MAX_HEAPS).map(|heap| heap..heap + HEAP_BYTES).collect();
        heaps.sort_unstable_by_key(|heap| heap.start);
        heaps
    }

    /// A large block is a mapping of its own, which begins with a chunk's header. No list has them.
    fn claim_mapped_chunks(&self, ledger: &mut Ledger) {
        let (page, mut searched) = (page_size() as u64, MAX_SEARCHED_PAGES);
        let mappings =
            ledger.mappings.0.iter().filter(|it| it.is_writable && it.backing == Backing::Anonymous);
        let mut ranges: Vec<_> = mappings.flat_map(|mapping| ledger.left_of(&mapping.range)).collect();
        ranges.sort_unstable_by_key(|(start, end)| end - start);
        for (mut start, end) in ranges {
            let chunk_at = |at: u64| {
                // From glibc 2.43 on, the size leaves out one header.
                let is_mapped =
                    |size: &u64| [IS_MMAPPED, page - FORWARD + IS_MMAPPED].contains(&(size % page));
                let size =
                    (self.word(at + SIZE).filter(is_mapped)? - IS_MMAPPED).checked_next_multiple_of(page)?;
                ((page..=end - at).contains(&size) && self.word(at) == Some(0)).then(|| at..at + size)
            };
            while start < end
                && let Some(chunk) =
                    ledger.pages.find(start.next_multiple_of(page).min(end)..end, &mut searched, chunk_at)
            {
                start = chunk.end;
                ledger.claim(Area::MallocInUse, chunk);
            }
        }
    }
}

/// What one reading may still spend, and the ends of the large chunks that it has found.
struct Progress {
    steps: u64,
    pauses: u32,
    large_ends: BTreeSet<u64>,
}

/// A walk over one arena's free chunks.
struct Walk<'a, 'l> {
    glibc: &'a Glibc,
    heaps: &'a [Range<u64>],
    ledger: &'a mut Ledger<'l>,
    progress: &'a mut Progress,
    page: u64,
}

/// The resident bytes of a list's small chunks; `Err` has those before a broken link.
type Counted = Result<u64, u64>;

impl Walk<'_, '_> {
    /// Claims the large ones, and gives the resident bytes of the rest.
    fn free_chunks(&mut self, arena: u64) -> u64 {
        let top = arena + self.glibc.top_offset;
        let top_chunk = (0..ATTEMPTS).find_map(|_| self.chunk(self.glibc.word(top)?));
        let mut bytes = top_chunk.map_or(0, |chunk| self.count(chunk));
        // A bin is taken for a chunk whose links are the bin's.
        let bins = || (0..BINS).map(|index| top + 16 * index);
        self.revisit_large_chunks();
        let mut glances = 0;
        while glances < GLANCES {
            let is_locked = self.glibc.memory.u32(Address(arena)) != Some(0);
            bins().for_each(|bin| self.glance(bin));
            if is_locked && self.progress.pauses > 0 {
                self.progress.pauses -= 1;
                std::thread::sleep(PAUSE);
            } else {
                glances += 1;
            }
        }
        for bin in bins().rev() {
            bytes += self.persistently(|walk| walk.bin(bin));
        }
        for index in (0..FAST_BINS).filter(|_| self.glibc.top_offset > 8 * FAST_BINS) {
            let head = top - 8 * (FAST_BINS - index);
            bytes += self.persistently(|walk| walk.fast_bin(head, LEAST_CHUNK + 16 * index));
        }
        bytes
    }

    fn persistently(&mut self, list: impl Fn(&mut Self) -> Counted) -> u64 {
        let mut most = 0;
        for _ in 0..ATTEMPTS {
            match list(self) {
                Ok(bytes) => return bytes,
                Err(bytes) => most = most.max(bytes),
            }
        }
        most
    }

    /// The chunk after a free one says that it is free, and how large, whichever bin it is in.
    fn revisit_large_chunks(&mut self) {
        let glibc = self.glibc;
        for &end in self.heaps.iter().flat_map(|heap| glibc.large_ends.range(heap.clone())) {
            let is_free = glibc.word(end + SIZE).is_some_and(|size| size & PREVIOUS_IS_IN_USE == 0);
            let chunk =
                glibc.word(end).filter(|_| is_free).and_then(|size| self.chunk(end.checked_sub(size)?));
            chunk
                .filter(|chunk| chunk.end == end)
                .into_iter()
                .for_each(|chunk| _ = self.claim_if_large(chunk));
        }
    }

    fn claim_if_large(&mut self, chunk: Range<u64>) -> bool {
        let is_large = chunk.end - chunk.start >= LARGE_CHUNK;
        if is_large {
            if self.progress.large_ends.len() < MAX_REMEMBERED {
                self.progress.large_ends.insert(chunk.end);
            }
            self.ledger.claim(Area::MallocFree, chunk);
        }
        is_large
    }

    fn glance(&mut self, bin: u64) {
        let mut at = bin;
        for _ in 0..CHUNKS_PER_GLANCE {
            let Some(chunk) = self.after(at) else { return };
            at = chunk.start;
            self.claim_if_large(chunk);
        }
    }

    fn bin(&mut self, bin: u64) -> Counted {
        let (mut at, mut bytes) = (bin, 0);
        while self.glibc.word(at + FORWARD) != Some(bin) {
            let chunk = self.after(at).ok_or(bytes)?;
            at = chunk.start;
            bytes += self.count(chunk);
        }
        Ok(bytes)
    }

    /// The next chunk in a bin, if it links back.
    fn after(&mut self, at: u64) -> Option<Range<u64>> {
        let chunk = self.chunk(self.glibc.word(at + FORWARD)?)?;
        (self.glibc.word(chunk.start + BACK) == Some(at)).then_some(chunk)
    }

    /// From glibc 2.32 on, a link of these lists is mixed with its own address.
    fn fast_bin(&mut self, head: u64, size: u64) -> Counted {
        let (mut links, mut bytes) = ([self.glibc.word(head).unwrap_or(0); 2], 0);
        while !links.contains(&0) {
            let chunk = links.into_iter().find_map(|link| self.chunk(link));
            let at = chunk.filter(|chunk| chunk.end - chunk.start == size).ok_or(bytes)?.start + FORWARD;
            let link = self.glibc.word(at).ok_or(bytes)?;
            (links, bytes) = ([link ^ (at >> 12), link], bytes + size);
        }
        Ok(bytes)
    }

    /// The chunk at an address, if it is within one of the heaps and a step is left.
    fn chunk(&mut self, at: u64) -> Option<Range<u64>> {
        let heap = self.heaps.get(self.heaps.partition_point(|heap| heap.end <= at));
        let heap = heap.filter(|heap| heap.start <= at && at.is_multiple_of(16))?;
        self.progress.steps = self.progress.steps.checked_sub(1)?;
        let size = self.glibc.word(at + SIZE)? & !FLAGS;
        (LEAST_CHUNK..=heap.end - at).contains(&size).then(|| at..at + size)
    }

    /// `malloc` has written to both ends of a chunk, so only whole pages between them can be absent.
    fn count(&mut self, chunk: Range<u64>) -> u64 {
        match chunk.end - chunk.start {
            size if size <= self.page => size,
            _ if self.claim_if_large(chunk.clone()) => 0,
            _ => {
                self.progress.steps = self.progress.steps.saturating_sub(STEPS_PER_LOOK);
                self.ledger.pages.count(chunk).total()
            }
        }
    }
}
