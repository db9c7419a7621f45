//! What jprof says of a JVM that ends, or only seems to, without a word from the agent.

use std::fs;

use super::{assert_refused, begin, host, interrupt};
use crate::harness::{Jdk, Output, Process, Run, Signal, jprof, wait_until};

/// Records an embedded JVM until `event` ends the recording. The host is left uncollected.
fn record_until(event: impl FnOnce(&mut Process)) -> (Process, Output) {
    let mut host = host(Jdk::any()).start();
    host.wait_for_line("READY");
    let mut launcher = begin(&mut jprof("--no-recompile -o collapsed"), &host.pid());
    event(&mut host);
    let output = launcher.finish();
    let _ = fs::remove_file(format!("/tmp/.java_pid{}", host.pid()));
    (host, output)
}

#[test]
fn a_clean_exit_a_failure_and_a_signal_are_told_apart() {
    let (_, output) = record_until(|host| host.send_line("_exit 0"));
    assert!(output.success().stderr.contains("ended with status 0"));
    let (_, output) = record_until(|host| host.send_line("_exit 5"));
    assert!(output.exits_with(4).stderr.contains("exited with status 5"));
    let (_, output) = record_until(|host| host.signal(Signal::KILL));
    assert!(output.exits_with(4).stderr.contains("was ended by SIGKILL"));
}

#[test]
fn a_process_that_runs_on_is_never_called_dead() {
    let (mut host, output) = record_until(|host| host.send_line("disconnect"));
    assert!(output.exits_with(1).stderr.contains("it runs on") && host.is_alive());
}

#[test]
fn a_jvm_outlives_its_first_thread() {
    let mut host = host(Jdk::any()).start();
    host.wait_for_line("READY");
    let launcher = begin(&mut jprof("--no-recompile -o collapsed"), &host.pid());
    host.send_line("leave");
    let status = format!("/proc/{}/status", host.pid());
    wait_until("the first thread has ended", || fs::read_to_string(&status).unwrap().contains("zombie"));
    assert_refused(jprof("status").arg(host.pid()), 1, "its first thread has ended");
    interrupt(launcher).success();
    let _ = fs::remove_file(format!("/tmp/.java_pid{}", host.pid()));
}
