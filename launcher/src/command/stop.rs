//! `jprof stop`: write a kept recording, and end it.

use anyhow::{anyhow, bail};
use clap::Args;
use jprof_profile::options::{Format, Options, Setting};
use jprof_profile::wire::{Status, Verb};

use super::dump::KeptFlags;
use crate::console;
use crate::exit::{Exit, usage};
use crate::session::Delivery;
use crate::session::kept::{self, Receipt};
use crate::target::Jvm;

/// Where the launcher puts a recording that the JVM could not write.
const RESCUE: &str = "jprof-%p-%t.jfr";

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
        self.kept
            .write(&jvm, inherited)
            .map_err(|error| anyhow!("{error:#}; the JVM still has the recording"))?;
        report_written(&kept::status_after(
            &jvm,
            self.kept.agent.agent_dir.as_deref(),
            Verb::Stop,
            Vec::new(),
        )?);
        receipt.iter().for_each(Receipt::remove);
        Ok(Exit::DONE)
    }

    /// The JVM writes the files that it was given, with its own rights.
    fn leave_to_agent(&self, jvm: &Jvm) -> anyhow::Result<Exit> {
        if !self.kept.settings().is_empty() {
            return Err(usage(
                "the JVM writes its files as it was told at the start; add -f FILE for other options",
            ));
        }
        let (status, window) = kept::fetch(jvm, self.kept.agent.agent_dir.as_deref(), Verb::Stop)?;
        if !status.written.is_empty() {
            report_written(&status);
            return Ok(Exit::DONE);
        }
        let options = Options::from_settings(&[Setting::new("file", RESCUE)])?;
        let profile = window.assemble(jvm, &options)?;
        let elsewhere = std::env::temp_dir().join(RESCUE);
        let elsewhere = Options::from_settings(&[Setting::new("file", elsewhere.to_string_lossy())])?;
        let open = |options| Delivery::open(options, jvm.process.pid);
        open(&options).or_else(|_| open(&elsewhere))?.deliver(profile)?;
        bail!("the JVM could not write its files; `jprof convert` makes them from the one named above")
    }
}

fn report_written(status: &Status) {
    if !status.written.is_empty() {
        console::note(format_args!("the JVM wrote {}", status.written.join(", ")));
    }
}
