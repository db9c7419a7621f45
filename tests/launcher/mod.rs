//! The launcher: its commands, the targets that it refuses, bad days, containers, and `run`.

mod arguments;
mod bad_days;
mod commands;
pub mod container;
mod containers;
mod endings;
mod per_cpu;
mod portability;
mod replaced_jdk;
mod run;
mod run_start;
mod thread_dumps;
mod wrong_targets;

use std::process::Command;
use std::time::Duration;

use crate::harness::{Collapsed, Jdk, Output, Process, Run, Signal, c_program, jprof, wait_until};

/// At `-i 2ms`, about 150 samples.
const SOME_WORK: Duration = Duration::from_millis(300);

/// The failure must have this status, and be one line on stderr that holds `cause`.
#[track_caller]
fn assert_refused(command: &mut Command, status: i32, cause: &str) {
    let output = command.run().exits_with(status);
    let is_one_line = output.stderr.lines().count() == 1 && output.stderr.starts_with("jprof: ");
    assert!(is_one_line && output.stderr.contains(cause) && output.stdout.is_empty(), "'{cause}': {output}");
}

/// `Obedient` must still answer, and must have printed no thread dump.
#[track_caller]
fn assert_unharmed(jvm: &mut Process) {
    jvm.send_line("ping");
    jvm.wait_for_line("PONG");
    assert!(!jvm.stdout().contains("Full thread dump"), "{}", jvm.stdout());
}

/// A C program that embeds a JVM, in which `Obedient` works and spins.
fn host(jdk: &Jdk) -> Command {
    let include = Jdk::any().home.join("include");
    let includes = [format!("-I{}", include.display()), format!("-I{}/linux", include.display())];
    let library = if jdk.version == 8 { "jre/lib/amd64/server/libjvm.so" } else { "lib/server/libjvm.so" };
    let mut command = Command::new(c_program("host", &[&includes[0], &includes[1]]));
    command.arg(jdk.home.join(library)).arg(jdk.java("Obedient").classes());
    command
}

fn has_agent(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().contains("libjprof")
}

fn status(pid: &str) -> String {
    jprof("status").arg(pid).run().success().stdout
}

/// Starts a foreground recording with no end, and returns once the agent has samples.
#[track_caller]
fn begin(command: &mut Command, pid: &str) -> Process {
    let mut launcher = command.args(["-d", "1h", "-i", "2ms", pid]).start();
    wait_until("the recording has samples", || {
        assert!(launcher.is_alive(), "{}", launcher.finish());
        has_agent(pid) && samples(pid) >= 50
    });
    launcher
}

/// The count in "...: 1,234 samples in 2 s".
fn samples(pid: &str) -> u64 {
    let status = status(pid);
    let count = status.split(" sample").next().and_then(|before| before.rsplit(' ').next());
    count.and_then(|count| count.replace(',', "").parse().ok()).unwrap_or(0)
}

#[track_caller]
fn interrupt(mut launcher: Process) -> Output {
    launcher.signal(Signal::INT);
    launcher.finish()
}

/// The profile of `Obedient spin` must show its loop.
#[track_caller]
fn assert_spinning(profile: &Collapsed) {
    assert!(profile.count("Obedient$1.run") >= 10, "{profile:?}");
}
