//! What the JVM and the kernel did to the application during a recording, as markers and counters.
//!
//! Each source has running totals, so what one reading misses the next one has.

mod allocation_stalls;
mod markers;
mod neighbours;
mod pace;
mod pauses;
mod readings;
mod resident_size;
mod run_queue;
mod safepoints;
mod throttling;

use std::path::Path;
use std::time::Duration;

use jprof_profile::model::{JvmCounter, Stall};
use jprof_profile::options::Sampling;
use jprof_sampler::clock;

use self::allocation_stalls::AllocationStalls;
use self::markers::Markers;
use self::neighbours::Neighbours;
use self::pace::{MILLISECOND, SECOND, Timer};
use self::pauses::Pauses;
use self::readings::Readings;
use self::resident_size::ResidentSize;
use self::run_queue::RunQueue;
use self::throttling::Throttling;
use crate::collector::Collector;
use crate::jvm::statistics::{GarbageCollector, Statistics};
use crate::jvm::{Jni, Jvm, flags};
use crate::resident::Surveyor;
use crate::thread_registry::ThreadRegistry;

/// How often the figures are read that cost only a few loads.
const MEMORY_INTERVAL: u64 = 100 * MILLISECOND;
/// Reading the process's clock takes the kernel time for each thread.
const PROCESS_CPU_INTERVAL: u64 = SECOND;
const WAITING_STEP: Duration = Duration::from_millis(2);

const NO_PERF_DATA: &str = "Safepoints, the causes of collections and JIT activity are not recorded, since the JVM runs \
                            with -XX:-UsePerfData; -XX:+PerfDisableSharedMem avoids its file and keeps them.";
const NO_ALLOCATION_STALLS: &str = "ZGC's allocation stalls are not recorded, since its statistics were not found; \
                                    libjvm.so may be stripped, or replaced on disk.";

/// The sources of a recording's markers and counters, and what they have found that is not in the tables yet.
pub struct Activity {
    statistics: Option<&'static Statistics>,
    heap_max: Option<u64>,
    pauses: Option<Pauses>,
    allocation_stalls: Option<AllocationStalls>,
    throttling: Throttling,
    run_queue: Option<RunQueue>,
    neighbours: Neighbours,
    resident_size: Option<ResidentSize>,
    markers: Markers,
    readings: Readings,
    began: u64,
    /// The most nanoseconds that a profile of the recording covers.
    longest_age: u64,
    memory_timer: Timer,
    process_cpu_timer: Timer,
    /// How often the code cache had been full at the last reading; `None` before the first.
    code_cache_full_count: Option<u64>,
    /// Whether the tables have yet to be told which kinds of stall this window can see.
    is_window_new: bool,
}

impl Activity {
    /// Takes the first readings, and adds a sentence to `notes` for what this JVM does not show.
    pub fn start(
        jvm: &Jvm,
        jni: Jni,
        sampling: &Sampling,
        registry: &ThreadRegistry,
        notes: &mut Vec<String>,
    ) -> Activity {
        // These take milliseconds, and the window begins only after them.
        let (statistics, run_queue) = (Statistics::of(jvm), RunQueue::watch(registry));
        let resident_size = watch_resident_size(jvm, jni, sampling, notes);
        let pauses = statistics.clone().and_then(|statistics| Pauses::watch(jvm, statistics));
        notes.extend(
            pauses.as_ref().err().map(|cause| format!("The JVM's pauses are not recorded: {cause}.")),
        );
        let statistics = statistics.ok();
        notes.extend(statistics.into_iter().flat_map(blind_spots).map(String::from));
        let began = clock::now();
        let mut activity = Activity {
            statistics,
            heap_max: flags::size(jvm, "MaxHeapSize"),
            pauses: pauses.ok(),
            allocation_stalls: statistics.and_then(|it| AllocationStalls::watch(it.zgc_stalls.as_ref()?)),
            throttling: Throttling::new(Path::new("/"), began),
            neighbours: Neighbours::default(),
            markers: Markers::new(began),
            readings: Readings::new(),
            began,
            longest_age: sampling.rolling.as_ref().map_or(u64::MAX, |it| it.last.as_nanos() as u64),
            memory_timer: Timer::default(),
            process_cpu_timer: Timer::default(),
            code_cache_full_count: None,
            is_window_new: true,
            run_queue,
            resident_size,
        };
        activity.read_stalls();
        activity
    }

    /// Whether its sources can go without a reading for the longest drain interval.
    pub fn can_wait(&self) -> bool {
        self.pauses.as_ref().is_none_or(Pauses::can_wait)
    }

    /// Reads the JVM's stalls, which takes no system call. The more often, the more safepoints are told apart.
    pub fn read_stalls(&mut self) {
        self.pauses.iter_mut().for_each(|it| it.read(&mut self.markers));
        self.allocation_stalls.iter_mut().for_each(|it| it.read(&mut self.markers));
    }

    /// Reads the sources that are due, and adds to the tables what the pace allows.
    pub fn tick(&mut self, collector: &mut Collector, notes: &mut Vec<String>) {
        notes.extend(
            self.allocation_stalls.take_if(|it| it.has_failed()).map(|_| NO_ALLOCATION_STALLS.into()),
        );
        let (now, spacing) = self.read(collector, false);
        self.markers.write_due(now, spacing, collector);
        self.readings.write_due(spacing, collector);
        let scarce_spacing = if collector.tables.has_long_timeline() { spacing } else { 0 };
        self.resident_size.iter_mut().for_each(|it| it.tick(scarce_spacing, collector, notes));
    }

    /// Asks for the resident size of this moment, for a dump or the end of a window.
    pub fn want_resident_size(&mut self, is_last: bool) {
        self.resident_size.iter_mut().for_each(|it| it.want_reading(is_last));
    }

    /// What the user should know if that has not come.
    pub fn note_on_resident_size(&self) -> Option<&'static str> {
        let note =
            "Reading the resident size takes long in this JVM, so the last reading is from before the end.";
        self.resident_size.as_ref().is_some_and(ResidentSize::is_stale).then_some(note)
    }

    /// Waits a moment if that has yet to come, and says whether it did wait.
    pub fn waits_for_resident_size(&mut self, jni: Jni) -> bool {
        let waits = self.resident_size.as_mut().is_some_and(|it| it.is_awaited(jni));
        if waits {
            std::thread::sleep(WAITING_STEP);
        }
        waits
    }

    /// Reads every source, and adds everything to the tables unless they are short of room.
    pub fn flush(&mut self, collector: &mut Collector) {
        self.read(collector, true);
        if !collector.tables.has_long_timeline() {
            self.write_all(collector);
        }
    }

    /// Adds what is held back to the tables, and goes on holding it. The caller takes it out of them again.
    pub fn copy_held(&self, collector: &mut Collector) {
        self.markers.copy_held(collector);
        self.readings.copy_held(collector);
        self.resident_size.iter().for_each(|it| it.copy_held(collector));
    }

    /// Completes a window that was flushed just before its `end`. A stall that spans the end is split there.
    pub fn end_window(&mut self, end: u64, collector: &mut Collector) {
        self.pauses.iter_mut().for_each(|it| it.read_past(end, collector.jni, &mut self.markers));
        let later = self.markers.split_off(end);
        self.write_all(collector);
        later.into_iter().for_each(|stalled| self.markers.add(stalled));
        self.is_window_new = true;
    }

    /// Completes a slice of `--last` that has been flushed. A stall stays whole, in the slice in which it ends.
    pub fn end_slice(&mut self, collector: &mut Collector) {
        self.write_all(collector);
        self.is_window_new = true;
    }

    /// The nanoseconds of CPU that the cgroups allow in each second, if they set a limit.
    pub fn cpu_quota(&self) -> Option<u64> {
        self.readings.latest(JvmCounter::CpuLimit)
    }

    fn write_all(&mut self, collector: &mut Collector) {
        self.copy_held(collector);
        self.markers.forget_held();
        self.readings.forget_held();
        self.resident_size.iter_mut().for_each(ResidentSize::forget_held);
    }

    /// Gives the time, and the spacing of markers at that time.
    fn read(&mut self, collector: &mut Collector, reads_all: bool) -> (u64, u64) {
        if std::mem::take(&mut self.is_window_new) {
            self.begin_window(collector);
        }
        self.read_stalls();
        self.markers.report_pauses(&mut collector.outliers);
        let now = clock::now();
        let spacing = pace::spacing((now - self.began).min(self.longest_age), collector.tables.scarce_room());
        let is_due = |timer: &mut Timer, interval: u64| timer.is_due(now, interval.max(spacing), reads_all);
        if is_due(&mut self.process_cpu_timer, PROCESS_CPU_INTERVAL) {
            self.readings.set(JvmCounter::ProcessCpu, now, Some(clock::process_cpu_time()));
        }
        if is_due(&mut self.memory_timer, MEMORY_INTERVAL) {
            self.read_memory(now);
        }
        self.neighbours.read(now, spacing, reads_all, &mut self.readings);
        self.throttling.read(now, reads_all, &mut self.markers, &mut self.readings);
        self.run_queue.iter_mut().for_each(|it| it.read(&collector.registry, reads_all, &mut self.markers));
        (now, spacing)
    }

    fn begin_window(&mut self, collector: &mut Collector) {
        self.readings.begin_window(collector);
        self.resident_size.iter().for_each(|it| it.write(collector));
        Stall::ALL.into_iter().filter(|&it| self.sees(it)).for_each(|it| markers::write_none(it, collector));
        let code_cache = self.statistics.and_then(|it| it.code_cache.as_ref());
        if code_cache.is_some_and(|it| it.has_stopped_compilers()) {
            markers::write_code_cache_full(collector.window_start, collector);
        }
    }

    fn read_memory(&mut self, now: u64) {
        let Some(statistics) = self.statistics else { return };
        let (heap, code_cache) = (statistics.heap.as_ref(), statistics.code_cache.as_ref());
        let (compilations, compilation_time) = statistics.compilations().unzip();
        for (counter, value) in [
            (JvmCounter::HeapUsed, heap.and_then(|it| it.used())),
            (JvmCounter::HeapCommitted, heap.and_then(|it| it.committed())),
            (JvmCounter::HeapMax, self.heap_max),
            (JvmCounter::Compilations, compilations),
            (JvmCounter::CompilationTime, compilation_time),
            (JvmCounter::CodeCacheUsed, code_cache.and_then(|it| it.used())),
            (JvmCounter::CodeCacheLimit, code_cache.map(|it| it.limit())),
        ] {
            self.readings.set(counter, now, value);
        }
        let full_count = code_cache.map_or(0, |it| it.full_count());
        if self.code_cache_full_count.replace(full_count).is_some_and(|before| full_count > before) {
            self.markers.code_cache_was_full(now);
        }
    }

    fn sees(&self, stall: Stall) -> bool {
        match stall {
            Stall::Gc => self.pauses.is_some(),
            Stall::Safepoint | Stall::TimeToSafepoint => {
                self.pauses.as_ref().is_some_and(Pauses::sees_safepoints)
            }
            Stall::Allocation => self.allocation_stalls.is_some(),
            Stall::Throttled => self.throttling.is_visible(),
            Stall::RunQueue => self.run_queue.is_some(),
        }
    }
}

fn watch_resident_size(
    jvm: &Jvm,
    jni: Jni,
    sampling: &Sampling,
    notes: &mut Vec<String>,
) -> Option<ResidentSize> {
    sampling.events.iter().find(|request| request.event.kind.is_native_memory())?;
    let surveyor = Surveyor::start(jvm, Statistics::of(jvm).ok());
    notes.extend(surveyor.as_ref().err().map(|cause| format!("The resident size is not recorded: {cause}.")));
    Some(ResidentSize::start(surveyor.ok()?, jni))
}

fn blind_spots(statistics: &Statistics) -> impl Iterator<Item = &'static str> {
    let has_zgc = statistics.heap.as_ref().is_some_and(|heap| heap.collector == GarbageCollector::Z);
    let lacks_stalls = has_zgc && statistics.zgc_stalls.is_none();
    let spots = [(!statistics.has_perf_data, NO_PERF_DATA), (lacks_stalls, NO_ALLOCATION_STALLS)];
    spots.into_iter().filter_map(|(applies, note)| applies.then_some(note))
}
