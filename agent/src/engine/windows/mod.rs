//! `--begin` and `--end`: marks the windows between the calls of two functions, and takes out the samples of other times.
//!
//! The engines sample as ever. The calls and the samples have one clock, so the samples are sifted at each drain.

mod breakpoints;
mod call_log;
mod safepoint_counters;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use jprof_profile::analysis::figure;
use jprof_profile::model::{Coverage, EventKind, Marker, MarkerSchema, Nanos};
use jprof_profile::options::Gates;
use jprof_sampler::clock;
use jprof_sampler::fault::SafeMemory;
use jprof_walk::Address;

use self::breakpoints::{Breakpoints, Gaps, explain};
use self::call_log::Breakpoint;
use self::safepoint_counters::Poller;
use super::Engine;
use crate::collector::Collector;
use crate::gates::{Edge, Windows};
use crate::jvm::Jvm;
use crate::native_names;
use crate::sync::lock;
use crate::thread_registry::{Age, Listener};

/// What sees the calls.
enum Source {
    Breakpoints(Arc<Breakpoints>),
    /// With why there are no breakpoints.
    Poller(Poller, String),
}

/// The engine. It has no event of its own.
pub struct WindowGate {
    gates: Gates,
    source: Source,
    windows: Arc<Mutex<Windows>>,
    schema: MarkerSchema,
    /// The windows that have closed, and have no marker yet.
    unmarked: Vec<Range<u64>>,
    /// Up to when an open window has had a marker, at a dump or the end of a window of `--loop`.
    marked_until: u64,
    /// How many windows there have been since the start or the last window of `--loop`, and their nanoseconds.
    totals: (u64, u64),
    /// When the engine was stopped.
    stopped: Option<u64>,
}

fn resolve(flag: &str, name: &str, memory: SafeMemory) -> Result<Address, String> {
    let found = native_names::functions(name, memory).first().map(|symbol| Address(symbol.address));
    found.ok_or_else(|| {
        let advice = match name.contains(['.', '/']) {
            true => "it must be a native function, not a Java method; --trace makes a span of each call of a method",
            false => "give a C or C++ function of a library that the JVM has loaded, and install that library's debug symbols if it is stripped",
        };
        format!("the function of --{flag}, '{name}', was not found: {advice}")
    })
}

fn on_functions(gates: &Gates, memory: SafeMemory) -> Result<Vec<Breakpoint>, String> {
    let mut breakpoints = Vec::new();
    for (flag, name, edge) in [("begin", &gates.begin, Edge::Begin), ("end", &gates.end, Edge::End)] {
        if let Some(name) = name {
            breakpoints.push(Breakpoint { edge, address: resolve(flag, name, memory)?, is_data: false });
        }
    }
    match breakpoints[..] {
        [begin, end] if begin.address == end.address => {
            Err("--begin and --end are the same function, so no window could close; give two".into())
        }
        _ => Ok(breakpoints),
    }
}

impl Source {
    fn start(jvm: &Jvm, memory: SafeMemory, gates: &Gates, collector: &Collector) -> Result<Source, String> {
        let Some(counters) = safepoint_counters::find(jvm, gates) else {
            let refusal = |error| {
                format!(
                    "--begin and --end need hardware breakpoints, which are perf events: {}",
                    explain(&error)
                )
            };
            let breakpoints = Arc::new(Breakpoints::new(on_functions(gates, memory)?).map_err(refusal)?);
            collector.registry.subscribe(breakpoints.clone());
            return Ok(Source::Breakpoints(breakpoints));
        };
        match Breakpoints::new(safepoint_counters::breakpoints(counters)) {
            Ok(breakpoints) => {
                let writers = safepoint_counters::writers(&collector.registry);
                writers.into_iter().for_each(|tid| breakpoints.thread_found(tid, Age::Old));
                Ok(Source::Breakpoints(Arc::new(breakpoints)))
            }
            Err(error) => Ok(Source::Poller(Poller::start(counters)?, explain(&error))),
        }
    }

    fn stop(&mut self) {
        match self {
            Source::Breakpoints(breakpoints) => breakpoints.remove(),
            Source::Poller(poller, _) => poller.stop(),
        }
    }
}

impl WindowGate {
    /// Begins to watch for the calls, if the recording has either function.
    ///
    /// It should start before the events' engines, which can do without perf events, and come just before the tracer.
    pub fn start(
        jvm: &Jvm,
        memory: SafeMemory,
        gates: &Gates,
        collector: &Collector,
    ) -> Result<Option<Box<dyn Engine>>, String> {
        let Some(windows) = collector.windows.clone() else { return Ok(None) };
        let schema = MarkerSchema {
            name: MarkerSchema::PROFILING_WINDOW.into(),
            description: "The time from a call of the function of --begin until one of --end.".into(),
            fields: Vec::new(),
        };
        Ok(Some(Box::new(WindowGate {
            gates: gates.clone(),
            source: Source::start(jvm, memory, gates, collector)?,
            windows,
            schema,
            unmarked: Vec::new(),
            marked_until: 0,
            totals: (0, 0),
            stopped: None,
        })))
    }

    /// Brings the windows up to this moment.
    fn catch_up(&mut self) {
        let edges = match &self.source {
            Source::Breakpoints(breakpoints) => breakpoints.calls_until(clock::now()),
            Source::Poller(poller, _) => poller.take(),
        };
        let windows = &mut *lock(&self.windows);
        self.unmarked.extend(edges.into_iter().filter_map(|(time, edge)| windows.pass(edge, time)));
        let is_final = match windows.opened() {
            Some(_) => self.gates.end.is_none(),
            None => self.gates.begin.is_none(),
        };
        if is_final {
            self.source.stop();
        }
    }

    fn mark(&mut self, window: Range<u64>, collector: &mut Collector) {
        let start = window.start.max(self.marked_until).max(collector.window_start);
        let duration = Nanos(window.end.saturating_sub(start));
        let is_new = window.start >= self.marked_until || self.totals.0 == 0;
        self.totals = (self.totals.0 + u64::from(is_new), self.totals.1 + duration.0);
        self.marked_until = self.marked_until.max(window.end);
        let (name, start) = (self.schema.name.clone(), collector.time_in_window(start));
        collector.tables.add_marker(&self.schema, Marker { name, start, duration, ..Marker::default() });
    }

    fn summary(&self) -> String {
        let span = match (&self.gates.begin, &self.gates.end) {
            (Some(begin), Some(end)) => format!("from a call of {begin} until one of {end}"),
            (Some(begin), None) => format!("from the first call of {begin} on"),
            (None, end) => format!("until the first call of {}", end.as_deref().unwrap_or_default()),
        };
        let figures = match self.totals {
            (0, _) if lock(&self.windows).opened().is_some() => "a window is open".to_owned(),
            (0, _) => "no window so far".to_owned(),
            (count, time) => {
                format!("{}, {} in all", figure::counted(count, "window"), figure::time(Nanos(time)))
            }
        };
        match self.gates.keeps_all {
            true => format!("Markers show the time {span}: {figures}."),
            false => format!("Only samples {span} are kept: {figures}."),
        }
    }
}

fn notes_on(Gaps { rested, refused, were_given_back }: &Gaps) -> [Option<String>; 3] {
    let calls = "The calls of --begin and --end were not seen";
    [
        (*rested > 0).then(|| {
            let time = figure::time(Nanos(*rested));
            format!(
                "{calls} for {time}, which is in no window: they came so often that the JVM had to be spared."
            )
        }),
        refused
            .as_ref()
            .map(|(count, why)| format!("{calls} on {}: {why}.", figure::counted(*count as u64, "thread"))),
        were_given_back
            .then(|| format!("{calls} once the application needed its file descriptors or mappings.")),
    ]
}

impl Engine for WindowGate {
    /// `wall` has taken its repeats by now, and sifts them before it adds them up.
    fn before_drain(&mut self) {
        self.catch_up();
    }

    fn tick(&mut self, _: &mut Collector) {
        // The other engines have given back what they can.
        if let Source::Breakpoints(breakpoints) = &self.source
            && breakpoints.give_back()
        {
            self.catch_up();
            self.unmarked.extend(lock(&self.windows).pass(Edge::End, clock::now()));
        }
    }

    fn review(&mut self, first: usize, _: bool, collector: &mut Collector) {
        self.catch_up();
        std::mem::take(&mut self.unmarked).into_iter().for_each(|window| self.mark(window, collector));
        let (windows, start) = (lock(&self.windows), collector.window_start);
        collector.tables.take_back(first, |sample| !windows.keeps(start + sample.time.0));
    }

    fn flush(&mut self, collector: &mut Collector) {
        self.review(collector.tables.samples().len(), true, collector);
        let opened = lock(&self.windows).opened();
        if let Some(opened) = opened {
            self.mark(opened..self.stopped.unwrap_or_else(clock::now), collector);
        }
    }

    fn window_ended(&mut self) {
        self.totals = (0, 0);
        if let Source::Breakpoints(breakpoints) = &self.source {
            breakpoints.with_gaps(|gaps| gaps.rested = 0);
        }
    }

    fn describe(&self, _: &mut Coverage) {}

    fn describe_other(&self, kind: EventKind, coverage: &mut Coverage) {
        // The kernel counts the CPU time of the whole recording, which the samples no longer stand for.
        coverage.used_cpu = coverage.used_cpu.filter(|_| self.gates.keeps_all);
        coverage.notes.push(self.summary());
        if matches!(kind, EventKind::Live | EventKind::Unfreed) && lock(&self.windows).has_forgotten() {
            coverage.notes.push("What the oldest windows allocated is left out; raise --memlimit.".into());
        }
        match &self.source {
            Source::Breakpoints(breakpoints) => {
                coverage.notes.extend(breakpoints.with_gaps(|gaps| notes_on(gaps)).into_iter().flatten())
            }
            Source::Poller(_, why) => coverage.notes.push(format!(
                "The windows were found by polling, so each may be about 1 ms off. Breakpoints are exact, but {why}."
            )),
        }
    }

    fn stop(&mut self) {
        self.stopped.get_or_insert_with(clock::now);
        self.source.stop();
    }
}

impl Drop for WindowGate {
    fn drop(&mut self) {
        self.source.stop();
    }
}
