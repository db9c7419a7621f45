//! The agent's engines against programs whose true profile is known.

mod agentpath;
mod bias;
mod clocks;
mod counters;
mod cpu;
mod hooks;
mod late_attach;
mod per_cpu;
mod perf_map;
mod quotas;
mod safety;
mod seccomp;
mod signals;
mod threads;
mod ttsp;
mod wall;

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::harness::{Collapsed, Java, Jdk, Jvm, Recorded, assert_share};

/// Starts a scenario of `Truth.java` that outlasts any test.
fn truth(jdk: &Jdk, scenario: &str) -> Jvm {
    jdk.java("Truth").args([scenario, "900"]).start()
}

/// Checks each method's share among those listed, to within `points`.
#[track_caller]
fn assert_shares(profile: &Collapsed, shares: &[(&str, f64)], points: f64) {
    let among = profile.among(&shares.iter().map(|share| share.0).collect::<Vec<_>>());
    for &(method, percent) in shares {
        println!("{method}: {:.1}% of {}", among.share(method), among.total());
        assert_share(&among, method, percent, points);
    }
}

/// Has a program such as `SystemCalls.java` obey one line, and returns the number in its answer.
fn order(jvm: &mut Jvm, line: &str) -> u64 {
    jvm.send_line(line);
    jvm.wait_for_line("DONE").parse().unwrap()
}

/// Starts threads of `Pauses.java`.
fn start_tasks(jvm: &mut Jvm, tasks: &str) {
    tasks.split(' ').for_each(|task| _ = order(jvm, &format!("start {task}")));
}

/// The milliseconds of the samples that these arguments select.
fn millis(recorded: &Recorded, arguments: &str) -> f64 {
    recorded.collapsed(&format!("--total {arguments}")).total() as f64 / 1e6
}

fn system_calls(jdk: &Jdk) -> Jvm {
    jdk.java("SystemCalls").native("system_calls").start()
}

fn first_core() -> String {
    let allowed = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).find(|&core| allowed.is_set(core)).unwrap().to_string()
}

/// Has the own walker refuse the JVM.
fn without_layout(java: Java) -> Java {
    java.flag(format!("-agentpath:{}=missing", crate::harness::jni_library("hide_layout", &[]).display()))
}

fn thread_signals(jdk: &Jdk) -> Java {
    jdk.java("ThreadSignals").native("thread_signals")
}

/// The notes on the first event.
fn notes(recorded: &Recorded) -> String {
    recorded.trust()[0]["notes"].to_string()
}
