//! The throughput that real programs lose, in one warm JVM in which each profiler is turned on and off.

use std::time::Instant;

use crate::contender::{AGENTS, ALL, Contender, Event, complete, javac, jdk};
use crate::harness::{Jdk, Jvm, gradle, jprof};
use crate::table::Table;

const WARM_UP_SECONDS: usize = 40;
const MEASURED_SECONDS: usize = 2;
const FAST: [Event; 4] = [("cpu", "1ms"), ("wall", "1ms"), ("alloc", "512k"), ("lock", "1ms")];
const DEFAULTS: [Event; 2] = [("cpu", "10ms"), ("wall", "50ms")];

/// The mean over the next whole seconds.
fn throughput(jvm: &Jvm, seconds: usize) -> f64 {
    let marker = jvm.stdout().matches("THROUGHPUT").count() + 1;
    crate::harness::wait_until("the seconds have passed", || {
        jvm.stdout().matches("THROUGHPUT").count() >= marker + seconds
    });
    let output = jvm.stdout();
    let figures = output.lines().filter_map(|line| line.strip_prefix("THROUGHPUT ")?.parse::<f64>().ok());
    figures.skip(marker).take(seconds).sum::<f64>() / seconds as f64
}

/// Each window with a profiler is set against the windows without one before and after it.
pub fn lost(table: &Table) {
    let service = gradle::service(jdk(), "orders 7200").expect("the benchmark needs Gradle");
    for (name, java) in [("javac", javac(7200).flag("-Dcompile.throughput=true")), ("service", service)] {
        let jvm = java.start();
        throughput(&jvm, WARM_UP_SECONDS);
        let mut before = throughput(&jvm, MEASURED_SECONDS);
        for event in FAST.into_iter().chain(DEFAULTS) {
            let contenders: &[Contender] = if event.0 == "wall" { &AGENTS } else { &ALL };
            table.rows(
                [format!("Throughput lost by {name}, {} at {}, %", event.0, event.1)],
                contenders,
                |contender| {
                    complete(&mut contender.starter(&jvm, event));
                    let profiled = throughput(&jvm, MEASURED_SECONDS);
                    contender.stop(&jvm);
                    let after = throughput(&jvm, MEASURED_SECONDS);
                    [100.0 - 200.0 * profiled / (std::mem::replace(&mut before, after) + after)]
                },
            );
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
                    jvm.send_line("measure");
                    jvm.wait_for_line("RATE").parse::<f64>().unwrap()
                };
                let before = rate(&mut jvm);
                recompile(&jvm);
                [100.0 * rate(&mut jvm) / before]
            },
        );
    }
    let names =
        ["takes, s", "throughput in the 10 s from its start, %", "throughput in the 10 s after those, %"];
    table.rows(
        names.map(|name| format!("`--recompile` on the service: {name}")),
        &[Contender::Jprof],
        |_| {
            let jvm = gradle::service(jdk(), "orders 600").expect("the benchmark needs Gradle").start();
            throughput(&jvm, WARM_UP_SECONDS);
            let before = throughput(&jvm, 5);
            let (seconds, during) = std::thread::scope(|scope| {
                let recompiling = scope.spawn(|| recompile(&jvm));
                let during = throughput(&jvm, 10);
                (recompiling.join().unwrap(), during)
            });
            [seconds, 100.0 * during / before, 100.0 * throughput(&jvm, 10) / before]
        },
    );
}
