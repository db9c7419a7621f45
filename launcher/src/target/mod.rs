//! Finding the JVM that the user means, and what can be learnt of it without touching it.

mod agents;
mod arguments;
mod cgroup;
mod inner_pid;
mod jvm;
mod perf_data;
mod process;
mod stall;
mod termination;
mod user;

use anyhow::{Context, bail};

pub use jvm::{Jvm, Runtime};
pub use process::{Process, path_of};
pub use stall::Stall;
pub use termination::Termination;
pub use user::User;

/// The process that TARGET names: a pid, or a main class or jar that exactly one JVM has.
///
/// A pid may turn out to be no JVM; `attach` checks that.
pub fn find(target: &str) -> anyhow::Result<Jvm> {
    if !target.is_empty() && target.bytes().all(|byte| byte.is_ascii_digit()) {
        return by_pid(target);
    }
    let mut matches = all()?;
    // As in asprof, `jps` stands for the only JVM there is.
    matches.retain(|jvm| target == "jps" || jvm.arguments.is_called(target));
    match matches.len() {
        0 => bail!("no JVM has the main class or jar '{target}'; `jprof ps` lists the JVMs here"),
        1 => Ok(matches.remove(0)),
        count => {
            let pids: Vec<String> = matches.iter().map(|jvm| jvm.process.pid.to_string()).collect();
            bail!("{count} JVMs match '{target}'; give one of their pids: {}", pids.join(", "))
        }
    }
}

/// Every JVM here, with those of other users that can be told only by their name.
pub fn all() -> anyhow::Result<Vec<Jvm>> {
    let processes = Process::all().context("cannot list /proc; mount it")?;
    let jvms = processes.map(Jvm::inspect).filter(|jvm| match jvm.runtime {
        Runtime::HotSpot | Runtime::OpenJ9 => true,
        Runtime::Hidden => jvm.process.name() == "java",
        Runtime::None => false,
    });
    Ok(jvms.collect())
}

fn by_pid(text: &str) -> anyhow::Result<Jvm> {
    let Some(process) = text.parse().ok().and_then(|pid| Process::open(pid).ok()) else {
        bail!("there is no process {text}; `jprof ps` lists the JVMs here");
    };
    match process.status().map(|status| status.numbers("Tgid")).unwrap_or_default()[..] {
        [owner] if owner != process.pid => {
            bail!("{text} is a thread of process {owner}; give {owner}, and pick threads with --thread")
        }
        _ => Ok(Jvm::inspect(process)),
    }
}
