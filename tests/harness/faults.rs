//! Fault injection: a short recording in which one call of the agent's fails. See `inject_faults.c`.

use std::collections::BTreeSet;
use std::fs;

use super::{Jdk, Run, agent_library, jni_library, jprof};

/// Stands for the options of a recording that the launcher makes in the foreground.
pub const FOREGROUND: &str = "foreground";

/// The agent's options for each event, and for each way to write, with the oldest JDK that has it.
pub const RECORDINGS: [(&str, u32); 13] = [
    (FOREGROUND, 8),
    ("event=lock,interval=10us", 8),
    ("event=alloc,interval=64k", 8),
    ("event=alloc,interval=64k,live", 11),
    ("event=alloc,interval=64k,live,roots", 11),
    ("event=nativemem,nativelock=10us", 8),
    ("event=wall,interval=2ms", 8),
    ("event=cpu,interval=1ms,walker=agct", 8),
    ("event=ctimer,interval=1ms,loop=100ms", 8),
    ("event=itimer,interval=1ms", 8),
    ("event=safepoint,interval=5ms", 8),
    ("event=page-faults,interval=10", 8),
    (
        "event=cpu,interval=1ms,file=a.html,file=a.svg,file=a.pb.gz,file=a.otlp,file=a.speedscope.json,file=a.folded,file=a.txt",
        8,
    ),
];

/// Which call fails.
#[derive(Clone, Copy, Debug)]
pub struct Fault<'a> {
    /// As [`sites`] gives it: `KIND:HASH`. A kind alone is its first call.
    pub site: &'a str,
    /// Whether every later call of that kind fails too.
    pub lasts: bool,
}

/// The kind of a site: `allocation`, `thread`, `mmap`, `open`, `write`, or `clock`, whose failure is a panic.
pub fn kind(site: &str) -> &str {
    site.split(':').next().unwrap()
}

/// The sites that a recording meets when nothing fails.
pub fn sites(jdk: &Jdk, options: &str) -> BTreeSet<String> {
    record(jdk, options, None).0
}

/// Fails the test unless the application finishes rightly, and the profile is written or its loss is told.
/// Gives what jprof said, unless this run did not come to the site.
pub fn inject(jdk: &Jdk, options: &str, fault: Fault) -> Option<String> {
    let (met, said) = record(jdk, options, Some(fault));
    met.iter().any(|site| site.starts_with(fault.site)).then_some(said)
}

fn record(jdk: &Jdk, options: &str, fault: Option<Fault>) -> (BTreeSet<String>, String) {
    let shim = jni_library("inject_faults", &[]);
    let mut java =
        jdk.java("Ledger 150").env("LD_PRELOAD", &shim).env("FAULT_LOG", "sites").env("TMPDIR", ".");
    java = java.flags(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx64m"]);
    java = java.flag(format!("-agentpath:{}={}", shim.display(), agent_library().display()));
    if let Some(Fault { site, lasts }) = fault {
        java = java.env("FAULT_SITE", site);
        java = if lasts { java.env("FAULT_LASTS", "1") } else { java };
    }
    let mut said = String::new();
    let mut jvm = match options {
        FOREGROUND => java.start(),
        options => java.agent(&format!("start,{options},file=out.jfr")).spawn(),
    };
    if options == FOREGROUND {
        let launcher = jprof("-d 150ms -i 1ms -f").arg(jvm.path("out.jfr")).arg(jvm.pid()).run();
        assert!(matches!(launcher.status.code(), Some(0 | 1)), "{fault:?}: {launcher}");
        said += if launcher.status.success() { "" } else { &launcher.stderr };
    }
    let output = jvm.finish();
    assert!(output.status.success() && output.stdout == "READY\nOK\n", "{fault:?}: {output}");
    said.extend(output.stderr.lines().filter(|line| line.starts_with("jprof: ")));

    let mut files = ["out.jfr", "out-0.jfr"].into_iter().map(|name| jvm.path(name));
    match files.find(|file| file.exists()) {
        Some(file) => _ = jprof("report").arg(file).run().success(),
        None => assert!(fault.is_some() && !said.is_empty(), "{fault:?}: no profile, and no word: {output}"),
    }
    let log = fs::read_to_string(jvm.path("sites")).unwrap_or_default();
    (log.lines().map(String::from).collect(), said)
}
