//! What attaching costs, and how that grows with the threads and classes of the target.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::contender::{AGENTS, ALL, complete, javac, jdk};
use crate::harness::{Jdk, Jvm};
use crate::table::Table;

fn milliseconds(mut command: Command) -> f64 {
    let began = Instant::now();
    complete(&mut command);
    began.elapsed().as_secs_f64() * 1e3
}

/// From the command to the start of sampling, in a JVM that nothing has attached to before.
pub fn first_attach(table: &Table) {
    table.rows(["First attach to a busy javac, ms".into()], &ALL, |contender| {
        let jvm = javac(60).start();
        sleep(Duration::from_secs(2));
        [milliseconds(contender.starter(&jvm, ("cpu", "10ms")))]
    });
}

fn longest_pause(jvm: &mut Jvm) -> f64 {
    jvm.send_line("");
    jvm.wait_for_line("LONGEST_PAUSE_NS").parse::<f64>().unwrap() / 1e6
}

/// The attach's time, its longest pause, and the memory added after two seconds at 1 ms.
pub fn footprint(table: &Table) {
    for (threads, classes) in [(100, 500), (1000, 500), (100, 5000)] {
        let names = ["Memory added, MB", "Attach, ms", "Longest pause, ms"];
        let names = names.map(|name| format!("{name}: {threads} threads, {classes} more classes"));
        table.rows(names, &ALL, |contender| {
            let mut jvm = jdk()
                .java(&format!("Costs steady {threads} {classes}"))
                .flags(["-Xmx256m", "-XX:TieredStopAtLevel=1"])
                .start();
            sleep(Duration::from_millis(500));
            longest_pause(&mut jvm);
            let (before, attach) =
                (jvm.resident_bytes(), milliseconds(contender.starter(&jvm, ("cpu", "1ms"))));
            let pause = longest_pause(&mut jvm);
            sleep(Duration::from_millis(2500));
            [(jvm.resident_bytes() as f64 - before as f64) / 1e6, attach, pause]
        });
    }
}

/// All the processor time of a JVM that does nothing, from before the attach until some seconds after.
pub fn parked_threads(table: &Table) {
    const SECONDS: [u64; 2] = [5, 30];
    for threads in [500, 5000] {
        let names = SECONDS
            .map(|seconds| format!("Wall profile of {threads} parked threads for {seconds} s, ms of CPU"));
        table.rows(names, &AGENTS, |contender| {
            let jvm = jdk().java(&format!("Costs parked {threads}")).start();
            sleep(Duration::from_millis(500));
            let before = jvm.cpu_time();
            complete(&mut contender.starter(&jvm, ("wall", "50ms")));
            let began = Instant::now();
            SECONDS.map(|seconds| {
                sleep(Duration::from_secs(seconds).saturating_sub(began.elapsed()));
                (jvm.cpu_time() - before).as_secs_f64() * 1e3
            })
        });
    }
}

/// What a switch between virtual threads gains during a recording, and what is left of that afterwards.
pub fn virtual_threads(table: &Table) {
    for jdk in [21, 25].into_iter().filter_map(Jdk::find) {
        let names = ["while recording", "afterwards"]
            .map(|when| format!("Added to a virtual thread's switch {when}, JDK {}, ns", jdk.version));
        table.rows(names, &ALL, |contender| {
            let mut jvm =
                jdk.java("Costs yielding").flag("-Djdk.virtualThreadScheduler.parallelism=1").start();
            let time = |jvm: &mut Jvm| {
                jvm.send_line("");
                jvm.wait_for_line("MEDIAN_NS").parse::<f64>().unwrap()
            };
            time(&mut jvm);
            let before = time(&mut jvm);
            complete(&mut contender.starter(&jvm, ("cpu", "10ms")));
            let during = time(&mut jvm);
            contender.stop(&jvm);
            [during, time(&mut jvm)].map(|time| time - before)
        });
    }
}
