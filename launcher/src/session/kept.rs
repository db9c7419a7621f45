//! A recording that the agent keeps: what it is, and fetching it.
//!
//! The agent may be hostile, so the launcher never writes to a path that it names.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::bail;
use jprof_profile::model::Profile;
use jprof_profile::options::{Options, Setting, View};
use jprof_profile::wire::{Activity, Record, Status, Verb};

use super::{ask, assembler, take_window};
use crate::attach::Site;
use crate::console;
use crate::target::{Jvm, Process};

/// What the agent is doing. A JVM that has no agent is not touched.
pub fn status(jvm: &Jvm, agent_dir: Option<&Path>) -> anyhow::Result<Status> {
    match jvm.may_have_agent() {
        true => status_after(jvm, agent_dir, Verb::Status, Vec::new()),
        false => Ok(Status::default()),
    }
}

/// Makes a request, shows its progress, and keeps only the status in the answer.
pub fn status_after(
    jvm: &Jvm,
    agent_dir: Option<&Path>,
    verb: Verb,
    settings: Vec<Setting>,
) -> anyhow::Result<Status> {
    Ok(exchange(jvm, agent_dir, verb, settings)?.0)
}

fn exchange(
    jvm: &Jvm,
    agent_dir: Option<&Path>,
    verb: Verb,
    settings: Vec<Setting>,
) -> anyhow::Result<(Status, Vec<Record>)> {
    let (mut status, mut window) = (Status::default(), Vec::new());
    ask(jvm, agent_dir, verb, settings, |record| {
        match record {
            Record::Status(answer) => status = answer,
            Record::Progress(text) => console::note(text),
            record => window.push(record),
        }
        Ok(())
    })?;
    Ok((status, window))
}

/// The status of the recording that `stop` and `dump` act on.
pub fn require(jvm: &Jvm, agent_dir: Option<&Path>) -> anyhow::Result<Status> {
    let (status, pid) = (status(jvm, agent_dir)?, jvm.process.pid);
    match status.activity {
        Activity::None => bail!("JVM {pid} has no recording; begin one with `jprof start {pid}`"),
        Activity::Foreground => {
            bail!("another jprof is recording JVM {pid} in the foreground; end it with Ctrl-C")
        }
        Activity::Running | Activity::Finished => Ok(status),
    }
}

/// A window as it arrived. Naming its frames waits, so that the agent is not kept waiting.
pub struct Fetched(Vec<Record>);

/// Asks for `Dump` or `Stop`.
pub fn fetch(jvm: &Jvm, agent_dir: Option<&Path>, verb: Verb) -> anyhow::Result<(Status, Fetched)> {
    exchange(jvm, agent_dir, verb, Vec::new()).map(|(status, records)| (status, Fetched(records)))
}

impl Fetched {
    /// The window as a profile.
    pub fn assemble(self, jvm: &Jvm, options: &Options) -> anyhow::Result<Profile> {
        let mut assembler = assembler(&jvm.process, options)?;
        self.0.into_iter().try_for_each(|record| assembler.apply(record))?;
        Ok(take_window(&mut assembler, &jvm.process))
    }
}

/// Those of a recording's settings that say what it holds and how it is shown, and not where it goes.
pub fn inherited(jvm: &Jvm, begun: &[Setting]) -> Vec<Setting> {
    let inherit = |setting: &Setting| match (setting.key.as_str(), &setting.value) {
        ("perfmap", Some(path)) if is_equal(jvm) => {
            Some(Setting::new("perfmap", jvm.absolute(Path::new(path)).to_string_lossy()))
        }
        ("event" | "wall" | "alloc" | "lock" | "live", _) => Some(setting.clone()),
        _ => (View::default().apply(setting) == Ok(true)).then(|| setting.clone()),
    };
    begun.iter().filter_map(inherit).collect()
}

/// Whether the JVM has the launcher's user and sees the launcher's files.
pub fn is_equal(jvm: &Jvm) -> bool {
    jvm.process.user.is_own() && jvm.process.shares_files() && jvm.process.shares_namespace("user")
}

/// The launcher's own note of the paths given to `start`, where they are the launcher's and not the JVM's.
pub struct Receipt(PathBuf);

impl Receipt {
    /// The place for this JVM's note, which no other user can change.
    pub fn of(jvm: &Jvm) -> io::Result<Receipt> {
        let own = Process::own()?;
        let directory = Site::of(&own)?.per_user(Path::new("/tmp"))?;
        Ok(Receipt(directory.path.join(format!(
            "start-{}-{}.json",
            jvm.process.pid,
            jvm.process.start_ticks()
        ))))
    }

    /// Notes the settings.
    pub fn write(&self, settings: &[Setting]) -> io::Result<()> {
        self.remove();
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&self.0)?
            .write_all(&serde_json::to_vec(settings)?)
    }

    /// Removes the note, if there is one.
    pub fn remove(&self) {
        let _ = fs::remove_file(&self.0);
    }

    /// The settings noted; none if there is no note.
    pub fn read(&self) -> Vec<Setting> {
        fs::read(&self.0).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }
}
