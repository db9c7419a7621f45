//! perf maps: read to name generated code, and written for Linux's `perf`.

use std::process::Command;
use std::time::Duration;

use super::truth;
use crate::harness::{Collapsed, Jdk, Run, Signal, jprof, record, scratch, tool};

fn generated_code_is_named_by_lines_written_before_and_during_the_recording(jdk: &Jdk) {
    let java = jdk.java("GeneratedCode").native("generated_code");
    let mut jvm = java.agent("start,interval=2ms,file=out.collapsed").start();
    jvm.wait_for_cpu(Duration::from_millis(700));
    jvm.send_line("generated later");
    jvm.wait_for_cpu(Duration::from_millis(700));
    jvm.finish().success();
    let calls = Collapsed::read(jvm.path("out.collapsed")).under("GeneratedCode.call");
    assert!(calls.share("generated first") > 20.0 && calls.share("generated later") > 20.0, "{calls}");
    assert!(calls.share("generated ") > 95.0, "{calls}");
}
on_two_jdks!(generated_code_is_named_by_lines_written_before_and_during_the_recording);

#[test]
fn an_attach_reads_the_targets_own_map() {
    let jvm = Jdk::any().java("GeneratedCode").native("generated_code").start();
    let calls = record(&jvm, "-d 1 -i 2ms").under("GeneratedCode.call");
    assert!(calls.share("generated first") > 95.0, "{calls}");
}

#[test]
fn a_map_elsewhere_is_read_only_when_it_is_named() {
    let jvm = Jdk::any().java("GeneratedCode other.map").native("generated_code").start();
    assert_eq!(record(&jvm, "-d 500ms -i 2ms").count("generated first"), 0);
    let flags = format!("-d 1 -i 2ms --perf-map {}", jvm.path("other.map").display());
    let calls = record(&jvm, &flags).under("GeneratedCode.call");
    assert!(calls.share("generated first") > 95.0, "{calls}");
}

fn perf_report_resolves_the_map_that_jprof_writes(jdk: &Jdk) {
    let Some(perf) = tool("perf") else { return };
    let mut jvm = truth(jdk, "split");
    jvm.wait_for_cpu(Duration::from_millis(500));
    let directory = scratch();
    let perf = |arguments: &str| {
        let mut command = Command::new(&perf);
        command.current_dir(&directory).args(arguments.split(' '));
        command
    };
    let mut recorder = perf("record --output perf.data --no-buildid --no-bpf-event -e cpu-clock:u -F 500 -p")
        .arg(jvm.pid())
        .start();
    jvm.wait_for_cpu(Duration::from_millis(1500));
    recorder.signal(Signal::INT);
    recorder.finish();
    jprof("perf-map").arg(jvm.pid()).run().success();

    let report = perf("report --input perf.data --stdio --quiet --sort symbol").run().success();
    let named = report.stdout.lines().filter(|line| line.contains("Truth"));
    let percent: f64 = named.map(|line| line.split('%').next().unwrap().trim().parse::<f64>().unwrap()).sum();
    assert!(percent > 80.0, "{report}");
}
on_two_jdks!(perf_report_resolves_the_map_that_jprof_writes);
