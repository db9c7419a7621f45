//! What the machine refuses costs the profile, and never the application.

use std::fs;
use std::time::Duration;

use super::{await_status, status};
use crate::harness::{Collapsed, Jdk, Run, jprof, skip, tool};

#[test]
fn an_event_that_the_jvm_lacks_leaves_it_running_and_is_told() {
    let Some(jdk) = Jdk::find(8) else { return };
    let mut jvm = jdk.java("Obedient").agent("start,event=alloc,live,file=p.jfr").start();
    assert!(status(&jvm.pid()).contains("lost: --live needs JDK 11"));
    assert!(jprof("stop").arg(jvm.pid()).run().exits_with(1).stderr.contains("--live needs JDK 11"));
    assert!(jvm.finish().success().stderr.contains("the application runs on without a profile"));
}

#[test]
fn an_unset_variable_in_a_file_name_leaves_the_jvm_running_and_is_told() {
    let output = Jdk::any().java("Obedient").agent("start,file=%{JPROF_UNSET}.jfr").run().success();
    assert!(output.stdout == "READY\n" && output.stderr.contains("JPROF_UNSET is unset"), "{output}");
}

#[test]
fn a_directory_that_is_missing_at_start_up_is_told_and_used_once_it_is_there() {
    let mut jvm = Jdk::any().java("Obedient work").agent("start,interval=2ms,file=later/p.folded").start();
    jvm.wait_for_stderr("the directory later does not exist");
    assert!(status(&jvm.pid()).contains("not written yet"));
    fs::create_dir(jvm.path("later")).unwrap();
    jvm.finish().success();
    assert!(Collapsed::read(jvm.path("later/p.folded")).count("Obedient.labour") >= 50);
}

#[test]
fn the_last_threads_that_the_user_may_have_are_left_to_the_application() {
    let Some(setpriv) = tool("setpriv") else { return };
    if !rustix::process::geteuid().is_root() {
        return skip("only root can run a JVM as a user that has no other threads").unwrap_or(());
    }
    let user = format!("--reuid={}", 200_000 + std::process::id());
    // The capability lets that user reach the JDK and the agent. It does not lift the limit.
    let keeps_access = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"];
    let run = |limit: u32| {
        let java = Jdk::any().java("Ledger 0").flags([
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-XX:-UsePerfData",
        ]);
        let java = java.under(["prlimit", &format!("--nproc={limit}")]).under([&setpriv]).under([&user]);
        java.under(keeps_access).agent("start,event=wall,file=p.jfr").run().success()
    };
    let (tight, roomy) = (run(20), run(60));
    assert!(
        tight.stdout.ends_with("OK\n") && tight.stderr.contains("are left to the application"),
        "{tight}"
    );
    assert_eq!(roomy.stderr, "");
}

#[test]
fn an_application_that_uses_up_its_address_space_outlives_the_recording() {
    let java = Jdk::any().java("Glutton").env("MALLOC_ARENA_MAX", "1").under(["prlimit", "--as=2000000000"]);
    let flags = ["-Xmx32m", "-XX:+UseSerialGC", "-Xint", "-XX:CompressedClassSpaceSize=16m"];
    let mut jvm = java.flags(flags).agent("start,interval=200us,file=p.folded").start();
    jvm.wait_for_cpu(Duration::from_millis(300));
    jvm.send_line("");
    jvm.wait_for_stderr("the recording stopped early: the JVM's process was refused memory");
    jvm.send_line("");
    jvm.wait_for_line("RELEASED");
    await_status(&jvm.pid(), "lost: the recording stopped early");
    jvm.finish().success();
    assert!(Collapsed::read(jvm.path("p.folded")).count("Branches.leaf") > 0);
}
