//! Measures jprof, async-profiler and JFR in the same run, and prints a table. See `docs/performance.md`.
//!
//! Arguments: the number of rounds, and the names of the measures to run; by default all of them. With `JPROF_BASELINE`,
//! it measures jprof and that earlier binary instead.

#[path = "../harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the harness serves the tests too")]
mod harness;

mod attaching;
mod contender;
mod files;
mod sampling;
mod table;
mod throughput;
mod twins;

use table::Table;

type Measure = fn(&Table);

const MEASURES: [(&str, Measure); 12] = [
    ("sample", sampling::cost_of_a_sample),
    ("start", sampling::start_and_exit),
    ("spawn", sampling::starting_a_thread),
    ("attach", attaching::first_attach),
    ("footprint", attaching::footprint),
    ("wall", attaching::parked_threads),
    ("virtual", attaching::virtual_threads),
    ("size", files::jfr_size),
    ("launcher", files::launcher),
    ("convert", files::convert),
    ("recompile", throughput::recompiling),
    ("throughput", throughput::lost),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let (rounds, names): (Vec<_>, Vec<_>) =
        arguments.iter().partition(|argument| argument.parse::<usize>().is_ok());
    if let Some(unknown) = names.iter().find(|name| MEASURES.iter().all(|(known, _)| known != *name)) {
        eprintln!("unknown measure '{unknown}'; choose from {}", MEASURES.map(|(name, _)| name).join(", "));
        std::process::exit(2);
    }
    let table = Table::begin(rounds.last().map_or(5, |rounds| rounds.parse::<usize>().unwrap().max(1)));
    for (name, measure) in MEASURES {
        if names.is_empty() || names.iter().any(|wanted| *wanted == name) {
            measure(&table);
        }
    }
}
