//! One round of the soak: a self-checking workload, sampled hard, beside software that competes with jprof.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::thread;
use std::time::Duration;

use super::cache::cached;
use super::{
    Footprint, Java, Jdk, Jvm, Output, PATIENCE, Recorded, Run, agent_library, jni_library, jprof, wait_until,
};

/// The scenarios of `Stress.java`.
pub const SCENARIOS: [&str; 10] =
    ["unload", "threads", "idle", "deep", "deopt", "gc", "io", "virtual", "exit", "locks"];

/// Software in the same JVM that has broken other profilers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Neighbour {
    /// `-Xcheck:jni`, which must find no misuse of JNI.
    CheckJni,
    /// The JDK's signal-chaining library, preloaded.
    Libjsig,
    /// A Java agent that keeps retransforming the workload.
    Retransformer,
    /// The JDK's flight recorder, sampling too.
    FlightRecorder,
    /// A library that owns SIGPROF and the profiling timer.
    ForeignSigprof,
    /// Another copy of jprof's agent, which has recorded before.
    OtherAgent,
}

impl Neighbour {
    /// Every one.
    pub const ALL: [Neighbour; 6] = {
        use Neighbour::*;
        [CheckJni, Libjsig, Retransformer, FlightRecorder, ForeignSigprof, OtherAgent]
    };

    fn add_to(self, java: Java, jdk: &Jdk) -> Java {
        match self {
            // Without the second flag, the JVM also warns of the attach itself.
            Neighbour::CheckJni => java
                .flag("-Xcheck:jni")
                .flags((jdk.version >= 21).then_some("-XX:+EnableDynamicAgentLoading")),
            Neighbour::Libjsig => {
                let places = ["lib/libjsig.so", "jre/lib/amd64/libjsig.so"].map(|place| jdk.home.join(place));
                java.env("LD_PRELOAD", places.iter().find(|place| place.exists()).unwrap())
            }
            Neighbour::Retransformer => java.flag(java_agent(jdk, "Retransformer") + "=Stress"),
            Neighbour::FlightRecorder => java.flag("-XX:StartFlightRecording=settings=profile"),
            Neighbour::ForeignSigprof => {
                java.flag(format!("-agentpath:{}", jni_library("foreign_sigprof", &[]).display()))
            }
            Neighbour::OtherAgent => java.flag(other_agent("start,timeout=1,file=other.collapsed")),
        }
    }

    fn await_start(self, jvm: &Jvm) {
        if self == Neighbour::OtherAgent {
            let written = || fs::metadata(jvm.path("other.collapsed")).is_ok_and(|file| file.len() > 0);
            wait_until("the other agent has written its profile", written);
        }
    }

    fn check(self, output: &Output) {
        match self {
            Neighbour::CheckJni => {
                // The JVM remarks on any fault handler but its own, even one that forwards to it.
                let expected =
                    |line: &str| line.contains("SIGSEGV handler") || line.contains("SIGBUS handler");
                // JDK 8 warns of its own launcher's JNI calls at start-up.
                let mut lines =
                    output.stdout.lines().skip_while(|&line| line != "READY").chain(output.stderr.lines());
                assert!(
                    lines.all(|line| expected(line) || !line.to_lowercase().contains("warning")),
                    "{output}"
                );
            }
            Neighbour::Retransformer => assert!(output.figure("RETRANSFORMED") > 0.0, "{output}"),
            Neighbour::ForeignSigprof => {
                assert!(output.figure("SIGPROF_TICKS") > 0.0, "{output}");
                assert_eq!(output.figure("SIGPROF_STRAYS"), 0.0, "{output}");
                assert_eq!(output.figure("SIGPROF_INTACT"), 1.0, "{output}");
            }
            Neighbour::Libjsig | Neighbour::FlightRecorder | Neighbour::OtherAgent => {}
        }
    }
}

/// The flag that loads a program of `jvm-tests/` as a Java agent that may retransform classes.
pub fn java_agent(jdk: &Jdk, program: &str) -> String {
    let classes = jdk.java(program).classes();
    let directory = cached("agent-jar", &classes, |directory| {
        let manifest = format!("Premain-Class: {program}\nCan-Retransform-Classes: true\n");
        fs::write(directory.join("manifest"), manifest).unwrap();
        let mut jar = jdk.tool("jar");
        jar.current_dir(directory).args(["cfm", "agent.jar", "manifest", "-C"]).arg(&classes).arg(".");
        jar.run().success();
    });
    format!("-javaagent:{}/agent.jar", directory.display())
}

/// The flag that loads a second copy of the agent. Like another version, it shares no state with the first.
pub fn other_agent(options: &str) -> String {
    let directory = cached("other-agent", agent_library(), |directory| {
        fs::copy(agent_library(), directory.join("libjprof-other.so")).unwrap();
    });
    format!("-agentpath:{}/libjprof-other.so={options}", directory.display())
}

/// Prepares to run a scenario of `Stress.java` until its stdin is closed.
pub fn stress(jdk: &Jdk, scenario: &str) -> Java {
    jdk.java("Stress").args([scenario, "0"]).flags(["-Dstress.untilEof=true", "-Xmx512m"])
}

/// Ends a JVM from [`stress`], and fails the test unless all its results were right.
#[track_caller]
pub fn assert_verdict(jvm: &mut Jvm) -> Output {
    let output = jvm.finish().success();
    assert!(output.stdout.lines().any(|line| line.starts_with("OK ")), "{output}");
    output
}

/// What to run, and how to sample it.
#[derive(Clone, Debug)]
pub struct Trial<'a> {
    /// The JDK.
    pub jdk: &'a Jdk,
    /// One of [`SCENARIOS`].
    pub scenario: &'a str,
    /// One of [`Jdk::collectors`], or the JVM's own choice.
    pub collector: Option<&'a str>,
    /// The agent's options, such as `event=cpu,interval=100us,walker=vm`.
    pub options: String,
    /// What else is in the JVM.
    pub neighbour: Option<Neighbour>,
    /// Whether the JVM may not open perf events, so that a root launcher opens one on each processor at any interval.
    pub is_unprivileged: bool,
    /// How long to record.
    pub duration: Duration,
}

impl Trial<'_> {
    /// Fails on a crash, a hang or a wrong result. Returns how many samples each event took.
    pub fn run(&self) -> BTreeMap<String, u64> {
        let recorded = Recorded::empty();
        let mut java = stress(self.jdk, self.scenario);
        if let Some(collector) = self.collector {
            java = java.collector(collector);
        }
        if let Some(neighbour) = self.neighbour {
            java = neighbour.add_to(java, self.jdk);
        }
        if self.is_unprivileged {
            java = java.unprivileged();
        }
        // The point of `exit` is a JVM that ends while it is being sampled.
        let until_exit = self.scenario == "exit";
        if until_exit {
            java = java.agent(&format!("start,{},file={}", self.options, recorded.path().display()));
        }

        let mut jvm = java.start();
        if until_exit {
            thread::sleep(self.duration);
        } else {
            self.neighbour.inspect(|neighbour| neighbour.await_start(&jvm));
            let mut command = jprof(&format!("-d {}ms", self.duration.as_millis()));
            command.args(self.flags()).arg("-f").arg(recorded.path()).arg(jvm.pid());
            command.start().finish_within(self.duration + PATIENCE).success();
        }
        let output = assert_verdict(&mut jvm);
        self.neighbour.inspect(|neighbour| neighbour.check(&output));

        let samples =
            |trust: &serde_json::Value| Some((trust["event"].as_str()?.into(), trust["samples"].as_u64()?));
        recorded.trust().iter().map(|trust| samples(trust).unwrap()).collect()
    }

    fn flags(&self) -> impl Iterator<Item = String> {
        self.options.split(',').map(|option| format!("--{option}"))
    }
}

impl fmt::Display for Trial<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let collector = self.collector.unwrap_or("(default collector)");
        write!(f, "JDK {} {collector} Stress {} {}", self.jdk.version, self.scenario, self.options)?;
        f.write_str(if self.is_unprivileged { ", unprivileged," } else { "" })?;
        self.neighbour.map_or(Ok(()), |neighbour| write!(f, " with {neighbour:?}"))
    }
}

/// Attaches and stops `cycles` times, and fails if a cycle leaves more behind than the first did.
pub fn attach_cycles(jdk: &Jdk, cycles: usize) {
    const EVENTS: [&str; 7] = [
        "cpu",
        "cpu-clock",
        "wall",
        "Stress.*",
        "ctimer",
        "nativemem,nativelock,alloc",
        "cpu,wall,lock,holder",
    ];
    let mut jvm = stress(jdk, "threads").start();
    let record = |cycle: usize| {
        jprof("-d 100ms -e").args([EVENTS[cycle % EVENTS.len()], &jvm.pid()]).run().success();
    };
    record(0);
    let first = Footprint::of(&jvm);
    (1..cycles).for_each(record);
    wait_until(&format!("no more is left than after the first cycle: {first:?}"), || {
        let last = Footprint::of(&jvm);
        (last.perf_events, last.bpf_maps, last.timers) == (0, 0, 0)
            && last.descriptors <= first.descriptors
            && last.agent_threads <= first.agent_threads
    });
    assert_verdict(&mut jvm);
}
