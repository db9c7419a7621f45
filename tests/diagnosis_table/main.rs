//! Prints the table of `docs/diagnose.md`: what `jprof diagnose` and JMC's rules say of planted incidents.
//!
//! Arguments: the words that `scripts/diagnosis` describes. It exits with 1 if jprof misses a target.

#[path = "../harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the harness serves the tests too")]
mod harness;

mod jmc;
mod manifest;
mod passes;
mod program;
mod results;
mod schedule;
mod table;

use std::process::ExitCode;
use std::{env, fs};

use manifest::Row;

const PASSES: [&str; 4] = ["jprof", "jmc", "again", "table"];
const SETS: [&str; 3] = ["open", "held-out", "healthy"];

fn run_passes(rows: &[&Row], named: &[String]) -> Result<(), String> {
    let is_named = |pass: &str| named.iter().any(|word| word == pass);
    let [with_jprof, with_jmc] = ["jprof", "jmc"].map(|pass| named.is_empty() || is_named(pass));
    if with_jprof || with_jmc {
        let directory = results::directory();
        fs::create_dir_all(&directory).map_err(|error| format!("{}: {error}", directory.display()))?;
        let rules = with_jmc.then(|| jmc::rules().ok_or("JMC's rules need Maven")).transpose()?;
        let programs = passes::build(rows);
        program::raise_priority();
        if with_jprof {
            passes::with_jprof(&programs);
        }
        if let Some(rules) = rules {
            passes::with_jmc(&programs, &rules);
        }
    }
    if is_named("again") {
        passes::again(rows);
    }
    if schedule::is_interrupted() { Err("interrupted; the finished rows are kept".into()) } else { Ok(()) }
}

/// The targets that were missed.
fn run() -> Result<Vec<String>, String> {
    // Cargo adds `--bench`.
    let words = env::args().skip(1).filter(|word| word != "--bench");
    let (passes, choices): (Vec<String>, Vec<String>) = words.partition(|word| PASSES.contains(&&**word));
    let all = manifest::read()?;
    let is_known = |word: &str| SETS.contains(&word) || all.iter().any(|row| row.name == word);
    if let Some(word) = choices.iter().find(|word| !is_known(word)) {
        let (sets, passes) = (SETS.join(", "), PASSES.join(", "));
        return Err(format!("'{word}' is not a row's name, a set ({sets}) or a pass ({passes})"));
    }
    let is_chosen = |row: &&Row| choices.is_empty() || choices.iter().any(|word| row.answers_to(word));
    let rows: Vec<&Row> = all.iter().filter(is_chosen).collect();
    if rows.is_empty() {
        return Err("the manifests have no such rows".into());
    }
    run_passes(&rows, &passes)?;
    table::print(&rows);
    let mut missed = table::missed_targets(&rows);
    if choices.is_empty() {
        missed.extend(table::missing_rows(&all));
    }
    Ok(missed)
}

fn main() -> ExitCode {
    schedule::catch_signals();
    match run() {
        Ok(missed) => {
            missed.iter().for_each(|target| eprintln!("MISSED: {target}"));
            ExitCode::from(u8::from(!missed.is_empty()))
        }
        Err(reason) => {
            eprintln!("error: {reason}");
            ExitCode::from(2)
        }
    }
}
