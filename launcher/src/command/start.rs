//! `jprof start`: begin a background recording.

use anyhow::Context;
use clap::Args;
use jprof_profile::options::{Options, Setting};
use jprof_profile::output::{Outputs, expand_variables};
use jprof_profile::rolling::describe_plan;
use jprof_profile::wire::{Status, Verb};
use std::collections::HashSet;
use std::path::Path;

use super::follow;
use crate::exit::{Exit, usage};
use crate::flags::{AgentFlags, OutputFlags, RecordingFlags, ViewFlags, WindowFlags};
use crate::session::background::{self, StateFile};
use crate::target::Jvm;
use crate::{attach, console};

/// Begin a recording that outlives this command
#[derive(Args)]
#[command(
    after_help = "Examples:\n  jprof start -e cpu,alloc 4121; ./load-test; jprof stop -f run.jfr 4121\n  \
                        jprof start --loop 1m --keep 60 -f /var/log/app/%t.jfr 4121"
)]
pub struct Start {
    #[command(flatten)]
    flags: StartFlags,
}

/// What `start` and `resume` both take.
#[derive(Args)]
pub struct StartFlags {
    /// A pid, or a main class or jar name that exactly one JVM has
    pub target: String,
    #[command(flatten)]
    recording: RecordingFlags,
    #[command(flatten)]
    window: WindowFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    view: ViewFlags,
    #[command(flatten)]
    pub agent: AgentFlags,
}

impl StartFlags {
    /// The settings that the flags stand for, once they are checked.
    pub fn settings(&self) -> anyhow::Result<Vec<Setting>> {
        let given =
            [self.recording.settings(), self.window.settings(), self.output.settings(), self.view.settings()];
        checked(given.concat()).map(|(settings, _)| settings)
    }
}

impl Start {
    /// Begins the recording.
    pub fn run(self) -> anyhow::Result<Exit> {
        let (settings, jvm) = (self.flags.settings()?, attach::find(&self.flags.target)?);
        announce(&jvm, &begin(&jvm, settings, self.flags.agent.agent_dir.as_deref())?);
        Ok(Exit::DONE)
    }
}

/// The settings with absolute paths, and their options.
fn checked(given: Vec<Setting>) -> anyhow::Result<(Vec<Setting>, Options)> {
    Options::from_settings(&given)?;
    let settings = given.into_iter().map(with_absolute_path).collect::<anyhow::Result<Vec<_>>>()?;
    let options = Options::from_settings(&settings)?;
    if options.destination.looping && options.destination.files.is_empty() {
        let what = if options.sampling.window.is_some() { "window of --loop" } else { "incident of --when" };
        return Err(usage(format!(
            "the JVM writes each {what} itself, and needs a name for it; add -f FILE"
        )));
    }
    Ok((settings, options))
}

/// Begins or resumes a background recording with just these settings, and sees to it that its files get written.
pub fn begin(jvm: &Jvm, settings: Vec<Setting>, agent_dir: Option<&Path>) -> anyhow::Result<Status> {
    let (mut settings, Options { destination, sampling, .. }) = checked(settings)?;
    if sampling.is_resumed && !settings.contains(&Setting::flag("start")) {
        settings.push(Setting::flag("start"));
    }
    let has_files = !destination.files.is_empty();
    // For another user's JVM or a container's, the paths are the launcher's. `stop` writes them, or a
    // follower if the JVM exits first. But windows and timeouts fall due in the JVM, which writes those itself.
    let falls_due = |it: &Setting| matches!(it.key.as_str(), "loop" | "last" | "when" | "timeout");
    let is_for_stop = !background::has_same_user_and_files(jvm) && !settings.iter().any(falls_due);
    if has_files && (is_for_stop || jvm.process.shares_files()) {
        Outputs::open(&destination, jvm.process.pid)?;
    }
    let is_for_files =
        |it: &Setting| is_path(it) || matches!(it.key.as_str(), "inplace" | "chunksize" | "chunktime");
    let (saved, sent) = settings.into_iter().partition(|setting| is_for_stop && is_for_files(setting));
    let status = send(jvm, sent, saved, agent_dir)?;
    if is_for_stop && destination.jfr.is_in_place {
        console::inform("the JVM has another user or root, so the file is written only at the stop");
    } else if has_files && !is_for_stop && !background::has_same_user_and_files(jvm) {
        console::note("the JVM writes the files itself: as its own user, and under its own root");
    }
    Ok(status)
}

/// Whether a setting names a file.
pub fn is_path(setting: &Setting) -> bool {
    matches!(setting.key.as_str(), "file" | "perfmap")
}

/// Has the agent begin with the settings that are `sent`, and notes the paths that are `saved` for the launcher.
pub fn send(
    jvm: &Jvm,
    sent: Vec<Setting>,
    saved: Vec<Setting>,
    agent_dir: Option<&Path>,
) -> anyhow::Result<Status> {
    Options::from_settings(&[&sent[..], &saved[..]].concat())?.check_jfr(true)?;
    let status = background::request_status(jvm, agent_dir, Verb::Start, sent)?;
    let has_files = saved.iter().any(|setting| setting.key == "file");
    if saved.is_empty() {
        StateFile::of(jvm).iter().for_each(StateFile::remove);
    } else if let Err(error) = StateFile::of(jvm).and_then(|state_file| state_file.write(&saved)) {
        console::warn(format_args!("cannot note the file names ({error}); give -f to `jprof stop` again"));
    } else if has_files && let Err(error) = follow::detach(jvm.process.pid, agent_dir) {
        console::warn(format_args!("nothing is written if the JVM exits before `jprof stop`: {error:#}"));
    }
    Ok(status)
}

/// Says what is being recorded, and what that cannot see.
pub fn announce(jvm: &Jvm, status: &Status) {
    let events: Vec<&str> = status.header.events.iter().map(|event| event.name.as_str()).collect();
    let pid = jvm.process.pid;
    console::inform(format_args!("recording {} in JVM {pid}; `jprof stop {pid}` ends it", events.join(", ")));
    background::rolling(status).iter().map(describe_plan).for_each(console::inform);
    let (missing, mut said) = (status.resumed.iter().flat_map(|it| &it.notes), HashSet::new());
    missing.filter(|&note| said.insert(note)).for_each(console::note);
    let notes = status.header.events.iter().flat_map(|event| &event.coverage.notes);
    notes.filter(|&note| said.insert(note)).for_each(console::inform);
}

/// The JVM has another working directory and environment, and so may whoever stops the recording.
fn with_absolute_path(setting: Setting) -> anyhow::Result<Setting> {
    let ("file" | "perfmap", Some(path)) = (setting.key.as_str(), &setting.value) else { return Ok(setting) };
    let path = &if setting.key == "file" { expand_variables(path)? } else { path.clone() };
    if path == "-" || ["/dev/std", "/dev/fd/", "/proc/self/"].iter().any(|stream| path.starts_with(stream)) {
        return Err(usage(format!(
            "'{path}' would be the JVM's own stream; give it to `jprof stop` instead"
        )));
    } else if path.starts_with('/') {
        return Ok(Setting::new(&setting.key, path));
    }
    let current =
        std::env::current_dir().ok().and_then(|current| current.into_os_string().into_string().ok());
    let current =
        current.with_context(|| format!("cannot name the current directory; make {path} absolute"))?;
    let current = if setting.key == "file" { current.replace('%', "%%") } else { current };
    Ok(Setting::new(&setting.key, format!("{}/{path}", current.trim_end_matches('/'))))
}
