//! Files: jprof's as other people's readers see them, and other people's as jprof does.

mod context;
mod convert;
mod files;
mod firefox;
mod foreign;
mod jfr;
mod other_recorders;
mod other_waits;
mod parts;
mod perf_script;
mod released;
mod story;
mod unfreed;
mod viewers;
mod windows;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{Collapsed, Jdk, Output, Run, jprof, maven, repository, tool};

/// A made-up recording with seven events at an interval of 10,000,000. Each has ten stacks, and on each
/// stack one regular sample and one of 0, 1/3, 2/3 and so on up to 3 intervals: 20 samples and 25 intervals.
fn varied() -> PathBuf {
    repository().join("tests/recordings/version-1.jfr")
}

/// Has today's writers write [`varied`] to this file.
fn write_varied(arguments: &str, file: &Path) {
    jprof("convert").arg(varied()).args(arguments.split_whitespace()).arg("-f").arg(file).run().success();
}

/// A file as `jprof convert ARGUMENTS -o collapsed` prints it.
pub fn collapse(file: &Path, arguments: &str) -> Collapsed {
    Collapsed::parse(
        &jprof("convert -o collapsed").args(arguments.split_whitespace()).arg(file).run().success().stdout,
    )
}

/// The count that a `jfr summary` gives for a type; 0 if it does not list the type.
fn count_in(summary: &Output, event_type: &str) -> u64 {
    let mut rows = summary.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.find(|row| row.first() == Some(&event_type)).map_or(0, |row| row[1].parse().unwrap())
}

fn jfr_summary(jdk: &Jdk, file: &Path) -> Output {
    jdk.tool("jfr").arg("summary").arg(file).run().success()
}

/// A recording as async-profiler's converter prints it.
pub fn collapse_with_converter(file: &Path, arguments: &str) -> Option<Collapsed> {
    let (jar, result) = (maven::jars(maven::JFR_CONVERTER)?.remove(0), file.with_extension("converted"));
    let mut java = Jdk::any().tool("java");
    java.args(["-Xshare:auto", "-XX:TieredStopAtLevel=1", "-jar"]).arg(jar).args(["-o", "collapsed"]);
    java.args(arguments.split_whitespace()).arg(file).arg(&result).run().success();
    Some(Collapsed::read(result))
}

/// `go tool pprof` with these arguments.
pub fn go_pprof(arguments: &str) -> Option<Command> {
    let mut go = Command::new(tool("go")?);
    go.args(["tool", "pprof"]).args(arguments.split_whitespace());
    Some(go)
}

/// The labels that `go tool pprof` finds on the samples under each method, but for the thread's, as `K=V K=V`.
pub fn labels_by_method(files: &[PathBuf]) -> Option<BTreeMap<String, BTreeSet<String>>> {
    let traces = go_pprof("-traces -sample_index=cpu")?.args(files).run().success().stdout;
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for trace in traces.split("-----------+").skip(1) {
        let (labels, frames): (Vec<_>, Vec<_>) = trace.lines().skip(1).partition(|line| line.contains(":  "));
        let labels = labels.iter().map(|line| line.trim_start().replacen(":  ", "=", 1));
        let labels = labels.filter(|label| !label.starts_with("thread=") && !label.starts_with("tid="));
        let labels = Vec::from_iter(BTreeSet::from_iter(labels)).join(" ");
        for method in frames.iter().filter_map(|line| line.trim_end_matches(" (inline)").rsplit(' ').next()) {
            found.entry(method.to_owned()).or_default().insert(labels.clone());
        }
    }
    Some(found)
}

/// OTLP requests as OpenTelemetry's own classes read them; see `ReadOtlp.java`.
pub fn read_otlp(files: &[PathBuf]) -> Option<Output> {
    let jars = maven::jars(maven::OPENTELEMETRY_PROTO)?;
    Some(Jdk::any().java("otlp/ReadOtlp").jars(jars).args(files).run().success())
}
