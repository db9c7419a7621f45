//! The statistics that HotSpot keeps about itself, read from its memory with no lock and no call into it.
//!
//! They come from its tables for debuggers, its performance counters, and the variables in libjvm's symbol table.

mod code_cache;
mod heap;
mod metaspace;
mod perf_data;
mod regions;
mod reserved;
mod safepoints;
mod text;
mod variables;
mod zgc_pauses;
mod zgc_stalls;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory};

pub use self::code_cache::CodeCache;
pub use self::heap::{Collections, GarbageCollector, Heap};
use self::perf_data::PerfData;
pub use self::regions::Regions;
#[cfg(test)]
pub use self::safepoints::LatestSafepoint;
pub use self::safepoints::{SafepointCounts, Safepoints};
pub use self::text::Text;
use self::variables::Variables;
pub use self::zgc_pauses::ZgcPauses;
pub use self::zgc_stalls::{StallCounts, StallHistory, ZgcStalls};
use super::{Jvm, layout};

/// `Tables` over the JVM's own memory.
type Tables = jprof_walk::Tables<'static, SafeMemory>;

/// Where this JVM keeps each statistic. What it does not keep, or does not show, is `None`.
pub struct Statistics {
    /// The Java heap and its collector.
    pub heap: Option<Heap>,
    /// The safepoints.
    pub safepoints: Option<Safepoints>,
    /// The code cache.
    pub code_cache: Option<CodeCache>,
    /// The addresses of the JVM's areas of memory.
    pub regions: Regions,
    /// ZGC's own times of its pauses.
    pub zgc_pauses: Option<ZgcPauses>,
    /// ZGC's allocation stalls.
    pub zgc_stalls: Option<ZgcStalls>,
    /// Whether the performance counters are on.
    pub has_perf_data: bool,
    compilations: OnceLock<(Address, Address)>,
    searches: AtomicU32,
}

/// JDK 8 makes the compilers' counters after it has started an agent, and a JVM without compilers never does.
const MAX_SEARCHES: u32 = 10;

static STATISTICS: OnceLock<Statistics> = OnceLock::new();

impl Statistics {
    /// Finds them, once. The JVM must have been initialised, and the fault handler installed.
    pub fn of(jvm: &Jvm) -> Result<&'static Statistics, String> {
        let tables = layout::tables(jvm).map_err(|error| error.to_string())?;
        Ok(STATISTICS.get_or_init(|| {
            let (perf_data, variables) = (PerfData::read(&tables), Variables::find(jvm, &tables));
            let heap = Heap::find(&tables, &perf_data);
            let zgc = heap.as_ref().and_then(Heap::zgc_classes);
            let code_cache = CodeCache::find(&tables, &variables);
            let collector = heap.as_ref().map_or(GarbageCollector::Unknown, |heap| heap.collector);
            Statistics {
                safepoints: Safepoints::find(jvm.release(), &perf_data, &variables),
                regions: Regions::find(&tables, &variables, collector, code_cache.as_ref()),
                code_cache,
                zgc_pauses: zgc.and_then(|classes| ZgcPauses::find(classes, &variables)),
                zgc_stalls: zgc.and_then(|classes| ZgcStalls::find(classes, &tables, &variables)),
                has_perf_data: !perf_data.is_empty(),
                compilations: OnceLock::new(),
                searches: AtomicU32::new(0),
                heap,
            }
        }))
    }

    /// The same without waiting, once they have been found.
    pub(super) fn get() -> Option<&'static Statistics> {
        STATISTICS.get()
    }

    /// How many methods have been compiled, and in how many nanoseconds.
    pub fn compilations(&self) -> Option<(u64, u64)> {
        let search = || {
            self.searches.fetch_update(Relaxed, Relaxed, |it| (it < MAX_SEARCHES).then_some(it + 1)).ok()?;
            let perf_data = PerfData::read(&layout::tables(Jvm::get()?).ok()?);
            let found = perf_data.get("sun.ci.totalCompiles").zip(perf_data.get("java.ci.totalTime"))?;
            Some(self.compilations.get_or_init(|| found))
        };
        let &(count, time) = self.compilations.get().or_else(search)?;
        word(count).zip(word(time))
    }
}

fn word(at: Address) -> Option<u64> {
    SafeMemory::get()?.u64(at)
}

fn int(at: Address) -> Option<u32> {
    SafeMemory::get()?.u32(at)
}

/// The structure that a pointer leads to.
fn follow(pointer: Address) -> Option<Address> {
    SafeMemory::get()?.structure(pointer)
}

/// Whether a pointer leads to text that begins like this.
fn leads_to(pointer: Address, text: &[u8]) -> bool {
    SafeMemory::get().is_some_and(|memory| {
        memory.address(pointer).is_some_and(|at| jprof_walk::Span::ALL.contains(at) && memory.holds(at, text))
    })
}
