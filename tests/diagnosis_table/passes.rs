//! The passes over the rows: jprof on a running JVM, the JDK's recorder on another, and jprof on kept files.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::harness::{Java, Output, PATIENCE, Run, jprof};
use crate::manifest::Row;
use crate::program::{self, Program};
use crate::results::{self, DIAGNOSIS, JDK_DIAGNOSIS, JDK_RECORDING, JMC_RESULTS, Outcome, RECORDING};
use crate::schedule::{self, is_interrupted, wait};
use crate::{jmc, table};

/// As long as `jprof diagnose` records.
const JDK_RECORDING_TIME: Duration = Duration::from_secs(30);

/// The harness reports a failure by a panic, which must cost only its own row.
fn attempt<T>(work: impl FnOnce() -> T) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(work)).map_or_else(
        |panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
            Outcome::Failed { failure: text.unwrap_or_default().into() }
        },
        Outcome::Done,
    )
}

fn keep<T: Serialize>(row: &Row, extension: &str, outcome: &Outcome<T>) {
    if !is_interrupted() {
        results::keep(row, extension, outcome);
    }
}

fn forget(row: &Row, extensions: &[&str]) {
    for extension in extensions {
        let _ = fs::remove_file(results::path(row, extension));
    }
}

fn run(command: &mut Command) -> Output {
    let mut process = command.start();
    wait(PATIENCE, || !process.is_alive());
    process.finish_within(Duration::ZERO).success()
}

/// Each row with its program, or with why that cannot be built.
pub fn build<'a>(rows: &[&'a Row]) -> Vec<(&'a Row, Outcome<Java>)> {
    eprintln!("building the programs");
    let wanted = rows.iter().take_while(|_| !is_interrupted());
    wanted.map(|&row| (row, attempt(|| program::build(row)))).collect()
}

fn on_program<T>(row: &Row, java: &Outcome<Java>, work: impl FnOnce(&str) -> T) -> Outcome<T> {
    match java {
        Outcome::Failed { failure } => Outcome::Failed { failure: failure.clone() },
        Outcome::Done(java) => attempt(|| {
            let mut program = Program::start(row, java);
            eprintln!("{}: recording", row.name);
            let result = work(&program.jvm.pid());
            assert!(program.jvm.is_alive(), "the program ended while it was recorded: {}", *program.jvm);
            result
        }),
    }
}

fn diagnosis(command: &mut Command) -> Value {
    let output = run(command);
    serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output}"))
}

fn diagnose_file(row: &Row, recording: &str, verdict: &str) {
    let file = results::path(row, recording);
    if file.exists() {
        keep(row, verdict, &attempt(|| diagnosis(jprof("diagnose --json").arg(file))));
    }
}

/// Has jprof diagnose each running program, with no hint.
pub fn with_jprof(programs: &[(&Row, Outcome<Java>)]) {
    schedule::run(programs, |row, java| {
        forget(row, &[RECORDING, DIAGNOSIS]);
        let file = results::path(row, RECORDING);
        let outcome = on_program(row, java, |pid| diagnosis(jprof("diagnose --json -f").arg(&file).arg(pid)));
        if matches!(outcome, Outcome::Failed { .. }) {
            forget(row, &[RECORDING]);
        }
        keep(row, DIAGNOSIS, &outcome);
        eprintln!("{}: jprof: {}", row.name, table::of_jprof(row, DIAGNOSIS).text);
    });
}

fn record_with_jdk(row: &Row, pid: &str) {
    let jcmd = |arguments: &[&str]| {
        run(program::jdk(row).tool("jcmd").args(["-J-XX:TieredStopAtLevel=1", pid]).args(arguments))
    };
    // jcmd exits with 0 whatever the JVM answers.
    if !jcmd(&["help"]).stdout.contains("JFR.start") {
        std::panic::panic_any(jmc::NO_RECORDER);
    }
    let started = jcmd(&["JFR.start", "name=table", "settings=profile"]);
    assert!(started.stdout.contains("Started recording"), "{started}");
    wait(JDK_RECORDING_TIME, || false);
    let file = results::path(row, JDK_RECORDING);
    let stopped = jcmd(&["JFR.stop", "name=table", &format!("filename=\"{}\"", file.display())]);
    assert!(file.exists(), "{stopped}");
}

/// Has the JDK record each program, and gives that recording to JMC's rules and to jprof.
pub fn with_jmc(programs: &[(&Row, Outcome<Java>)], rules: &Java) {
    schedule::run(programs, |row, java| {
        forget(row, &[JDK_RECORDING, JDK_DIAGNOSIS, JMC_RESULTS]);
        let outcome = match on_program(row, java, |pid| record_with_jdk(row, pid)) {
            Outcome::Done(()) => attempt(|| jmc::apply(rules, &results::path(row, JDK_RECORDING))),
            Outcome::Failed { failure } => {
                forget(row, &[JDK_RECORDING]);
                Outcome::Failed { failure }
            }
        };
        keep(row, JMC_RESULTS, &outcome);
        diagnose_file(row, JDK_RECORDING, JDK_DIAGNOSIS);
        eprintln!("{}: JMC: {}", row.name, table::of_jmc(row).text);
    });
}

/// Has jprof diagnose the kept recordings, as after a change to its rules.
pub fn again(rows: &[&Row]) {
    for row in rows.iter().take_while(|_| !is_interrupted()) {
        diagnose_file(row, RECORDING, DIAGNOSIS);
        diagnose_file(row, JDK_RECORDING, JDK_DIAGNOSIS);
        let [own, foreign] = [DIAGNOSIS, JDK_DIAGNOSIS].map(|verdict| table::of_jprof(row, verdict).text);
        eprintln!("{}: jprof: {own}; of the JDK's recording: {foreign}", row.name);
    }
}
