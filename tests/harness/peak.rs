//! The most memory that the agent takes while it records and writes a profile with very many stacks.

use std::fs;
use std::time::Duration;

use super::{Java, Jdk, Jvm, Run, jprof};

/// What docs/safety.md allows beyond `--memlimit`: the library, rings, symbol tables and buffers.
pub const FIXED_BYTES: u64 = 32 << 20;
/// A file of each format, with the agent's option for those that have no extension of their own.
pub const FORMATS: [&str; 10] = [
    "file=p.jfr",
    "file=p.html",
    "file=p.svg",
    "file=p.pb.gz",
    "file=p.otlp",
    "file=p.speedscope.json",
    "file=p.folded",
    "file=p.txt",
    "file=p.txt,flat",
    "file=p.txt,traces",
];

/// A JVM that has a new stack at each sample, and whose own memory does not change.
pub fn branches(jdk: &Jdk, trunk: u32) -> Java {
    let exact = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"];
    jdk.java("Branches").flags(exact).arg(trunk.to_string()).flags([
        "-XX:+UseSerialGC",
        "-Xmx16m",
        "-XX:TieredStopAtLevel=1",
    ])
}

fn peak_resident_bytes(jvm: &Jvm) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", jvm.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

/// Records at 10 kHz for this much processor time, and has the JVM write its files.
/// Gives the JVM, and how far its peak is above that of one without the agent.
pub fn of_recording(java: &Java, options: &str, cpu_time: Duration) -> (Jvm, u64) {
    let mut alone = java.start();
    alone.wait_for_cpu(Duration::from_millis(200));
    let without = peak_resident_bytes(&alone);
    drop(alone);
    let mut jvm = java.clone().agent(&format!("start,interval=100us,{options}")).start();
    jvm.wait_for_cpu(cpu_time);
    jprof("stop").arg(jvm.pid()).run().success();
    let above = peak_resident_bytes(&jvm).saturating_sub(without);
    (jvm, above)
}
