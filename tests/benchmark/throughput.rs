//! The throughput that real programs lose to a profiler, and to recompiling.

use crate::contender::{AGENTS, ALL, Contender, Event, complete, javac, jdk};
use crate::harness::{Java, Recorded, Run, gradle};
use crate::table::Table;
use crate::twins::Twins;

/// Left out, because one profiler reads its symbols before it starts and another after.
const SETTLING_SECONDS: u32 = 3;
const MEASURED_SECONDS: u32 = 3;
const FAST: [Event; 4] = [("cpu", "1ms"), ("wall", "1ms"), ("alloc", "512k"), ("lock", "1ms")];
const DEFAULTS: [Event; 2] = [("cpu", "10ms"), ("wall", "50ms")];

fn service() -> Java {
    gradle::service(jdk(), "orders 36000").expect("the benchmark needs Gradle")
}

/// Each twin is profiled in turn, which cancels any difference between their compiled code.
pub fn lost(table: &Table) {
    for (name, java) in [("javac", javac(36000)), ("service", service())] {
        let twins = Twins::start(java);
        for event in FAST.into_iter().chain(DEFAULTS) {
            let contenders: &[Contender] = if event.0 == "wall" { &AGENTS } else { &ALL };
            let name = format!("Throughput lost by {name}, {} at {}, %", event.0, event.1);
            table.row_of_means(&name, contenders, |contender| {
                let [first, second] = twins.jvms.each_ref().map(|jvm| {
                    complete(&mut contender.starter(jvm, event));
                    twins.race(SETTLING_SECONDS);
                    let ratio = twins.race(MEASURED_SECONDS);
                    contender.stop(jvm);
                    ratio
                });
                100.0 - 100.0 * (first / second).sqrt()
            });
        }
    }
}

/// What recompiling costs the service while it goes on, and what is left of the speed afterwards.
///
/// The twin records too, without recompiling. Each has one core, so the JIT's time all comes out of the service's.
pub fn recompiling(table: &Table) {
    let names = [
        "throughput in the first 30 s, %",
        "in the worst second, %",
        "in the worst of the 30 s before, %",
        "in the 30 s after it all, %",
        "inexact samples, %",
    ];
    for (what, flag) in [("Recompiling by default", None), ("`--recompile`", Some("--recompile"))] {
        table.rows(
            names.map(|name| format!("{what} on the service: {name}")),
            &[Contender::Jprof],
            |contender| {
                let twins = Twins::start(service());
                let race = || [(); 30].map(|()| twins.race(1));
                let (before, recorded) = (race(), Recorded::empty());
                let mut first = contender
                    .jprof("-d 30 -f")
                    .arg(recorded.path())
                    .args(flag)
                    .arg(twins.jvms[0].pid())
                    .start();
                let mut second = contender.jprof("-d 30 --no-recompile").arg(twins.jvms[1].pid()).start();
                let during = race();
                eprintln!("{}{during:.2?}", first.finish().success().stderr);
                second.finish().success();
                let mean = |seconds: [f64; 30]| seconds.iter().sum::<f64>() / 30.0;
                let worst = |seconds: [f64; 30]| seconds.into_iter().fold(f64::MAX, f64::min);
                let [a, b, c, d] = [mean(during), worst(during), worst(before), mean(race())]
                    .map(|it| 100.0 * it / mean(before));
                [a, b, c, d, recorded.trust()[0]["inexact_percent"].as_f64().unwrap()]
            },
        );
    }
}
