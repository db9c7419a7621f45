//! Another recorder's settings, and the events, intervals and blind spots that follow from them.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::constants::Record;
use super::sources::{DEOPTIMIZATIONS_EVENT, EXCEPTIONS_EVENT, LOCK_EVENT, NATIVE_EVENT, Source, TLAB_EVENT};
use crate::formats::input::{Problem, limits};
use crate::model::{Event, EventKind, Unit};
use crate::options::{Source as OwnSource, parse_duration};

const MILLISECOND: u64 = 1_000_000;
/// The options of async-profiler's that say what its samples stand for.
const OPTIONS: [&str; 7] = ["event", "engine", "interval", "wall", "lock", "nativelock", "nativemem"];

/// The `jdk.ActiveSetting` events of a chunk.
#[derive(Default)]
pub struct Settings {
    /// The JDK's periods by the id of their type, each with the tick at which it was set, in that order.
    periods: FxHashMap<u64, Vec<(u64, u64)>>,
    /// The highest of the JDK's thresholds for each type, by its id.
    thresholds: FxHashMap<u64, Duration>,
    /// Whether a type was enabled each time that it was set.
    enabled: FxHashMap<u64, bool>,
    /// async-profiler's options, as they were given: 0 stands for a default.
    options: FxHashMap<&'static str, String>,
    /// How many of those have been set, but for the options.
    changes: usize,
}

impl Settings {
    /// Takes in one setting.
    pub fn add(&mut self, setting: Record) -> Result<(), Problem> {
        let (id, name, value) = (setting.number("id"), setting.text("name"), setting.text("value"));
        if let Some(option) = OPTIONS.into_iter().find(|&option| option == name) {
            self.options.insert(option, value.chars().take(256).collect());
        }
        match (name, parse_duration(&value.replace(' ', ""))) {
            ("period", Ok(period)) if !period.is_zero() => {
                // The JDK samples at whole milliseconds, whatever it was asked for.
                let period = (period.as_millis() as u64).max(1) * MILLISECOND;
                let (periods, time) = (self.periods.entry(id).or_default(), setting.number("startTime"));
                periods.insert(periods.partition_point(|&(set, _)| set <= time), (time, period));
            }
            ("threshold", Ok(threshold)) => {
                let highest = self.thresholds.entry(id).or_default();
                *highest = threshold.max(*highest);
            }
            ("enabled", _) => {
                let is_new = !self.enabled.contains_key(&id);
                *self.enabled.entry(id).or_insert(true) &= value == "true";
                if !is_new {
                    return Ok(());
                }
            }
            _ => return Ok(()),
        }
        self.changes += 1;
        limits::SETTINGS.check(self.changes)
    }

    /// Whether async-profiler wrote them.
    pub fn are_async_profilers(&self) -> bool {
        self.options.contains_key("event")
    }

    /// Whether async-profiler recorded wall samples beside another event.
    pub fn has_added_wall(&self) -> bool {
        self.options.contains_key("wall")
    }

    /// The threshold of the type `id`, if it was enabled throughout.
    pub fn threshold_if_enabled(&self, id: u64) -> Option<Duration> {
        self.enabled.get(&id)?.then(|| self.thresholds.get(&id).copied().unwrap_or_default())
    }

    /// The JDK's period for the type `id` at this tick.
    pub fn period_at(&self, id: u64, ticks: u64) -> Option<u64> {
        let periods = self.periods.get(&id)?;
        Some(periods[periods.partition_point(|&(set, _)| set <= ticks).saturating_sub(1)].1)
    }

    /// The event of the samples of the type `id`. Its interval is 0 if their weights vary.
    ///
    /// Where the file gives neither weights nor an interval, its samples are only counted.
    pub fn event(&self, source: Source, id: u64, has_weights: bool) -> Event {
        use EventKind::{Alloc, Cpu, Live, Lock, NativeMem, PerfEvent, Unknown, Wall};
        use Unit::{Bytes, Count, Nanoseconds};
        let is_from_jdk = !self.are_async_profilers();
        let own = has_weights.then_some(0);
        let period = self.periods.get(&id).map(|periods| match periods[..] {
            [(_, first), ref rest @ ..] if rest.iter().all(|&(_, period)| period == first) => first,
            _ => 0,
        });
        // `wall` without a value takes the default, and not `interval`, which is then the other event's.
        let wall = self.number(if self.has_added_wall() { "wall" } else { "interval" });
        let wall = wall.or((!is_from_jdk).then_some(50 * MILLISECOND));
        let (name, kind, unit, interval) = match source {
            Source::Execution if is_from_jdk => ("cpu", Cpu, Nanoseconds, period),
            Source::Execution => match (self.option("event"), OwnSource::named(self.option("event"))) {
                (_, Ok(OwnSource::Kind(Wall))) => ("wall", Wall, Nanoseconds, wall),
                ("", _) | (_, Ok(OwnSource::Cpu(_))) => {
                    ("cpu", Cpu, Nanoseconds, self.number("interval").or(Some(10 * MILLISECOND)))
                }
                (name, _) => (name, PerfEvent, Count, self.number("interval").or(Some(default_period(name)))),
            },
            Source::Wall => ("wall", Wall, Nanoseconds, wall),
            Source::NativeMethod => (NATIVE_EVENT, Wall, Nanoseconds, period),
            Source::CpuTime => ("cpu-time", Cpu, Nanoseconds, own),
            Source::Tlab => (TLAB_EVENT, Alloc, Bytes, own),
            Source::Allocation => ("alloc", Alloc, Bytes, own),
            Source::Live => ("live", Live, Bytes, own),
            Source::Lock => (LOCK_EVENT, Lock, Nanoseconds, own),
            Source::Park => ("park", Lock, Nanoseconds, own),
            Source::Blocked(_) | Source::Pinned => ("blocked", EventKind::Blocked, Nanoseconds, own),
            Source::Exception => (EXCEPTIONS_EVENT, Unknown, Count, Some(1)),
            Source::Deoptimization => (DEOPTIMIZATIONS_EVENT, Unknown, Count, Some(1)),
            Source::Malloc => ("nativemem", NativeMem, Bytes, own),
            Source::NativeLock => ("nativelock", EventKind::NativeLock, Nanoseconds, own),
            Source::MethodTrace => ("trace", Unknown, Nanoseconds, own),
            Source::Numbered(_) => ("samples", Unknown, Count, Some(0)),
        };
        let mut event = Event { name: name.to_owned(), kind, ..Event::default() };
        (event.unit, event.interval) = interval.map_or((Count, 1), |interval| (unit, interval));
        event.coverage.engine = match source {
            _ if is_from_jdk => "jfr",
            Source::Execution => self.option("engine").trim_end_matches("_events"),
            _ => "",
        }
        .to_owned();
        let lacking = match (interval, unit) {
            (Some(_), _) => None,
            (None, Bytes) => Some("The recording has no sizes, so objects are only counted."),
            (None, _) => Some("The recording does not give its period, so samples are only counted."),
        };
        event
            .coverage
            .notes
            .extend(self.blind_spot(source, id).into_iter().chain(lacking.map(str::to_owned)));
        event
    }

    /// What the recorder leaves out of an event's total.
    fn blind_spot(&self, source: Source, id: u64) -> Option<String> {
        let thinned = |option, what| {
            self.number(option).filter(|&interval| interval > 1).map(|_| {
                format!("async-profiler recorded only some of the {what} than its {option}= interval, so the total is low.")
            })
        };
        let threshold = self.thresholds.get(&id).filter(|threshold| !threshold.is_zero());
        match (source, self.are_async_profilers()) {
            (Source::Execution, false) => Some(
                "The JDK's recorder samples only a few threads at a time, and only while they run Java code."
                    .to_owned(),
            ),
            (Source::Lock | Source::Park, false) => {
                threshold.map(|least| format!("Waits under {least:?} were not recorded."))
            }
            (Source::Blocked(_) | Source::Pinned, _) => Some(
                "The JDK leaves out waits under its thresholds, those that had not ended, and from JDK 25 the reads \
                 and writes beyond a rate."
                    .to_owned(),
            ),
            (Source::Exception, _) => {
                Some("From JDK 25 exceptions beyond a rate are left out, so the total may be low.".to_owned())
            }
            (Source::Lock, true) => thinned("lock", "waits shorter"),
            (Source::NativeLock, true) => thinned("nativelock", "waits shorter"),
            (Source::Malloc, true) => thinned("nativemem", "blocks smaller"),
            (Source::Live, _) => {
                Some("The total is that of the sampled objects alone, and not of the heap.".to_owned())
            }
            (Source::MethodTrace, _) => Some(
                "A traced call inside another one counts in the time of both. Calls under the \
                      recorder's threshold, if it had one, are neither here nor in the table of spans."
                    .to_owned(),
            ),
            _ => None,
        }
    }

    fn option(&self, name: &str) -> &str {
        self.options.get(name).map_or("", String::as_str)
    }

    fn number(&self, option: &str) -> Option<u64> {
        self.option(option).parse().ok().filter(|&number| number > 0)
    }
}

/// How many occurrences async-profiler takes one sample for, unless it is told.
fn default_period(event: &str) -> u64 {
    let is_raw = event.strip_prefix('r').is_some_and(|code| u64::from_str_radix(code, 16).is_ok());
    match event {
        "cycles"
        | "bus-cycles"
        | "ref-cycles"
        | "instructions"
        | "branches"
        | "branch-instructions"
        | "cache-references"
        | "L1-dcache-load-misses" => 1_000_000,
        "cache-misses" | "branch-misses" | "LLC-load-misses" | "dTLB-load-misses" => 1000,
        // A counter by its number, or as `cpu/event=0x3c/`.
        _ if is_raw || event.ends_with('/') => 1000,
        "context-switches" => 2,
        _ => 1,
    }
}
