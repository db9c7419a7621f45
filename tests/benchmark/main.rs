//! Measures jprof, async-profiler and JFR in the same run, and prints a table. See `docs/performance.md`.

#[path = "../harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the harness serves the tests too")]
mod harness;

mod attaching;
mod bystander;
mod contender;
mod delivered;
mod diagnosing;
mod estimate;
mod files;
mod handoff;
mod labels;
mod malloc;
mod plan;
mod recording;
mod sampling;
mod scheduler;
mod service;
mod table;
mod tracing;
mod twins;
mod user;

use std::time::Instant;

use plan::Plan;
use table::Table;

type Measure = fn(&Table);

const MEASURES: [(&str, Measure); 18] = [
    ("handoff", handoff::added),
    ("service", service::lost),
    ("bystander", bystander::lost),
    ("parked", attaching::parked_threads),
    ("sample", sampling::cost_of_a_sample),
    ("trace", tracing::cost_of_a_call),
    ("label", labels::cost_of_a_label),
    ("malloc", malloc::cost_of_a_pair),
    ("attach", attaching::first_attach),
    ("footprint", attaching::footprint),
    ("growth", attaching::growth),
    ("start", sampling::start_and_exit),
    ("spawn", sampling::starting_a_thread),
    ("virtual", attaching::virtual_threads),
    ("size", files::jfr_size),
    ("launcher", files::launcher),
    ("convert", files::convert),
    ("recompile", service::recompiling),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let plan = Plan::parse(&arguments, &MEASURES.map(|(name, _)| name)).unwrap_or_else(|error| {
        eprintln!("{error}");
        std::process::exit(2);
    });
    let (table, _copies) = (Table::begin(plan), user::Copies::keep());
    for (name, measure) in MEASURES.iter().filter(|(name, _)| table.plan.has_measure(name)) {
        let began = Instant::now();
        measure(&table);
        eprintln!("{name} took {:.0?}", began.elapsed());
    }
}
