//! Only a written recording is freed, only by its own `stop`, and what is lost is told.

use std::fs;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::process::Command;
use std::time::Duration;

use super::{await_status, status};
use crate::harness::{Collapsed, Jdk, Recording, Run, jprof, jprof_binary, scratch, skip};

#[test]
fn a_slow_stop_leaves_a_later_recording_alone() {
    let mut jvm = Jdk::any().java("Obedient spin").start();
    let first = Recording::start(&jvm, "");
    // The page is larger than the pipe, so this `stop` is stuck in its write.
    let (mut page, pipe) = std::io::pipe().unwrap();
    // SAFETY: the call takes no pointer.
    assert!(unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETPIPE_SZ, 4096) } > 0);
    let mut slow = jprof("stop -o flamegraph -f -").arg(jvm.pid()).stdout(pipe).spawn().unwrap();
    page.read_exact(&mut [0]).unwrap();
    first.stop();
    let second = Recording::start(&jvm, "-i 2ms");
    page.read_to_end(&mut Vec::new()).unwrap();
    assert!(slow.wait().unwrap().success());
    jvm.wait_for_cpu(Duration::from_millis(200));
    assert!(second.stop().collapsed("").count("Obedient$1.run") > 0);
}

#[test]
fn a_stop_that_can_write_nowhere_leaves_the_recording_for_the_next() {
    if !Command::new("unshare").args(["--mount", "true"]).run().status.success() {
        return skip("this user may not make namespaces").unwrap_or(());
    }
    let (mut jvm, directory) = (Jdk::any().java("Obedient spin").start(), scratch());
    let out = directory.path().join("out");
    fs::create_dir(&out).unwrap();
    // A limit of 0 on the size of files stands for full disks in the JVM, and read-only ones do for the launcher.
    jprof("start -i 2ms -f").arg(out.join("p.folded")).arg(jvm.pid()).run().success();
    jvm.wait_for_cpu(Duration::from_millis(300));
    let limit_files = |bytes: &str| {
        Command::new("prlimit")
            .args(["--pid", &jvm.pid(), &format!("--fsize={bytes}:unlimited")])
            .run()
            .success()
    };
    limit_files("0");
    let script = r#"for full in /var/tmp /dev/shm "$1"; do mount -t tmpfs -o ro full "$full"; done
        cd "$1"; shift; TMPDIR=$PWD exec "$@""#;
    let mut stop = Command::new("unshare");
    stop.args(["--mount", "sh", "-c", script, "sh"]).arg(&out).arg(jprof_binary()).args(["stop", &jvm.pid()]);
    let failed = stop.run().exits_with(1);
    assert!(failed.stderr.contains("the JVM still has the recording"), "{failed}");
    assert!(status(&jvm.pid()).contains("not written yet: cannot write"));

    limit_files("unlimited");
    jprof("stop").arg(jvm.pid()).run().success();
    assert!(Collapsed::read(out.join("p.folded")).count("Obedient$1.run") >= 50);
    assert!(status(&jvm.pid()).contains("has no recording"));
}

#[test]
fn lost_windows_are_told_by_status_and_stop_even_after_the_timeout() {
    let jvm = Jdk::any().java("Obedient").env("TMPDIR", ".").start();
    let (out, away) = (jvm.path("out"), jvm.path("away"));
    fs::create_dir(&out).unwrap();
    for timeout in ["1h", "3s"] {
        jprof("start --loop 100ms -d")
            .args([timeout, "-f"])
            .arg(out.join("%n.jfr"))
            .arg(jvm.pid())
            .run()
            .success();
        fs::rename(&out, &away).unwrap();
        await_status(&jvm.pid(), "could not be written");
        fs::rename(&away, &out).unwrap();
        if timeout == "3s" {
            // On a loaded machine the last window may be lost too, and then waits for `stop`.
            crate::harness::wait_until("it has ended", || !status(&jvm.pid()).contains("running"));
        }
        assert!(status(&jvm.pid()).contains("lost: "));
        let stop = jprof("stop").arg(jvm.pid()).run().exits_with(1);
        assert!(
            stop.stderr.contains("could not be written") && stop.stderr.contains("does not exist"),
            "{stop}"
        );
    }
}
