//! Reads the pauses, safepoints and allocation stalls in a JVM's own log.

use std::fs;

use jprof_profile::model::Origin;

use crate::harness::{Jdk, Jvm};

pub const FILE: &str = "jvm.log";

/// The options with which a JVM writes the log. ZGC has its pauses among its phases.
pub fn options(jdk: &Jdk, collector: &str) -> Vec<String> {
    let phases = if collector.contains("ZGC") { ",gc+phases" } else { "" };
    match jdk.version {
        8 => vec![format!("-Xloggc:{FILE}"), "-XX:+PrintGCApplicationStoppedTime".into()],
        _ => vec![format!("-Xlog:gc,safepoint{phases}:file={FILE}:timemillis")],
    }
}

/// The nanoseconds of each entry.
#[derive(Default)]
pub struct Log {
    pub pauses: Vec<u64>,
    pub safepoints: Vec<u64>,
    pub times_to_safepoint: Vec<u64>,
    pub allocation_stalls: Vec<u64>,
}

/// A place in the log.
pub struct Position(usize);

impl Position {
    pub const START: Position = Position(0);

    pub fn now(jvm: &Jvm) -> Position {
        Position(fs::read(jvm.path(FILE)).unwrap().len())
    }

    /// What has been logged since, up to the end of a recording. JDK 8's log has no times of day, and is read to its end.
    pub fn read_on(&self, jvm: &Jvm, recorded: &Origin) -> Log {
        let mut earlier = fs::read_to_string(jvm.path(FILE)).unwrap();
        let text = earlier.split_off(self.0);
        let mut log = Log::default();
        let time_of = |line: &str| line.strip_prefix('[')?.split_once("ms]")?.0.parse::<u64>().ok();
        let end = (recorded.start.0 + recorded.duration.0) / 1_000_000;
        // A collector may pause between the recording's start and the taking of the position.
        let missed = earlier.lines().filter(|line| time_of(line) > Some(recorded.start.0 / 1_000_000));
        for line in missed.chain(text.lines()).filter(|line| time_of(line).is_none_or(|time| time <= end)) {
            let after = |label: &str, unit: f64| {
                line.split_once(label).map(|(_, rest)| nanos(rest.split(' ').next().unwrap(), unit))
            };
            log.safepoints.extend(after("were stopped: ", 1e9).or(after("Total: ", 1.0)));
            log.times_to_safepoint
                .extend(after("threads took: ", 1e9).or(after("Reaching safepoint: ", 1.0)));
            if let Some(rest) = line.strip_suffix("ms") {
                let duration = || nanos(rest.rsplit(' ').next().unwrap(), 1e6);
                log.pauses.extend(line.contains(" Pause ").then(duration));
                log.allocation_stalls.extend(line.contains("] Allocation Stall (").then(duration));
            }
        }
        // In JDK 8's log, a concurrent phase's entry may come in the middle of a pause's.
        for (at, _) in text.match_indices(" secs]") {
            let (entry, seconds) = text[..at].rsplit_once(' ').unwrap();
            log.pauses.extend((!entry.ends_with("-end,")).then(|| nanos(seconds, 1e9)));
        }
        log
    }
}

fn nanos(number: &str, unit: f64) -> u64 {
    (number.parse::<f64>().unwrap() * unit).round() as u64
}
