//! The errors and the advice that more than one step of attaching gives.

use anyhow::anyhow;

/// How to profile a JVM that cannot be attached to.
pub const AGENTPATH_ADVICE: &str = "restart it with -agentpath:$(jprof agent-path)=start,file=out.jfr";

/// The error for a JVM that does not finish starting in time.
pub fn still_starting() -> anyhow::Error {
    anyhow!("the JVM is still starting; try again when it is up, or profile its start with `jprof run`")
}

/// The error for a process that has gone.
pub fn exited() -> anyhow::Error {
    anyhow!("it has exited; profile a short-lived program with `jprof run -- COMMAND`")
}

/// The error for `-XX:-EnableDynamicAgentLoading`.
pub fn dynamic_agents_disabled() -> anyhow::Error {
    anyhow!("the JVM has dynamic agents disabled (-XX:-EnableDynamicAgentLoading); {AGENTPATH_ADVICE}")
}
