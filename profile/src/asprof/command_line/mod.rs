//! Reads `asprof`'s command line. Its flags become async-profiler's option string, which [`Command`] translates.

use super::quantity::{self, SECONDS};
use super::{Action, Command, Refusal, Translation, file_name};
use crate::options::{Format, Setting};

/// What `--help` prints.
pub const HELP: &str = include_str!("help.txt");

/// How long `collect` records without `-d`.
const DEFAULT_SECONDS: u64 = 60;
/// Stands for standard output in the option string. Its name says no format, which means text.
const NO_FILE: &str = "asprof-standard-output";
const STANDARD_OUTPUT: &str = "-";

const ACTIONS: [&str; 8] = ["collect", "start", "resume", "stop", "dump", "status", "metrics", "list"];
/// The actions that are HotSpot's own attach operations.
const OPERATIONS: [&str; 5] = ["load", "jcmd", "threaddump", "dumpheap", "inspectheap"];

/// The other names of flags.
const ALIASES: [(&str, &str); 13] = [
    ("-e", "--event"),
    ("-i", "--interval"),
    ("-j", "--jstackdepth"),
    ("-t", "--threads"),
    ("-s", "--simple"),
    ("-n", "--norm"),
    ("-g", "--sig"),
    ("-a", "--ann"),
    ("-l", "--lib"),
    ("-I", "--include"),
    ("-X", "--exclude"),
    ("-F", "--features"),
    ("-L", "--log"),
];
/// The flags that say how to record and take a value, each named as its option is.
const RECORDING_VALUES: &str = "event interval jstackdepth features alloc nativemem nativelock lock wall trace \
    chunksize chunktime cstack signal clock begin end target-cpu proc memlimit ithread xthread ratelimit jfrsync \
    jfropts timeout loop";
const RECORDING_SWITCHES: &str =
    "all all-user live nobatch nofree nostop record-cpu sched tlab ttsp fdtransfer";
/// The same for those that say how to show the samples.
const VIEW_VALUES: &str = "include exclude title width height minwidth";
const VIEW_SWITCHES: &str = "threads simple dot norm sig ann lib reverse inverted samples total";

/// What a command line asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum Invocation {
    /// The help.
    Help,
    /// The release.
    Version,
    /// Nothing, since it names no JVM.
    NoTarget,
    /// One of HotSpot's attach operations.
    Attach {
        /// The JVM.
        target: Target,
        /// Its name, such as `jcmd`.
        operation: String,
        /// The words that follow the target.
        arguments: Vec<String>,
    },
    /// A command for the profiler.
    Profile(Box<Order>),
}

/// How the JVM is named.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// By its pid, in digits.
    Pid(String),
    /// By `jps`, which stands for the one that started last.
    Newest,
    /// By its main class or jar.
    Named(String),
}

/// Why a command line is refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Mistake {
    /// What `asprof` itself would refuse.
    #[error("{0}")]
    Usage(String),
    /// What its agent would.
    #[error(transparent)]
    Command(#[from] Refusal),
}

/// A command for the profiler, and the JVM that gets it.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    /// The JVM.
    pub target: Target,
    /// The command. Without `-f`, its file is `-`.
    pub command: Command,
    /// For `collect`, which is a `start` that is waited for, how many seconds it lasts.
    pub seconds: Option<u64>,
    /// What to tell of the flags that have no effect, a clause each.
    pub notes: Vec<String>,
}

impl Order {
    /// Whether the result goes to a file, and not to standard output.
    pub fn has_file(&self) -> bool {
        self.command.file.as_deref() != Some(STANDARD_OUTPUT)
    }

    /// The recording that `collect`, `start` or `resume` asks for.
    pub fn recording(&self) -> Result<Translation, Refusal> {
        let mut translation = self.command.recording()?;
        let settings = &mut translation.settings;
        if !self.has_file() {
            settings.retain(|setting| !["file", "inplace", "overwrite"].contains(&&*setting.key));
        }
        match self.seconds {
            Some(_) if settings.iter().any(|setting| setting.key == "timeout") => {}
            Some(0) => settings.push(Setting::new("timeout", "1ms")),
            Some(seconds) => settings.push(Setting::new("timeout", seconds.to_string())),
            None if self.has_file() => {}
            // `stop` and `dump` say what becomes of it.
            None => {
                let output = self.command.output(&[]).unwrap_or_default();
                settings.retain(|setting| setting.key == "threads" || !output.contains(setting));
            }
        }
        settings.extend(self.command.log.clone());
        Ok(translation)
    }
}

/// The words so far.
#[derive(Default)]
struct Reader<'a> {
    action: Option<&'a str>,
    target: Option<Target>,
    seconds: Option<u64>,
    file: Option<&'a str>,
    format: Option<&'a str>,
    title: Option<&'a str>,
    options: Vec<String>,
    /// The settings that async-profiler has no option for.
    own: Vec<Setting>,
    /// The flags as they were typed, by what they are for.
    for_recording: Vec<&'a str>,
    for_view: Vec<&'a str>,
    notes: Vec<String>,
}

impl Invocation {
    /// Reads the words that follow the program's name. `current` is the directory that a relative `-f` is in.
    pub fn parse(words: &[String], current: Option<&str>) -> Result<Invocation, Mistake> {
        let (mut reader, mut words) = (Reader::default(), words.iter());
        while reader.operation().is_none() || reader.target.is_none() {
            let Some(word) = words.next().map(String::as_str) else { break };
            let is_last = words.len() == 0;
            let mut value = || {
                words.next().map(String::as_str).ok_or(Mistake::Usage("Missing required parameter".into()))
            };
            match word {
                "-h" | "--help" => return Ok(Invocation::Help),
                "-v" | "--version" => return Ok(Invocation::Version),
                _ if ACTIONS.contains(&word) || OPERATIONS.contains(&word) => reader.action = Some(word),
                _ if reader.take_flag(word, &mut value)? || reader.take_target(word, is_last) => {}
                _ => return Err(Mistake::Usage(format!("Unrecognized option: {word}"))),
            }
        }
        let Some(target) = reader.target.take() else { return Ok(Invocation::NoTarget) };
        let Some(operation) = reader.operation() else {
            return Ok(Invocation::Profile(reader.order(target, current)?.into()));
        };
        match reader.for_recording.iter().chain(&reader.for_view).next() {
            Some(flag) => Err(Mistake::Usage(format!("{flag} is not for {operation}; leave it out"))),
            None => Ok(Invocation::Attach {
                target,
                operation: operation.into(),
                arguments: words.cloned().collect(),
            }),
        }
    }
}

impl<'a> Reader<'a> {
    fn operation(&self) -> Option<&'a str> {
        self.action.filter(|action| OPERATIONS.contains(action))
    }

    fn take_target(&mut self, word: &str, is_last: bool) -> bool {
        self.target = Some(match word {
            _ if self.target.is_some() || word.is_empty() || word.starts_with('-') => return false,
            _ if word.bytes().all(|byte| byte.is_ascii_digit()) => Target::Pid(word.into()),
            "jps" => Target::Newest,
            _ if is_last || self.operation().is_some() => Target::Named(word.into()),
            _ => return false,
        });
        true
    }

    fn take_flag(
        &mut self,
        flag: &'a str,
        value: &mut dyn FnMut() -> Result<&'a str, Mistake>,
    ) -> Result<bool, Mistake> {
        let long = ALIASES.iter().find(|(short, _)| *short == flag).map_or(flag, |(_, long)| long);
        let name = long.strip_prefix("--").unwrap_or_default();
        let is_in = |names: &str| names.split(' ').any(|known| known == name);
        match long {
            "-d" => self.seconds = Some(seconds(value()?)?),
            "-f" => self.file = Some(value()?).filter(|name| !name.is_empty()),
            "-o" => self.format = Some(value()?),
            "--title" => self.title = Some(value()?),
            // jprof's own, which its warnings advise.
            "--recompile" | "--no-recompile" => {
                self.own.push(Setting::flag(&name.replace('-', "")));
                self.for_recording.push(flag);
            }
            "--log" => self.options.push(format!("loglevel={}", value()?)),
            "--libpath" => self.notes.push(format!(
                "--libpath {} is needless with jprof: asprof carries its library, and puts it where the JVM can load it",
                value()?
            )),
            _ if is_in(RECORDING_VALUES) || is_in(VIEW_VALUES) => self.take_value(name, value()?),
            _ if is_in(RECORDING_SWITCHES) || is_in(VIEW_SWITCHES) => {
                self.options.push(if name == "all-user" { "alluser" } else { name }.into())
            }
            _ => return Ok(false),
        }
        if is_in(RECORDING_VALUES) || is_in(RECORDING_SWITCHES) {
            self.for_recording.push(flag);
        } else if is_in(VIEW_VALUES) || is_in(VIEW_SWITCHES) || flag == "-o" {
            self.for_view.push(flag);
        }
        Ok(true)
    }

    /// Any other comma begins another option, which is how `-e cpu,alloc` works.
    fn take_value(&mut self, name: &str, value: &str) {
        let comma = match name {
            "event" if value.ends_with('/') => ":",
            "features" => "+",
            "ratelimit" => ";",
            _ => ",",
        };
        self.options.push(format!("{name}={}", value.replace(',', comma)));
        match name {
            "jfrsync" | "jfropts" => self.format = Some("jfr"),
            "timeout" | "loop" if matches!(self.action, None | Some("collect")) => {
                self.action = Some("start")
            }
            _ => {}
        }
    }

    fn order(mut self, target: Target, current: Option<&str>) -> Result<Order, Mistake> {
        let action = self.action.unwrap_or("collect");
        // The option string has no way to quote a comma, so the file and the title go around it.
        let in_string = self.file.unwrap_or(NO_FILE).replace(',', "_");
        let (verb, format) = (action.replace("collect", "start"), self.format.unwrap_or_default());
        let mut command =
            Command::parse(&format!("{verb},file={in_string},{format},{}", self.options.join(",")))?;
        if command.file == Some(file_name::translate(&in_string)) {
            command.file = self.file.map(file_name::translate);
        }
        command.file = Some(command.file.map_or(STANDARD_OUTPUT.into(), |file| absolute(file, current)));
        command.view.extend(self.title.filter(|title| !title.is_empty()).map(|it| Setting::new("title", it)));
        command.sampling.append(&mut self.own);
        let is_collect = action == "collect" && command.action == Some(Action::Start);
        let seconds = is_collect.then(|| self.seconds.unwrap_or(DEFAULT_SECONDS));
        let mut order = Order { target, command, seconds, notes: std::mem::take(&mut self.notes) };
        order.notes.extend(self.without_effect(action, &order));
        Ok(order)
    }

    fn without_effect(&self, action: &str, order: &Order) -> Vec<String> {
        let (mut flags, mut notes) = (Vec::new(), Vec::new());
        if self.seconds.is_some() && order.seconds.is_none() {
            notes.push(format!(
                "-d is only for collect, and does nothing with {action}; --timeout ends a start"
            ));
        }
        let mut advice = "";
        match order.command.action {
            Some(Action::Start | Action::Resume) if order.seconds.is_some() || order.has_file() => {}
            Some(Action::Start | Action::Resume) => {
                // JFR permits several events.
                let counts = |flag: &str| {
                    ["-t", "--threads"].contains(&flag)
                        || flag == "-o" && order.command.format == Some(Format::Jfr)
                };
                flags.extend(self.for_view.iter().copied().filter(|flag| !counts(flag)));
                advice = " and no -f; give that to stop or dump";
            }
            Some(Action::Stop | Action::Dump) => {
                flags.extend(&self.for_recording);
                advice = "; give that to start";
            }
            _ => flags.extend(self.for_recording.iter().chain(&self.for_view)),
        }
        notes.extend(
            (!flags.is_empty()).then(|| format!("{}: no effect with {action}{advice}", flags.join(", "))),
        );
        notes
    }
}

/// async-profiler would take `2m` for two seconds, which nobody means.
fn seconds(text: &str) -> Result<u64, Mistake> {
    let seconds = quantity::parse(text, SECONDS).filter(|_| !text.ends_with("ms"));
    seconds
        .ok_or_else(|| Mistake::Usage(format!("Invalid duration: {text}; give -d a whole number of seconds")))
}

/// `stop` knows a recording's own file by its name. A name that begins with a variable is left to whoever expands it.
fn absolute(file: String, current: Option<&str>) -> String {
    match current.filter(|_| !file.starts_with('/') && !file.starts_with("%{")) {
        Some(current) => format!("{}/{file}", current.trim_end_matches('/').replace('%', "%%")),
        None => file,
    }
}

#[cfg(test)]
mod tests;
