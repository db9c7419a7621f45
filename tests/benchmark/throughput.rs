//! The throughput that real programs lose to a profiler, and to `--recompile`.

use std::time::{Duration, Instant};

use crate::contender::{AGENTS, ALL, Contender, Event, complete, javac, jdk};
use crate::harness::{Java, Jdk, Jvm, gradle, jprof};
use crate::table::Table;
use crate::twins::{Twins, progress};

/// Left out, because one profiler reads its symbols before it starts and another after.
const SETTLING_SECONDS: u32 = 3;
const MEASURED_SECONDS: u32 = 3;
/// A shared core can lose a third of its speed for several seconds, and each rate takes one.
const RATES_PER_BEST: usize = 10;
const FAST: [Event; 4] = [("cpu", "1ms"), ("wall", "1ms"), ("alloc", "512k"), ("lock", "1ms")];
const DEFAULTS: [Event; 2] = [("cpu", "10ms"), ("wall", "50ms")];

fn service() -> Java {
    gradle::service(jdk(), "orders 36000").expect("the benchmark needs Gradle")
}

/// The work per second over the next seconds.
fn throughput(jvm: &Jvm, seconds: u64) -> f64 {
    let before = progress(jvm);
    std::thread::sleep(Duration::from_secs(seconds));
    (progress(jvm) - before) / seconds as f64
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

/// What `--recompile` costs while it works, and what is left of the speed afterwards.
pub fn after_recompile(table: &Table) {
    let recompile = |jvm: &Jvm| {
        let began = Instant::now();
        complete(jprof("--recompile -d 1ms").arg(jvm.pid()));
        began.elapsed().as_secs_f64()
    };
    for jdk in Jdk::all() {
        table.rows(
            [format!("Speed of an endless loop after `--recompile`, JDK {}, %", jdk.version)],
            &[Contender::Jprof],
            |_| {
                let mut jvm = jdk.java("HotLoop endless").start();
                let rate = |jvm: &mut Jvm| {
                    let rates = (0..RATES_PER_BEST).map(|_| {
                        jvm.send_line("measure");
                        jvm.wait_for_line("RATE").parse::<f64>().unwrap()
                    });
                    rates.fold(0.0, f64::max)
                };
                let before = rate(&mut jvm);
                recompile(&jvm);
                [100.0 * rate(&mut jvm) / before]
            },
        );
    }
    let names = [
        "takes, s",
        "throughput in the 10 s from its start, %",
        "throughput in the 10 s after those, %",
        "throughput in the 20 s after it ends, %",
        "throughput in the 20 s after those, %",
    ];
    table.rows(
        names.map(|name| format!("`--recompile` on the service: {name}")),
        &[Contender::Jprof],
        |_| {
            let twins = Twins::start(service());
            let lead = twins.race(20);
            let [seconds, early, late] = twins.with_first_alone(|jvm| {
                let before = throughput(jvm, 5);
                std::thread::scope(|scope| {
                    let recompiling = scope.spawn(|| recompile(jvm));
                    let [early, late] = [(); 2].map(|()| 100.0 * throughput(jvm, 10) / before);
                    [recompiling.join().unwrap(), early, late]
                })
            });
            let [next, last] = [(); 2].map(|()| 100.0 * twins.race(20) / lead);
            [seconds, early, late, next, last]
        },
    );
}
