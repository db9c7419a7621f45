//! `doctor` and a profile agree on a JDK that is replaced on disk while its JVM runs.

use std::fs;
use std::process::Command;

use crate::harness::{Collapsed, Jdk, Run, jni_library, jprof, jprof_binary, scratch, tool};

#[test]
fn doctor_promises_the_jvms_function_names_only_where_a_profile_has_them() {
    let (Some(setpriv), jdk, directory) = (tool("setpriv"), Jdk::any(), scratch()) else { return };
    // Links will do for all but the files from which the JVM finds its home.
    let home = directory.path().join("jdk");
    Command::new("cp").arg("-rs").arg(jdk.home.canonicalize().unwrap()).arg(&home).run().success();
    for file in ["bin/java", "lib/libjli.so", "lib/server/libjvm.so"] {
        fs::remove_file(home.join(file)).unwrap();
        fs::copy(jdk.home.join(file), home.join(file)).unwrap();
    }
    // Without CAP_SYS_ADMIN and CAP_CHECKPOINT_RESTORE, a deleted file cannot be opened through /proc.
    let is_root = rustix::process::geteuid().is_root();
    let unprivileged = |program| {
        let mut command = Command::new(&setpriv);
        command.args(is_root.then_some("--bounding-set=-all")).arg(program);
        command
    };
    let mut jvm = unprivileged(home.join("bin/java")).args(&jdk.java("Obedient spin").argv()[1..]).start();
    jvm.wait_for_line("READY");
    let has_names = |launcher: &dyn Fn() -> Command| {
        let report = launcher().args(["doctor", &jvm.pid()]).run().success().stdout;
        let is_promised = report.lines().any(|line| line.starts_with("ok") && line.contains("JVM symbols"));
        let output =
            launcher().args("-e wall -d 300ms -o collapsed".split(' ')).arg(jvm.pid()).run().success();
        let is_named = Collapsed::parse(&output.stdout).count("VMThread::run") > 0;
        assert_eq!(is_promised, is_named, "{report}{output}");
        is_named
    };
    let (server, moved) = (home.join("lib/server"), home.join("lib/old"));
    fs::rename(&server, &moved).unwrap();
    fs::create_dir(&server).unwrap();
    fs::copy(jni_library("stall_start", &[]), server.join("libjvm.so")).unwrap();
    let is_named_when_moved = has_names(&|| unprivileged(jprof_binary()));
    fs::rename(server.join("libjvm.so"), moved.join("libjvm.so")).unwrap();
    let is_named_when_replaced = has_names(&|| unprivileged(jprof_binary()));
    assert!(is_named_when_moved && !is_named_when_replaced);
    has_names(&|| jprof(""));
    jvm.close_stdin();
    jvm.finish().success();
}
