//! One grammar for the command line and `-agentpath`.
//!
//! The launcher turns each flag into the [`Setting`] of the same meaning, and both sides build
//! [`Options`] from settings.

mod condition;
mod events;
mod format;
mod gates;
mod jfr;
mod log;
mod perf_events;
mod placement;
mod quantity;
mod resume;
mod signature;
mod time_of_day;
mod trace;
mod view;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::Event;

pub use condition::{Condition, Measure, Rolling};
pub use events::{
    CpuEngine, EventRequest, MAX_EVENTS, PERF_COUNTERS, PerfCounter, SHORTEST_INTERVAL, Source,
    is_event_option,
};
pub use format::{Format, Rows};
pub use gates::{Gates, ThreadFilter};
pub use jfr::{JfrOptions, JvmEvents, ListedEvent};
pub use log::{Log, LogLevel};
pub use perf_events::{Access, Breakpoint, Location, PerfSpec, parse_number, parse_terms, raw_config};
pub use placement::Placement;
pub use quantity::{parse_duration, parse_size};
pub use resume::resumed_settings;
pub use signature::parameter_types;
pub use time_of_day::TimeOfDay;
pub use trace::{ClassMatch, ClassPattern, MethodName, MethodPattern, Target, TraceRequest, split_list};
pub use view::{ClassicMatch, DEFAULT_PERCENTILE, GraphStyle, Moment, NameStyle, Selection, View};

/// The default depth limit, in frames.
pub const DEFAULT_DEPTH: usize = 2048;
/// The greatest depth limit, in frames.
pub const MAX_DEPTH: usize = 16_384;
const DEFAULT_MEMORY_LIMIT: u64 = 128 << 20;
const MIN_MEMORY_LIMIT: u64 = 1 << 20;
const DEFAULT_WALK_BUDGET: Duration = Duration::from_secs(1);
const MIN_WALK_BUDGET: Duration = Duration::from_millis(10);
/// The longest pause of `--roots`. With more, `jprof stop` could give up on the agent's answer.
pub const MAX_WALK_BUDGET: Duration = Duration::from_secs(40);
const MIN_WINDOW: Duration = Duration::from_millis(100);
const MIN_LAST: Duration = Duration::from_millis(200);

/// A bad option. The message names it, the cause and the fix.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct OptionError(pub String);

/// One `key` or `key=value`, by the agent option's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// The option's name.
    pub key: String,
    /// What follows `=`.
    pub value: Option<String>,
}

impl Setting {
    /// An option that takes no value.
    pub fn flag(key: &str) -> Setting {
        Setting { key: key.to_owned(), value: None }
    }

    /// An option with its value.
    pub fn new(key: &str, value: impl Into<String>) -> Setting {
        Setting { key: key.to_owned(), value: Some(value.into()) }
    }

    /// Splits the text that follows `-agentpath:LIBRARY=`.
    pub fn split(text: &str) -> Vec<Setting> {
        let mut settings: Vec<Setting> = Vec::new();
        for item in trace::split_list(text).into_iter().filter(|item| !item.is_empty()) {
            // Commas separate options, but also the items of `event=`, `trace=`, `state=` and `when=`.
            let list = settings.last_mut().filter(|last| match last.key.as_str() {
                "event" => events::is_event_name(item),
                "trace" => !item.contains('=') && MethodPattern::is_meant_by(item),
                "state" => view::parse_state(item).is_ok(),
                "when" => Condition::parse(item).is_ok(),
                _ => false,
            });
            match (list.and_then(|last| last.value.as_mut()), item.split_once('=')) {
                (Some(list), _) => *list += &format!(",{item}"),
                (None, Some((key, value))) => settings.push(Setting::new(key, value)),
                (None, None) => settings.push(Setting::flag(item)),
            }
        }
        settings
    }

    fn text(&self) -> Result<&str, OptionError> {
        let value = self.value.as_deref().filter(|value| !value.is_empty());
        value.ok_or_else(|| OptionError(format!("option '{0}' needs a value; write {0}=VALUE", self.key)))
    }

    fn switch(&self) -> Result<bool, OptionError> {
        match &self.value {
            None => Ok(true),
            Some(value) => {
                Err(OptionError(format!("option '{}' takes no value; remove '={value}'", self.key)))
            }
        }
    }

    fn count(&self, what: &str, most: usize) -> Result<usize, OptionError> {
        let text = self.text()?;
        let count = text.parse().ok().filter(|count| (1..=most).contains(count));
        count.ok_or_else(|| OptionError(format!("bad {what} '{text}'; give a whole number from 1 to {most}")))
    }

    fn time_of_day(&self) -> Result<Option<TimeOfDay>, OptionError> {
        Some(self.text()?).filter(|text| text.contains(':')).map(TimeOfDay::parse).transpose()
    }

    fn at_least(&self, what: &str, least: Duration) -> Result<Duration, OptionError> {
        let text = self.text()?;
        let duration = Some(parse_duration(text)?).filter(|&duration| duration >= least);
        duration
            .ok_or_else(|| OptionError(format!("the {what} '{text}' is too short; give {least:?} or more")))
    }
}

/// Which code walks Java stacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Walker {
    /// jprof's own walker where its layout check passes, else AsyncGetCallTrace.
    #[default]
    Auto,
    /// AsyncGetCallTrace.
    Agct,
    /// jprof's own reader of HotSpot's frames.
    Vm,
    /// Both on the same signal, with a root frame that says whether they agree.
    Check,
    /// jprof's own, with root frames that say what a late attach would have made of each exact sample.
    Oracle,
}

/// Which code the JIT is asked to compile again, because it lacks exact debug information.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recompile {
    /// None.
    Nothing,
    /// The few methods that hold a real share of the samples, while recording.
    Hottest,
    /// All that is seen to run, before recording begins.
    Thoroughly,
}

/// What to sample, and for how long.
#[derive(Clone, Debug, PartialEq)]
pub struct Sampling {
    /// The events, in the order given; never empty.
    pub events: Vec<EventRequest>,
    /// The methods whose calls are spans.
    pub traces: Vec<TraceRequest>,
    /// Whether the requests of the frameworks that jprof knows are spans.
    pub requests: bool,
    /// Whether they become spans once such a framework is loaded. Until then no class is rewritten for them.
    pub awaits_framework: bool,
    /// Whether the JVM has no CPU to spare, so that the engines keep to smaller budgets.
    pub is_frugal: bool,
    /// If the heap is walked for the paths from its roots to the survivors of `--live`, how long a walk may pause the JVM.
    pub roots: Option<Duration>,
    /// When to stop.
    pub timeout: Option<Duration>,
    /// When to stop, if that is a time of day.
    pub timeout_at: Option<TimeOfDay>,
    /// The length of each window of `--loop`; with `window_at`, the usual one.
    pub window: Option<Duration>,
    /// When each window ends, if that is a time of day.
    pub window_at: Option<TimeOfDay>,
    /// Whether `resume` was given.
    pub is_resumed: bool,
    /// What `--last` and `--when` ask for.
    pub rolling: Option<Rolling>,
    /// Which code walks Java stacks.
    pub walker: Walker,
    /// What is asked about the processors and the scheduling of samples.
    pub placement: Placement,
    /// Which code is recompiled for its lack of exact debug information.
    pub recompile: Recompile,
    /// The depth limit, in frames.
    pub depth: usize,
    /// Whether kernel frames are wanted.
    pub kernel_frames: bool,
    /// Whether native frames are wanted.
    pub native_frames: bool,
    /// The most memory, in bytes, that the agent's tables and stored samples may take.
    pub memory_limit: u64,
    /// Whether the program's arguments are kept.
    pub with_arguments: bool,
    /// The user's code, if it was named: the same as [`Selection::application`].
    pub application: Vec<String>,
    /// When, and on which threads, samples are taken.
    pub gates: Gates,
    /// What the JVM's own Flight Recorder records meanwhile: the same as [`JfrOptions::sync`].
    pub jvm_events: Option<JvmEvents>,
}

impl Sampling {
    /// Takes in `--last` and `--when`, after every other setting.
    fn roll(&mut self, last: Option<Duration>, conditions: &[Condition]) -> Result<(), OptionError> {
        self.rolling = Rolling::new(last, conditions, self.memory_limit);
        if self.rolling.is_some() && self.window.is_some() {
            let other = if last.is_some() { "--last" } else { "--when" };
            return Err(OptionError(format!(
                "--loop writes all of a recording, and {other} only its recent past; give one of them"
            )));
        }
        // The Java API's spans need no option, and are recorded beside those of requests.
        self.requests |= self.traces.is_empty() && conditions.iter().any(|it| it.measure == Measure::Span);
        Ok(())
    }

    /// Whether an option asks for spans.
    pub fn has_spans(&self) -> bool {
        self.requests || !self.traces.is_empty()
    }

    /// Whether an option asks for bytecode to be instrumented.
    pub fn instruments(&self) -> bool {
        self.has_spans() || self.events.iter().any(|request| matches!(request.source, Source::Method(_)))
    }
}

/// Where the result goes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Destination {
    /// File names, which may hold `%p`, `%t`, `%n` and `%{NAME}`.
    pub files: Vec<String>,
    /// The format, where it does not follow from a file's extension.
    pub format: Option<Format>,
    /// How many windows to keep.
    pub keep: Option<usize>,
    /// Whether a file takes its name exactly as given, whatever has that name already.
    pub overwrites: bool,
    /// Whether there is one output per window of `--loop`, or per incident of `--when`.
    pub looping: bool,
    /// How many events were asked for; 0 if that is not known in advance.
    pub events: usize,
    /// How JFR files are written.
    pub jfr: JfrOptions,
}

impl Destination {
    /// Says which events will be written.
    pub fn expect(&mut self, events: &[Event]) {
        self.events = events.iter().filter(|event| !event.is_spare(events)).count();
    }
}

/// Everything that settings can say.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// Whether `start` or `resume` was given.
    pub start: bool,
    /// What to sample.
    pub sampling: Sampling,
    /// Where the result goes.
    pub destination: Destination,
    /// Which samples are shown, and how.
    pub view: View,
    /// A map other than the target's own `perf-<pid>.map`.
    pub perf_map: Option<PathBuf>,
    /// The socket of a `jprof run` that takes the records of a JVM started with `-agentpath`.
    pub connect: Option<PathBuf>,
    /// Where the agent's messages go.
    pub log: Log,
}

impl Options {
    /// Checks the settings and puts them together. A later setting replaces an earlier one.
    pub fn from_settings(settings: &[Setting]) -> Result<Options, OptionError> {
        let mut options = Options {
            start: false,
            sampling: Sampling {
                events: Vec::new(),
                traces: Vec::new(),
                requests: false,
                awaits_framework: false,
                is_frugal: false,
                roots: None,
                timeout: None,
                timeout_at: None,
                window: None,
                window_at: None,
                is_resumed: false,
                rolling: None,
                walker: Walker::Auto,
                placement: Placement::default(),
                recompile: Recompile::Hottest,
                depth: DEFAULT_DEPTH,
                kernel_frames: true,
                native_frames: true,
                memory_limit: DEFAULT_MEMORY_LIMIT,
                with_arguments: false,
                application: Vec::new(),
                gates: Gates::default(),
                jvm_events: None,
            },
            destination: Destination::default(),
            view: View::default(),
            perf_map: None,
            connect: None,
            log: Log::default(),
        };
        let mut events = events::EventSettings::default();
        let (mut last, mut conditions) = (None, Vec::new());
        for setting in settings {
            if setting.key == "last" {
                last = Some(setting.at_least("time to keep", MIN_LAST)?);
            } else if setting.key == "when" {
                for text in setting.text()?.split(',') {
                    conditions.push(Condition::parse(text)?);
                }
            } else if !(events.apply(setting)? || options.view.apply(setting)? || options.apply(setting)?) {
                return Err(OptionError(format!(
                    "unknown option '{}'; `jprof --help` lists the agent option beside each flag",
                    setting.key
                )));
            }
        }
        options.sampling.roll(last, &conditions)?;
        options.sampling.events = events.finish(&options.sampling, options.view.leak)?;
        options.view.finish(options.destination.format, &options.destination.files);
        options.sampling.gates.check(&options.sampling.events)?;
        options.sampling.jvm_events.clone_from(&options.destination.jfr.sync);
        options.sampling.application = options.view.selection.application.clone();
        options.sampling.placement.check(&options.sampling.events)?;
        options.destination.looping = options.sampling.window.is_some() || !conditions.is_empty();
        let events: Vec<Event> = options.sampling.events.iter().map(|it| it.event.clone()).collect();
        options.destination.expect(&events);
        if options.destination.keep.is_some() && !options.destination.looping {
            return Err(OptionError("keep counts windows or incidents, so it needs loop or when; add --loop TIME or --when CONDITION".into()));
        }
        if options.destination.keep.is_some() && options.destination.files.iter().all(|file| file == "-") {
            return Err(OptionError(
                "keep counts files, and none is written; add -f FILE, or file=NAME".into(),
            ));
        }
        let wraps = |file: &String| file.replace("%%", "").contains("%n{");
        if options.destination.keep.is_some()
            && (options.destination.overwrites || options.destination.files.iter().any(wraps))
        {
            return Err(OptionError(
                "keep deletes old files, and overwrite and %n{MAX} replace them; give only one of these"
                    .into(),
            ));
        }
        let Selection { from, to, .. } = options.view.selection;
        if options.sampling.window.is_some()
            && from.into_iter().chain(to).any(|at| !matches!(at, Moment::Absolute(_)))
        {
            return Err(OptionError(
                "a relative --from or --to would cut every window of --loop or top; give a date and time, or use -d".into(),
            ));
        }
        Ok(options)
    }

    /// Whether the setting was one of those kept here.
    fn apply(&mut self, setting: &Setting) -> Result<bool, OptionError> {
        let sampling = &mut self.sampling;
        if sampling.gates.apply(setting)?
            || sampling.placement.apply(setting)?
            || self.destination.jfr.apply(setting)?
            || self.log.apply(setting)?
        {
            return Ok(true);
        }
        match setting.key.as_str() {
            "start" => self.start = setting.switch()?,
            "resume" => (self.start, sampling.is_resumed) = (true, setting.switch()?),
            "trace" => {
                for text in trace::split_list(setting.text()?) {
                    sampling.traces.push(TraceRequest::parse(text)?);
                }
            }
            "requests" if setting.value.as_deref() == Some("auto") => sampling.awaits_framework = true,
            "requests" => sampling.requests = setting.switch()?,
            "frugal" => sampling.is_frugal = setting.switch()?,
            "roots" if setting.value.is_none() => sampling.roots = Some(DEFAULT_WALK_BUDGET),
            "roots" => sampling.roots = Some(parse_walk_budget(setting)?),
            "timeout" => {
                sampling.timeout_at = setting.time_of_day()?;
                let length = || setting.at_least("duration", Duration::from_millis(1));
                sampling.timeout = sampling.timeout_at.is_none().then(length).transpose()?;
            }
            "loop" => {
                sampling.window_at = setting.time_of_day()?;
                let period = sampling.window_at.map(|time| Ok(time.period()));
                sampling.window = Some(period.unwrap_or_else(|| setting.at_least("window", MIN_WINDOW))?);
            }
            "overwrite" => self.destination.overwrites = setting.switch()?,
            "walker" => sampling.walker = parse_walker(setting.text()?)?,
            "recompile" => sampling.recompile = setting.switch().map(|_| Recompile::Thoroughly)?,
            "norecompile" => sampling.recompile = setting.switch().map(|_| Recompile::Nothing)?,
            "jstackdepth" => sampling.depth = setting.count("stack depth", MAX_DEPTH)?,
            "alluser" => sampling.kernel_frames = !setting.switch()?,
            "cstack" => sampling.native_frames = parse_native_mode(setting.text()?)?,
            "memlimit" => sampling.memory_limit = parse_memory_limit(setting.text()?)?,
            "withargs" => sampling.with_arguments = setting.switch()?,
            "perfmap" => self.perf_map = Some(setting.text()?.into()),
            "connect" => self.connect = Some(setting.text()?.into()),
            "file" => self.destination.files.push(setting.text()?.to_owned()),
            "keep" => self.destination.keep = Some(setting.count("number of windows", 1_000_000)?),
            _ => return format::apply(setting, &mut self.destination.format, &mut self.view.rows),
        }
        Ok(true)
    }
}

fn parse_walker(text: &str) -> Result<Walker, OptionError> {
    match text {
        "auto" => Ok(Walker::Auto),
        "agct" => Ok(Walker::Agct),
        "vm" => Ok(Walker::Vm),
        "check" => Ok(Walker::Check),
        "oracle" => Ok(Walker::Oracle),
        _ => Err(OptionError(format!("unknown walker '{text}'; choose auto, agct, vm, check or oracle"))),
    }
}

/// async-profiler's modes all ask for native frames, which jprof always takes from `.eh_frame`.
fn parse_native_mode(text: &str) -> Result<bool, OptionError> {
    match text {
        "no" => Ok(false),
        "fp" | "dwarf" | "lbr" | "vm" | "vmx" => Ok(true),
        _ => Err(OptionError(format!("unknown cstack mode '{text}'; choose no, fp, dwarf, lbr, vm or vmx"))),
    }
}

fn parse_walk_budget(setting: &Setting) -> Result<Duration, OptionError> {
    let (budget, text) = (setting.at_least("time budget", MIN_WALK_BUDGET)?, setting.text()?);
    let too_long =
        || OptionError(format!("the time budget '{text}' is too long; give {MAX_WALK_BUDGET:?} or less"));
    Some(budget).filter(|&budget| budget <= MAX_WALK_BUDGET).ok_or_else(too_long)
}

fn parse_memory_limit(text: &str) -> Result<u64, OptionError> {
    let bytes = Some(parse_size(text)?).filter(|&bytes| bytes >= MIN_MEMORY_LIMIT);
    bytes.ok_or_else(|| OptionError(format!("the memory limit '{text}' is too small; give 1m or more")))
}

#[cfg(test)]
mod tests;
