//! The launcher, the JVM or the disk fails in the middle of a recording.

use std::fs;
use std::process::Command;

use super::{SOME_WORK, assert_spinning, assert_unharmed, begin, interrupt, samples, status};
use crate::harness::{
    Collapsed, Jdk, Jvm, Process, Run, Signal, jprof, jprof_binary, scratch, skip, wait_until,
};

fn spinner() -> Jvm {
    Jdk::any().java("Obedient spin").start()
}

/// A recording to stdout that has certainly received samples: the agent sends them every 100 ms or so.
fn well_under_way(jvm: &mut Jvm) -> Process {
    let launcher = begin(&mut jprof("-o collapsed"), &jvm.pid());
    jvm.wait_for_cpu(SOME_WORK * 2);
    status(&jvm.pid());
    launcher
}

#[test]
fn a_killed_launcher_ends_the_sampling_and_the_next_run_works() {
    let mut jvm = spinner();
    begin(&mut jprof(""), &jvm.pid()).kill();
    wait_until("the sampling has stopped", || status(&jvm.pid()).contains("has no recording"));
    for signal in [Signal::TERM, Signal::HUP] {
        let mut launcher = begin(&mut jprof("-o collapsed"), &jvm.pid());
        launcher.signal(signal);
        assert_spinning(&Collapsed::parse(&launcher.finish().success().stdout));
    }
    assert_unharmed(&mut jvm);
}

#[test]
fn a_recording_under_nohup_outlives_its_terminal() {
    let jvm = spinner();
    let mut launcher = begin(Command::new("nohup").arg(jprof_binary()).args(["-o", "collapsed"]), &jvm.pid());
    launcher.signal(Signal::HUP);
    let before = samples(&jvm.pid());
    wait_until("the recording has gone on", || {
        assert!(launcher.is_alive(), "{}", launcher.finish());
        samples(&jvm.pid()) >= before + 500
    });
    assert_spinning(&Collapsed::parse(&interrupt(launcher).success().stdout));
}

#[test]
fn a_killed_jvm_leaves_its_profile_and_status_4() {
    for (signal, name) in [(Signal::KILL, "SIGKILL"), (Signal::TERM, "SIGTERM")] {
        let mut jvm = spinner();
        let mut launcher = well_under_way(&mut jvm);
        jvm.signal(signal);
        let output = launcher.finish().exits_with(4);
        assert!(output.stderr.contains(&format!("was ended by {name}")), "{output}");
        assert_spinning(&Collapsed::parse(&output.stdout));
        let _ = fs::remove_file(format!("/tmp/.java_pid{}", jvm.pid()));
    }
}

fn a_jvm_out_of_memory_leaves_its_profile_and_status_4(jdk: &Jdk) {
    let mut jvm = jdk.java("Obedient spin").flags(["-Xmx32m", "-XX:+ExitOnOutOfMemoryError"]).start();
    let mut launcher = well_under_way(&mut jvm);
    jvm.send_line("hoard");
    let output = launcher.finish().exits_with(4);
    assert!(output.stderr.contains("exited with status 3"), "{output}");
    assert_spinning(&Collapsed::parse(&output.stdout));
    let _ = fs::remove_file(format!("/tmp/.java_pid{}", jvm.pid()));
}
on_jdks!(a_jvm_out_of_memory_leaves_its_profile_and_status_4: jdk8, jdk25);

#[test]
fn an_application_that_ends_by_itself_is_no_failure() {
    let mut jvm = spinner();
    let mut launcher = begin(&mut jprof("-o collapsed"), &jvm.pid());
    jvm.send_line("exit=7");
    let output = launcher.finish().success();
    assert!(output.stderr.contains("ended with status 7"), "{output}");
    assert_spinning(&Collapsed::parse(&output.stdout));
    jvm.finish().exits_with(7);
}

#[test]
fn a_jvm_stopped_while_recording_does_not_hang_the_launcher() {
    let mut jvm = spinner();
    let launcher = well_under_way(&mut jvm);
    jvm.signal(Signal::STOP);
    wait_until("the JVM has stopped", || jprof("status").arg(jvm.pid()).run().stderr.contains("stopped"));
    let output = interrupt(launcher).exits_with(1);
    assert!(output.stderr.contains("it is stopped"), "{output}");
    assert_spinning(&Collapsed::parse(&output.stdout));
    jvm.signal(Signal::CONT);
    wait_until("the sampling has stopped", || status(&jvm.pid()).contains("has no recording"));
}

#[test]
fn a_full_disk_keeps_the_old_file_and_is_never_called_done() {
    let (jvm, directory) = (spinner(), scratch());
    let file = directory.path().join("out.html");
    fs::write(&file, "the old profile").unwrap();
    // The page is larger than this limit, and so small a recording as JFR is not.
    let mut limited = Command::new("prlimit");
    limited.arg("--fsize=80000").arg(jprof_binary()).args(["-f", "out.html"]).current_dir(&directory);
    jprof("agent-path").run().success();
    let output = interrupt(begin(&mut limited, &jvm.pid())).exits_with(1);
    assert!(!output.stderr.contains("wrote"), "{output}");
    assert_eq!(fs::read_to_string(&file).unwrap(), "the old profile");
    let saved = output
        .stderr
        .split("saved in ")
        .nth(1)
        .and_then(|rest| rest.split(',').next())
        .expect(&output.stderr);
    let saved = directory.path().join(saved);
    assert_spinning(&Collapsed::parse(&jprof("convert -o collapsed").arg(&saved).run().success().stdout));
    fs::remove_file(saved).unwrap();
}

#[test]
fn a_closed_pipe_is_an_error_and_ends_a_loop() {
    let (mut jvm, directory) = (spinner(), scratch());
    for arguments in ["-d 300ms -i 2ms -o text", "--loop 100ms -o text"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = jprof(arguments);
        let output = command
            .arg(jvm.pid())
            .current_dir(&directory)
            .env("TMPDIR", directory.path())
            .stdout(writer)
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("standard output"), "{output:?}");
        wait_until("the sampling has stopped", || status(&jvm.pid()).contains("has no recording"));
    }
    assert_unharmed(&mut jvm);
}

#[test]
fn a_stalled_launcher_never_blocks_the_application() {
    let mut jvm = spinner();
    let mut launcher = jprof("-d 1h -i 50us --memlimit 1m -o text").arg(jvm.pid()).start();
    wait_until("the recording has begun", || super::has_agent(&jvm.pid()) && samples(&jvm.pid()) > 0);
    if !status(&jvm.pid()).contains("by perf") {
        return skip("CPU timers take too few samples to fill the buffers").unwrap_or(());
    }
    launcher.signal(Signal::STOP);
    // Far more than the socket and the memory limit hold together.
    jvm.wait_for_cpu(SOME_WORK * 20);
    assert_unharmed(&mut jvm);
    launcher.signal(Signal::CONT);
    launcher.signal(Signal::INT);
    let output = launcher.finish().success();
    assert!(output.stdout.contains(" dropped") && !output.stdout.contains(" 0 dropped"), "{output}");
}
