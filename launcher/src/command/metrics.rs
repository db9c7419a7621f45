//! `jprof metrics`: the agent's own figures.

use clap::Args;
use jprof_profile::asprof::reply;

use crate::exit::Exit;
use crate::flags::AgentFlags;
use crate::session::background;
use crate::{attach, console};

/// Print the memory, samples and CPU time of a JVM's recording, as Prometheus text
#[derive(Args)]
#[command(after_help = "Example:\n  jprof metrics 4121")]
pub struct Metrics {
    /// A pid, or a main class or jar name that exactly one JVM has
    target: String,
    #[command(flatten)]
    agent: AgentFlags,
}

impl Metrics {
    /// Prints them. All are 0 for a JVM without the agent, which is not touched.
    pub fn run(self) -> anyhow::Result<Exit> {
        let status = background::status(&attach::find(&self.target)?, self.agent.agent_dir.as_deref())?;
        console::print(reply::metrics(&status)).map(|()| Exit::DONE)
    }
}
