//! `jprof version`: the release, and which agents a JVM has.

use anyhow::bail;
use clap::{Args, CommandFactory};
use jprof_profile::transform::printable;

use crate::attach::AGENT;
use crate::console;
use crate::exit::Exit;
use crate::target::{self, Jvm, Runtime};

/// Print jprof's release; with a TARGET, also its Java version and the copies of the agent in it
#[derive(Args)]
#[command(after_help = "Example:\n  jprof version 4121")]
pub struct Version {
    /// A pid, or a main class or jar name that exactly one JVM has
    target: Option<String>,
}

impl Version {
    /// Prints them. The JVM is not touched.
    pub fn run(self) -> anyhow::Result<Exit> {
        let lines = self.target.map(|target| describe(&target::find(&target)?)).transpose()?;
        console::print(super::Cli::command().render_version())?;
        console::print_with(|out| {
            lines.iter().flatten().try_for_each(|line| writeln!(out, "{}", printable(line)))
        })?;
        Ok(Exit::DONE)
    }
}

fn describe(jvm: &Jvm) -> anyhow::Result<Vec<String>> {
    let pid = jvm.process.pid;
    match jvm.runtime {
        Runtime::None => {
            bail!("{pid} is '{}', not a JVM; `jprof ps` lists the JVMs here", jvm.process.name())
        }
        Runtime::Hidden => bail!("cannot look at {pid}; run jprof as {}, or with sudo", jvm.process.user),
        Runtime::HotSpot | Runtime::OpenJ9 => {}
    }
    let mut lines = vec![format!("JVM {pid}: Java {}", jvm.version().unwrap_or("of unknown version".into()))];
    for path in jvm.agent_files() {
        let build = if path.ends_with(AGENT.name) { " (this build)" } else { "" };
        lines.push(format!("agent: {}{build}", path.display()));
    }
    if lines.len() == 1 {
        lines.push(format!(
            "agent: {}",
            if jvm.may_have_agent() { "its file has gone" } else { "not loaded" }
        ));
    }
    Ok(lines)
}
