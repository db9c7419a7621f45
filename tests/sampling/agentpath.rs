//! The agent on its own, under `-agentpath`.

use std::fs;
use std::time::Duration;

use crate::harness::trial::{assert_verdict, stress};
use crate::harness::{Collapsed, Jdk, Run, Signal, jprof, wait_until};

fn inlined_time_goes_to_the_culprit(jdk: &Jdk) {
    let mut jvm =
        jdk.java("Truth inlined 900").agent("start,event=cpu,interval=1ms,file=out.collapsed").start();
    jvm.wait_for_cpu(Duration::from_secs(2));
    jvm.signal(Signal::TERM);
    jvm.finish();
    let driver = Collapsed::read(jvm.path("out.collapsed")).under("Truth.driver");
    println!("culprit: {:.1}%", driver.share("Truth.culprit"));
    assert!(driver.share("Truth.culprit") >= 85.0, "{driver}");
}
on_two_jdks!(inlined_time_goes_to_the_culprit);

fn the_profile_is_written_at_exit_and_stdout_is_left_alone(jdk: &Jdk) {
    let mut jvm = jdk.java("Truth split 0.5").agent("start,interval=1ms,file=out-%p.collapsed").spawn();
    let output = jvm.finish().success();
    assert!(output.stdout.lines().all(|line| line == "READY" || line.starts_with("TRUTH ")), "{output}");
    assert!(Collapsed::read(jvm.path(&format!("out-{}.collapsed", jvm.pid()))).count("Truth.spin") > 0);
}
on_jdks!(the_profile_is_written_at_exit_and_stdout_is_left_alone: jdk8, jdk25; others);

#[test]
fn the_profile_is_written_at_the_timeout_and_the_application_goes_on() {
    let mut jvm = stress(Jdk::any(), "gc").agent("start,interval=1ms,timeout=1,file=out.collapsed").start();
    let file = jvm.path("out.collapsed");
    wait_until("the profile is written", || fs::metadata(&file).is_ok_and(|file| file.len() > 0));
    let written = Collapsed::read(&file);
    assert_verdict(&mut jvm);
    assert_eq!(Collapsed::read(&file), written);
}

#[test]
fn a_mistyped_option_stops_the_jvm_and_is_named() {
    for (options, named) in [
        ("start,evnt=cpu,file=out.jfr", "evnt"),
        ("start,event=cpus,file=out.jfr", "cpus"),
        ("start,interval=fast,file=out.jfr", "fast"),
        ("start,file=out.jrf", "out.jrf"),
    ] {
        let output = Jdk::any().java("Truth split 0").agent(options).run().exits_with(1);
        assert!(output.stderr.contains(named) && !output.stdout.contains("READY"), "{output}");
    }
}

#[test]
fn the_launcher_controls_a_recording_that_began_at_start_up() {
    let mut jvm = Jdk::any().java("Truth split 900").agent("start,interval=2ms,file=out.jfr").start();
    jvm.wait_for_cpu(Duration::from_millis(300));
    assert!(jprof("status").arg(jvm.pid()).run().success().stdout.contains("cpu"));
    let [dumped, stopped] = ["dump", "stop"].map(|command| {
        Collapsed::parse(&jprof(command).args(["-o", "collapsed", &jvm.pid()]).run().success().stdout)
    });
    assert!(dumped.count("Truth.large") > 0, "{dumped}");
    assert!(stopped.count("Truth.large") >= dumped.count("Truth.large"), "{stopped}");
}
