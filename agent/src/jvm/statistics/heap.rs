//! The Java heap's use and size under each collector, and the counts of its collections.

use jprof_walk::Address;

use super::{PerfData, Tables, Text, follow, int, word};

/// ZGC keeps the values of a NUMA node this far from those of the next.
const NUMA_NODE_BYTES: u64 = 4096;
const MAX_NUMA_NODES: u32 = 64;

/// A garbage collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GarbageCollector {
    G1,
    Parallel,
    Serial,
    Cms,
    Z,
    Shenandoah,
    Epsilon,
    /// One whose heap the JVM does not describe.
    Unknown,
}

impl GarbageCollector {
    fn in_use(tables: &Tables) -> GarbageCollector {
        let flags = [
            ("UseG1GC", Self::G1),
            ("UseParallelGC", Self::Parallel),
            ("UseConcMarkSweepGC", Self::Cms),
            ("UseZGC", Self::Z),
            ("UseShenandoahGC", Self::Shenandoah),
            ("UseEpsilonGC", Self::Epsilon),
        ];
        // JDK 8 sets no flag when it chooses the serial collector by itself.
        flags.into_iter().find(|(flag, _)| tables.is_on(flag)).map_or(Self::Serial, |(_, it)| it)
    }

    /// Its usual name.
    pub fn name(self) -> &'static str {
        match self {
            Self::G1 => "G1",
            Self::Parallel => "Parallel",
            Self::Serial => "Serial",
            Self::Cms => "CMS",
            Self::Z => "ZGC",
            Self::Shenandoah => "Shenandoah",
            Self::Epsilon => "Epsilon",
            Self::Unknown => "GC",
        }
    }
}

/// The running totals of collections. Those from the performance counters are 0 without them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Collections {
    /// How many have begun, of any kind. G1's Cleanup pause counts as one.
    pub all: u32,
    /// The full ones among them.
    pub full: u32,
    /// The young ones, from the performance counters.
    pub young: u64,
    /// The nanoseconds of those that have ended.
    pub young_time: u64,
    /// The same for the old generation.
    pub old_time: u64,
}

/// A part of a number of bytes.
#[derive(Clone, Copy)]
enum Term {
    /// The word at this address.
    Word(Address),
    /// The distance between two fields of the structure that a pointer leads to. Survivor spaces swap their pointers.
    Between { pointer: Address, low: u64, high: u64 },
}

/// The bytes in use and the bytes committed.
#[derive(Default)]
struct Sizes {
    used: Vec<Term>,
    committed: Vec<Term>,
}

/// Where the heap's figures are.
pub struct Heap {
    /// Its collector.
    pub collector: GarbageCollector,
    sizes: Sizes,
    /// `_total_collections`, which `_total_full_collections` follows.
    counts: Address,
    /// The last three fields of [`Collections`].
    counters: [Option<Address>; 3],
    /// The cause of the collection in progress, and that of the one before.
    causes: [Option<Address>; 2],
    zgc_classes: char,
}

impl Heap {
    pub(super) fn find(tables: &Tables, perf_data: &PerfData) -> Option<Heap> {
        let layout = Layout { tables, heap: tables.pointer("Universe", "_collectedHeap").ok()? };
        let collector = GarbageCollector::in_use(tables);
        let is_legacy_zgc = tables.size("XCollectedHeap").is_ok() && !tables.is_on("ZGenerational");
        let sizes = match collector {
            GarbageCollector::G1 => layout.g1(),
            GarbageCollector::Parallel => layout.parallel(),
            GarbageCollector::Serial => layout.serial(),
            GarbageCollector::Cms => layout.cms(perf_data),
            GarbageCollector::Z => layout.zgc(is_legacy_zgc),
            GarbageCollector::Shenandoah => layout.shenandoah(),
            GarbageCollector::Epsilon => layout.epsilon(),
            GarbageCollector::Unknown => None,
        };
        let counter = |name| perf_data.get(&format!("sun.gc.{name}"));
        Some(Heap {
            collector,
            sizes: sizes.unwrap_or_default(),
            counts: layout.field(layout.heap, &["CollectedHeap"], &["_total_collections"])?,
            counters: ["collector.0.invocations", "collector.0.time", "collector.1.time"].map(counter),
            causes: ["cause", "lastCause"].map(counter),
            zgc_classes: if is_legacy_zgc { 'X' } else { 'Z' },
        })
    }

    /// The first letter of ZGC's classes, if that is the collector. JDK 21 to 23 have two sets of them.
    pub(super) fn zgc_classes(&self) -> Option<char> {
        (self.collector == GarbageCollector::Z).then_some(self.zgc_classes)
    }

    /// The bytes in use, garbage included.
    pub fn used(&self) -> Option<u64> {
        sum(&self.sizes.used)
    }

    /// The heap's size.
    pub fn committed(&self) -> Option<u64> {
        sum(&self.sizes.committed)
    }

    /// The collections so far.
    pub fn collections(&self) -> Collections {
        let [all, full] = [0, 4].map(|offset| int(self.counts.plus(offset)).unwrap_or(0));
        let [young, young_time, old_time] = self.counters.map(|at| at.and_then(word).unwrap_or(0));
        Collections { all, full, young, young_time, old_time }
    }

    /// The cause of the collection in progress; `None` between collections.
    pub fn cause(&self) -> Option<Text> {
        self.causes[0].map(Text::at).filter(|cause| cause.as_str() != "No GC")
    }

    /// The cause of the collection that has just ended.
    pub fn last_cause(&self) -> Option<Text> {
        self.causes[1].map(Text::at).filter(|cause| cause.as_str() != "No GC")
    }
}

fn sum(terms: &[Term]) -> Option<u64> {
    let value = |term: &Term| match *term {
        Term::Word(at) => word(at),
        Term::Between { pointer, low, high } => {
            follow(pointer).and_then(|at| word(at.plus(high))?.checked_sub(word(at.plus(low))?))
        }
    };
    terms.iter().map(value).reduce(|sum, next| sum?.checked_add(next?))?
}

/// Finds each collector's [`Sizes`]. Classes and fields have had several names.
struct Layout<'t> {
    tables: &'t Tables,
    heap: Address,
}

type Names<'n> = &'n [&'static str];

impl Layout<'_> {
    fn offset(&self, classes: Names, fields: Names) -> Option<u64> {
        classes.iter().find_map(|class| fields.iter().find_map(|field| self.tables.offset(class, field).ok()))
    }

    /// The address of a field of the object, or of a static one.
    fn field(&self, object: Address, classes: Names, fields: Names) -> Option<Address> {
        let fixed = classes.iter().find_map(|class| self.tables.address(class, fields.first()?).ok());
        fixed.filter(|&at| at != Address::NULL).or_else(|| Some(object.plus(self.offset(classes, fields)?)))
    }

    /// Contiguous spaces, by where the pointers to them are.
    fn spaces(&self, pointers: &[Address], classes: Names) -> Option<Sizes> {
        let low = self.offset(classes, &["_bottom"])?;
        let up_to = |field| {
            let high = self.offset(classes, &[field])?;
            Some(pointers.iter().map(|&pointer| Term::Between { pointer, low, high }).collect())
        };
        Some(Sizes { used: up_to("_top")?, committed: up_to("_end")? })
    }

    fn g1(&self) -> Option<Sizes> {
        let of_heap = |fields| self.field(self.heap, &["G1CollectedHeap"], fields);
        let in_allocator =
            || self.field(follow(of_heap(&["_allocator"])?)?, &["G1Allocator"], &["_summary_bytes_used"]);
        let used = of_heap(&["_summary_bytes_used"]).or_else(in_allocator)?;
        let monitoring = follow(of_heap(&["_monitoring_support", "_g1mm"])?)?;
        let committed = [
            ["_eden_space_committed", "_eden_committed"],
            ["_survivor_space_committed", "_survivor_committed"],
            ["_old_gen_committed", "_old_committed"],
        ];
        let part = |fields: &[_; 2]| self.field(monitoring, &["G1MonitoringSupport"], fields).map(Term::Word);
        Some(Sizes {
            used: vec![Term::Word(used)],
            committed: committed.iter().map(part).collect::<Option<_>>()?,
        })
    }

    fn parallel(&self) -> Option<Sizes> {
        let generation = |name| follow(self.field(self.heap, &["ParallelScavengeHeap"], &[name])?);
        let young = |name| self.field(generation("_young_gen")?, &["PSYoungGen"], &[name]);
        let old = self.field(generation("_old_gen")?, &["PSOldGen"], &["_object_space"])?;
        self.spaces(&[young("_eden_space")?, young("_from_space")?, old], &["MutableSpace", "ImmutableSpace"])
    }

    /// A generation of the serial collector or of CMS. JDK 8 has them in an array.
    fn generation(&self, name: &'static str, index: i64) -> Option<Address> {
        let in_array = || Some(self.field(self.heap, &["GenCollectedHeap"], &["_gens"])?.words(index));
        follow(self.field(self.heap, &["SerialHeap", "GenCollectedHeap"], &[name]).or_else(in_array)?)
    }

    fn young_and(&self, old: Option<Address>) -> Option<Sizes> {
        let young = |name| self.field(self.generation("_young_gen", 0)?, &["DefNewGeneration"], &[name]);
        let pointers: Vec<Address> =
            [young("_eden_space")?, young("_from_space")?].into_iter().chain(old).collect();
        self.spaces(&pointers, &["ContiguousSpace", "Space"])
    }

    fn serial(&self) -> Option<Sizes> {
        let classes = ["TenuredGeneration", "OneContigSpaceCardGeneration"];
        self.young_and(Some(self.field(self.generation("_old_gen", 1)?, &classes, &["_the_space"])?))
    }

    /// The old generation's use is a sum over free lists, which the JVM publishes after each collection.
    fn cms(&self, perf_data: &PerfData) -> Option<Sizes> {
        let mut sizes = self.young_and(None)?;
        sizes.used.push(Term::Word(perf_data.get("sun.gc.generation.1.space.0.used")?));
        sizes.committed.push(Term::Word(perf_data.get("sun.gc.generation.1.capacity")?));
        Some(sizes)
    }

    fn zgc(&self, is_legacy: bool) -> Option<Sizes> {
        let [collected, heap, allocator] = match is_legacy {
            true => ["XCollectedHeap", "XHeap", "XPageAllocator"],
            false => ["ZCollectedHeap", "ZHeap", "ZPageAllocator"],
        };
        let pages =
            self.field(self.field(self.heap, &[collected], &["_heap"])?, &[heap], &["_page_allocator"])?;
        let of_pages = |name| self.field(pages, &[allocator], &[name]);
        let Some(partitions) = of_pages("_partitions") else {
            let physical = || self.field(of_pages("_physical")?, &["ZPhysicalMemoryManager"], &["_capacity"]);
            let (used, capacity) = (of_pages("_used")?, of_pages("_capacity").or_else(physical)?);
            return Some(Sizes { used: vec![Term::Word(used)], committed: vec![Term::Word(capacity)] });
        };
        let first = follow(self.field(partitions, &["ZPerNUMAZPartition"], &["_addr"])?)?;
        let nodes = int(self.tables.address("ZNUMA", "_count").ok()?).filter(|&it| it <= MAX_NUMA_NODES)?;
        let on_each_node = |name| {
            let field = self.field(first, &["ZPartition"], &[name])?;
            Some((0..nodes).map(|node| Term::Word(field.element(node.into(), NUMA_NODE_BYTES))).collect())
        };
        Some(Sizes { used: on_each_node("_used")?, committed: on_each_node("_capacity")? })
    }

    fn shenandoah(&self) -> Option<Sizes> {
        let of_heap = |name| self.field(self.heap, &["ShenandoahHeap"], &[name]);
        let within = |pointer, class, name| self.field(follow(of_heap(pointer)?)?, &[class], &[name]);
        let used = within("_free_set", "ShenandoahFreeSet", "_total_global_used")
            .or_else(|| within("_global_generation", "ShenandoahGeneration", "_used"))
            .or_else(|| of_heap("_used"))?;
        Some(Sizes { used: vec![Term::Word(used)], committed: vec![Term::Word(of_heap("_committed")?)] })
    }

    fn epsilon(&self) -> Option<Sizes> {
        self.spaces(&[self.field(self.heap, &["EpsilonHeap"], &["_space"])?], &["ContiguousSpace", "Space"])
    }
}
