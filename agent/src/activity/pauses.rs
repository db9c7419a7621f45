//! Follows the JVM's pauses: names the collector's, and puts them and the safepoints on the timeline.

use std::time::Duration;

use jprof_profile::model::Stall;
use jprof_sampler::clock;

use super::markers::{Markers, Stalled};
use super::pace::SECOND;
use super::safepoints::{Ended, SafepointLedger};
use crate::jvm::gc_pauses::{GcPauses, Pause, Totals};
use crate::jvm::statistics::{Collections, GarbageCollector, Statistics, Text};
use crate::jvm::{Jni, Jvm};

/// With this many pauses at one reading, the queue and ZGC's ring could overflow in the longest drain interval.
const MANY_PAUSES: usize = 16;
/// A window's end waits for the VM thread to count a safepoint: this long at first, then twice as long, this often.
const FIRST_WAIT: Duration = Duration::from_micros(100);
const MAX_WAITS: u32 = 12;

/// The JVM's pauses during one recording.
pub struct Pauses {
    source: GcPauses,
    statistics: &'static Statistics,
    /// The totals that markers have accounted for; `None` before the first reading.
    accounted: Option<Totals>,
    safepoints: Option<SafepointLedger>,
    /// The count of each type of VM operation when it was last the latest.
    operation_counts: Vec<u64>,
    /// A pause of ZGC's that waits for ZGC's own time of it.
    untimed: Option<Pause>,
    /// When there were last [`MANY_PAUSES`].
    last_busy: u64,
}

impl Pauses {
    pub fn watch(jvm: &Jvm, statistics: &'static Statistics) -> Result<Pauses, String> {
        let source = GcPauses::watch(jvm, statistics)?;
        Ok(Pauses {
            source,
            statistics,
            accounted: None,
            safepoints: None,
            operation_counts: Vec::new(),
            untimed: None,
            last_busy: 0,
        })
    }

    pub fn sees_safepoints(&self) -> bool {
        self.statistics.safepoints.is_some()
    }

    pub fn can_wait(&self) -> bool {
        self.accounted.is_none_or(|totals| totals.time.saturating_sub(self.last_busy) > SECOND)
    }

    /// Adds the pauses that have ended.
    pub fn read(&mut self, markers: &mut Markers) {
        let mut pauses = Vec::new();
        let totals = self.source.take(&mut pauses);
        if pauses.len() >= MANY_PAUSES {
            self.last_busy = clock::now();
        }
        for pause in pauses {
            self.catch_up(pause.before, Some(&pause), markers);
            if self.statistics.zgc_pauses.is_some() {
                self.untimed = Some(pause);
            } else {
                self.add_pause(&pause, None, markers);
            }
        }
        totals.into_iter().for_each(|totals| self.catch_up(totals, None, markers));
    }

    /// Adds every pause that began before a time that has passed. This waits for one that is in progress.
    pub fn read_past(&mut self, time: u64, jni: Jni, markers: &mut Markers) {
        for waits in 0..MAX_WAITS {
            self.source.wait_out_safepoint(jni);
            self.read(markers);
            let ongoing = self.safepoints.as_ref().and_then(SafepointLedger::ongoing_since);
            if ongoing.or(self.accounted.map(|totals| totals.time)) >= Some(time) {
                break;
            }
            // The JVM lets threads go on just before it counts the safepoint.
            std::thread::sleep(FIRST_WAIT * (1 << waits));
        }
        self.untimed.take().inspect(|pause| self.add_pause(pause, None, markers));
    }

    /// Accounts for all that has happened up to a reading, which may be from the start of a pause.
    fn catch_up(&mut self, totals: Totals, pause: Option<&Pause>, markers: &mut Markers) {
        self.time_by_zgc(totals, pause.is_some(), markers);
        let ended = self.ended_safepoints(totals, pause);
        ended.iter().for_each(|ended| self.add_safepoints(ended, markers));

        let (before, mut accounted) = (self.accounted.unwrap_or(totals), totals);
        if totals.pauses > before.pauses {
            let (count, paused) =
                (totals.pauses - before.pauses, totals.paused.saturating_sub(before.paused));
            let unqueued = Stalled::new(Stall::Gc, [before.time, totals.time], count, paused, 0);
            markers.add(Stalled { name: self.collector().name().into(), ..unqueued });
        } else if ended.is_empty() {
            // A collection is counted as it begins, so it is looked for when its safepoint has ended.
            accounted.collections = before.collections;
        } else if let Some(stalled) = self.unannounced(before.collections, totals.collections, &ended) {
            markers.add(stalled);
        }
        if let Some(pause) = pause {
            (accounted.time, accounted.collections) = (pause.end, pause.collections);
            (accounted.pauses, accounted.paused) =
                (totals.pauses + 1, totals.paused + pause.end - totals.time);
        }
        self.accounted = Some(accounted);
    }

    fn ended_safepoints(&mut self, totals: Totals, pause: Option<&Pause>) -> Vec<Ended> {
        let mut ended = Vec::new();
        let (Some(source), Some(counts)) = (&self.statistics.safepoints, totals.safepoints) else {
            return ended;
        };
        let ledger = self.safepoints.get_or_insert_with(|| {
            self.operation_counts = (0..).map_while(|operation| source.count_of(operation)).collect();
            SafepointLedger::new(totals.time, counts, source.total_has_reaching)
        });
        ledger.read(totals.time, counts, pause.map(|pause| pause.end), &mut ended);
        // Safepoints that were not seen one by one are named if all since the last reading are of the latest's type.
        let before = self.accounted.and_then(|it| it.safepoints).unwrap_or(counts);
        if let Some(seen) = counts.operation.and_then(|it| self.operation_counts.get_mut(it as usize))
            && counts.of_operation.checked_sub(std::mem::replace(seen, counts.of_operation))
                == counts.count.checked_sub(before.count)
        {
            ended.iter_mut().for_each(|it| it.operation = it.operation.or(counts.operation));
        }
        ended
    }

    /// ZGC times a pause from a little before its announcement to a little after, which is much of 10 µs.
    fn time_by_zgc(&mut self, totals: Totals, is_next_pause: bool, markers: &mut Markers) {
        let (Some(pause), Some(ring)) = (self.untimed, &self.statistics.zgc_pauses) else { return };
        let number = pause.before.zgc_pauses;
        let duration = ring.duration(number).filter(|_| totals.zgc_pauses > number);
        if duration.is_some() || is_next_pause || totals.time.saturating_sub(pause.end) > SECOND {
            self.untimed = None;
            self.add_pause(&pause, duration, markers);
        }
    }

    fn collector(&self) -> GarbageCollector {
        self.statistics.heap.as_ref().map_or(GarbageCollector::Unknown, |heap| heap.collector)
    }

    /// Whether its pauses are mostly whole collections, young or full.
    fn collects_in_pauses(&self) -> bool {
        !matches!(self.collector(), GarbageCollector::Z | GarbageCollector::Shenandoah)
    }

    fn operation_name(&self, operation: Option<u32>) -> Option<String> {
        self.statistics.safepoints.as_ref()?.operation_name(operation?)
    }

    fn add_pause(&self, pause: &Pause, own_duration: Option<u64>, markers: &mut Markers) {
        let (collector, before, after) = (self.collector(), pause.before.collections, pause.collections);
        let (start, duration) = (pause.before.time, own_duration.unwrap_or(pause.end - pause.before.time));
        let stalled = |name: String, start, duration, heap| Stalled {
            name,
            cause: pause.cause.as_str().into(),
            heap,
            ..Stalled::single(Stall::Gc, start, duration)
        };
        let named = |kind| format!("{} {kind}", collector.name());
        let [heap_before, heap_after] = pause.heap;
        let (is_young, is_full) = (after.young != before.young, after.full != before.full);
        match (self.collects_in_pauses(), is_young, is_full) {
            (true, true, true) => {
                let young = after.young_time.saturating_sub(before.young_time).min(duration);
                markers.add(stalled(named("Young"), start, young, [heap_before, 0]));
                markers.add(stalled(named("Full"), start + young, duration - young, [0, heap_after]));
            }
            (true, true, false) => markers.add(stalled(named("Young"), start, duration, pause.heap)),
            (true, false, true) => markers.add(stalled(named("Full"), start, duration, pause.heap)),
            // Such a collector announces even a collection that a JNI critical section has put off.
            _ if matches!(collector, GarbageCollector::Parallel | GarbageCollector::Serial)
                && after == before => {}
            (collects_in_pauses, ..) => {
                let name = self.operation_name(pause.before.safepoints.and_then(|counts| counts.operation));
                // Up to JDK 11, one class of operation stands for all the pauses of a concurrent cycle.
                let name = name.filter(|name| !name.ends_with("Operation"));
                // What is in use after a pause that frees nothing says nothing of what is live.
                let heap = [
                    heap_before,
                    if collects_in_pauses || heap_after < heap_before { heap_after } else { 0 },
                ];
                markers.add(stalled(name.unwrap_or_else(|| collector.name().into()), start, duration, heap));
            }
        }
    }

    /// JVMTI announces neither G1's Cleanup on JDK 8 nor, under some collectors, the collection before a heap dump.
    fn unannounced(&self, before: Collections, after: Collections, ended: &[Ended]) -> Option<Stalled> {
        let unexplained = |ended: &Ended| ended.total.saturating_sub(ended.reaching + ended.paused);
        let host = ended.iter().max_by_key(|ended| unexplained(ended) / ended.count)?;
        let stopped = unexplained(host);
        let collected =
            (after.young_time + after.old_time).saturating_sub(before.young_time + before.old_time);
        let (kind, duration, cause) = match self.collector() {
            _ if after.all == before.all || !self.collects_in_pauses() => return None,
            _ if after.full != before.full && collected > 0 => {
                ("Full", collected.min(stopped), self.statistics.heap.as_ref()?.last_cause())
            }
            GarbageCollector::G1 => ("Cleanup", stopped / host.count, None),
            _ => return None,
        };
        Some(Stalled {
            name: format!("{} {kind}", self.collector().name()),
            cause: cause.unwrap_or(Text::EMPTY).as_str().into(),
            ..Stalled::single(Stall::Gc, host.start + host.reaching + host.paused, duration)
        })
    }

    fn add_safepoints(&self, ended: &Ended, markers: &mut Markers) {
        let Ended { start, end, count, total, reaching, .. } = *ended;
        let reached = if count == 1 { start + reaching } else { end };
        let mut safepoints = Stalled::new(Stall::Safepoint, [start, end], count, total, ended.longest);
        safepoints.name = self.operation_name(ended.operation).unwrap_or(safepoints.name);
        markers.add(safepoints);
        markers.add(Stalled::new(
            Stall::TimeToSafepoint,
            [start, reached],
            count,
            reaching,
            ended.longest_reaching,
        ));
    }
}
