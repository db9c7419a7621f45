//! `jprof stop`: write a background recording, and end it.

use anyhow::{anyhow, bail};
use clap::Args;
use jprof_profile::options::{OptionError, Options, Setting};
use jprof_profile::output;
use jprof_profile::wire::{Activity, Request, Status, Verb};

use super::dump::BackgroundFlags;
use crate::console;
use crate::exit::{Exit, usage};
use crate::session::Outcome;
use crate::session::background::{self, StateFile};
use crate::target::Jvm;

/// End the recording of `start` or -agentpath and write it; without -f or -o, where it was first told to go
#[derive(Args)]
#[command(after_help = "Example:\n  jprof stop -f run.jfr -f run.html 4121")]
pub struct Stop {
    #[command(flatten)]
    background: BackgroundFlags,
}

impl Stop {
    /// The agent lets go of the recording only once it is written, so a failed write loses nothing.
    pub fn run(self) -> anyhow::Result<Exit> {
        let (jvm, begun) = self.background.find()?;
        let (state_file, halt) = (StateFile::of(&jvm).ok(), background::request(Verb::Halt, &begun));
        let mut saved: Vec<Setting> = state_file.iter().flat_map(StateFile::read).collect();
        let has_output = !self.background.output.settings().is_empty();
        let has = |key| begun.settings.iter().any(|setting| setting.key == key);
        // The files of `--when` are for incidents, so the last TIME is shown as it is without any.
        let is_left_to_agent = !has_output && has("file") && !has("when");
        let written = if is_left_to_agent {
            self.leave_to_agent(&jvm, &halt)
        } else if has_output || has("when") {
            saved.retain(|setting| setting.key != "file");
            self.background.write(&jvm, &halt, [background::inherited(&jvm, &begun.settings), saved].concat())
        } else {
            self.background.write(&jvm, &halt, background::original_settings(&jvm, &begun, saved))
        };
        let agent_dir = self.background.agent.agent_dir.as_deref();
        let present = || background::status(&jvm, agent_dir).unwrap_or_default();
        let (status, outcome) = written.map_err(|error| match present() {
            _ if error.is::<OptionError>() => error,
            now if now.activity == Activity::None || now.recording != begun.recording => error,
            _ => anyhow!("{error:#}; the JVM still has the recording"),
        })?;
        if outcome == Outcome::Done {
            // A later recording's state file is not this one's to remove.
            if present().recording == begun.recording {
                state_file.iter().for_each(|file| file.keep_for_resume(begun.recording));
            }
            background::free(&jvm, agent_dir, &begun)?;
        }
        if !status.written.is_empty() {
            console::inform(format_args!("the JVM wrote {}", status.written.join(", ")));
        }
        background::describe_incidents(&status).into_iter().for_each(console::note);
        status.write_error.iter().filter(|_| !is_left_to_agent).for_each(console::warn);
        status.losses.iter().chain(&status.header.unmatched).for_each(console::note);
        let is_whole = status.losses.is_empty()
            && status.header.unmatched.is_empty()
            && (!(is_left_to_agent || has("when")) || status.write_error.is_none());
        let exit = outcome.conclude(jvm.process.pid)?;
        Ok(if exit == Exit::DONE && !is_whole { Exit::FAILED } else { exit })
    }

    /// The JVM writes the files that it was given, with its own rights. If it cannot, the recording is saved here.
    fn leave_to_agent(&self, jvm: &Jvm, halt: &Request) -> anyhow::Result<(Status, Outcome)> {
        if !self.background.settings().is_empty() {
            return Err(usage(
                "the JVM writes its files as it was told at the start; add -f FILE for other options",
            ));
        }
        let (options, pid) = (Options::from_settings(&[])?, jvm.process.pid);
        let window = background::fetch(jvm, self.background.agent.agent_dir.as_deref(), halt, &options)?;
        let (mut status, outcome) = (window.status.clone(), window.outcome.clone());
        if !status.written.is_empty() {
            return Ok((status, Outcome::Done));
        }
        let Some(profile) = window.assemble(jvm)? else { return Ok((status, outcome)) };
        let cause = status.write_error.get_or_insert_with(|| "the JVM could not write its files".into());
        let Some(path) = output::rescue(&profile, &options.view, pid) else {
            bail!("{cause}; no directory here has room for the recording either");
        };
        console::note(&cause);
        console::note(format_args!(
            "the recording is saved in {}, which `jprof convert` reads",
            path.display()
        ));
        Ok((status, outcome))
    }
}
