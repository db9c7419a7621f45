//! Everything that must hold before a process is sent a signal or a request.

use std::time::Duration;

use anyhow::{anyhow, bail};
use rustix::process::{Signal, geteuid};

use super::errors::{AGENTPATH_ADVICE, dynamic_agents_disabled, exited};
use super::hotspot;
use crate::target::{self, Jvm, Runtime};

/// A JVM that has not finished starting by now is held up by an agent or a debugger, and can be attached to.
const LONG_START: Duration = Duration::from_secs(15);

/// What the checks found, short of a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// It can be attached to now.
    Ready,
    /// It is still starting, so SIGQUIT could kill it or be lost.
    Starting,
}

/// Looks, and touches nothing. An error gives the cause and the fix.
pub fn check(jvm: &Jvm, is_for_agent: bool) -> anyhow::Result<Readiness> {
    let (process, pid) = (&jvm.process, jvm.process.pid);
    let status = process.status().map_err(|_| exited())?;
    if status.is_zombie() {
        bail!("it has exited, and is a zombie until its parent collects it; `jprof ps` lists the JVMs here");
    }
    if status.has_leader_exited() {
        bail!(
            "its first thread has ended, so the kernel shows neither its files nor its memory map; {AGENTPATH_ADVICE}"
        );
    }
    match jvm.runtime {
        Runtime::HotSpot => {}
        Runtime::OpenJ9 => {
            bail!("it is OpenJ9, not HotSpot; run the application on a HotSpot JVM such as OpenJDK's")
        }
        Runtime::Hidden if process.user.uid == geteuid().as_raw() => bail!(
            "the kernel hides its memory map, as it does when java has file capabilities or the group differs; \
             run jprof as root, with CAP_SYS_PTRACE"
        ),
        Runtime::Hidden => return Err(another_user(jvm)),
        // The java launcher loads the JVM only after it has begun.
        Runtime::None if process.name() == "java" && process.age() < LONG_START => {
            return Ok(Readiness::Starting);
        }
        Runtime::None => return Err(not_a_jvm(jvm)),
    }
    process.user.run_as(|| Ok(())).map_err(|_| another_user(jvm))?;
    if status.is_stopped() {
        bail!("it is stopped; resume it with `kill -CONT {pid}`, or detach its debugger");
    }
    if process.is_frozen() {
        bail!("its cgroup is frozen; resume it, as with `docker unpause`");
    }
    if jvm.is_attach_disabled() {
        bail!("the JVM runs with -XX:+DisableAttachMechanism; {AGENTPATH_ADVICE}");
    }
    if is_for_agent && jvm.arguments.flag("EnableDynamicAgentLoading") == Some(false) {
        return Err(dynamic_agents_disabled());
    }
    let is_young = process.age() < LONG_START;
    let is_reduced = jvm.arguments.flag("ReduceSignalUsage") == Some(true);
    // Without counters, the signs come a moment before JVMTI is ready, and the load waits for the rest.
    let is_up = || jvm.has_dispatcher() || hotspot::is_listening(jvm);
    if is_young && !jvm.has_started().unwrap_or_else(is_up) {
        return Ok(Readiness::Starting);
    }
    if !jvm.knows_inner_pid() {
        bail!(
            "it is in another pid namespace, and this kernel does not tell its pid there; mount /proc in its \
             container, or run jprof inside that"
        );
    }
    if hotspot::has_socket(jvm) || !is_reduced && status.catches(Signal::QUIT) && jvm.has_dispatcher() {
        return Ok(Readiness::Ready);
    }
    match (hotspot::is_listening(jvm), is_reduced) {
        (true, _) => bail!(
            "its attach socket /tmp/{} was deleted, and with -Xrs the JVM cannot be asked for another; \
             restart it, and keep cleaners away from /tmp/.java_pid*",
            hotspot::socket_name(jvm)
        ),
        _ if is_young && !jvm.has_counters() => Ok(Readiness::Starting),
        _ if !jvm.has_vm() => {
            bail!("it has loaded libjvm.so but runs no JVM; try again once it has created one")
        }
        (false, true) => {
            bail!(
                "the JVM runs with -Xrs and has no attach socket, so SIGQUIT would kill it; {AGENTPATH_ADVICE}"
            )
        }
        (false, false) if jvm.has_dispatcher() => {
            bail!("the JVM does not catch SIGQUIT, which would kill it; {AGENTPATH_ADVICE}")
        }
        (false, false) => Ok(Readiness::Starting),
    }
}

fn another_user(jvm: &Jvm) -> anyhow::Error {
    let user = &jvm.process.user;
    match geteuid().as_raw() {
        0 => anyhow!(
            "it belongs to another user, {user}, and root lacks CAP_SETUID or CAP_SYS_PTRACE here; run jprof as {user}"
        ),
        uid if uid == user.uid => anyhow!(
            "it runs with group {}, and the JVM answers only to that; run jprof with that group, or with sudo",
            user.gid
        ),
        _ => anyhow!("it belongs to another user, {user}; run jprof as that user, or with sudo"),
    }
}

fn not_a_jvm(jvm: &Jvm) -> anyhow::Error {
    let is_child =
        |other: &Jvm| other.process.status().is_ok_and(|status| status.numbers("PPid") == [jvm.process.pid]);
    let fix = match target::all().unwrap_or_default().into_iter().find(is_child) {
        Some(child) => format!("its child {} is one", child.process.pid),
        None => "`jprof ps` lists the JVMs here".to_owned(),
    };
    anyhow!("it is '{}', not a JVM; {fix}", jvm.process.name())
}
