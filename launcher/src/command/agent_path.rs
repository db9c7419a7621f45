//! `jprof agent-path`: unpack the agent for `-agentpath`.

use std::os::unix::ffi::OsStrExt;

use clap::Args;

use crate::attach::UnpackedLibrary;
use crate::console;
use crate::exit::Exit;
use crate::flags::AgentFlags;

/// Unpack the embedded agent, and print its path
#[derive(Args)]
#[command(
    after_help = "Examples:\n  java -agentpath:$(jprof agent-path)=start,event=cpu,file=out.jfr -jar app.jar\n  \
                        jprof agent-path --agent-dir /opt/jprof    a place that outlasts /tmp"
)]
pub struct AgentPath {
    #[command(flatten)]
    agent: AgentFlags,
}

impl AgentPath {
    /// Unpacks and prints.
    pub fn run(self) -> anyhow::Result<Exit> {
        let library = UnpackedLibrary::for_own_use(self.agent.agent_dir.as_deref())?;
        console::print_with(|out| out.write_all(&[library.path.as_os_str().as_bytes(), b"\n"].concat()))?;
        Ok(Exit::DONE)
    }
}
