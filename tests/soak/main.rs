//! The soak: every stress scenario under every event, walker, JDK and collector, for a given time.
//!
//! Arguments: the seconds for the trials, and the parts to run of those in `PARTS`; by default all of them.
//! See `docs/safety.md`.

#[path = "../harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the harness serves the tests too")]
mod harness;

mod faults;
mod memory;
mod recompiling;
mod trials;

use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use harness::Jdk;

const PARTS: [&str; 8] =
    ["trials", "allocators", "recompile", "faults", "peak", "cycles", "memory", "windows"];
const DEFAULT_BUDGET: Duration = Duration::from_secs(3600);
/// The other parts shrink with a budget below this, so that a short soak is short throughout.
const FULL_FROM: Duration = Duration::from_secs(600);
const RECOMPILING: Duration = Duration::from_secs(900);
const MEMORY_TRIALS: Duration = Duration::from_secs(900);
const PEAK_RECORDING: Duration = Duration::from_secs(12);
const ATTACH_CYCLES: f64 = 500.0;
const WINDOWS: f64 = 500.0;
const MEMORY_WATCH: Duration = Duration::from_secs(600);

/// What went wrong so far. A failure is printed and the soak goes on.
#[derive(Default)]
struct Failures(Mutex<Vec<String>>);

impl Failures {
    fn attempt<T>(&self, name: &str, work: impl FnOnce() -> T) -> Option<T> {
        let outcome = catch_unwind(AssertUnwindSafe(work)).ok();
        if outcome.is_none() {
            println!("FAILED {name}");
            self.0.lock().unwrap().push(name.to_owned());
        }
        outcome
    }
}

fn main() -> ExitCode {
    let (mut budget, mut parts) = (DEFAULT_BUDGET, Vec::new());
    for argument in env::args().skip(1).filter(|argument| argument != "--bench") {
        match argument.parse() {
            Ok(seconds) => budget = Duration::from_secs(seconds),
            Err(_) if PARTS.contains(&argument.as_str()) => parts.push(argument),
            Err(_) => {
                eprintln!(
                    "bad argument '{argument}'; usage: scripts/soak [SECONDS] [{}]...",
                    PARTS.join("|")
                );
                return ExitCode::from(2);
            }
        }
    }
    let wanted = |name: &str| parts.is_empty() || parts.iter().any(|part| part == name);
    let scale = budget.div_duration_f64(FULL_FROM).min(1.0);
    let jdks = Jdk::all();
    let failures = Failures::default();

    if wanted("trials") {
        trials::of_all_events(&jdks, budget, &failures);
    }
    if wanted("allocators") {
        trials::of_memory_events(&jdks, budget.min(MEMORY_TRIALS), &failures);
    }
    if wanted("recompile") {
        recompiling::run(&jdks, budget.min(RECOMPILING), &failures);
    }
    if wanted("faults") {
        faults::run(&jdks, budget, &failures);
    }
    if wanted("peak") {
        for (limit, format) in [16 << 20, 128 << 20]
            .into_iter()
            .flat_map(|limit| harness::peak::FORMATS.map(|format| (limit, format)))
        {
            failures.attempt(format, || {
                memory::peaks_within_the_limit(Jdk::any(), format, limit, PEAK_RECORDING.mul_f64(scale))
            });
        }
    }
    if wanted("cycles") {
        let cycles = (ATTACH_CYCLES * scale / jdks.len() as f64).ceil() as usize;
        for jdk in &jdks {
            let name = format!("{cycles} attach/stop cycles on JDK {}", jdk.version);
            if failures.attempt(&name, || harness::trial::attach_cycles(jdk, cycles)).is_some() {
                println!("ok {name}");
            }
        }
    }
    if wanted("memory") {
        failures.attempt("memory", || memory::stays_flat(Jdk::any(), MEMORY_WATCH.mul_f64(scale)));
    }
    if wanted("windows") {
        failures.attempt("windows", || memory::stays_flat_over_windows(Jdk::any(), (WINDOWS * scale) as u32));
    }

    let failures = failures.0.into_inner().unwrap();
    println!("{} failures", failures.len());
    failures.iter().for_each(|name| println!("  {name}"));
    if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
