//! Targets that must be refused, for the real cause and without harm, and awkward ones that must not be.

use std::fs;
use std::os::unix::net::UnixListener;
use std::process::Command;

use super::{assert_refused, assert_spinning, assert_unharmed, begin, has_agent, interrupt};
use crate::harness::{Collapsed, Jdk, Process, Run, Signal, jni_library, jprof, scratch, wait_until};

/// Recording and `doctor` must both name the cause.
#[track_caller]
fn assert_blocked(pid: &str, cause: &str) {
    assert_refused(jprof("-d 1").arg(pid), 1, cause);
    let report = jprof("doctor").arg(pid).run().exits_with(1);
    assert!(report.stdout.contains(cause), "{report}");
}

#[track_caller]
fn assert_recordable(jvm: &mut Process) {
    let output = interrupt(begin(&mut jprof("-o collapsed"), &jvm.pid())).success();
    assert_spinning(&Collapsed::parse(&output.stdout));
    assert_unharmed(jvm);
}

fn wait_for_state(pid: &str, state: &str) {
    let status = format!("/proc/{pid}/status");
    wait_until(state, || fs::read_to_string(&status).unwrap().contains(state));
}

#[test]
fn a_process_that_is_no_jvm_is_not_signalled() {
    assert_refused(&mut jprof("4194305"), 1, "there is no process 4194305");
    assert_refused(&mut jprof("99999999999999999999"), 1, "there is no process");
    assert_refused(&mut jprof("0"), 1, "there is no process");
    let mut sleep = Command::new("sleep").arg("600").start();
    assert_blocked(&sleep.pid(), "'sleep', not a JVM");
    assert!(sleep.is_alive());
    // Catching SIGQUIT, as a shell or Python may, does not make a JVM.
    let mut shell = Command::new("sh").args(["-c", "trap 'echo QUIT' QUIT; echo READY; read line"]).start();
    shell.wait_for_line("READY");
    assert_blocked(&shell.pid(), "not a JVM");
    shell.send_line("");
    assert_eq!(shell.finish().stdout, "READY\n");
}

#[test]
fn a_zombie_is_named() {
    let mut child = Command::new("true").spawn().unwrap();
    wait_for_state(&child.id().to_string(), "zombie");
    assert_blocked(&child.id().to_string(), "zombie");
    child.wait().unwrap();
}

#[test]
fn openj9_is_told_from_hotspot_by_its_libraries() {
    let directory = scratch();
    let libraries = ["libjvm.so", "libj9vm29.so"].map(|name| directory.path().join(name));
    libraries.iter().for_each(|path| _ = fs::copy(jni_library("stall_start", &[]), path).unwrap());
    let preload = std::env::join_paths(libraries).unwrap();
    let mut mimic =
        Command::new("sh").args(["-c", "echo READY; read line"]).env("LD_PRELOAD", preload).start();
    mimic.wait_for_line("READY");
    assert_blocked(&mimic.pid(), "OpenJ9, not HotSpot");
    assert!(mimic.is_alive());
}

#[test]
fn a_thread_a_wrapper_script_and_a_stopped_jvm_each_get_their_own_fix() {
    let mut script = Jdk::any().java("Obedient").under(["sh", "-c", "\"$@\"; true", "sh"]).start();
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", script.pid())).unwrap();
    let pid = children.trim();
    assert_blocked(&script.pid(), &format!("its child {pid} is one"));
    let thread = fs::read_dir(format!("/proc/{pid}/task")).unwrap().nth(1).unwrap().unwrap().file_name();
    assert_refused(jprof("-d 1").arg(thread), 1, &format!("is a thread of process {pid}"));
    assert_unharmed(&mut script);

    let mut jvm = Jdk::any().java("Obedient").start();
    jvm.signal(Signal::STOP);
    wait_for_state(&jvm.pid(), "stopped");
    assert_blocked(&jvm.pid(), "kill -CONT");
    jvm.signal(Signal::CONT);
    assert_unharmed(&mut jvm);
}

fn a_jvm_that_forbids_attaching_is_not_signalled(jdk: &Jdk) {
    let mut cases = vec![
        (jdk.java("Obedient").flags(["-Xrs", "-XX:+DisableAttachMechanism"]), "DisableAttachMechanism"),
        (
            jdk.java("Obedient").flag("-XX:-UsePerfData").env("_JAVA_OPTIONS", "-XX:+DisableAttachMechanism"),
            "DisableAttachMechanism",
        ),
    ];
    if jdk.version > 8 {
        cases.push((jdk.java("Obedient").flag("-XX:-EnableDynamicAgentLoading"), "dynamic agents disabled"));
    }
    for (java, cause) in cases {
        let mut jvm = java.start();
        assert_blocked(&jvm.pid(), cause);
        assert!(!has_agent(&jvm.pid()));
        assert_unharmed(&mut jvm);
    }
}
on_two_jdks!(a_jvm_that_forbids_attaching_is_not_signalled);

fn xrs_is_attached_without_a_signal_until_its_socket_is_deleted(jdk: &Jdk) {
    let mut jvm = jdk.java("Obedient spin").flag("-Xrs").start();
    assert_recordable(&mut jvm);
    fs::remove_file(format!("/tmp/.java_pid{}", jvm.pid())).unwrap();
    assert_blocked(&jvm.pid(), "was deleted");
    assert_unharmed(&mut jvm);
}
on_jdks!(xrs_is_attached_without_a_signal_until_its_socket_is_deleted: jdk8, jdk25; others);

fn a_deleted_socket_is_made_again(jdk: &Jdk) {
    let mut jvm = jdk.java("Obedient").start();
    jprof("-d 10ms").arg(jvm.pid()).run().success();
    fs::remove_file(format!("/tmp/.java_pid{}", jvm.pid())).unwrap();
    jprof("-d 10ms").arg(jvm.pid()).run().success();
    assert_unharmed(&mut jvm);
}
on_two_jdks!(a_deleted_socket_is_made_again);

#[test]
fn a_jvm_that_is_still_starting_is_refused_and_later_recorded() {
    let stall = format!("-agentpath:{}", jni_library("stall_start", &[]).display());
    let mut jvm = Jdk::any().java("Obedient spin").flag(stall).spawn();
    jvm.wait_for_line("STALLED");
    assert_refused(jprof("-d 1").arg(jvm.pid()), 1, "still starting");
    jvm.send_line("");
    jvm.wait_for_line("READY");
    assert_recordable(&mut jvm);
}

fn attaching_in_a_jvms_first_moment_waits_for_it(jdk: &Jdk) {
    for counters in ["-XX:+UsePerfData", "-XX:-UsePerfData"] {
        let mut jvm = jdk.java("Obedient").flag(counters).spawn();
        jprof("-d 10ms").arg(jvm.pid()).run().success();
        assert_unharmed(&mut jvm);
    }
}
on_every_jdk_and_newest!(attaching_in_a_jvms_first_moment_waits_for_it);

/// Some JDKs refuse an agent at that point, and others load it.
fn a_jvm_that_handles_sigquit_before_it_takes_agents_is_waited_for(jdk: &Jdk) {
    let stall = format!("-agentpath:{}=late", jni_library("stall_start", &[]).display());
    let mut jvm = jdk.java("Obedient").flags(["-XX:-UsePerfData", &stall]).spawn();
    jvm.wait_for_line("STALLED");
    let mut launcher = jprof("-d 10ms").arg(jvm.pid()).start();
    let socket = format!("/tmp/.java_pid{}", jvm.pid());
    wait_until("jprof has woken the listener", || fs::exists(&socket).unwrap());
    jvm.send_line("");
    launcher.finish().success();
    assert_unharmed(&mut jvm);
}
on_jdks!(a_jvm_that_handles_sigquit_before_it_takes_agents_is_waited_for: jdk11, jdk17, jdk21, jdk25; newest);

#[test]
fn launchers_that_attach_at_once_cause_no_thread_dump() {
    let mut jvm = Jdk::any().java("Obedient").start();
    let launchers: Vec<Process> = (0..4).map(|_| jprof("start").arg(jvm.pid()).start()).collect();
    let outputs: Vec<_> = launchers.into_iter().map(|mut launcher| launcher.finish()).collect();
    assert_eq!(outputs.iter().filter(|output| output.status.success()).count(), 1, "{outputs:?}");
    assert_eq!(
        outputs.iter().filter(|output| output.stderr.contains("already active")).count(),
        3,
        "{outputs:?}"
    );
    assert_unharmed(&mut jvm);
}

#[test]
fn a_socket_that_is_not_the_jvms_is_told_nothing() {
    let mut jvm = Jdk::any().java("Obedient spin").start();
    let impostor = UnixListener::bind(format!("/tmp/.java_pid{}", jvm.pid())).unwrap();
    assert_recordable(&mut jvm);
    assert_eq!(std::io::read_to_string(impostor.accept().unwrap().0).unwrap(), "");
}
