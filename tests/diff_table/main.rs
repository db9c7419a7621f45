//! Prints the table of `docs/reading.md`: how often `jprof diff` flags a steady JVM, and catches a regression.
//!
//! Argument: the seconds in a window.

#[path = "../harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the harness serves the tests too")]
mod harness;

use std::path::Path;
use std::time::Duration;

use harness::{Jdk, Jvm, PATIENCE, Run, gradle, jprof, scratch};
use serde_json::Value;

const STEADY_PAIRS: u64 = 20;
const PLANTED_PAIRS: u64 = 10;
const SERVICE_WARM_UP: Duration = Duration::from_secs(60);

fn record(jvm: &Jvm, directory: &Path, seconds: u64, arguments: &str) {
    let mut command = jprof(&format!("-i 500us -d {seconds} {arguments} {}", jvm.pid()));
    command.current_dir(directory).start().finish_within(Duration::from_secs(seconds) + PATIENCE).success();
}

fn diff(directory: &Path, files: &str) -> Value {
    let output = jprof(&format!("diff --json {files}")).current_dir(directory).run().success();
    serde_json::from_str(&output.stdout).unwrap()
}

/// The methods whose self or total share is marked as changed.
fn marked(difference: &Value) -> Vec<&str> {
    let methods = difference["methods"].as_array().unwrap().iter();
    let is_marked =
        |method: &&Value| ["self", "total"].iter().any(|share| method[share]["significant"] == true);
    methods.filter(is_marked).map(|method| method["name"].as_str().unwrap()).collect()
}

fn print_row(name: &str, differences: &[Value], is_counted: impl Fn(&Value) -> bool) {
    let samples: u64 =
        differences.iter().map(|difference| difference["base"]["samples"].as_u64().unwrap()).sum();
    let (pairs, counted) =
        (differences.len() as u64, differences.iter().filter(|pair| is_counted(pair)).count());
    println!("| {name} | {} | {counted} of {pairs} |", samples / pairs);
}

fn steady(name: &str, jvm: &Jvm, seconds: u64) {
    let directory = scratch();
    record(jvm, directory.path(), 2 * STEADY_PAIRS * seconds, &format!("--loop {seconds}s -f %n.jfr"));
    let pair = |number| diff(directory.path(), &format!("{}.jfr {}.jfr", 2 * number, 2 * number + 1));
    let differences: Vec<Value> = (0..STEADY_PAIRS).map(pair).collect();
    differences.iter().flat_map(marked).for_each(|method| eprintln!("{name}: {method} is marked"));
    print_row(name, &differences, |difference| !marked(difference).is_empty());
}

fn planted(jvm: &mut Jvm, seconds: u64) {
    let directory = scratch();
    let pair = |_| {
        for points in ["0", "5"] {
            jvm.send_line(points);
            jvm.wait_for_line("PLANTED");
            record(jvm, directory.path(), seconds, &format!("-f {points}.jfr"));
        }
        diff(directory.path(), "0.jfr 5.jfr")
    };
    let differences: Vec<Value> = (0..PLANTED_PAIRS).map(pair).collect();
    print_row("`Regression`, with 5 points added to one method", &differences, |difference| {
        difference["regressions"].as_array().unwrap().contains(&"Regression.validate".into())
    });
}

fn main() {
    let seconds = std::env::args().skip(1).find_map(|argument| argument.parse().ok()).unwrap_or(3);
    println!("| Program | Samples in a window | Pairs flagged |\n| --- | --: | --: |");
    let mut jvm = Jdk::any().java("Regression").start();
    steady("`Regression`, steady", &jvm, seconds);
    planted(&mut jvm, seconds);
    drop(jvm);
    let service = gradle::service(Jdk::any(), "orders 7200").expect("the table needs Gradle").start();
    std::thread::sleep(SERVICE_WARM_UP);
    steady("The Gradle service, steady", &service, seconds);
}
