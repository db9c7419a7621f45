//! Reads one of async-profiler's commands: `start,event=cpu,file=profile.jfr`.

use std::collections::BTreeMap;

use super::quantity::{self, ANY, BYTES, NANOSECONDS, SECONDS, Units};
use super::{Refusal, file_name};
use crate::options::{Format, Setting};

/// The rows of text that a file gets whose name says no format.
const ROWS_BY_NAME: [(&str, usize); 2] = [("traces", 100), ("flat", 200)];

/// The events that have an option of their own, and the units of its value.
const WITH_OPTION: [(&str, Units); 5] = [
    ("wall", NANOSECONDS),
    ("alloc", BYTES),
    ("lock", NANOSECONDS),
    ("nativemem", BYTES),
    ("nativelock", NANOSECONDS),
];
/// The options that jprof has no use for, and why.
const NEEDLESS: [(&str, &str); 6] = [
    ("clock", "every time is read from the monotonic clock"),
    ("fdtransfer", "cpu falls back to timers, and jprof's launcher lends perf events when it runs as root"),
    ("mcache", "names are kept for as long as their recording"),
    ("nobatch", "a sleeping thread's samples are counted as if it had been signalled for each"),
    ("signal", "each event takes a signal that is free, and moves if another library takes that"),
    ("tlab", "allocations are sampled without debug symbols on every JDK"),
];
/// The options that jprof lacks, and what comes nearest.
const REFUSED: [(&str, &str); 2] = [
    ("proc", "jprof samples no other process, though it records how much CPU they take"),
    ("ratelimit", "raise the event's interval, which keeps the totals right"),
];

/// What a command asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Begin a new recording.
    Start,
    /// Go on with the last one.
    Resume,
    /// Stop sampling, and dump if there is a format.
    Stop,
    /// Write the recording, whether it runs or has stopped.
    Dump,
    /// Say whether one runs.
    Status,
    /// Give the profiler's own figures.
    Metrics,
    /// List the events.
    List,
    /// Give the release.
    Version,
}

/// A command that has been read, but not yet checked as a whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Command {
    /// What to do; nothing if `None`.
    pub action: Option<Action>,
    /// The file, as a pattern of jprof's.
    pub file: Option<String>,
    /// The format. [`Format::Text`] stands for `flat` and `traces`.
    pub format: Option<Format>,
    /// Whether `start`, `resume` and `stop` answer nothing.
    pub is_quiet: bool,
    /// The settings `log` and `loglevel`.
    pub log: Vec<Setting>,
    /// What to tell of the options that have no effect, a clause each.
    pub warnings: Vec<String>,
    /// The event that is none of those below.
    pub(super) event: Option<String>,
    pub(super) interval: Option<u64>,
    /// The events that have an option of their own, each with its interval if it has been given.
    pub(super) added: BTreeMap<&'static str, Option<u64>>,
    pub(super) traces: Vec<String>,
    /// The options that only mean something together with others.
    pub(super) switches: Vec<&'static str>,
    /// The settings that say how to record.
    pub(super) sampling: Vec<Setting>,
    /// Those that only a JFR file needs.
    pub(super) jfr: Vec<Setting>,
    /// Those that say how to show the samples.
    pub(super) view: Vec<Setting>,
    /// `flat` and `traces`.
    pub(super) rows: Vec<Setting>,
}

impl Command {
    /// Reads a command. Keys ignore case, empty items are skipped, and an unknown key only warns.
    pub fn parse(text: &str) -> Result<Command, Refusal> {
        let mut command = Command::default();
        for item in text.split(',').filter(|item| !item.is_empty()) {
            let (key, value) = item.split_once('=').map_or((item, None), |(key, value)| (key, Some(value)));
            let lower = key.to_ascii_lowercase();
            let is_known = command.take_action(&lower)
                || command.take_event(&lower, value)?
                || command.take_sampling(&lower, value)?
                || command.take_output(&lower, value)?
                || command.take_useless(&lower)?;
            if !is_known {
                command.warnings.push(format!("Unknown argument: {key}"));
            }
        }
        if let (Some(file), None) = (&command.file, command.format) {
            let known = [Format::Flamegraph, Format::Jfr, Format::Collapsed];
            let by_name = Format::of_file(file).map(|(format, _)| format).filter(|it| known.contains(it));
            command.format = by_name.or(Some(Format::Text));
            command.rows = ROWS_BY_NAME.map(|(key, rows)| Setting::new(key, rows.to_string())).into();
        }
        command.action = command.action.or(command.format.map(|_| Action::Dump));
        Ok(command)
    }

    /// The settings `log` and `loglevel` of a command that may be mistyped, so that the log hears of the mistake.
    pub fn log_of(text: &str) -> Vec<Setting> {
        text.split(',').filter_map(|item| Command::parse(item).ok()).flat_map(|it| it.log).collect()
    }

    /// What the Java API's `start` or `resume` asks for. An interval of 0 is the default, except for a lock.
    pub fn starting(event: &str, interval: i64, resets: bool) -> Command {
        let action = Some(if resets { Action::Start } else { Action::Resume });
        let (mut command, interval) =
            (Command { action, ..Command::default() }, u64::try_from(interval).ok());
        match WITH_OPTION.into_iter().find(|(name, _)| *name == event && event != "wall") {
            Some((name, _)) => _ = command.added.insert(name, interval),
            None => {
                (command.event, command.interval) = (Some(event.to_owned()), interval.filter(|&it| it > 0))
            }
        }
        command
    }

    /// Whether the command's own result goes to its file. A recording's file comes later, and JFR is never an answer.
    pub fn answers_in_file(&self) -> bool {
        self.file.is_some()
            && match self.action {
                Some(Action::Stop | Action::Dump) => self.format != Some(Format::Jfr),
                Some(Action::Start | Action::Resume) | None => false,
                Some(_) => true,
            }
    }

    fn take_action(&mut self, key: &str) -> bool {
        self.action = Some(match key {
            "start" => Action::Start,
            "resume" => Action::Resume,
            "stop" => Action::Stop,
            "dump" => Action::Dump,
            "status" => Action::Status,
            "metrics" => Action::Metrics,
            "list" => Action::List,
            "version" => Action::Version,
            _ => return false,
        });
        true
    }

    fn take_event(&mut self, key: &str, value: Option<&str>) -> Result<bool, Refusal> {
        let own = |name: &str| WITH_OPTION.into_iter().find(|(known, _)| *known == name);
        match key {
            "event" | "cpu" => {
                let name = if key == "cpu" { key } else { needed(value, "event must not be empty")? };
                match own(name).filter(|_| name != "wall") {
                    Some((name, _)) => _ = self.added.entry(name).or_default(),
                    None if self.event.is_some() && !self.switches.contains(&"all") => {
                        return Err(Refusal::argument("Duplicate event argument"));
                    }
                    None => self.event = Some(name.to_owned()),
                }
            }
            "all" => {
                self.switches.extend(["all", "live"]);
                WITH_OPTION.iter().for_each(|(name, _)| _ = self.added.entry(name).or_default());
                self.event.get_or_insert_with(|| "cpu".into());
            }
            "interval" => self.interval = Some(positive(key, value, ANY)?),
            "trace" => self.traces.push(needed(value, "trace requires a method pattern")?.to_owned()),
            "live" => self.switches.push("live"),
            "nofree" => self.switches.push("nofree"),
            _ => {
                let Some((name, units)) = own(key) else { return Ok(false) };
                self.added.insert(name, value.map(|_| number(key, value, units)).transpose()?);
            }
        }
        Ok(true)
    }

    fn take_sampling(&mut self, key: &str, value: Option<&str>) -> Result<bool, Refusal> {
        let is_gated = self.sampling.iter().any(|setting| ["begin", "end"].contains(&&*setting.key));
        let setting = match (key, value) {
            ("timeout", _) => time(key, value, "Invalid timeout")?,
            ("loop", _) => time(key, value, "Invalid loop duration")?,
            ("memlimit", None | Some("0")) | ("cstack" | "begin" | "end", None) => None,
            ("memlimit", _) => Some(Setting::new(key, number(key, value, BYTES)?.max(1 << 20).to_string())),
            ("jstackdepth", _) => Some(self.depth(value)?),
            ("cstack", Some(mode @ ("fp" | "dwarf" | "vm" | "vmx"))) => Some(Setting::new(key, mode)),
            ("cstack", _) => Some(Setting::new(key, "no")),
            ("features", _) => self.features(value.unwrap_or_default())?,
            ("filter", Some(text)) if !text.is_empty() => {
                return Err(Refusal::argument("filter does not take a value; use ithread/xthread"));
            }
            ("ithread" | "xthread", _) => {
                Some(Setting::new(key, needed(value, &format!("{key} requires a thread name pattern"))?))
            }
            ("begin" | "end", Some(function)) => Some(Setting::new(key, function)),
            ("ttsp", _) if is_gated => {
                return Err(Refusal::argument("begin and end must both be empty when ttsp is set"));
            }
            ("ttsp", _) => {
                self.sampling.push(Setting::new("begin", "SafepointSynchronize::begin"));
                Some(Setting::new("end", "RuntimeService::record_safepoint_synchronized"))
            }
            ("target-cpu", _) => value.filter(|cpu| !cpu.starts_with('-')).map(|cpu| Setting::new(key, cpu)),
            ("filter" | "nostop" | "sched" | "record-cpu" | "alluser", _) => Some(Setting::flag(key)),
            _ => return Ok(false),
        };
        self.sampling.extend(setting);
        Ok(true)
    }

    fn depth(&mut self, value: Option<&str>) -> Result<Setting, Refusal> {
        let mut depths = value.unwrap_or_default().split('/').map(|text| text.parse::<usize>().ok());
        let depth = depths.next().flatten().filter(|&depth| depth > 0);
        let depth = depth.ok_or_else(|| Refusal::argument("jstackdepth must be > 0"))?;
        if depths.any(|other| other != Some(depth)) {
            return Err(lacks("jstackdepth=N/M", "a stack that is cut keeps N frames, so give only N"));
        }
        if depth > crate::options::MAX_DEPTH {
            self.warnings.push(format!("jstackdepth is lowered to {}", crate::options::MAX_DEPTH));
        }
        Ok(Setting::new("jstackdepth", depth.min(crate::options::MAX_DEPTH).to_string()))
    }

    fn features(&mut self, list: &str) -> Result<Option<Setting>, Refusal> {
        let mut walker = None;
        for feature in list.split('+').filter(|feature| !feature.is_empty()) {
            let name = format!("features={feature}");
            match feature {
                "agct" => walker = Some(Setting::new("walker", "agct")),
                "mixed" => self.needless(&name, "native frames between Java frames are always walked"),
                "jnienv" => self.needless(&name, "the signal handler uses no JNI"),
                "stats" => self.needless(&name, "metrics and every profile give the agent's CPU time"),
                "vtable" | "comptask" | "pcaddr" => return Err(lacks(&name, "jprof has no such frames")),
                _ => self.warnings.push(format!("Unknown argument: {name}")),
            }
        }
        Ok(walker)
    }

    fn take_output(&mut self, key: &str, value: Option<&str>) -> Result<bool, Refusal> {
        let given = value.filter(|text| !text.is_empty());
        match key {
            "collapsed" | "flamegraph" | "tree" | "jfr" | "otlp" => self.format = key.parse().ok(),
            "flat" | "traces" => {
                self.format = Some(Format::Text);
                let rows = value.map(|_| number(key, value, &[])).transpose()?;
                self.rows.push(Setting::new(key, rows.unwrap_or(u64::MAX).min(i32::MAX as u64).to_string()));
            }
            "jfrsync" => {
                self.format = Some(Format::Jfr);
                self.jfr.push(Setting::new(key, given.unwrap_or("default")));
            }
            "jfropts" => {
                needed(value, "Invalid jfropts")?;
                self.format = Some(Format::Jfr);
                self.needless(key, "no sampled thread writes to the file, which has no system properties");
            }
            "chunksize" | "chunktime" => {
                let limit = number(key, value, if key == "chunksize" { BYTES } else { SECONDS })?;
                self.jfr.extend((limit > 0).then(|| Setting::new(key, limit.to_string())));
            }
            "file" => match needed(value, "file must not be empty")? {
                url if url.starts_with("http://") || url.starts_with("https://") => {
                    return Err(lacks(
                        "file=URL",
                        "the agent opens no connection, so run `jprof --otlp URL`",
                    ));
                }
                name => self.file = Some(file_name::translate(name)),
            },
            "log" => self.log.extend(given.map(|name| Setting::new(key, name))),
            "loglevel" => {
                let level = needed(value, "loglevel must not be empty")?.to_ascii_lowercase();
                match level.parse::<crate::options::LogLevel>() {
                    Ok(_) => self.log.push(Setting::new(key, level)),
                    Err(error) => self.warnings.push(error.0),
                }
            }
            "quiet" => self.is_quiet = true,
            "samples" => self.view.retain(|setting| setting.key != "total"),
            "title" => self.view.extend(given.map(|title| Setting::new(key, unescape(title)))),
            "include" | "exclude" | "minwidth" => self.view.extend(given.map(|it| Setting::new(key, it))),
            "total" | "threads" | "simple" | "dot" | "norm" | "sig" | "ann" | "lib" | "reverse"
            | "inverted" => self.view.push(Setting::flag(key)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn take_useless(&mut self, key: &str) -> Result<bool, Refusal> {
        if let Some((_, instead)) = REFUSED.iter().find(|(known, _)| *known == key) {
            return Err(lacks(key, instead));
        }
        let needless = NEEDLESS.iter().find(|(known, _)| *known == key);
        Ok(needless.inspect(|(_, reason)| self.needless(key, reason)).is_some())
    }

    fn needless(&mut self, option: &str, reason: &str) {
        self.warnings.push(format!("option '{option}' is needless with jprof: {reason}"));
    }
}

/// async-profiler puts a title into its page as it is, so its launcher sends these four characters as entities.
fn unescape(title: &str) -> String {
    title.replace("&#44;", ",").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

fn lacks(option: &str, instead: &str) -> Refusal {
    Refusal::argument(format!("jprof does not have async-profiler's option '{option}': {instead}"))
}

fn needed<'a>(value: Option<&'a str>, complaint: &str) -> Result<&'a str, Refusal> {
    value.filter(|text| !text.is_empty()).ok_or_else(|| Refusal::argument(complaint))
}

fn number(key: &str, value: Option<&str>, units: Units) -> Result<u64, Refusal> {
    value
        .and_then(|text| quantity::parse(text, units))
        .ok_or_else(|| Refusal::argument(format!("Invalid {key}")))
}

fn positive(key: &str, value: Option<&str>, units: Units) -> Result<u64, Refusal> {
    number(key, value.filter(|text| quantity::parse(text, units) != Some(0)), units)
}

/// A length in seconds or a time of day. 0 stands for none.
fn time(key: &str, value: Option<&str>, complaint: &str) -> Result<Option<Setting>, Refusal> {
    match needed(value, complaint)? {
        // async-profiler would take `500ms` for minutes, which nobody means.
        text if text.contains(':') || text.ends_with("ms") => Ok(Some(Setting::new(key, text))),
        text => {
            let seconds = quantity::parse(text, SECONDS).ok_or_else(|| Refusal::argument(complaint))?;
            Ok((seconds > 0).then(|| Setting::new(key, seconds.to_string())))
        }
    }
}
