//! What the launcher does as `bin/asprof`: async-profiler's actions, messages and exit statuses.
//!
//! `jprof_profile::asprof` reads the command line. The work is done as for jprof's own commands.

mod collect;
mod kept;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use jprof_profile::asprof::command_line::{HELP, Invocation, Mistake, Order, Target};
use jprof_profile::asprof::{Action, Refusal, reply};
use jprof_profile::model::Origin;
use jprof_profile::options::{Log, LogLevel, OptionError};
use jprof_profile::output::{self, Sink};
use jprof_profile::wire::{Activity, Status, Verb};

use crate::exit::Exit;
use crate::perf_access::{self, CPU_CLOCK};
use crate::session::background;
use crate::target::{self, Jvm, Process};
use crate::{attach, console};

/// The statuses of async-profiler's agent, which its `asprof` exits with.
const BAD_ARGUMENTS: Exit = Exit(100);
const COMMAND_FAILED: Exit = Exit(200);

/// Reads the command line, does what it says, and tells of any failure.
pub fn run(arguments: &[OsString]) -> Exit {
    console::speak_as_asprof(LogLevel::Info);
    dispatch(arguments).unwrap_or_else(|error| match error.downcast_ref() {
        Some(Mistake::Command(_)) => refuse(&error, BAD_ARGUMENTS),
        _ => {
            console::say(format_args!("{error:#}"));
            Exit::FAILED
        }
    })
}

fn refuse(error: &anyhow::Error, exit: Exit) -> Exit {
    console::complain(format_args!("{error:#}"));
    exit
}

fn dispatch(arguments: &[OsString]) -> anyhow::Result<Exit> {
    let word =
        |it: &OsString| it.clone().into_string().map_err(|it| anyhow!("{it:?} is not UTF-8; rename it"));
    let words = arguments.iter().skip(1).map(word).collect::<anyhow::Result<Vec<_>>>()?;
    let current = std::env::current_dir().ok();
    match Invocation::parse(&words, current.as_deref().and_then(Path::to_str))? {
        Invocation::Help => console::print(HELP).map(|()| Exit::DONE),
        Invocation::NoTarget => console::print(HELP).map(|()| Exit::FAILED),
        Invocation::Version => console::print(reply::banner(env!("CARGO_PKG_VERSION"))).map(|()| Exit::DONE),
        Invocation::Attach { target, operation, arguments } => operate(&target, &operation, &arguments),
        Invocation::Profile(order) => profile(&order),
    }
}

fn pid_of(target: &Target) -> anyhow::Result<String> {
    let mut jvms = match target {
        Target::Pid(pid) if pid.parse().is_ok_and(|pid| Process::open(pid).is_ok()) => return Ok(pid.clone()),
        Target::Pid(pid) => bail!("Process {pid} not found"),
        Target::Newest | Target::Named(_) => target::all()?,
    };
    if let Target::Named(name) = target {
        jvms.retain(|jvm| jvm.arguments.is_called(name));
        if jvms.len() > 1 {
            bail!("Multiple Java processes found");
        }
    }
    let newest = jvms.iter().map(|jvm| (jvm.process.start_ticks(), jvm.process.pid)).max();
    newest.map(|(_, pid)| pid.to_string()).ok_or_else(|| anyhow!("No Java process"))
}

fn operate(target: &Target, operation: &str, arguments: &[String]) -> anyhow::Result<Exit> {
    let jvm = attach::find_for_operation(&pid_of(target)?)?;
    let answer = attach::operate(&jvm, operation, arguments)?;
    let mut status = answer.status;
    console::print(reply::attached(status))?;
    if operation == "load" {
        let message = answer.message()?;
        status = attach::load_result(status, &message);
        console::relay(&mut message.into_bytes())?;
    } else {
        answer.print()?;
    }
    console::print("\n")?;
    // A shell sees only the low byte, which must not turn a failure into 0.
    Ok(Exit((status as u8).max(u8::from(status != 0))))
}

fn profile(order: &Order) -> anyhow::Result<Exit> {
    let mut log = Log::default();
    order.command.log.iter().for_each(|setting| _ = log.apply(setting));
    console::speak_as_asprof(log.level.unwrap_or(LogLevel::Info));
    order.command.warnings.iter().for_each(console::warn);
    order.notes.iter().for_each(console::note);
    let jvm = attach::find(&pid_of(&order.target)?)?;
    let agent_dir = std::env::var_os("JPROF_AGENT_DIR").filter(|it| !it.is_empty()).map(PathBuf::from);
    // Its agent may have any name, or no file, so only asking it tells.
    let status = match order.command.action {
        Some(Action::List | Action::Version) => Status::default(),
        _ => background::request_status(&jvm, agent_dir.as_deref(), Verb::Status, Vec::new())?,
    };
    let done = Job { order, jvm, agent_dir: agent_dir.as_deref(), status }.run();
    Ok(done.map_or_else(|error| refuse(&error, exit_for(&error)), |()| Exit::DONE))
}

fn exit_for(error: &anyhow::Error) -> Exit {
    let is_mistyped = error.chain().any(|cause| cause.is::<OptionError>())
        || matches!(error.downcast_ref(), Some(Refusal::IllegalArgument(_)));
    if is_mistyped { BAD_ARGUMENTS } else { COMMAND_FAILED }
}

/// An order, and the JVM that it is for.
struct Job<'a> {
    order: &'a Order,
    jvm: Jvm,
    agent_dir: Option<&'a Path>,
    /// What the agent was doing before.
    status: Status,
}

impl Job<'_> {
    fn run(&self) -> anyhow::Result<()> {
        match self.order.command.action {
            Some(Action::Start | Action::Resume) => self.begin(),
            Some(Action::Stop | Action::Dump) => self.write(),
            Some(Action::Status) => {
                self.answer(&reply::status(self.is_running().then(|| self.status.leg_elapsed().into())))
            }
            Some(Action::Metrics) => self.answer(&reply::metrics(&self.status)),
            Some(Action::List) => {
                self.answer(&reply::events(perf_access::try_open(CPU_CLOCK, false).is_ok()))
            }
            Some(Action::Version) | None => self.answer(reply::VERSION),
        }
    }

    fn is_running(&self) -> bool {
        matches!(self.status.activity, Activity::Running | Activity::Foreground)
    }

    fn answer(&self, text: &str) -> anyhow::Result<()> {
        let Some(file) = self.order.command.file.as_ref().filter(|_| self.order.has_file()) else {
            return console::print(text);
        };
        let path = output::file_name(file, &Origin { pid: self.jvm.process.pid, ..Origin::default() })?;
        Ok(Sink::open(path)?.write(|out| out.write_all(text.as_bytes()))?)
    }

    fn begin(&self) -> anyhow::Result<()> {
        if self.is_running() {
            bail!(reply::ALREADY_STARTED);
        }
        let translation = self.order.recording()?;
        translation.warnings.iter().for_each(console::note);
        let begun = match self.order.seconds {
            Some(seconds) => self.collect(&translation.settings, seconds),
            None => self.start(translation.settings),
        };
        begun.map_err(|error| {
            let text = error.to_string();
            let cause = text.strip_prefix(&format!("JVM {}: ", self.jvm.process.pid)).unwrap_or(&text);
            reply::start_refusal(cause).inspect(|_| console::warn(cause)).map_or(error, Into::into)
        })
    }

    /// A recording that has reached its timeout waits for `jprof stop`, and would be in the way.
    fn release_finished(&self) -> anyhow::Result<()> {
        match self.status.activity {
            Activity::Finished => background::free(&self.jvm, self.agent_dir, &self.status),
            _ => Ok(()),
        }
    }
}
