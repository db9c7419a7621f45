//! What held the JVM up, in totals: its pauses, its cgroup's limit and its wait for processors.

#[cfg(test)]
mod tests;
mod words;

use std::cmp::Reverse;

use serde::Serialize;

use crate::model::{Event, EventKind, JvmCounter, Nanos, Origin, Profile, Stall, StallTotal};
use crate::options::Selection;
use crate::transform::{Filter, Selected, StallSums, selected_time};

/// The JVM's side of a recording, which is `jvm` in `report --json`. What was not recorded is `None`.
///
/// With several JVMs, times and counts are sums, sizes are the greatest, and the limit is the lowest.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Stalls {
    /// The collector's pauses.
    pub gc: Option<StallTotal>,
    /// All safepoints, the collector's too, with the time to reach them.
    pub safepoints: Option<StallTotal>,
    /// The waits for the last thread to stop.
    pub time_to_safepoint: Option<StallTotal>,
    /// Threads' waits for a concurrent collector.
    pub allocation_stalls: Option<StallTotal>,
    /// The periods in which the cgroup had used up its quota.
    pub throttled: Option<StallTotal>,
    /// Threads' waits for a processor.
    pub run_queue: Option<StallTotal>,
    /// The cgroup's quota, in cores.
    pub cpu_limit: Option<f64>,
    /// The cgroup's periods in which a thread ran, throttled or not.
    pub cpu_periods: Option<u64>,
    /// The processor time used, between the first reading and the last.
    pub cpu_ns: Option<Nanos>,
    /// The time recorded and selected, which shares are of.
    pub recorded_ns: Nanos,
    /// The collector's pauses by cause, the longest total first.
    pub gc_causes: Vec<Cause>,
    /// The safepoints by operation, as far as the recording names them.
    pub safepoint_causes: Vec<Cause>,
    /// The Java heap.
    pub heap: Option<Heap>,
    /// The JIT compilers.
    pub jit: Option<Jit>,
    /// The stalls that matter, a sentence each with what to do next, the gravest first.
    pub warnings: Vec<String>,
    /// The stall that each warning is of; `None` for a full code cache.
    #[serde(skip)]
    pub warned_of: Vec<Option<Stall>>,
}

/// The stalls that have one cause.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    /// As the JVM names it.
    pub name: String,
    /// Its stalls.
    #[serde(flatten)]
    pub stalls: StallTotal,
}

/// The Java heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Heap {
    /// The most in use at a reading, garbage included.
    pub peak_used_bytes: Option<u64>,
    /// Its greatest size.
    pub committed_bytes: Option<u64>,
    /// The most that it can grow to.
    pub max_bytes: Option<u64>,
    /// The least in use after a collection.
    pub after_gc_bytes: Option<u64>,
}

/// The work of the JIT compilers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Jit {
    /// The methods compiled.
    pub compilations: Option<u64>,
    /// The time that they took.
    pub total_ns: Option<Nanos>,
    /// The most of the code cache in use.
    pub code_cache_used_bytes: Option<u64>,
    /// The most that it can hold.
    pub code_cache_limit_bytes: Option<u64>,
    /// How often it was full.
    pub code_cache_full: u64,
}

impl Stalls {
    /// Those of the selected part of a window; `None` if it tells nothing of the JVM.
    pub fn of_window(window: &Selected) -> Option<Stalls> {
        Stalls::of_sums(&window.stalls, &window.origin, &window.events, window.selection())
    }

    /// The same for a profile in memory, to which the selection may have been applied.
    pub fn of(profile: &Profile, selection: &Selection) -> Option<Stalls> {
        let (mut sums, mut filter) = (StallSums::default(), Filter::new(selection));
        filter.update(profile, &profile.origin);
        sums.add(&profile.timeline, &filter);
        Stalls::of_sums(&sums, &profile.origin, &profile.events, selection)
    }

    pub(crate) fn of_sums(
        sums: &StallSums,
        origin: &Origin,
        events: &[Event],
        selection: &Selection,
    ) -> Option<Stalls> {
        let counters = &sums.counters;
        let has_gaps = origin.jvms.len() > 1 || events.iter().any(|event| event.coverage.recorded.is_some());
        let growth = |counter| counters.growth(counter, has_gaps);
        let total = |stall| sums.totals.get(&stall).copied();
        let heap = Heap {
            peak_used_bytes: counters.greatest(JvmCounter::HeapUsed),
            committed_bytes: counters.greatest(JvmCounter::HeapCommitted),
            max_bytes: counters.greatest(JvmCounter::HeapMax),
            after_gc_bytes: Some(sums.heap_after_gc).filter(|&bytes| bytes > 0),
        };
        let jit = Jit {
            compilations: growth(JvmCounter::Compilations),
            total_ns: growth(JvmCounter::CompilationTime).map(Nanos),
            code_cache_used_bytes: counters.greatest(JvmCounter::CodeCacheUsed),
            code_cache_limit_bytes: counters.greatest(JvmCounter::CodeCacheLimit),
            code_cache_full: sums.code_cache_full,
        };
        let throttled = total(Stall::Throttled);
        let mut stalls = Stalls {
            gc: total(Stall::Gc),
            safepoints: total(Stall::Safepoint),
            time_to_safepoint: total(Stall::TimeToSafepoint),
            allocation_stalls: total(Stall::Allocation),
            throttled,
            run_queue: total(Stall::RunQueue),
            cpu_limit: counters.least(JvmCounter::CpuLimit).filter(|&it| it > 0).map(|it| it as f64 / 1e9),
            // The readings may begin later than the markers, and end earlier.
            cpu_periods: growth(JvmCounter::CpuPeriods)
                .map(|all| all.max(throttled.map_or(0, |it| it.count))),
            gc_causes: causes(sums, Stall::Gc),
            safepoint_causes: causes(sums, Stall::Safepoint),
            heap: Some(heap).filter(|heap| *heap != Heap::default()),
            jit: Some(jit).filter(|jit| *jit != Jit::default()),
            ..Stalls::default()
        };
        if stalls == Stalls::default() {
            return None;
        }
        stalls.cpu_ns = growth(JvmCounter::ProcessCpu).map(Nanos);
        stalls.recorded_ns = recorded_time(sums, origin, events, selection, has_gaps);
        let has_safepoint_sampler = events.iter().any(|event| event.kind == EventKind::Safepoint);
        (stalls.warned_of, stalls.warnings) = stalls.warn(has_safepoint_sampler).into_iter().unzip();
        Some(stalls)
    }
}

fn causes(sums: &StallSums, stall: Stall) -> Vec<Cause> {
    let named = sums.causes.get(&stall).into_iter().flatten();
    let mut causes: Vec<Cause> = named.map(|(name, &stalls)| Cause { name: name.clone(), stalls }).collect();
    causes.sort_by_key(|cause| Reverse(cause.stalls.total));
    causes
}

/// The selected time, without the gaps between merged recordings, and once for each JVM that ran in it.
fn recorded_time(
    sums: &StallSums,
    origin: &Origin,
    events: &[Event],
    selection: &Selection,
    has_gaps: bool,
) -> Nanos {
    let longest = events.iter().map(|event| selected_time(origin, event, selection)).max();
    let span = longest.unwrap_or_else(|| selected_time(origin, &Event::default(), selection));
    let covered = sums.counters.covered(has_gaps);
    let all = covered.iter().copied().fold(Nanos(0), Nanos::saturating_add);
    let has_range = selection.from.is_some() || selection.to.is_some();
    match all {
        // Only the readings say how much of a range lies in a gap.
        Nanos(1..) if has_gaps && has_range => all,
        Nanos(1..) if covered.len() > 1 => all.max(span),
        _ => span,
    }
}
