//! SIGQUIT is sent only where it starts the attach listener. Anywhere else it prints a thread dump.

use std::fs;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{assert_refused, assert_unharmed, interrupt};
use crate::harness::{Jdk, Jvm, Run, jni_library, jprof, skip, wait_until};

/// Where the JVM looks for its trigger file: first, and second.
fn triggers(jvm: &Jvm) -> [PathBuf; 2] {
    let name = format!(".attach_pid{}", jvm.pid());
    [jvm.path(&name), Path::new("/tmp").join(name)]
}

#[track_caller]
fn assert_attached(jvm: &mut Jvm) {
    jprof("doctor").arg(jvm.pid()).run().success();
    jprof("-d 10ms").arg(jvm.pid()).run().success();
    assert_unharmed(jvm);
}

fn another_users_trigger_file_is_removed(jdk: &Jdk) {
    let mut jvm = jdk.java("Obedient").start();
    let [first, _] = triggers(&jvm);
    fs::write(&first, "").unwrap();
    if chown(&first, Some(65534), None).is_err() {
        return skip("only root can give a file away").unwrap_or(());
    }
    assert_attached(&mut jvm);
    assert_eq!(triggers(&jvm).map(|file| file.exists()), [false; 2]);
}
on_jdks!(another_users_trigger_file_is_removed: jdk8, jdk25);

#[test]
fn what_cannot_be_removed_is_got_around_or_named() {
    let mut jvm = Jdk::any().java("Obedient").start();
    let [first, second] = triggers(&jvm);
    fs::create_dir(&first).unwrap();
    assert_refused(jprof("-d 10ms").arg(jvm.pid()), 1, first.to_str().unwrap());
    assert!(jprof("doctor").arg(jvm.pid()).run().exits_with(1).stdout.contains(first.to_str().unwrap()));
    fs::remove_dir(&first).unwrap();
    fs::create_dir(&second).unwrap();
    assert_attached(&mut jvm);
    fs::remove_dir(&second).unwrap();
}

#[test]
fn a_file_in_the_place_of_the_socket_is_named() {
    let mut jvm = Jdk::any().java("Obedient").flag("-XX:+StartAttachListener").start();
    let socket = format!("/tmp/.java_pid{}", jvm.pid());
    wait_until("the JVM listens", || fs::remove_file(&socket).is_ok());
    fs::write(&socket, "").unwrap();
    assert_refused(jprof("-d 10ms").arg(jvm.pid()), 1, "is no socket");
    assert_unharmed(&mut jvm);
}

#[test]
fn a_signal_that_waits_for_a_pause_keeps_its_trigger_and_gets_no_second() {
    let stall = format!("-agentpath:{}=collection", jni_library("stall_start", &[]).display());
    let mut jvm = Jdk::any().java("Obedient collect").flags(["-XX:+UseSerialGC", &stall]).spawn();
    jvm.wait_for_line("STALLED");
    let [_, trigger] = triggers(&jvm);
    let first = jprof("-d 10ms").arg(jvm.pid()).start();
    wait_until("jprof has signalled", || fs::metadata(&trigger).is_ok_and(|file| file.len() > 0));
    interrupt(first).exits_with(1);
    let marked = || fs::metadata(&trigger).unwrap().modified().unwrap();
    let before = marked();
    let mut second = jprof("-d 10ms").arg(jvm.pid()).start();
    // Longer than jprof waits for another tool's signal.
    std::thread::sleep(Duration::from_millis(1500));
    assert_eq!(marked(), before);
    jvm.send_line("");
    second.finish().success();
    assert_unharmed(&mut jvm);
    assert!(!trigger.exists());
}

#[test]
fn a_jvm_that_cannot_start_its_listener_is_not_called_hung() {
    let mut jvm = Jdk::any().java("Obedient").start();
    let is_free = |number: &u64| !Path::new(&format!("/proc/{}/fd/{number}", jvm.pid())).exists();
    let limit = format!("--nofile={0}:{0}", (0..).find(is_free).unwrap());
    std::process::Command::new("prlimit").args(["--pid", &jvm.pid(), &limit]).run().success();
    assert_refused(jprof("-d 10ms").arg(jvm.pid()), 1, "file descriptors are in use");
    assert_unharmed(&mut jvm);
    assert_eq!(triggers(&jvm).map(|file| file.exists()), [false; 2]);
}
