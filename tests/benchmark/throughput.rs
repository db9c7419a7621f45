//! The throughput that real programs lose, in one warm JVM in which each profiler is turned on and off.

use crate::contender::{AGENTS, ALL, Contender, Event, complete, javac, jdk};
use crate::harness::{Jvm, gradle};
use crate::table::Table;

const WARM_UP_SECONDS: usize = 40;
const MEASURED_SECONDS: usize = 2;
const FAST: [Event; 4] = [("cpu", "1ms"), ("wall", "1ms"), ("alloc", "512k"), ("lock", "1ms")];
const DEFAULTS: [Event; 2] = [("cpu", "10ms"), ("wall", "50ms")];

/// The mean over the next whole seconds.
fn throughput(jvm: &mut Jvm, seconds: usize) -> f64 {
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
        let mut jvm = java.start();
        throughput(&mut jvm, WARM_UP_SECONDS);
        let mut before = throughput(&mut jvm, MEASURED_SECONDS);
        for event in FAST.into_iter().chain(DEFAULTS) {
            let contenders: &[Contender] = if event.0 == "wall" { &AGENTS } else { &ALL };
            table.rows(
                [format!("Throughput lost by {name}, {} at {}, %", event.0, event.1)],
                contenders,
                |contender| {
                    complete(&mut contender.starter(&jvm, event));
                    let profiled = throughput(&mut jvm, MEASURED_SECONDS);
                    contender.stop(&jvm);
                    let after = throughput(&mut jvm, MEASURED_SECONDS);
                    [100.0 - 200.0 * profiled / (std::mem::replace(&mut before, after) + after)]
                },
            );
        }
    }
}
