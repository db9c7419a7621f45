//! `jprof stop`: write a kept recording, and end it.

use anyhow::anyhow;
use clap::Args;
use jprof_profile::wire::{Activity, Verb};

use super::dump::KeptFlags;
use crate::console;
use crate::exit::Exit;
use crate::session::kept::{self, Receipt};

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
        let has = |key: &str| status.settings.iter().any(|setting| setting.key == key);
        let is_the_agents_job =
            has("loop") || (status.activity == Activity::Finished && !status.written.is_empty());
        if !is_the_agents_job || !self.kept.output.settings().is_empty() {
            self.kept
                .write(&jvm, &status)
                .map_err(|error| anyhow!("{error:#}; the JVM still has the recording"))?;
        }
        let status = kept::status_after(&jvm, self.kept.agent.agent_dir.as_deref(), Verb::Stop, Vec::new())?;
        if !kept::is_equal(&jvm) {
            Receipt::of(&jvm).iter().for_each(Receipt::remove);
        }
        match status.written.as_slice() {
            [] => {}
            [first, .., last] if status.written.len() > 4 => {
                console::note(format_args!("the JVM wrote {first} to {last}"))
            }
            written => console::note(format_args!("the JVM wrote {}", written.join(", "))),
        }
        Ok(Exit::DONE)
    }
}
