//! `jprof stop`: write a kept recording, and end it.

use anyhow::{anyhow, bail};
use clap::Args;
use jprof_profile::options::{Format, Options, Setting};
use jprof_profile::output;
use jprof_profile::wire::{Status, Verb};

use super::dump::KeptFlags;
use crate::console;
use crate::exit::{Exit, usage};
use crate::session::Outcome;
use crate::session::kept::{self, Receipt};
use crate::target::Jvm;

/// End the recording of `start` or -agentpath and write it; without -f or -o, where it was first told to go
#[derive(Args)]
#[command(after_help = "Example:\n  jprof stop -f run.jfr -f run.html 4121")]
pub struct Stop {
    #[command(flatten)]
    kept: KeptFlags,
}

impl Stop {
    /// The agent lets go of the recording only once it is written, so a failed write loses nothing.
    pub fn run(self) -> anyhow::Result<Exit> {
        let (jvm, status) = self.kept.find()?;
        let has_output = !self.kept.output.settings().is_empty();
        if !has_output && status.settings.iter().any(|setting| setting.key == "file") {
            return self.leave_to_agent(&jvm);
        }
        let receipt = Receipt::of(&jvm).ok();
        let mut inherited = kept::inherited(&jvm, &status.settings);
        inherited.extend(
            receipt.iter().flat_map(Receipt::read).filter(|setting| !has_output || setting.key != "file"),
        );
        let is_format = |setting: &&Setting| setting.key == "format" || setting.key.parse::<Format>().is_ok();
        inherited.extend(status.settings.iter().filter(|_| !has_output).filter(is_format).cloned());
        let outcome =
            self.kept.write(&jvm, Verb::Halt, inherited).map_err(|error| match jvm.process.has_exited() {
                true => error,
                false => anyhow!("{error:#}; the JVM still has the recording"),
            })?;
        if outcome == Outcome::Done {
            match kept::status_after(&jvm, self.kept.agent.agent_dir.as_deref(), Verb::Stop, Vec::new()) {
                Ok(status) => report_written(&status),
                Err(_) if jvm.process.has_exited() => {}
                Err(error) => {
                    bail!("{error:#}; sampling has ended, and another `jprof stop` frees the JVM's copy")
                }
            }
        }
        receipt.iter().for_each(Receipt::remove);
        outcome.conclude(jvm.process.pid)
    }

    /// The JVM writes the files that it was given, with its own rights.
    fn leave_to_agent(&self, jvm: &Jvm) -> anyhow::Result<Exit> {
        if !self.kept.settings().is_empty() {
            return Err(usage(
                "the JVM writes its files as it was told at the start; add -f FILE for other options",
            ));
        }
        let (options, pid) = (Options::from_settings(&[])?, jvm.process.pid);
        let window = kept::fetch(jvm, self.kept.agent.agent_dir.as_deref(), Verb::Stop, &options)?;
        if !window.status.written.is_empty() {
            report_written(&window.status);
            return Ok(Exit::DONE);
        }
        let outcome = window.outcome.clone();
        let Some(profile) = window.assemble(jvm)? else { return outcome.conclude(pid) };
        let Some(path) = output::rescue(&profile, &options.view, pid) else {
            bail!("the JVM could not write its files, and no directory here has room for the recording");
        };
        console::note(format_args!(
            "the JVM could not write its files; the recording is saved in {}, which `jprof convert` reads",
            path.display()
        ));
        if outcome == Outcome::Done { Ok(Exit::FAILED) } else { outcome.conclude(pid) }
    }
}

fn report_written(status: &Status) {
    if !status.written.is_empty() {
        console::note(format_args!("the JVM wrote {}", status.written.join(", ")));
    }
}
