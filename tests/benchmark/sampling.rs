//! What a profiler that runs from the start adds to a sample, to the JVM's life and to a thread's.

use std::process::Command;
use std::time::Instant;

use crate::contender::{AGENTS, ALL, complete, jdk};
use crate::harness::{Java, scratch};
use crate::table::{Table, median};

/// The median pause of a thread that is sampled every 250 µs, plus the other threads' work per pause.
pub fn cost_of_a_sample(table: &Table) {
    for depth in [10, 100, 500, 1000] {
        table.rows([format!("One sample at depth {depth}, µs")], &AGENTS, |contender| {
            let output = contender
                .at_start(jdk().java(&format!("SampleCost {depth} 2")), ("cpu", "250us"))
                .run()
                .success();
            [(output.figure("MEDIAN_PAUSE_NS") + output.figure("BACKGROUND_NS_PER_PAUSE")) / 1e3]
        });
    }
}

fn lifetime(java: &Java) -> f64 {
    let (argv, directory) = (java.argv(), scratch());
    let once = |_| {
        let began = Instant::now();
        complete(Command::new(&argv[0]).args(&argv[1..]).current_dir(&directory));
        began.elapsed().as_secs_f64() * 1e3
    };
    median(&[0, 1, 2].map(once))
}

/// The time added to a program that does nothing.
pub fn start_and_exit(table: &Table) {
    let plain = jdk().java("Costs nothing");
    table.rows(["Added to a JVM's start and exit, ms".into()], &ALL, |contender| {
        [lifetime(&contender.at_start(plain.clone(), ("cpu", "10ms"))) - lifetime(&plain)]
    });
}

/// The time added to starting and joining an empty thread.
pub fn starting_a_thread(table: &Table) {
    let plain = jdk().java("Costs spawn");
    let time = |java: &Java| java.run().success().figure("MEDIAN_NS") / 1e3;
    table.rows(["Added to a thread's life, µs".into()], &ALL, |contender| {
        [time(&contender.at_start(plain.clone(), ("cpu", "10ms"))) - time(&plain)]
    });
}
