//! The JVM's stalls and counters once more, as the JDK's types, for other readers. jprof reads only its own.

use rustc_hash::FxHashMap;

use super::constants::Constants;
use super::encoder::Encoder;
use super::schema::{ABSENT, Type};
use super::story_items::{Item, SpareWaits, pieces, total_of};
use crate::model::{CounterReading, JvmCounter, Marker, MarkerValue, Nanos, Profile, Stall, StallTotal};
use crate::transform::Selected;

/// The JDK's value for an `int` that does not apply.
const ABSENT_INT: u64 = i32::MIN as u32 as u64;
const MICROSECONDS_PER_SECOND: u64 = 1_000_000;

/// What has been written so far, as far as later events depend on it.
#[derive(Clone, Default)]
pub struct Story {
    collections: u32,
    safepoints: u64,
    code_cache_fulls: u32,
    throttled: StallTotal,
    /// Each counter's first and latest values.
    values: FxHashMap<JvmCounter, (u64, u64)>,
    /// The CPU limit that this chunk has given.
    limit: Option<u64>,
}

/// Whether a window has anything that the JDK has a type for. Its `jdk.CPULoad` needs more than the processor time.
pub fn is_in(window: &Selected) -> bool {
    let all = &window.all_stalls;
    let is_read = |counter| {
        use JvmCounter::*;
        !matches!(counter, ProcessCpu | Processors | OthersCpu | Exceptions | DeadlockedThreads)
            && all.counters.greatest(counter).is_some()
    };
    !all.totals.is_empty() || all.code_cache_full > 0 || JvmCounter::ALL.into_iter().any(is_read)
}

impl Story {
    pub fn begin_next_chunk(&mut self) {
        self.limit = None;
    }

    /// Writes the events of one item. Readings only count once [`Self::encode_readings`] has ended their instant.
    pub fn encode(
        &mut self,
        profile: &Profile,
        item: Item,
        spare: &mut SpareWaits,
        constants: &mut Constants,
        out: &mut Encoder,
    ) {
        match item {
            Item::Stalls(Stall::Gc, marker, _) => self.collections(marker, out),
            Item::Stalls(Stall::Safepoint, marker, wait) => self.safepoints(marker, wait, spare, out),
            Item::Stalls(Stall::Allocation, marker, _) => {
                let thread = marker.thread.map_or(0, |thread| constants.thread(profile, thread));
                for (start, duration) in pieces(marker) {
                    out.event(Type::AllocationStall, |out| out.numbers([start, duration, thread, 0, ABSENT]));
                }
            }
            Item::Stalls(Stall::Throttled, marker, _) => self.throttled.add(total_of(marker)),
            Item::Stalls(Stall::TimeToSafepoint | Stall::RunQueue, ..) => {}
            Item::CodeCacheFull(marker) => {
                self.code_cache_fulls = self.code_cache_fulls.saturating_add(1);
                out.event(Type::CodeCacheFull, |out| {
                    out.numbers([marker.start.0, 0, 0, 0, 0, 0]).numbers([ABSENT_INT; 3]).number(ABSENT);
                    out.number(self.code_cache_fulls).number(self.latest(JvmCounter::CodeCacheLimit))
                });
            }
            Item::Reading(counter, &CounterReading { value, .. }) => {
                self.values.entry(counter).or_insert((value, value)).1 = value;
            }
        }
    }

    /// Writes the periodic events that these items of one instant have changed. Each joins several counters.
    pub fn encode_readings(&mut self, instant: &[Item], out: &mut Encoder) {
        use JvmCounter::*;
        let Some(Nanos(time)) = instant.first().map(Item::time) else { return };
        let has = |wanted| instant.iter().any(|item| matches!(item, Item::Reading(it, _) if *it == wanted));
        if has(HeapUsed) {
            let fields = [time, self.latest(HeapUsed), self.latest(HeapCommitted), ABSENT];
            out.event(Type::HeapUsage, |out| out.numbers(fields));
        }
        if has(Compilations) || has(CompilationTime) {
            let count = self.values.get(&Compilations).map_or(ABSENT_INT, |it| it.1.min(i32::MAX as u64));
            let milliseconds = self.values.get(&CompilationTime).map_or(ABSENT, |it| it.1 / 1_000_000);
            out.event(Type::CompilerStatistics, |out| {
                out.numbers([time, count]).numbers([ABSENT_INT; 4]).numbers([ABSENT; 5]).number(milliseconds)
            });
        }
        if has(CodeCacheUsed) && self.values.contains_key(&CodeCacheLimit) {
            let free = self.latest(CodeCacheLimit).saturating_sub(self.latest(CodeCacheUsed));
            out.event(Type::CodeCacheStatistics, |out| {
                out.numbers([time, 0, 0, 0])
                    .numbers([ABSENT_INT; 3])
                    .number(free)
                    .number(self.code_cache_fulls)
            });
        }
        let limit = self.latest(CpuLimit);
        if has(CpuLimit) && self.limit.replace(limit) != Some(limit) {
            out.event(Type::ContainerConfiguration, |out| {
                out.numbers([time, 0, MICROSECONDS_PER_SECOND, limit / 1000]).numbers([ABSENT; 7])
            });
        }
        if has(CpuPeriods) || instant.iter().any(|item| matches!(item, Item::Stalls(Stall::Throttled, ..))) {
            // Markers count from the start of the recording, so the periods must too.
            let StallTotal { count, total, .. } = self.throttled;
            let periods = self.values.get(&CpuPeriods).map(|(first, latest)| latest.saturating_sub(*first));
            let periods = periods.map_or(ABSENT, |periods| periods.max(count));
            out.event(Type::ContainerThrottling, |out| out.numbers([time, periods, count, total.0]));
        }
    }

    /// Writes a time to safepoint for which no safepoint was left.
    pub fn encode_spare_wait(&mut self, (start, duration): (u64, u64), out: &mut Encoder) {
        self.safepoints += 1;
        self.synchronization(start, duration, out);
    }

    fn latest(&self, counter: JvmCounter) -> u64 {
        self.values.get(&counter).map_or(ABSENT, |&(_, latest)| latest)
    }

    /// Each pause is a collection of its own.
    fn collections(&mut self, marker: &Marker, out: &mut Encoder) {
        let (cause, heap) = match &marker.values[..] {
            [
                _,
                _,
                _,
                MarkerValue::Text(cause),
                MarkerValue::Number(before),
                MarkerValue::Number(after),
                ..,
            ] => (cause.as_str(), [*before, *after]),
            _ => ("", [0; 2]),
        };
        let (name, last) = (&marker.name, pieces(marker).count());
        let generation = generation_of(name);
        for ((start, duration), number) in pieces(marker).zip(1..) {
            let id = self.collections;
            self.collections = id.wrapping_add(1) & i32::MAX as u32;
            let head = [start, duration, 0, id.into()];
            out.event(Type::GarbageCollection, |out| {
                out.numbers(head).text(name).text_or_null(cause).numbers([duration; 2])
            });
            out.event(Type::GcPause, |out| out.numbers(head).text(name));
            match generation {
                Some(young @ Type::YoungCollection) => {
                    out.event(young, |out| out.numbers(head).number(ABSENT_INT))
                }
                Some(old) => out.event(old, |out| out.numbers(head)),
                None => {}
            }
            let summaries = [(1, start, "Before GC"), (last, start.saturating_add(duration), "After GC")];
            for ((_, time, when), used) in
                summaries.into_iter().zip(heap).filter(|it| it.0.0 == number && it.1 > 0)
            {
                // The heap may have grown since it was read.
                let committed = Some(self.latest(JvmCounter::HeapCommitted)).filter(|&size| size >= used);
                out.event(Type::HeapSummary, |out| {
                    out.number(time).number(id).text(when);
                    out.numbers([0, 0, committed.unwrap_or(ABSENT), 0, ABSENT, used])
                });
            }
        }
    }

    fn safepoints(
        &mut self,
        marker: &Marker,
        wait: Option<&Marker>,
        spare: &mut SpareWaits,
        out: &mut Encoder,
    ) {
        let mut waits = wait.into_iter().flat_map(pieces).map(|(_, duration)| duration);
        for (start, duration) in pieces(marker) {
            self.safepoints += 1;
            let next_spare = || spare.next_if(|&(since, _)| since <= marker.end().0).map(|(_, wait)| wait);
            let (id, wait) = (self.safepoints, waits.next().or_else(next_spare));
            let fields = [start, wait.unwrap_or(0), 0, id, ABSENT_INT, ABSENT_INT];
            out.event(Type::SafepointBegin, |out| out.numbers(fields));
            wait.into_iter().for_each(|wait| self.synchronization(start, wait, out));
            out.event(Type::SafepointEnd, |out| out.numbers([start.saturating_add(duration), 0, 0, id]));
        }
    }

    fn synchronization(&self, start: u64, duration: u64, out: &mut Encoder) {
        out.event(Type::SafepointSynchronization, |out| {
            out.numbers([start, duration, 0, self.safepoints]).numbers([ABSENT_INT; 3])
        });
    }
}

/// The type from which `jfr view gc` takes a collection's kind, if the name of its pause or its collector says.
fn generation_of(name: &str) -> Option<Type> {
    let name = name.to_ascii_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let young = has_any(&["young", "new", "scavenge"]).then_some(Type::YoungCollection);
    young.or(has_any(&["full", "old"]).then_some(Type::OldCollection))
}
