//! The ranges of addresses that HotSpot has reserved for the heap, the collector's tables, metaspace and code.

use std::sync::OnceLock;

use jprof_walk::{Address, Span};
use rustc_hash::FxHashSet;

use super::metaspace::Metaspace;
use super::reserved::{length_of, mem_region, pages, virtual_space};
use super::{CodeCache, GarbageCollector, Tables, Variables, follow, word};

/// How many words are searched of the collector's own structure, of those that it points to, and of theirs.
const SEARCHED_WORDS: [i64; 3] = [512, 96, 48];
const MAX_STRUCTURES: usize = 1 << 14;

/// Where this JVM's memory is.
pub struct Regions {
    /// The Java heap, unless it is ZGC's, which is a file.
    pub heap: Option<Span>,
    /// The parts of the code cache.
    pub code_cache: Vec<Span>,
    /// Metaspace.
    pub metaspace: Metaspace,
    collector: GarbageCollector,
    /// The collector's structures, the heap's first.
    collector_roots: Vec<Address>,
    card_table: Option<Span>,
    gc_tables: OnceLock<Vec<Span>>,
}

impl Regions {
    pub(super) fn find(
        tables: &Tables,
        variables: &Variables,
        collector: GarbageCollector,
        code_cache: Option<&CodeCache>,
    ) -> Regions {
        let heap =
            tables.pointer("Universe", "_collectedHeap").ok().filter(|_| collector != GarbageCollector::Z);
        let reserved = || mem_region(heap?.plus(tables.offset("CollectedHeap", "_reserved").ok()?));
        let known =
            |names: [&str; 2]| Vec::from_iter(names.into_iter().filter_map(|name| variables.get(name)));
        let statics = match collector {
            GarbageCollector::Parallel => {
                known(["PSParallelCompact::_mark_bitmap", "PSParallelCompact::_summary_data"])
            }
            GarbageCollector::Cms => {
                Vec::from_iter(tables.pointer("ConcurrentMarkSweepThread", "_collector"))
            }
            _ => Vec::new(),
        };
        Regions {
            heap: reserved(),
            code_cache: code_cache.map(CodeCache::spans).unwrap_or_default(),
            metaspace: Metaspace::find(tables, variables),
            collector,
            collector_roots: heap.into_iter().chain(statics).collect(),
            card_table: heap.and_then(|heap| card_table(tables, heap, collector)),
            gc_tables: OnceLock::new(),
        }
    }

    /// The card table, the mark bitmaps and the other tables that have an entry for each piece of the heap.
    ///
    /// HotSpot describes only the first. The others are recognised, once, by the shape of what manages their memory,
    /// in the structures near the collector's. `is_data` says which addresses such structures can have.
    pub fn gc_tables(&self, is_data: impl Fn(u64) -> bool) -> &[Span] {
        self.gc_tables.get_or_init(|| {
            let Some(heap) = self.heap else { return Vec::new() };
            let mut found = Vec::from_iter(self.card_table);
            let (mut structures, mut seen) = (self.collector_roots.clone(), FxHashSet::default());
            for (depth, words) in SEARCHED_WORDS.into_iter().enumerate() {
                for at in std::mem::take(&mut structures)
                    .into_iter()
                    .flat_map(|it| (0..words).map(move |index| it.words(index)))
                {
                    let has_regions = depth == 0 && self.collector == GarbageCollector::Shenandoah;
                    let table = virtual_space(at).or_else(|| mem_region(at).filter(|_| has_regions));
                    found.extend(table.filter(|&table| length_of(table) <= length_of(heap) / 16));
                    let next = follow(at).filter(|&next| !heap.contains(next) && is_data(next.0));
                    structures.extend(next.filter(|&next| seen.len() < MAX_STRUCTURES && seen.insert(next)));
                }
            }
            found.sort_unstable_by_key(|table| (table.start, table.end));
            found.dedup();
            found
        })
    }
}

/// That of the collectors that reserve it directly. JDK 8 has it in the barrier set.
fn card_table(tables: &Tables, heap: Address, collector: GarbageCollector) -> Option<Span> {
    use GarbageCollector::{Cms, Parallel, Serial};
    if ![Serial, Parallel, Cms].contains(&collector) {
        return None;
    }
    let (class, table) = match tables.offset("CollectedHeap", "_barrier_set") {
        Ok(offset) => ("CardTableModRefBS", follow(heap.plus(offset))?),
        Err(_) => {
            let barriers = tables.pointer("BarrierSet", "_barrier_set").ok()?;
            ("CardTable", follow(barriers.plus(tables.offset("CardTableBarrierSet", "_card_table").ok()?))?)
        }
    };
    let field = |name| word(table.plus(tables.offset(class, name).ok()?));
    pages(field("_byte_map")?, field("_byte_map_size")?)
}
