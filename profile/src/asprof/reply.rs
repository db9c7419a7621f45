//! What async-profiler answers, word for word: its clients look for these texts.

use std::io;
use std::time::Duration;

use super::Refusal;
use crate::output::OutputError;
use crate::wire::Status;

/// The release whose commands are followed. JMH takes a version that begins with `1.` for an old protocol.
pub const VERSION: &str = "4.6";
/// The answer to `start` and `resume`.
pub const STARTED: &str = "Profiling started\n";
/// The answer to a command whose result has gone to a file.
pub const WRITTEN: &str = "OK";
/// The refusal of a second `start`.
pub const ALREADY_STARTED: &str = "Profiler already started";
/// The refusal of a `stop` with nothing to stop.
pub const NOT_ACTIVE: &str = "Profiler is not active";
/// The refusal of a `dump` with nothing to write.
pub const NOT_STARTED: &str = "Profiler has not started";
/// The refusal of a `dump` with no format.
pub const NO_FORMAT: &str = "No output format selected";
/// The refusal of a file, where the answer is to be bytes.
pub const FILE_FOR_BYTES: &str = "execute1 calls should not specify an output file argument";
/// What `asprof collect` says when its time is up.
pub const DONE: &str = "Done";
/// What it says after Ctrl-C.
pub const INTERRUPTED: &str = "Interrupted";
/// What it says if the JVM ends first.
pub const EXITED: &str = "Process exited";

/// What it says once sampling has begun.
pub fn collecting(seconds: u64) -> String {
    format!("Profiling for {seconds} seconds")
}

/// The answer to `asprof --version`, given jprof's own.
pub fn banner(own_version: &str) -> String {
    format!("Async-profiler {VERSION} (jprof {own_version})\n")
}

/// What `asprof` prints before the JVM's answer to `jcmd` or `load`.
pub fn attached(status: i32) -> String {
    format!("Connected to remote JVM\nJVM response code = {status}\n")
}

/// async-profiler's refusal of a recording that jprof cannot start for this cause, if it has one of its own.
pub fn start_refusal(cause: &str) -> Option<Refusal> {
    const BY_CAUSE: [(&str, &str); 6] = [
        ("unknown event '", "Unsupported event type"),
        ("this machine lacks that counter", "Perf events unavailable"),
        ("the function of --begin, '", "Begin address not found"),
        ("the function of --end, '", "End address not found"),
        ("--begin and --end are the same", "begin and end symbols should not resolve to the same address"),
        ("--begin and --end need hardware", "Cannot install begin breakpoint"),
    ];
    BY_CAUSE.iter().find(|(words, _)| cause.contains(words)).map(|(_, text)| Refusal::state(*text))
}

/// Its refusal of a JFR file that cannot be written, if that is the cause.
pub fn jfr_refusal(cause: &str) -> Option<Refusal> {
    cause.starts_with("cannot write ").then(|| Refusal::state("Could not open Flight Recorder output file"))
}

/// Its refusal of any other file: the system's words alone.
pub fn file_refusal(error: &OutputError) -> Refusal {
    let text =
        error.os_error.map_or(error.to_string(), |code| io::Error::from_raw_os_error(code).to_string());
    Refusal::Io(text.split(" (os error ").next().unwrap_or_default().into())
}

/// The answer to `getSamples`, which is the total of collapsed text.
pub fn samples(status: &Status) -> u64 {
    status.samples + status.surplus
}

/// The answer to `metrics`. jprof's tables hold all that async-profiler keeps in the six stores that it names.
pub fn metrics(status: &Status) -> String {
    let coverages = || status.header.events.iter().map(|event| &event.coverage);
    let others = ["flightrecorder", "classmap", "threadfilter", "runtimestubs", "nativelibs"];
    let mut lines = vec![format!("mem_calltracestorage_kb {}", status.table_bytes >> 10)];
    lines.extend(others.map(|store| format!("mem_{store}_kb 0")));
    lines.push(format!("samples_total {}", samples(status)));
    lines.push(format!("samples_skipped_total {}", coverages().map(|it| it.dropped).sum::<u64>()));
    lines.push(format!("calltracestorage_overflows_total {}", status.overflowed));
    // Every event has the same figure.
    let agent_cpu = coverages().find_map(|it| it.agent_cpu).unwrap_or_default();
    lines.push(format!("agent_cpu_ns_total {}", agent_cpu.0));
    lines.join("\n") + "\n"
}

/// The answer to a `stop` with no format.
pub fn stopped(after: Duration) -> String {
    format!("Profiling stopped after {} seconds. No dump options specified\n", after.as_secs())
}

/// The answer to `status`.
pub fn status(running_for: Option<Duration>) -> String {
    match running_for {
        Some(time) => format!("Profiling is running for {} seconds\n", time.as_secs()),
        None => format!("{NOT_ACTIVE}\n"),
    }
}

/// The answer to `list`. Arthas completes the names that are indented.
pub fn events(has_perf_events: bool) -> String {
    let basic = ["cpu", "alloc", "nativemem", "lock", "nativelock", "wall", "itimer", "ctimer"];
    let forms =
        ["rNNN", "pmu/event-descriptor/", "mem:breakpoint", "trace:tracepoint", "kprobe:func", "uprobe:path"];
    let counters = crate::options::PERF_COUNTERS.iter().map(|counter| counter.name);
    let perf: Vec<&str> = ["cpu-clock"].into_iter().chain(counters).chain(forms).collect();
    let group = |title: &str, names: &[&str]| format!("{title}:\n  {}\n", names.join("\n  "));
    let perf = if has_perf_events { group("Perf events", &perf) } else { String::new() };
    group("Basic events", &basic) + &group("Java method calls", &["ClassName.methodName"]) + &perf
}
