//! A background recording, begun by `start` or `-agentpath` and held by the agent: its status, and fetching it.
//!
//! The agent may be hostile, so the launcher never writes to a path that it names.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use jprof_profile::assemble::Assembler;
use jprof_profile::model::Profile;
use jprof_profile::options::{Format, Options, Rolling, Setting, View};
use jprof_profile::rolling::{describe_firings, local_time};
use jprof_profile::wire::{Activity, Record, RecordingId, Request, Status, Verb};

use super::connection::{ConnectionClosed, ask_for};
use super::window_writer::next_step;
use super::{Outcome, ask, assembler, explain_disconnect, take_window};
use crate::attach::{self, TargetFs};
use crate::console;
use crate::target::{Jvm, Process};

/// What the agent is doing. A JVM that has no agent is not touched.
pub fn status(jvm: &Jvm, agent_dir: Option<&Path>) -> anyhow::Result<Status> {
    match jvm.may_have_agent() {
        true => request_status(jvm, agent_dir, Verb::Status, Vec::new()),
        false => Ok(Status::default()),
    }
}

/// Makes a request, shows its progress, and keeps only the status in the answer.
pub fn request_status(
    jvm: &Jvm,
    agent_dir: Option<&Path>,
    verb: Verb,
    settings: Vec<Setting>,
) -> anyhow::Result<Status> {
    let mut status = Status::default();
    ask(jvm, agent_dir, verb, settings, |record| {
        take_status(record, &mut status);
        Ok(())
    })?;
    Ok(status)
}

/// Keeps a status and shows progress; gives back any other record.
fn take_status(record: Record, status: &mut Status) -> Option<Record> {
    match record {
        Record::Status(answer) => *status = answer,
        Record::Progress(text) => console::inform(text),
        record => return Some(record),
    }
    None
}

/// The status of the recording that `stop` and `dump` act on.
pub fn require(jvm: &Jvm, agent_dir: Option<&Path>) -> anyhow::Result<Status> {
    let (status, pid) = (status(jvm, agent_dir)?, jvm.process.pid);
    match status.activity {
        Activity::None if !status.losses.is_empty() => {
            bail!("JVM {pid} has no recording, and of its last: {}", status.losses.join("; "))
        }
        Activity::None => bail!("JVM {pid} has no recording; begin one with `jprof start {pid}`"),
        Activity::Foreground => {
            bail!("another jprof is recording JVM {pid} in the foreground; end it with Ctrl-C")
        }
        Activity::Running | Activity::Finished => Ok(status),
    }
}

/// What a recording's `--last` and `--when` ask for.
pub fn rolling(status: &Status) -> Option<Rolling> {
    let own = status.settings.iter().filter(|setting| matches!(setting.key.as_str(), "last" | "when"));
    Options::from_settings(&own.cloned().collect::<Vec<_>>()).ok()?.sampling.rolling
}

/// How often its conditions have held, and what the latest incident was, a line each.
pub fn describe_incidents(status: &Status) -> Vec<String> {
    let firings = &status.header.firings;
    let mut lines = Vec::from_iter(rolling(status).and_then(|it| describe_firings(&it, firings)));
    lines.extend(
        firings.latest.iter().map(|(it, at)| format!("latest, at {}: {}", local_time(*at), it.describe())),
    );
    if !status.incident_files.is_empty() {
        let files = &status.incident_files;
        lines.push(format!("last written: {}{}", files.join(", "), next_step(files)));
    }
    lines
}

/// A request about the recording that has this status, and no later one.
pub fn request(verb: Verb, status: &Status) -> Request {
    Request { recording: status.recording, ..Request::new(verb, Vec::new()) }
}

/// Lets the agent free a recording that has been written.
pub fn free(jvm: &Jvm, agent_dir: Option<&Path>, status: &Status) -> anyhow::Result<()> {
    match ask_for(jvm, agent_dir, &request(Verb::Stop, status), |_| Ok(())) {
        Err(error) if !jvm.process.has_exited() => {
            bail!("{error:#}; sampling has ended, and another `jprof stop` frees the JVM's copy")
        }
        _ => Ok(()),
    }
}

/// A window as it arrived. Naming its frames waits, so that the agent is not kept waiting.
pub struct FetchedWindow {
    /// The status that came with it.
    pub status: Status,
    /// Whether the JVM lived to send all of it.
    pub outcome: Outcome,
    assembler: Assembler,
    records: Vec<Record>,
}

/// Asks for `Dump` or `Halt`. If the JVM dies meanwhile, what has arrived is kept.
pub fn fetch(
    jvm: &Jvm,
    agent_dir: Option<&Path>,
    request: &Request,
    options: &Options,
) -> anyhow::Result<FetchedWindow> {
    // The JVM's files can be opened only while it lives.
    let assembler = assembler(&jvm.process, options)?;
    let (mut status, mut records) = (Status::default(), Vec::new());
    let answer = ask_for(jvm, agent_dir, request, |record| {
        records.extend(take_status(record, &mut status));
        Ok(())
    });
    let outcome = match answer {
        Err(error) if error.is::<ConnectionClosed>() && jvm.process.is_exiting() => {
            explain_disconnect(&jvm.process)
        }
        answer => answer.map(|()| Outcome::Done)?,
    };
    Ok(FetchedWindow { status, outcome, assembler, records })
}

impl FetchedWindow {
    /// The window as a profile; `None` if none of it arrived.
    pub fn assemble(mut self, jvm: &Jvm) -> anyhow::Result<Option<Profile>> {
        if self.records.is_empty() {
            return Ok(None);
        }
        self.records.into_iter().try_for_each(|record| self.assembler.apply(record))?;
        Ok(Some(take_window(&mut self.assembler, &jvm.process)))
    }
}

/// Those of a recording's settings that say what it holds and how it is shown, and not where it goes.
pub fn inherited(jvm: &Jvm, begun: &[Setting]) -> Vec<Setting> {
    let inherit = |setting: &Setting| match (setting.key.as_str(), &setting.value) {
        ("perfmap", Some(path)) if has_same_user_and_files(jvm) => {
            Some(Setting::new("perfmap", jvm.absolute(Path::new(path)).to_string_lossy()))
        }
        ("event" | "live" | "withargs", _) => Some(setting.clone()),
        (key, _) if jprof_profile::options::is_event_option(key) => Some(setting.clone()),
        _ => (View::default().apply(setting) == Ok(true)).then(|| setting.clone()),
    };
    begun.iter().filter_map(inherit).collect()
}

/// The settings by which a recording goes where `start` said, given those that were saved in its [`StateFile`].
pub fn original_settings(jvm: &Jvm, status: &Status, saved: Vec<Setting>) -> Vec<Setting> {
    let is_format = |setting: &&Setting| setting.key == "format" || setting.key.parse::<Format>().is_ok();
    [inherited(jvm, &status.settings), saved, status.settings.iter().filter(is_format).cloned().collect()]
        .concat()
}

/// Whether the JVM has the launcher's user and sees the launcher's files.
pub fn has_same_user_and_files(jvm: &Jvm) -> bool {
    jvm.process.user.is_own() && jvm.process.shares_files() && jvm.process.shares_namespace("user")
}

/// Where `start` saves the output paths that are the launcher's and not the JVM's, for `stop` and the follower.
pub struct StateFile {
    settings: PathBuf,
    /// Where the follower says why it could not write them.
    failure: PathBuf,
    /// Where the settings are after `stop`, with the id of their recording.
    stopped: PathBuf,
}

fn state_directory() -> io::Result<PathBuf> {
    Ok(TargetFs::of(&Process::own()?)?.per_user(Path::new("/tmp"))?.path)
}

fn failure_name(pid: u32) -> String {
    format!("start-{pid}.failed")
}

/// The JVM that a background recording may be in. If it has gone, the error tells once of files that were not written then.
pub fn find(target: &str) -> anyhow::Result<Jvm> {
    attach::find(target).map_err(|error| {
        let note = target.parse().ok().and_then(|pid| Some(state_directory().ok()?.join(failure_name(pid))));
        match note.and_then(|note| Some((fs::read_to_string(&note).ok()?, fs::remove_file(note)))) {
            Some((cause, _)) => {
                anyhow!("JVM {target} has exited, and its recording was not written: {cause}")
            }
            None => error,
        }
    })
}

impl StateFile {
    /// This JVM's state file, which no other user can change.
    pub fn of(jvm: &Jvm) -> io::Result<StateFile> {
        let (directory, pid) = (state_directory()?, jvm.process.pid);
        let named = |stage| directory.join(format!("{stage}-{pid}-{}.json", jvm.process.start_ticks()));
        Ok(StateFile {
            settings: named("start"),
            stopped: named("stopped"),
            failure: directory.join(failure_name(pid)),
        })
    }

    /// Saves why the files were not written when the JVM exited, for [`find`] to tell.
    pub fn save_failure(&self, cause: &str) -> io::Result<()> {
        File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&self.failure)?
            .write_all(cause.as_bytes())
    }

    /// Saves the settings.
    pub fn write(&self, settings: &[Setting]) -> io::Result<()> {
        self.remove();
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&self.settings)?
            .write_all(&serde_json::to_vec(settings)?)
    }

    /// Removes the file, if there is one.
    pub fn remove(&self) {
        let _ = fs::remove_file(&self.settings);
        let _ = fs::remove_file(&self.stopped);
    }

    /// Removes the file of a recording that has been written, but keeps its settings for `resume` while the JVM lives.
    pub fn keep_for_resume(&self, recording: Option<RecordingId>) {
        let settings = self.read();
        self.remove();
        for entry in self.stopped.parent().into_iter().flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let pid = name.strip_prefix("stopped-").and_then(|rest| rest.split_once('-')).map(|(pid, _)| pid);
            if pid.is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        if !settings.is_empty() {
            let file = File::options().write(true).create_new(true).mode(0o600).open(&self.stopped);
            let _ = file.map(|file| serde_json::to_writer(file, &(recording, settings)));
        }
    }

    /// The settings that were kept for this recording.
    pub fn read_stopped(&self, recording: Option<RecordingId>) -> Vec<Setting> {
        let kept: Option<(Option<RecordingId>, _)> =
            fs::read(&self.stopped).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        kept.filter(|(id, _)| *id == recording).map(|(_, settings)| settings).unwrap_or_default()
    }

    /// The saved settings; none if there is no file.
    pub fn read(&self) -> Vec<Setting> {
        fs::read(&self.settings)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }
}
