//! `jprof jcmd`: run one of the JVM's diagnostic commands.

use anyhow::bail;
use clap::Args;

use crate::attach;
use crate::exit::Exit;

/// Run a diagnostic command in a JVM, as the JDK's jcmd does, also in a container or as another user
#[derive(Args)]
#[command(after_help = "Examples:\n  jprof jcmd 4121 Thread.print -l\n  jprof jcmd MyService help")]
pub struct Jcmd {
    /// A pid, or a main class or jar name that exactly one JVM has
    target: String,
    /// The command and its arguments; a path is as the JVM sees it
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

impl Jcmd {
    /// Prints the command's output as it comes. No agent is loaded.
    pub fn run(self) -> anyhow::Result<Exit> {
        let jvm = attach::find_for_operation(&self.target)?;
        let (reply, pid) = (attach::operate(&jvm, "jcmd", &self.command)?, jvm.process.pid);
        if reply.status != 0 {
            bail!("JVM {pid}: {}; `jprof jcmd {pid} help` lists its commands", reply.message()?.trim());
        }
        reply.print().map(|()| Exit::DONE)
    }
}
