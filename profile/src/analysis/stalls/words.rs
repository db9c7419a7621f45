//! The stalls in words: a line of figures, and a sentence on each kind that matters.

use std::cmp::Reverse;

use super::{Cause, Heap, Stalls};
use crate::analysis::figure::{bytes, count, counted, percent, share, time};
use crate::model::{Nanos, Stall, StallTotal};

const MILLISECOND: u64 = 1_000_000;

/// A stall is worth telling if it took this percentage of the time, or once lasted this long.
#[derive(Clone, Copy)]
struct Bar(f64, Nanos);

const MENTION: Bar = Bar(0.5, Nanos(20 * MILLISECOND));
/// G1's default goal for a pause is 200 ms.
const WARN_OF_PAUSES: Bar = Bar(5.0, Nanos(200 * MILLISECOND));
/// A healthy JVM has none of these stalls, so less of them matters.
const WARN_OF_DELAYS: Bar = Bar(2.0, Nanos(100 * MILLISECOND));
/// The percentage of throttled periods that matters however short each was.
const MANY_PERIODS: f64 = 10.0;
/// The percentages of the time from which the run queue is mentioned, and may mean starvation.
const MENTION_RUN_QUEUE: f64 = 5.0;
const LONG_RUN_QUEUE: f64 = 20.0;
/// The percentage of the time from which compiling is mentioned.
const MENTION_JIT: f64 = 10.0;
/// The percentage of the heap that is still in use after every collection, if the heap is too small.
const FULL_HEAP: f64 = 80.0;
/// The percentage of the code cache from which it is mentioned.
const FULL_CODE_CACHE: f64 = 90.0;

impl Stalls {
    /// The figures as short phrases, the limit's first. Stalls that are too slight to matter are left out.
    pub fn facts(&self) -> Vec<String> {
        let slight = |name: &str, stalls: Option<StallTotal>| {
            stalls.filter(|&it| self.passes(it, MENTION)).map(|it| format!("{name} {}", self.extent(it)))
        };
        let run_queue = self.run_queue.filter(|it| self.percent_of(it.total) >= MENTION_RUN_QUEUE);
        let facts = [
            self.limit_fact(),
            self.gc.map(|gc| match gc.count {
                0 => "no GC pauses".to_owned(),
                pauses => {
                    format!(
                        "{} took {}{}",
                        counted(pauses, "GC pause"),
                        self.extent(gc),
                        mainly(&self.gc_causes)
                    )
                }
            }),
            slight("allocation stalls", self.allocation_stalls),
            slight("time to safepoint", self.time_to_safepoint),
            self.other_safepoints().filter(|&it| self.passes(it, MENTION)).map(|other| {
                let part = percent(self.percent_of(other.total));
                format!("safepoints beyond GC {} ({part})", time(other.total))
            }),
            run_queue.map(|waits| format!("run queue {}", time(waits.total))),
            self.heap.and_then(heap_fact),
            self.jit_fact(),
            self.code_cache_fact(),
        ];
        let mut facts: Vec<String> = facts.into_iter().flatten().collect();
        facts.extend(facts.is_empty().then(|| "no stalls seen".to_owned()));
        facts
    }

    /// Whether the process wanted much more processor time than it got, so that using little does not make it idle.
    pub fn lacked_cpu(&self) -> bool {
        self.heavy_throttling().is_some() || self.long_run_queue().is_some()
    }

    /// The warnings. What kept the process from the processors comes first, since it lengthens every pause too.
    pub(super) fn warn(&self, has_safepoint_sampler: bool) -> Vec<(Option<Stall>, String)> {
        let mut pauses: Vec<(Stall, (Nanos, String))> = [
            (Stall::Gc, self.gc_warning()),
            (Stall::Allocation, self.allocation_warning()),
            (Stall::TimeToSafepoint, self.lateness_warning()),
            (Stall::Safepoint, self.safepoint_warning(has_safepoint_sampler)),
        ]
        .into_iter()
        .filter_map(|(stall, warning)| Some((stall, warning?)))
        .collect();
        pauses.sort_by_key(|&(_, (total, _))| Reverse(total));
        let code_cache = self.jit.filter(|jit| jit.code_cache_full > 0).map(|_| {
            "The code cache was full, so hot methods may stay interpreted; raise -XX:ReservedCodeCacheSize."
                .to_owned()
        });
        let cpu = (self.throttling_warning().map(|text| (Stall::Throttled, text)))
            .or_else(|| Some((Stall::RunQueue, self.starvation_warning()?)));
        let stalls = cpu.into_iter().chain(pauses.into_iter().map(|(stall, (_, text))| (stall, text)));
        stalls.map(|(stall, text)| (Some(stall), text)).chain(code_cache.map(|text| (None, text))).collect()
    }

    fn percent_of(&self, part: Nanos) -> f64 {
        share(part.0, self.recorded_ns.0)
    }

    fn passes(&self, stalls: StallTotal, Bar(percent, longest): Bar) -> bool {
        self.percent_of(stalls.total) >= percent || stalls.longest >= longest
    }

    /// `1.2 s (12.0%, longest 300 ms)`, with what is known of that.
    fn extent(&self, stalls: StallTotal) -> String {
        let part = self.percent_of(stalls.total);
        let details = [
            (part > 0.0 && part <= 100.0).then(|| percent(part)),
            (stalls.count > 1 && stalls.longest > Nanos(0))
                .then(|| format!("longest {}", time(stalls.longest))),
        ];
        match details.into_iter().flatten().collect::<Vec<_>>().join(", ") {
            details if details.is_empty() => time(stalls.total),
            details => format!("{} ({details})", time(stalls.total)),
        }
    }

    /// `12.0% of the time`, or the longest stall if that is why the stalls matter.
    fn gravity(&self, stalls: StallTotal, Bar(least, _): Bar) -> String {
        match self.percent_of(stalls.total) {
            part if part >= least => format!("{} of the time", percent(part.min(100.0))),
            _ => format!("up to {} at a time", time(stalls.longest)),
        }
    }

    /// The safepoints without the collector's pauses and the time to reach them. Their longest is unknown.
    pub(crate) fn other_safepoints(&self) -> Option<StallTotal> {
        let (all, gc, lateness) = (self.safepoints?, self.gc?, self.time_to_safepoint.unwrap_or_default());
        let total = Nanos(all.total.0.saturating_sub(gc.total.saturating_add(lateness.total).0));
        Some(StallTotal {
            count: all.count.checked_sub(gc.count).filter(|&it| it > 0)?,
            total,
            longest: Nanos(0),
        })
    }

    /// `throttled in 261 of 263 periods for 23 s`. A quota that a namespace hides has no periods.
    pub(crate) fn throttling(&self, throttled: StallTotal) -> String {
        let periods = self
            .cpu_periods
            .map(|all| format!(" in {} of {}", count(throttled.count), counted(all, "period")));
        format!("throttled{} for {}", periods.unwrap_or_default(), time(throttled.total))
    }

    /// ` of 0.5 cores`, if the limit is known.
    pub(crate) fn describe_limit(&self) -> String {
        self.cpu_limit.map(|limit| format!(" of {}", cores(limit))).unwrap_or_default()
    }

    fn limit_fact(&self) -> Option<String> {
        let throttling = self.throttled.map(|throttled| match throttled.count {
            0 => "never throttled".to_owned(),
            _ => self.throttling(throttled),
        });
        match (self.cpu_limit, throttling) {
            (Some(limit), Some(throttling)) => Some(format!("CPU limit {}, {throttling}", cores(limit))),
            (Some(limit), None) => Some(format!("CPU limit {}", cores(limit))),
            (None, throttling) => throttling.filter(|_| self.throttled.is_some_and(|it| it.count > 0)),
        }
    }

    fn jit_fact(&self) -> Option<String> {
        let (methods, total) = self.jit.and_then(|jit| jit.compilations.zip(jit.total_ns))?;
        (self.percent_of(total) >= MENTION_JIT)
            .then(|| format!("JIT {} in {}", counted(methods, "method"), time(total)))
    }

    fn code_cache_fact(&self) -> Option<String> {
        let jit = self.jit?;
        if jit.code_cache_full > 0 {
            return Some("code cache full".to_owned());
        }
        let (used, limit) = jit.code_cache_used_bytes.zip(jit.code_cache_limit_bytes)?;
        (share(used, limit) >= FULL_CODE_CACHE)
            .then(|| format!("code cache {} of {}", bytes(used), bytes(limit)))
    }

    fn heavy_throttling(&self) -> Option<StallTotal> {
        self.throttled.filter(|throttled| {
            let is_frequent = share(throttled.count, self.cpu_periods.unwrap_or(0)) >= MANY_PERIODS;
            self.percent_of(throttled.total) >= WARN_OF_DELAYS.0 || (is_frequent && throttled.count > 1)
        })
    }

    /// A busy process always queues a little, so it is starved only if it waited for half as long as it ran.
    fn long_run_queue(&self) -> Option<StallTotal> {
        self.run_queue.filter(|waits| {
            self.percent_of(waits.total) >= LONG_RUN_QUEUE
                && waits.total.0 >= self.cpu_ns.map_or(0, |it| it.0 / 2)
        })
    }

    fn throttling_warning(&self) -> Option<String> {
        self.heavy_throttling()?;
        let limit = self.describe_limit();
        Some(format!(
            "The process was throttled by its cgroup's CPU limit{limit}; raise the limit, \
             or cut the work that -e cpu shows."
        ))
    }

    fn starvation_warning(&self) -> Option<String> {
        let waited = time(self.long_run_queue()?.total);
        let ran = self.cpu_ns.map(|cpu| format!(" and ran for {}", time(cpu))).unwrap_or_default();
        Some(format!(
            "The process was starved of CPU: its threads waited {waited} for a processor{ran}; \
             give it more processors, or run fewer busy threads and processes on them."
        ))
    }

    fn gc_warning(&self) -> Option<(Nanos, String)> {
        let gc = self.gc.filter(|&gc| self.passes(gc, WARN_OF_PAUSES))?;
        let cause = self.gc_causes.first().map_or("", |cause| &cause.name);
        let left = self.heap.and_then(|heap| heap.after_gc_bytes.zip(heap.committed_bytes));
        let next = match (cause, left) {
            ("System.gc()", _) => {
                "the application calls System.gc(), and -e wall -I Runtime.gc shows where".to_owned()
            }
            ("Heap Inspection Initiated GC" | "Heap Dump Initiated GC" | "Diagnostic Command", _)
            | ("JvmtiEnv ForceGarbageCollection", _) => {
                "a diagnostic tool asked for those collections".to_owned()
            }
            ("Metadata GC Threshold", _) => {
                "classes filled the metaspace, so raise -XX:MetaspaceSize".to_owned()
            }
            (_, Some((left, size))) if share(left, size) >= FULL_HEAP => format!(
                "no collection left less than {} of the heap's {} in use, so raise -Xmx, \
                 or see what stays with --live and what allocates with -e alloc",
                bytes(left),
                bytes(size)
            ),
            _ => "-e alloc shows the code that allocates".to_owned(),
        };
        Some((gc.total, format!("GC stopped the application {}; {next}.", self.gravity(gc, WARN_OF_PAUSES))))
    }

    fn allocation_warning(&self) -> Option<(Nanos, String)> {
        let stalls = self.allocation_stalls.filter(|&it| self.passes(it, WARN_OF_DELAYS))?;
        let text = format!(
            "Threads waited {} for the collector to free memory; raise -Xmx, or see the code that allocates \
             with -e alloc.",
            time(stalls.total)
        );
        Some((stalls.total, text))
    }

    fn lateness_warning(&self) -> Option<(Nanos, String)> {
        let lateness = self.time_to_safepoint.filter(|&it| self.passes(it, WARN_OF_DELAYS))?;
        let text = format!(
            "Threads that were late for safepoints kept the others stopped {}; -e ttsp shows their code.",
            self.gravity(lateness, WARN_OF_DELAYS)
        );
        Some((lateness.total, text))
    }

    fn safepoint_warning(&self, has_safepoint_sampler: bool) -> Option<(Nanos, String)> {
        let other = self.other_safepoints().filter(|&it| self.passes(it, WARN_OF_PAUSES))?;
        // The operations include the collector's, which the name alone does not tell from the others.
        let outweighs_gc = self.gc.is_none_or(|gc| gc.total < other.total);
        let next = match self.safepoint_causes.first().filter(|_| outweighs_gc) {
            _ if has_safepoint_sampler => "-e safepoint makes one for each sample".to_owned(),
            Some(cause) => {
                format!("the main operation was {}, and -e wall shows who asks for it", cause.name)
            }
            None => "thread dumps are a common cause, and -e wall shows who asks for them".to_owned(),
        };
        let gravity = self.gravity(other, WARN_OF_PAUSES);
        Some((other.total, format!("Safepoints other than GC's stopped the application {gravity}; {next}.")))
    }
}

/// The cause that took the most time.
fn mainly(causes: &[Cause]) -> String {
    match causes {
        [] => String::new(),
        [only] => format!(", for {}", only.name),
        [first, ..] => format!(", mainly for {}", first.name),
    }
}

fn heap_fact(heap: Heap) -> Option<String> {
    let size = heap.committed_bytes.map(|size| format!(" of {}", bytes(size))).unwrap_or_default();
    Some(format!("heap up to {}{size}", bytes(heap.peak_used_bytes?)))
}

/// `0.25 cores`, `1 core`.
fn cores(limit: f64) -> String {
    let number = format!("{limit:.3}");
    let number = number.trim_end_matches('0').trim_end_matches('.');
    format!("{number} {}", if number == "1" { "core" } else { "cores" })
}
