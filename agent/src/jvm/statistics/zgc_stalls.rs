//! ZGC's totals of its allocation stalls.
//!
//! A stall is added to a sampler of its processor. Every second, the thread `ZStat` moves what the samplers have into
//! an array of histories. Only that thread's stack points to the array, which is recognised by what it holds.

use jprof_walk::{Address, Span};

use super::{Tables, Variables, follow, int, leads_to, word};

/// Where a `ZStatCriticalPhase` has its samplers: that of its durations, and that of its rate.
const DURATION_SAMPLER: u64 = 8;
const RATE_SAMPLER: u64 = 80;
/// The fields of a `ZStatSampler`.
const NAME: u64 = 8;
const ID: u64 = 16;
const DATA_OFFSET: u64 = 20;

/// The size of a `ZStatSamplerHistory`, which begins with the number of its seconds modulo 10.
const HISTORY_BYTES: u64 = 3312;
/// The parts of it that add up to all that it has had, in the reverse of the order in which data moves through them:
/// the total, and what has accumulated towards the next 10 hours, 10 minutes and 10 seconds.
const HISTORY_PARTS: [u64; 4] = [3288, 3240, 1744, 248];
const SAMPLE_BYTES: u64 = 24;

/// The thread's frames are below its thread-local storage.
const SEARCHED_STACK_BYTES: u64 = 64 << 10;
const MAX_PROCESSORS: u32 = 8192;

/// Some stalls, as in a `ZStatSamplerData`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StallCounts {
    /// How many.
    pub count: u64,
    /// Their nanoseconds.
    pub total: u64,
    /// The longest.
    pub longest: u64,
}

impl StallCounts {
    fn sum(mut places: impl Iterator<Item = Address>) -> Option<StallCounts> {
        places.try_fold(StallCounts::default(), |sum, at| {
            Some(StallCounts {
                count: sum.count.checked_add(word(at)?)?,
                total: sum.total.checked_add(word(at.words(1))?)?,
                longest: sum.longest.max(word(at.words(2))?),
            })
        })
    }

    fn of_history(history: Address) -> Option<StallCounts> {
        StallCounts::sum(HISTORY_PARTS.into_iter().map(|part| history.plus(part)))
    }
}

/// Where the totals are.
pub struct ZgcStalls {
    /// The first processor's data.
    first: Address,
    stride: u64,
    processors: u32,
    /// The top of the stack of `ZStat`.
    stack: Address,
    /// The indexes of the two samplers' histories.
    durations_id: u32,
    rate_id: u32,
}

/// The history of the stalls.
#[derive(Clone, Copy)]
pub struct StallHistory {
    address: Address,
    /// How many seconds it had when it was found.
    pub seconds: u64,
}

impl ZgcStalls {
    pub(super) fn find(classes: char, tables: &Tables, variables: &Variables) -> Option<ZgcStalls> {
        let variable = |name| variables.span(&format!("{classes}{name}"));
        let phase = variable("CriticalPhaseAllocationStall")?.start;
        let sampler =
            |offset| Some(phase.plus(offset)).filter(|it| leads_to(it.plus(NAME), b"Allocation Stall\0"));
        let (durations, rate) = (sampler(DURATION_SAMPLER)?, sampler(RATE_SAMPLER)?);
        let stride = int(variable("StatValue::_cpu_offset")?.start)?;
        let offset = int(durations.plus(DATA_OFFSET)).filter(|&offset| offset < stride)?;
        Some(ZgcStalls {
            first: follow(variable("StatValue::_base")?.start)?.plus(offset.into()),
            stride: stride.into(),
            processors: int(variables.get("os::_processor_count")?).filter(|&it| it <= MAX_PROCESSORS)?,
            stack: stack_of_thread(classes, tables, variable("Stat::vtable")?)?,
            durations_id: int(durations.plus(ID))?,
            rate_id: int(rate.plus(ID))?,
        })
    }

    /// Finds the history, which cannot be recognised in the JVM's first second.
    ///
    /// The sampler of a rate gets exactly one sample a second. The stack may also point past the array's start.
    pub fn history(&self) -> Option<StallHistory> {
        let with_seconds = |array: Address| {
            let rate = array.element(self.rate_id.into(), HISTORY_BYTES);
            let next = word(rate).filter(|&next| next < 10)?;
            word(rate.words(1).element((next + 9) % 10, SAMPLE_BYTES)).filter(|&count| count == 1)?;
            Some((array, StallCounts::of_history(rate).filter(|all| all.count % 10 == next)?.count))
        };
        let words = (1..=SEARCHED_STACK_BYTES / 8).map(|index| self.stack.words(-(index as i64)));
        let (array, seconds) = words.filter_map(follow).filter_map(with_seconds).min()?;
        Some(StallHistory { address: array.element(self.durations_id.into(), HISTORY_BYTES), seconds })
    }

    /// All the stalls that have ended, and the longest of the current second. Those being moved may be missing.
    pub fn read(&self, history: Option<StallHistory>) -> Option<StallCounts> {
        let past = history.map_or(Some(StallCounts::default()), |it| StallCounts::of_history(it.address))?;
        let recent =
            StallCounts::sum((0..self.processors).map(|it| self.first.element(it.into(), self.stride)))?;
        Some(StallCounts { count: past.count + recent.count, total: past.total + recent.total, ..recent })
    }
}

/// The top of the stack of the thread with this virtual table. The heap points to it from one of its last fields.
fn stack_of_thread(classes: char, tables: &Tables, table: Span) -> Option<Address> {
    let heap = tables.pointer("Universe", "_collectedHeap").ok()?;
    let size = tables.size(if classes == 'X' { "XCollectedHeap" } else { "ZCollectedHeap" }).ok()?;
    let mut objects = (0..size / 8).rev().filter_map(|index| follow(heap.element(index, 8)));
    let thread = objects.find(|&object| word(object).is_some_and(|it| table.contains(Address(it))))?;
    let base = tables.offset("JavaThread", "_stack_base").or_else(|_| tables.offset("Thread", "_stack_base"));
    follow(thread.plus(base.ok()?))
}
