//! `jprof dump`: write a kept recording so far, and leave it running.

use clap::Args;
use jprof_profile::options::{Options, Setting};
use jprof_profile::wire::{Status, Verb};

use crate::attach;
use crate::exit::Exit;
use crate::flags::{AgentFlags, OutputFlags, ViewFlags};
use crate::session::{Delivery, kept};
use crate::target::Jvm;

/// Write what `start` or -agentpath has recorded so far, and go on recording
#[derive(Args)]
#[command(after_help = "Example:\n  jprof dump -f so-far.html 4121")]
pub struct Dump {
    #[command(flatten)]
    kept: KeptFlags,
}

/// What `dump` and `stop` both take.
#[derive(Args)]
pub struct KeptFlags {
    /// A pid, or a main class or jar name that exactly one JVM has
    target: String,
    /// Name generated code from this map, not the target's own perf-<pid>.map
    #[arg(long, value_name = "FILE")]
    perf_map: Option<String>,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    view: ViewFlags,
    #[command(flatten)]
    pub agent: AgentFlags,
}

impl Dump {
    /// Writes the recording so far.
    pub fn run(self) -> anyhow::Result<Exit> {
        let (jvm, status) = self.kept.find()?;
        self.kept.write(&jvm, kept::inherited(&jvm, &status.settings))?;
        Ok(Exit::DONE)
    }
}

impl KeptFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        let perf_map = self.perf_map.iter().map(|path| Setting::new("perfmap", path)).collect();
        [perf_map, self.output.settings(), self.view.settings()].concat()
    }

    /// The JVM, and its recording.
    pub fn find(&self) -> anyhow::Result<(Jvm, Status)> {
        Options::from_settings(&self.settings())?;
        let jvm = attach::find(&self.target)?;
        let status = kept::require(&jvm, self.agent.agent_dir.as_deref())?;
        Ok((jvm, status))
    }

    /// Writes the recording by these settings and the flags', and changes nothing in the JVM.
    pub fn write(&self, jvm: &Jvm, inherited: Vec<Setting>) -> anyhow::Result<()> {
        let options = Options::from_settings(&[inherited, self.settings()].concat())?;
        let mut delivery = Delivery::open(&options, jvm.process.pid)?;
        let (_, window) = kept::fetch(jvm, self.agent.agent_dir.as_deref(), Verb::Dump)?;
        delivery.deliver(window.assemble(jvm, &options)?)?;
        delivery.finish()
    }
}
