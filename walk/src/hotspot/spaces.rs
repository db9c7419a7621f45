//! The parts of the Java heap, by what a collection may do to the objects in them.

use super::tables::Tables;
use crate::memory::{Address, Memory, Span};

/// More regions than any collector makes.
const MAX_REGIONS: u64 = 1 << 24;
/// ZGC's pages are multiples of 2 MB. No object of up to an eighth of that has a page to itself.
const GRANULE_SHIFT: u32 = 21;
const LARGEST_SMALL_OBJECT: u64 = 256 << 10;

/// Where an object is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The next collection may move it.
    Young,
    /// No young collection moves it.
    Old,
    /// It has G1 regions to itself. No young collection moves it, but any may free it.
    Humongous,
}

fn first_offset(tables: &Tables<impl Memory>, owners: &[&'static str], field: &'static str) -> Option<u64> {
    owners.iter().find_map(|owner| tables.offset(owner, field).ok())
}

/// The addresses in a `MemRegion`.
fn span_at(memory: &impl Memory, region: Address) -> Option<Span> {
    let start = memory.address(region)?;
    Some(Span { start, end: start.element(memory.u64(region.words(1))?, 8) })
}

fn heap(tables: &Tables<impl Memory>) -> Option<Address> {
    tables.pointer("Universe", "_collectedHeap").ok()?.plausible()
}

fn reserved(tables: &Tables<impl Memory>) -> Option<Span> {
    span_at(tables.memory, heap(tables)?.plus(tables.offset("CollectedHeap", "_reserved").ok()?))
}

/// G1's table of regions.
#[derive(Clone, Copy, Debug)]
struct G1Regions {
    reserved: Span,
    /// Where the table would begin if the heap began at address 0.
    biased_table: Address,
    shift: u32,
    tag: u64,
    young_mask: u32,
    humongous_mask: u32,
    starts_humongous: u32,
}

impl G1Regions {
    fn read(tables: &Tables<impl Memory>) -> Option<G1Regions> {
        let constant = |names: [&'static str; 2]| {
            names.into_iter().find_map(|name| tables.constant(name).ok()).map(|value| value as u32)
        };
        let table = heap(tables)?.plus(tables.offset("G1CollectedHeap", "_hrm").ok()?).plus(first_offset(
            tables,
            &["G1HeapRegionManager", "HeapRegionManager"],
            "_regions",
        )?);
        let of_table = |field| Some(table.plus(tables.offset("G1HeapRegionTable", field).ok()?));
        Some(G1Regions {
            reserved: reserved(tables)?,
            biased_table: tables.memory.address(of_table("_biased_base")?)?,
            shift: tables.memory.u32(of_table("_shift_by")?).filter(|shift| (16..40).contains(shift))?,
            tag: first_offset(tables, &["G1HeapRegion", "HeapRegion"], "_type")?,
            young_mask: constant(["G1HeapRegionType::YoungMask", "HeapRegionType::YoungMask"])?,
            humongous_mask: constant(["G1HeapRegionType::HumongousMask", "HeapRegionType::HumongousMask"])?,
            starts_humongous: constant([
                "G1HeapRegionType::StartsHumongousTag",
                "HeapRegionType::StartsHumongousTag",
            ])?,
        })
    }

    fn region_size(&self) -> u64 {
        1u64.wrapping_shl(self.shift)
    }

    fn space_of(&self, memory: &impl Memory, object: Address) -> Option<Space> {
        let index = self.reserved.contains(object).then_some(object.0.wrapping_shr(self.shift))?;
        match memory.u32(memory.structure(self.biased_table.element(index, 8))?.plus(self.tag))? {
            tag if tag == self.starts_humongous => Some(Space::Humongous),
            tag if tag == 0 || tag & self.humongous_mask != 0 => None,
            tag if tag & self.young_mask != 0 => Some(Space::Young),
            _ => Some(Space::Old),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    G1(G1Regions),
    /// Serial, Parallel and CMS, with the place of the young generation's bounds.
    Generations {
        young: Address,
    },
    /// Shenandoah moves objects of any age, but only while some region is in one of these states.
    Shenandoah {
        regions: Address,
        count: u64,
        state: u64,
        evacuated: [u32; 2],
    },
    Epsilon,
}

/// The heap of any collector but ZGC, whose references may point to where an object was long ago.
#[derive(Clone, Copy, Debug)]
pub struct Spaces {
    /// The addresses that the heap may ever take.
    pub reserved: Span,
    /// `_total_collections`, which `_total_full_collections` follows.
    counts: Address,
    layout: Layout,
}

impl Spaces {
    /// Finds the layout.
    pub fn read(tables: &Tables<impl Memory>) -> Option<Spaces> {
        let (memory, heap) = (tables.memory, heap(tables)?);
        let generation = |heaps: &[&'static str], class| {
            let fixed = heaps.iter().find_map(|heap| tables.address(heap, "_young_gen").ok()?.non_null());
            let pointer = fixed.or_else(|| Some(heap.plus(first_offset(tables, heaps, "_young_gen")?)))?;
            let young = memory.structure(pointer)?.plus(tables.offset(class, "_reserved").ok()?);
            Some(Layout::Generations { young })
        };
        let layout = if tables.is_on("UseZGC") {
            return None;
        } else if tables.is_on("UseG1GC") {
            Layout::G1(G1Regions::read(tables)?)
        } else if tables.is_on("UseShenandoahGC") {
            let of_heap = |field| Some(heap.plus(tables.offset("ShenandoahHeap", field).ok()?));
            let state = |name| tables.constant(name).ok().map(|value| value as u32);
            Layout::Shenandoah {
                regions: memory.structure(of_heap("_regions")?)?,
                count: memory.u64(of_heap("_num_regions")?).filter(|&count| count < MAX_REGIONS)?,
                state: tables.offset("ShenandoahHeapRegion", "_state").ok()?,
                evacuated: [
                    state("ShenandoahHeapRegion::_cset")?,
                    state("ShenandoahHeapRegion::_pinned_cset")?,
                ],
            }
        } else if tables.is_on("UseEpsilonGC") {
            Layout::Epsilon
        } else if tables.is_on("UseParallelGC") {
            generation(&["ParallelScavengeHeap"], "PSYoungGen")?
        } else {
            generation(&["SerialHeap", "GenCollectedHeap"], "Generation")?
        };
        let counts = heap.plus(tables.offset("CollectedHeap", "_total_collections").ok()?);
        Some(Spaces { reserved: reserved(tables)?, counts, layout })
    }

    /// The space of an address; `None` if no object can begin there. It holds until the next collection.
    pub fn space_of(&self, memory: &impl Memory, object: Address) -> Option<Space> {
        match self.layout {
            Layout::G1(regions) => regions.space_of(memory, object),
            Layout::Generations { young } if span_at(memory, young)?.contains(object) => Some(Space::Young),
            _ => self.reserved.contains(object).then_some(Space::Old),
        }
    }

    /// How many collections have begun. It rises in the pause, before any object moves.
    #[inline]
    pub fn collections(&self, memory: &impl Memory) -> Option<u32> {
        memory.u32(self.counts)
    }

    /// The full ones among them.
    pub fn full_collections(&self, memory: &impl Memory) -> Option<u32> {
        memory.u32(self.counts.plus(4))
    }

    /// Whether any pause may begin to move objects of any age.
    pub fn moves_after_any_pause(&self) -> bool {
        matches!(self.layout, Layout::Shenandoah { .. })
    }

    /// Whether objects are being moved while the application runs.
    pub fn is_evacuating(&self, memory: &impl Memory) -> bool {
        let Layout::Shenandoah { regions, count, state, evacuated } = self.layout else { return false };
        let state_of = |index| memory.u32(memory.structure(regions.element(index, 8))?.plus(state));
        (0..count).filter_map(state_of).any(|state| evacuated.contains(&state))
    }
}

#[derive(Clone, Copy, Debug)]
enum Table {
    G1(G1Regions),
    ZgcPages { pages: Address, offset_mask: u64, kind: u64, large: u8 },
}

/// The objects that have regions of G1 or a page of generational ZGC to themselves, and so stay where they are.
#[derive(Clone, Copy, Debug)]
pub struct LargeObjects(Table);

impl LargeObjects {
    /// `None` under any other collector.
    pub fn read(tables: &Tables<impl Memory>) -> Option<LargeObjects> {
        if tables.is_on("UseG1GC") {
            return G1Regions::read(tables).map(Table::G1).map(LargeObjects);
        }
        let memory = tables.is_generational_zgc().then_some(tables.memory)?;
        let path = [
            ("ZCollectedHeap", "_heap"),
            ("ZHeap", "_page_table"),
            ("ZPageTable", "_map"),
            ("ZGranuleMapForPageTable", "_map"),
        ];
        let step = |at: Address, (owner, field)| Some(at.plus(tables.offset(owner, field).ok()?));
        let globals = tables.pointer("ZGlobalsForVMStructs", "_instance_p").ok()?;
        let offset_mask =
            memory.structure(step(globals, ("ZGlobalsForVMStructs", "_ZAddressOffsetMask"))?)?;
        Some(LargeObjects(Table::ZgcPages {
            pages: memory.structure(path.into_iter().try_fold(heap(tables)?, step)?)?,
            offset_mask: memory.u64(offset_mask)?,
            kind: tables.offset("ZPage", "_type").ok()?,
            large: tables.constant("ZPageType::large").ok()? as u8,
        }))
    }

    /// Each of them has more bytes than this.
    pub fn threshold(&self) -> u64 {
        match self.0 {
            Table::G1(regions) => regions.region_size() / 2,
            Table::ZgcPages { .. } => LARGEST_SMALL_OBJECT,
        }
    }

    /// Whether the object at this address, if there is one, is such an object.
    pub fn has(&self, memory: &impl Memory, object: Address) -> bool {
        match self.0 {
            Table::G1(regions) => regions.space_of(memory, object) == Some(Space::Humongous),
            Table::ZgcPages { pages, offset_mask, kind, large } => {
                let page = memory.structure(pages.element((object.0 & offset_mask) >> GRANULE_SHIFT, 8));
                page.and_then(|page| memory.u8(page.plus(kind))) == Some(large)
            }
        }
    }

    /// The addresses that one may have been moved to. G1 does that from JDK 21, as its last resort.
    pub fn destinations(&self) -> impl Iterator<Item = Address> {
        let (Span { start, end }, step) = match self.0 {
            Table::G1(regions) => (regions.reserved, regions.region_size()),
            Table::ZgcPages { .. } => (Span::default(), 1),
        };
        (0..MAX_REGIONS).map(move |index| start.element(index, step)).take_while(move |&at| at < end)
    }
}
