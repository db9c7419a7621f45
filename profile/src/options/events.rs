//! The events that can be recorded, and the interval that each one gets.

use super::perf_events::PerfSpec;
use super::quantity::{parse_count, parse_nanoseconds};
use super::trace::{MethodPattern, split_list};
use super::{OptionError, Sampling, Setting, parse_size};
use crate::model::{EVENT_KINDS, Event, EventKind, Unit};

/// A signal costs about 15 µs, so a thread sampled much faster than this would make no progress.
pub const SHORTEST_INTERVAL: u64 = 50_000;
/// A slow request is far shorter than a recording, so it needs more samples a second. The agent takes fewer under load.
const IMPLIED_WALL_INTERVAL: u64 = 10_000_000;
/// The most events of one recording. `--all` has eight.
pub const MAX_EVENTS: usize = 12;
/// What `--all` records beside `cpu`, `live` and `unfreed`.
const OF_ALL: [EventKind; 5] =
    [EventKind::Wall, EventKind::Alloc, EventKind::Lock, EventKind::NativeMem, EventKind::NativeLock];
/// The C library's functions whose names could pass for mistyped events.
const NOT_MISTYPED: [&str; 9] =
    ["malloc", "calloc", "valloc", "clock", "flock", "mlock", "lockf", "ptrace", "ctime"];

/// What drives CPU samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuEngine {
    /// The cheapest that is permitted and sees all there is to see.
    Auto,
    /// A perf event on each thread where they are permitted, else CPU timers.
    Perf,
    /// A CPU timer per thread.
    Ctimer,
    /// The process's one profiling timer.
    Itimer,
}

/// A perf event that has the same name on every machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerfCounter {
    /// perf's name for it.
    pub name: &'static str,
    /// `perf_event_attr::type`.
    pub perf_type: u32,
    /// `perf_event_attr::config`.
    pub config: u64,
    /// The default interval, in events.
    pub interval: u64,
}

const fn hardware(name: &'static str, config: u64, interval: u64) -> PerfCounter {
    PerfCounter { name, perf_type: 0, config, interval }
}

const fn software(name: &'static str, config: u64) -> PerfCounter {
    PerfCounter { name, perf_type: 1, config, interval: 1 }
}

const fn read_misses(name: &'static str, cache: u64, interval: u64) -> PerfCounter {
    PerfCounter { name, perf_type: 3, config: cache | 1 << 16, interval }
}

/// The counters known by name, with the numbers of `linux/perf_event.h`.
pub const PERF_COUNTERS: [PerfCounter; 17] = [
    software("page-faults", 2),
    software("context-switches", 3),
    software("cpu-migrations", 4),
    software("minor-faults", 5),
    software("major-faults", 6),
    hardware("cycles", 0, 10_000_000),
    hardware("instructions", 1, 10_000_000),
    hardware("cache-references", 2, 1_000_000),
    hardware("cache-misses", 3, 100_000),
    hardware("branch-instructions", 4, 1_000_000),
    hardware("branches", 4, 1_000_000),
    hardware("branch-misses", 5, 100_000),
    hardware("bus-cycles", 6, 1_000_000),
    hardware("ref-cycles", 9, 10_000_000),
    read_misses("L1-dcache-load-misses", 0, 1_000_000),
    read_misses("LLC-load-misses", 2, 100_000),
    read_misses("dTLB-load-misses", 3, 100_000),
];

/// Where an event's samples come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// Processor time.
    Cpu(CpuEngine),
    /// The one engine of any other kind.
    Kind(EventKind),
    /// A software or hardware counter.
    Counter(PerfCounter),
    /// A kernel tracepoint, as `sched:sched_switch`.
    Tracepoint(String),
    /// A perf event that its name spells out, as `mem:0x1000:w` does, or the calls of a native function.
    Spelled(String, PerfSpec),
    /// Calls of the Java methods that match.
    Method(MethodPattern),
}

impl Source {
    /// The source that `-e` means by this name.
    pub fn named(name: &str) -> Result<Source, OptionError> {
        let is_word = |part: &str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        if let Some(spec) = PerfSpec::parse(name)? {
            // There the suffix only says that no Java method is meant.
            let plain = name.strip_suffix(":x").filter(|it| it.contains("::") && !it.starts_with("mem:"));
            return Ok(Source::Spelled(plain.unwrap_or(name).to_owned(), spec));
        }
        Ok(match name {
            "cpu" => Source::Cpu(CpuEngine::Auto),
            "cpu-clock" => Source::Cpu(CpuEngine::Perf),
            "ctimer" => Source::Cpu(CpuEngine::Ctimer),
            "itimer" => Source::Cpu(CpuEngine::Itimer),
            _ if name.split_once(':').is_some_and(|(group, event)| is_word(group) && is_word(event)) => {
                Source::Tracepoint(name.to_owned())
            }
            _ if MethodPattern::is_meant_by(name) => match MethodPattern::parse(name) {
                Ok(pattern) => Source::Method(pattern),
                // No Java class has a template's arguments.
                Err(error) => Source::function(name).filter(|_| name.contains('<')).ok_or(error)?,
            },
            _ => {
                let kind = EVENT_KINDS.iter().find(|spec| spec.help.is_some() && spec.name == name);
                let counter = PERF_COUNTERS.iter().find(|counter| counter.name == name);
                match kind.map(|spec| Source::Kind(spec.kind)).or(counter.copied().map(Source::Counter)) {
                    Some(known) => known,
                    None => Source::unlisted(name)?,
                }
            }
        })
    }

    fn function(name: &str) -> Option<Source> {
        PerfSpec::function(name).map(|spec| Source::Spelled(name.to_owned(), spec))
    }

    /// A word that names no event is a native function, unless it looks like a mistake.
    fn unlisted(name: &str) -> Result<Source, OptionError> {
        let is_option = ["all", "leak"].contains(&name) || EVENT_KINDS.iter().any(|spec| spec.name == name);
        let nearest = nearest_event(name).filter(|_| !NOT_MISTYPED.contains(&name));
        let hint = match (Source::function(name), nearest) {
            _ if ["all", "leak", "live"].contains(&name) => format!("write --{name}; "),
            (Some(function), None) if !is_option => return Ok(function),
            (Some(_), Some(event)) => format!("the nearest is {event}, and {name}:x is a native function; "),
            (None, Some(event)) => format!("the nearest is {event}; "),
            _ => String::new(),
        };
        Err(OptionError(format!("unknown event '{name}'; {hint}`jprof list` shows the events available")))
    }

    /// The event at its default interval.
    fn event(&self) -> Event {
        let named = |name: &str, kind| Event { name: name.to_owned(), ..Event::of_kind(kind) };
        match self {
            Source::Cpu(_) => Event::of_kind(EventKind::Cpu),
            // It is recorded by `-e alloc --live`, so `-e alloc` finds it in a file.
            Source::Kind(EventKind::Live) => named(EventKind::Alloc.spec().name, EventKind::Live),
            Source::Kind(kind) => Event::of_kind(*kind),
            Source::Counter(counter) => {
                Event { interval: counter.interval, ..named(counter.name, EventKind::PerfEvent) }
            }
            Source::Tracepoint(name) => named(name, EventKind::PerfEvent),
            Source::Spelled(name, spec) => {
                Event { interval: spec.interval(), ..named(name, EventKind::PerfEvent) }
            }
            Source::Method(pattern) => named(&pattern.to_string(), EventKind::Call),
        }
    }

    fn parse_interval(&self, text: &str) -> Result<u64, OptionError> {
        let event = self.event();
        let (interval, least, example) = match event.unit {
            Unit::Nanoseconds if !event.kind.spec().is_periodic() => (parse_nanoseconds(text)?.max(1), 1, ""),
            Unit::Nanoseconds => {
                (parse_nanoseconds(text)?, SHORTEST_INTERVAL, "50us or more (a bare number is nanoseconds)")
            }
            Unit::Bytes => (parse_size(text)?.max(1), 1, ""),
            Unit::Count => (parse_count(text)?, 1, "1 or more"),
        };
        if interval < least {
            return Err(OptionError(format!(
                "the interval '{text}' is too short for {}; give {example}",
                event.name
            )));
        }
        if event.unit == Unit::Bytes && interval > i32::MAX as u64 {
            return Err(OptionError(format!(
                "the interval '{text}' is too long for {}; give less than 2g",
                event.name
            )));
        }
        Ok(interval)
    }
}

/// The event whose name a slip of the fingers would turn into this one.
fn nearest_event(typed: &str) -> Option<&'static str> {
    let kinds = EVENT_KINDS.iter().filter(|spec| spec.help.is_some()).map(|spec| spec.name);
    let names = kinds.chain(["cpu-clock", "ctimer", "itimer"]).chain(PERF_COUNTERS.iter().map(|it| it.name));
    let typed = typed.to_ascii_lowercase();
    let distances = names.map(|name| (strsim::osa_distance(&typed, name), name));
    distances.filter(|(distance, name)| *distance <= (name.len() / 4).clamp(1, 3)).min().map(|(_, name)| name)
}

/// An event to record.
#[derive(Clone, Debug, PartialEq)]
pub struct EventRequest {
    /// Where its samples come from.
    pub source: Source,
    /// Its name, unit and interval.
    pub event: Event,
    /// Whether no option has named its interval.
    pub has_default_interval: bool,
    /// Whether no option has named it: it is there to show what spans do, or for a later `--leak`.
    pub is_implied: bool,
    /// Whether `optional=` has added it: the recording goes on without it if it cannot start, and its interval is raised
    /// under load as a default one is.
    pub is_optional: bool,
    /// Whether it is one of `--all`, so that the recording goes on without it if it cannot start.
    pub is_of_all: bool,
}

impl EventRequest {
    fn new(source: Source) -> EventRequest {
        let event = source.event();
        EventRequest {
            event,
            source,
            has_default_interval: true,
            is_implied: false,
            is_optional: false,
            is_of_all: false,
        }
    }

    /// The request for a native function, if its name, such as `os::malloc`, may be that as well as a Java method's.
    pub fn as_native_function(&self) -> Option<EventRequest> {
        let source =
            Source::function(&self.event.name).filter(|_| matches!(self.source, Source::Method(_)))?;
        Some(EventRequest {
            event: Event { interval: self.event.interval, ..source.event() },
            source,
            ..*self
        })
    }

    /// The request of `optional=NAME[:INTERVAL]`. `live` and `unfreed` go by their own names here.
    fn optional(text: &str) -> Result<EventRequest, OptionError> {
        let (name, interval) = text.split_once(':').map_or((text, None), |(name, it)| (name, Some(it)));
        let mut request = match EVENT_KINDS.iter().find(|spec| spec.is_snapshot && spec.name == name) {
            Some(spec) => EventRequest {
                event: Event::of_kind(spec.kind),
                ..EventRequest::new(Source::Kind(spec.kind))
            },
            None => EventRequest::new(Source::named(name)?),
        };
        if matches!(
            request.source,
            Source::Method(_) | Source::Spelled(..) | Source::Kind(EventKind::NativeMem)
        ) {
            return Err(OptionError(format!("'{name}' cannot be optional; give it as event={name}")));
        }
        if let Some(interval) = interval {
            request.event.interval = request.source.parse_interval(interval)?;
        }
        Ok(EventRequest { is_optional: true, ..request })
    }

    fn set_interval(&mut self, text: &str) -> Result<(), OptionError> {
        (self.event.interval, self.has_default_interval) = (self.source.parse_interval(text)?, false);
        Ok(())
    }
}

/// Whether an item of the agent's options goes on with a list of events. A bare word may be another option, so it is no
/// native function there.
pub(super) fn is_event_name(item: &str) -> bool {
    match item.split_once('=') {
        Some((before, _)) => before.contains('/') && item.ends_with('/'),
        None if MethodPattern::is_meant_by(item) || !matches!(PerfSpec::parse(item), Ok(None)) => true,
        None => Source::named(item).is_ok_and(|source| !matches!(source, Source::Spelled(..))),
    }
}

/// Whether an option adds the event of its name, as `wall` does.
pub fn is_event_option(key: &str) -> bool {
    EVENT_KINDS.iter().any(|spec| spec.has_option && spec.name == key)
}

/// The event settings seen so far.
#[derive(Default)]
pub(super) struct EventSettings {
    listed: Vec<Source>,
    /// Those that an option such as `wall=` added, each with its own interval.
    added: Vec<(Source, Option<String>)>,
    optional: Vec<EventRequest>,
    interval: Option<String>,
    live: bool,
    no_free: bool,
    all: bool,
    /// Whether `event=trace` has said that the stacks of traced calls need no other event beside them.
    has_only_traces: bool,
}

impl EventSettings {
    /// Takes a setting, and says whether it was about events.
    pub(super) fn apply(&mut self, setting: &Setting) -> Result<bool, OptionError> {
        match setting.key.as_str() {
            "event" if setting.value.as_deref() == Some("trace") => self.has_only_traces = true,
            "event" => {
                for name in split_list(setting.text()?) {
                    self.listed.push(Source::named(name.trim())?);
                }
            }
            key if is_event_option(key) => self.added.push((Source::named(key)?, setting.value.clone())),
            "optional" => self.optional.push(EventRequest::optional(setting.text()?)?),
            "interval" => self.interval = Some(setting.text()?.to_owned()),
            "all" => self.all = setting.switch()?,
            "live" => self.live = setting.switch()?,
            "nofree" => self.no_free = setting.switch()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn finish(self, sampling: &Sampling, leak: bool) -> Result<Vec<EventRequest>, OptionError> {
        let mut sources = self.listed.clone();
        if self.all {
            // As in async-profiler, another clock or a perf event takes the place of `cpu`.
            if !sources.iter().any(|source| {
                matches!(source.event().kind, EventKind::Cpu | EventKind::PerfEvent | EventKind::Call)
            }) {
                sources.insert(0, Source::Cpu(CpuEngine::Auto));
            }
            sources.extend(OF_ALL.map(Source::Kind));
        }
        sources.extend(self.added.iter().map(|(source, _)| source.clone()));
        sources.extend(self.live.then_some(Source::Kind(EventKind::Alloc)));
        sources.extend((leak || self.no_free).then_some(Source::Kind(EventKind::NativeMem)));
        if sampling.roots.is_some() && !self.live && !self.all {
            return Err(OptionError(
                "roots shows what holds live objects, so it needs live; add --live".into(),
            ));
        }
        if leak && self.no_free {
            return Err(OptionError(
                "leak goes by the frees that nofree leaves out; give one of them".into(),
            ));
        }
        let least_time = sampling.traces.iter().filter_map(|trace| trace.stack_from).min();
        if self.has_only_traces && least_time.is_none() {
            return Err(OptionError(
                "the event 'trace' has the stacks of traced calls; add --trace PATTERN:TIME".into(),
            ));
        }
        let has_none = sources.is_empty() && self.optional.is_empty() && !self.has_only_traces;
        let is_implied = has_none && sampling.has_spans();
        if is_implied {
            sources.push(Source::Kind(EventKind::Wall));
        } else if has_none {
            sources.push(Source::Cpu(CpuEngine::Auto));
        }
        let mut requests: Vec<EventRequest> = Vec::new();
        for source in sources {
            let source = match source {
                Source::Kind(EventKind::Alloc) if self.live && !self.all => Source::Kind(EventKind::Live),
                other => other,
            };
            let event = source.event();
            match requests.iter().find(|request| request.event.name == event.name) {
                None => {
                    let is_of_all = self.all && !self.listed.contains(&source);
                    requests.push(EventRequest { is_implied, is_of_all, ..EventRequest::new(source) })
                }
                Some(request) if request.source == source => {}
                Some(_) => {
                    return Err(OptionError(
                        "cpu, cpu-clock, ctimer and itimer measure the same; choose one".into(),
                    ));
                }
            }
        }
        let native = requests.iter().position(|request| request.event.kind == EventKind::NativeMem);
        let adds_unfreed = native.is_some() && !leak && !self.no_free;
        let mut optional = self.optional;
        if self.all && optional.iter().all(|request| request.event.kind != EventKind::Live) {
            optional.push(EventRequest::optional(EventKind::Live.spec().name)?);
        }
        let others = optional.len() + usize::from(least_time.is_some()) + usize::from(adds_unfreed);
        if requests.len() + others > MAX_EVENTS {
            return Err(OptionError(format!("too many events; record at most {MAX_EVENTS} at once")));
        }
        if is_implied {
            requests[0].event.interval = IMPLIED_WALL_INTERVAL;
        }
        if let Some(text) = &self.interval {
            if requests.is_empty() {
                return Err(OptionError(
                    "an optional event has its own interval; write optional=EVENT:INTERVAL".into(),
                ));
            }
            share_interval(&mut requests, text)?;
        }
        for (source, text) in &self.added {
            let request = requests.iter_mut().find(|request| request.event.name == source.event().name);
            if let (Some(request), Some(text)) = (request, text) {
                request.set_interval(text)?;
            }
        }
        if let Some(native) = native.filter(|_| !self.no_free) {
            let (source, allocations) = (Source::Kind(EventKind::Unfreed), &requests[native]);
            let event = Event { interval: allocations.event.interval, ..source.event() };
            let unfreed = EventRequest { source, event, is_implied: !leak, ..*allocations };
            match leak {
                true => requests[native] = unfreed,
                false => requests.push(unfreed),
            }
        }
        for request in optional {
            let is_same = |known: &EventRequest| {
                known.event.name == request.event.name
                    || known.event.kind.is_native_memory() && request.event.kind.is_native_memory()
                    || known.event.kind == EventKind::Live && request.event.kind == EventKind::Live
            };
            if requests.iter().any(is_same) {
                return Err(OptionError(format!(
                    "the event '{}' is given twice; give it once",
                    request.event.name
                )));
            }
            if request.event.kind == EventKind::Alloc
                && requests.iter().any(|it| it.event.kind == EventKind::Live)
            {
                return Err(OptionError("live follows the samples of alloc; give alloc first".into()));
            }
            requests.push(request);
        }
        if let Some(time) = least_time {
            let mut request = EventRequest::new(Source::Kind(EventKind::Trace));
            (request.event.interval, request.has_default_interval) = (time.0.max(1), false);
            requests.push(request);
        }
        Ok(requests)
    }
}

/// `-i` belongs to the first event that it fits, and a time also to every periodic event.
fn share_interval(requests: &mut [EventRequest], text: &str) -> Result<(), OptionError> {
    let fits = requests.iter().position(|request| request.source.parse_interval(text).is_ok());
    let first = &mut requests[fits.unwrap_or(0)];
    first.set_interval(text)?;
    if first.event.unit == Unit::Nanoseconds {
        for request in requests {
            if request.event.kind.spec().is_periodic() {
                request.set_interval(text)?;
            }
        }
    }
    Ok(())
}
