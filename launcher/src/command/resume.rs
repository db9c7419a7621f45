//! `jprof resume`: go on with the background recording that was stopped last.

use std::path::Path;

use clap::Args;
use jprof_profile::analysis::figure;
use jprof_profile::options::{Setting, resumed_settings};
use jprof_profile::wire::{Activity, Status};

use super::start::{self, StartFlags};
use crate::exit::Exit;
use crate::session::background::{self, StateFile};
use crate::target::Jvm;
use crate::{attach, console};

/// Go on with the recording that was stopped last, keeping its samples; without recording options, with its own
#[derive(Args)]
#[command(after_help = "Example:\n  jprof start 4121; ./first; jprof stop 4121; ./set-up\n  \
                        jprof resume 4121; ./second; jprof stop -f both.html 4121")]
pub struct Resume {
    #[command(flatten)]
    flags: StartFlags,
}

impl Resume {
    /// Resumes the recording, or begins one.
    pub fn run(self) -> anyhow::Result<Exit> {
        let (given, jvm) = (self.flags.settings()?, attach::find(&self.flags.target)?);
        let agent_dir = self.flags.agent.agent_dir.as_deref();
        let status = resume(&jvm, &background::status(&jvm, agent_dir)?, given, agent_dir)?;
        match &status.resumed {
            None => console::note(format_args!(
                "JVM {} has no stopped recording, so a new one begins",
                jvm.process.pid
            )),
            Some(earlier) if earlier.elapsed.0 == 0 => {}
            Some(earlier) => console::inform(format_args!(
                "going on from {} in {}",
                figure::counted(earlier.samples, "sample"),
                figure::time(earlier.elapsed)
            )),
        }
        start::announce(&jvm, &status);
        Ok(Exit::DONE)
    }
}

/// The settings are completed here and not by the agent, since the launcher opens per-CPU events by them.
fn resume(
    jvm: &Jvm,
    stopped: &Status,
    given: Vec<Setting>,
    agent_dir: Option<&Path>,
) -> anyhow::Result<Status> {
    let mut saved = match (StateFile::of(jvm), stopped.activity) {
        (Ok(state_file), Activity::None) => state_file.read_stopped(stopped.recording),
        (Ok(state_file), _) => state_file.read(),
        (Err(_), _) => Vec::new(),
    };
    // The agent may be hostile, so a path that it names stays its own: the launcher neither opens nor saves it.
    let (own, others): (Vec<_>, Vec<_>) = stopped.settings.iter().cloned().partition(start::is_path);
    let all = resumed_settings(&stopped.settings, &given);
    if own.iter().any(|path| path.key == "file" && all.contains(path) && !given.contains(path)) {
        return start::send(jvm, all, Vec::new(), agent_dir);
    }
    saved.extend(others);
    if background::has_same_user_and_files(jvm) {
        let perf_map = background::inherited(jvm, &own).into_iter();
        saved.extend(perf_map.filter(|setting| setting.key == "perfmap"));
    }
    start::begin(jvm, resumed_settings(&saved, &given), agent_dir)
}
