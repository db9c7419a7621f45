//! The code cache's use, and whether it has been full.
//!
//! HotSpot describes a `CodeHeap` only up to `_log2_segment_size`. The fields that follow are, in every release:
//! `_next_segment`, `_freelist`, perhaps `_last_insert_point`, and `_freelist_segments`. From JDK 9 there are then two
//! more words, `_name`, four `int`s and `_full_count`.

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory, Span};

use super::{Tables, Variables, follow, int, leads_to, word};

const MAX_HEAPS: u32 = 8;
/// The value of `CompileBroker::_should_compile_new_jobs` while the compilers run.
const RUN_COMPILATION: u32 = 1;

/// One of the code cache's parts.
struct CodeHeap {
    segment_shift: u32,
    /// The number of segments that have ever been handed out, and of those that are free again.
    next_segment: Address,
    free_segments: Address,
    start: Address,
    reserved: u64,
    full_count: Option<Address>,
}

/// Where the code cache's figures are.
pub struct CodeCache {
    heaps: Vec<CodeHeap>,
    /// JDK 8's count, for its one heap.
    full_count: Option<Address>,
    should_compile: Option<Address>,
    use_compiler: Option<Address>,
}

impl CodeCache {
    pub(super) fn find(tables: &Tables, variables: &Variables) -> Option<CodeCache> {
        let heaps = match tables.address("CodeCache", "_heap") {
            Ok(only) => vec![CodeHeap::find(tables, follow(only)?, false)?],
            Err(_) => {
                let array = tables.pointer("CodeCache", "_heaps").ok()?;
                let length =
                    ["GrowableArrayBase", "GenericGrowableArray"].map(|it| tables.offset(it, "_len"));
                let length =
                    int(array.plus(length.into_iter().flatten().next()?)).filter(|&it| it <= MAX_HEAPS)?;
                let data = follow(array.plus(tables.offset("GrowableArray<int>", "_data").ok()?))?;
                let heap = |index: u32| CodeHeap::find(tables, follow(data.words(index.into()))?, true);
                (0..length).map(heap).collect::<Option<_>>()?
            }
        };
        Some(CodeCache {
            heaps,
            full_count: variables.get("CodeCache::_codemem_full_count"),
            should_compile: variables.get("CompileBroker::_should_compile_new_jobs"),
            use_compiler: tables.flag("UseCompiler"),
        })
    }

    /// The bytes in use.
    pub fn used(&self) -> Option<u64> {
        self.heaps.iter().map(CodeHeap::used).sum()
    }

    /// The most that it can hold.
    pub fn limit(&self) -> u64 {
        self.heaps.iter().map(|heap| heap.reserved).sum()
    }

    /// The addresses of its parts.
    pub(super) fn spans(&self) -> Vec<Span> {
        self.heaps
            .iter()
            .map(|heap| Span { start: heap.start, end: heap.start.plus(heap.reserved) })
            .collect()
    }

    /// How often it has had no room for some code.
    pub fn full_count(&self) -> u64 {
        let counts = self.heaps.iter().map(|heap| heap.full_count).chain([self.full_count]);
        counts.filter_map(|count| int(count?)).map(u64::from).sum()
    }

    /// Whether the compilers have been stopped since it was full, for now or for good.
    pub fn has_stopped_compilers(&self) -> bool {
        let is_off = || self.use_compiler.and_then(|flag| SafeMemory::get()?.u8(flag)) == Some(0);
        self.full_count() > 0
            && (self.should_compile.and_then(int).is_some_and(|it| it != RUN_COMPILATION) || is_off())
    }
}

impl CodeHeap {
    fn find(tables: &Tables, heap: Address, has_name: bool) -> Option<CodeHeap> {
        let space = heap.plus(tables.offset("CodeHeap", "_memory").ok()?);
        let boundary = |name| word(space.plus(tables.offset("VirtualSpace", name).ok()?));
        let shift = heap.plus(tables.offset("CodeHeap", "_log2_segment_size").ok()?);
        // A word that is no address is not followed, since each such read costs a fault.
        let is_name = |&at: &Address| word(at).is_some_and(|it| it >> 32 != 0) && leads_to(at, b"Code");
        let name =
            if has_name { Some([6, 7].map(|it| shift.words(it)).into_iter().find(is_name)?) } else { None };
        let heap = CodeHeap {
            segment_shift: int(shift).filter(|shift| (4..16).contains(shift))?,
            next_segment: shift.words(1),
            free_segments: name.unwrap_or(shift.words(6)).words(-3),
            start: Address(boundary("_low_boundary")?),
            reserved: boundary("_high_boundary")?.checked_sub(boundary("_low_boundary")?)?,
            full_count: name.map(|name| name.words(3)),
        };
        heap.used().map(|_| heap)
    }

    fn used(&self) -> Option<u64> {
        // The next segment only grows, so it is read last.
        let free = word(self.free_segments)?;
        let next = word(self.next_segment).filter(|&next| next <= self.reserved >> self.segment_shift)?;
        Some(next.checked_sub(free)? << self.segment_shift)
    }
}
