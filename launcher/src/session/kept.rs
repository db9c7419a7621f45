//! A recording that the agent keeps: what it is, fetching it, and which of its file names to believe.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::bail;
use jprof_profile::model::Profile;
use jprof_profile::options::{Format, Options, Setting, View};
use jprof_profile::wire::{Activity, Record, Status, Verb};

use super::{ask, assembler, take_window};
use crate::attach::Site;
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
    let mut status = Status::default();
    ask(jvm, agent_dir, verb, settings, |record| {
        match record {
            Record::Status(answer) => status = answer,
            Record::Progress(text) => crate::console::note(text),
            _ => {}
        }
        Ok(())
    })?;
    Ok(status)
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

/// The recording so far, which goes on.
pub fn fetch(jvm: &Jvm, agent_dir: Option<&Path>, options: &Options) -> anyhow::Result<Option<Profile>> {
    let (mut assembler, mut window) = (assembler(&jvm.process, options)?, None);
    ask(jvm, agent_dir, Verb::Dump, Vec::new(), |record| {
        match record {
            Record::WindowEnd => window = Some(take_window(&mut assembler, &jvm.process)),
            record => assembler.apply(record)?,
        }
        Ok(())
    })?;
    Ok(window)
}

/// The options for writing the recording: those it began with, and over them those given now.
///
/// The agent may be hostile. So a path that it names is used only if the JVM could itself write there,
/// or if this user is known to have given it to `start`.
pub fn options(jvm: &Jvm, begun: &[Setting], given: &[Setting]) -> anyhow::Result<Options> {
    let has_output = given.iter().any(|setting| matches!(setting.key.as_str(), "file" | "format"));
    let is_believed = is_equal(jvm) || Receipt::of(jvm).is_ok_and(|receipt| receipt.matches(begun));
    let mut settings = Vec::new();
    for setting in begun {
        match (setting.key.as_str(), &setting.value) {
            ("file", _) if has_output => {}
            ("file" | "perfmap", Some(path)) if is_believed => {
                settings.push(Setting::new(&setting.key, jvm.absolute(Path::new(path)).to_string_lossy()));
            }
            ("file", _) => bail!(
                "JVM {} runs as another user or in a container, so jprof does not write to the files that it \
                 names; add -f FILE",
                jvm.process.pid
            ),
            ("event" | "wall" | "alloc" | "lock" | "live", _) => settings.push(setting.clone()),
            (key, _) if key == "loop" || key == "format" || key.parse::<Format>().is_ok() => {
                settings.extend((!has_output).then(|| setting.clone()));
            }
            _ if View::default().apply(setting) == Ok(true) => settings.push(setting.clone()),
            _ => {}
        }
    }
    Ok(Options::from_settings(&[&settings, given].concat())?)
}

/// Whether the JVM has the launcher's user and sees the launcher's files.
pub fn is_equal(jvm: &Jvm) -> bool {
    jvm.process.user.is_own() && jvm.process.shares_files() && jvm.process.shares_namespace("user")
}

/// The launcher's own note of the settings that it gave to `start`.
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

    fn matches(&self, settings: &[Setting]) -> bool {
        let noted =
            fs::read(&self.0).ok().and_then(|bytes| serde_json::from_slice::<Vec<Setting>>(&bytes).ok());
        let is_path = |setting: &&Setting| matches!(setting.key.as_str(), "file" | "perfmap");
        noted.is_some_and(|noted| noted.iter().filter(is_path).eq(settings.iter().filter(is_path)))
    }
}
