//! The JDK's periodic events: processor load, exceptions, the cgroup, the compilers, the code cache and the heap.

use rustc_hash::FxHashSet;

use super::{Chunk, Interval, amount, name_in};
use crate::formats::input::Problem;
use crate::formats::jfr::read::constants::Record;
use crate::model::{JvmCounter, Nanos, Stall, StallTotal};

/// The types that [`Periodic::add`] takes.
pub const TYPES: [&str; 9] =
    [PROCESSORS, LOAD, EXCEPTIONS, CONTAINER, THROTTLING, COMPILERS, CODE_HEAP, HEAP, HEAP_LIMITS];
const PROCESSORS: &str = "jdk.CPUInformation";
const LOAD: &str = "jdk.CPULoad";
const EXCEPTIONS: &str = "jdk.ExceptionStatistics";
const CONTAINER: &str = "jdk.ContainerConfiguration";
const THROTTLING: &str = "jdk.ContainerCPUThrottling";
const COMPILERS: &str = "jdk.CompilerStatistics";
const CODE_HEAP: &str = "jdk.CodeCacheStatistics";
const HEAP_LIMITS: &str = "jdk.GCHeapConfiguration";
const HEAP: &str = "jdk.GCHeapMemoryUsage";
const LOADS: [JvmCounter; 2] = [JvmCounter::ProcessCpu, JvmCounter::OthersCpu];

/// The events that say nothing alone. A chunk's events are in no order, so they wait for its end.
#[derive(Default)]
pub struct Periodic {
    processors: u64,
    /// The shares of all processors since the event before, in the order of [`LOADS`].
    loads: Vec<(Nanos, [f64; 2])>,
    throttling: Vec<Throttling>,
    code_heaps: Vec<CodeHeap>,
    /// The time of the last load, and the processor times from the first until then.
    used: Option<(Nanos, [u64; 2])>,
    last_throttling: Option<Throttling>,
}

/// The cgroup's totals at one time.
#[derive(Clone, Copy)]
struct Throttling {
    time: Nanos,
    periods: u64,
    total: u64,
}

struct CodeHeap {
    time: Nanos,
    name: String,
    size: u64,
    free: u64,
}

impl Periodic {
    /// Forgets what a damaged chunk may have left.
    pub fn begin_chunk(&mut self) {
        (self.loads, self.throttling, self.code_heaps) = Default::default();
    }

    pub fn add(&mut self, type_name: &str, event: Record, chunk: &mut Chunk) -> Result<(), Problem> {
        let (time, number) = (chunk.interval(event).start, |field| amount(event, field));
        match type_name {
            PROCESSORS => {
                self.processors = event.number("hwThreads");
                chunk.add_reading(
                    JvmCounter::Processors,
                    time,
                    Some(self.processors).filter(|&it| it > 0),
                )?;
            }
            LOAD => {
                let (own, all) =
                    (event.real("jvmUser") + event.real("jvmSystem"), event.real("machineTotal"));
                self.loads.push((time, [own, all - own]));
            }
            EXCEPTIONS => chunk.add_reading(JvmCounter::Exceptions, time, number("throwables"))?,
            HEAP_LIMITS => chunk.add_reading(JvmCounter::HeapMax, time, number("maxSize"))?,
            CONTAINER => {
                let quota = number("cpuQuota").filter(|&quota| quota > 0);
                let limit = quota
                    .zip(number("cpuSlicePeriod"))
                    .and_then(|(quota, period)| quota.checked_mul(1_000_000_000)?.checked_div(period));
                chunk.add_reading(JvmCounter::CpuLimit, time, limit)?;
            }
            THROTTLING => {
                chunk.add_reading(JvmCounter::CpuPeriods, time, number("cpuElapsedSlices"))?;
                let totals = number("cpuThrottledSlices").zip(number("cpuThrottledTime"));
                self.throttling.extend(totals.map(|(periods, total)| Throttling { time, periods, total }));
            }
            COMPILERS => {
                let compiled = number("compileCount").filter(|&count| count <= i32::MAX as u64);
                chunk.add_reading(JvmCounter::Compilations, time, compiled)?;
                let spent =
                    number("totalTimeSpent").and_then(|milliseconds| milliseconds.checked_mul(1_000_000));
                chunk.add_reading(JvmCounter::CompilationTime, time, spent)?;
            }
            CODE_HEAP => {
                let size = event.number("reservedTopAddress").saturating_sub(event.number("startAddress"));
                let (name, free) = (name_in(event, "codeBlobType"), event.number("unallocatedCapacity"));
                self.code_heaps.extend((size > 0).then_some(CodeHeap { time, name, size, free }));
            }
            _ => {
                chunk.add_reading(JvmCounter::HeapUsed, time, number("used"))?;
                chunk.add_reading(JvmCounter::HeapCommitted, time, number("committed"))?;
            }
        }
        Ok(())
    }

    pub fn end_chunk(&mut self, chunk: &mut Chunk) -> Result<(), Problem> {
        self.add_processor_time(chunk)?;
        self.add_throttling(chunk)?;
        self.add_code_cache(chunk)
    }

    fn add_processor_time(&mut self, chunk: &mut Chunk) -> Result<(), Problem> {
        self.loads.sort_by_key(|&(time, _)| time);
        for (time, loads) in self.loads.drain(..).filter(|_| self.processors > 0) {
            let (before, mut used) = self.used.unwrap_or((time, [0; 2]));
            let available = self.processors as f64 * time.0.saturating_sub(before.0) as f64;
            for ((counter, load), used) in LOADS.into_iter().zip(loads).zip(&mut used) {
                *used = used.saturating_add((load.clamp(0.0, 1.0) * available) as u64);
                chunk.add_reading(counter, time, Some(*used))?;
            }
            self.used = Some((time, used));
        }
        Ok(())
    }

    fn add_throttling(&mut self, chunk: &mut Chunk) -> Result<(), Problem> {
        self.throttling.sort_by_key(|reading| reading.time);
        for now in self.throttling.drain(..) {
            let Some(before) = self.last_throttling.replace(now).filter(|it| it.time < now.time) else {
                continue;
            };
            let Some((count, total)) =
                now.periods.checked_sub(before.periods).zip(now.total.checked_sub(before.total))
            else {
                continue;
            };
            let mut during = Interval { start: before.time, end: now.time };
            let seen = &mut chunk.findings.throttling_seen_for;
            *seen = seen.saturating_add(during.duration());
            // The kernel counts a period when it ends, and the time when the threads may run again.
            let count = count.max((total > 0).into());
            if count == 0 {
                during.start = during.end;
            }
            let total = StallTotal { count, total: Nanos(total), longest: Nanos(total / count.max(1)) };
            chunk.add_stalls(Stall::Throttled, "", during, total)?;
        }
        Ok(())
    }

    /// The JDK lists the code cache's heaps one after the other, so a name that comes again begins the next reading.
    fn add_code_cache(&mut self, chunk: &mut Chunk) -> Result<(), Problem> {
        self.code_heaps.sort_by_key(|heap| heap.time);
        let mut rest = &self.code_heaps[..];
        while let [first, ..] = rest {
            let mut names = FxHashSet::default();
            let heaps;
            (heaps, rest) = rest.split_at(rest.iter().take_while(|heap| names.insert(&heap.name)).count());
            let sum = |of: fn(&CodeHeap) -> u64| heaps.iter().map(of).fold(0, u64::saturating_add);
            let (size, free) = (sum(|heap| heap.size), sum(|heap| heap.free));
            chunk.add_reading(JvmCounter::CodeCacheUsed, first.time, size.checked_sub(free))?;
            chunk.add_reading(JvmCounter::CodeCacheLimit, first.time, Some(size))?;
        }
        Ok(())
    }
}
