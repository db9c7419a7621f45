//! The profilers, each given the same event, interval and depth, with kernel frames, writing JFR.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::harness::{Java, Jdk, Jvm, Run, agent_library, jprof, maven, tool};

/// A column of the table.
#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Jprof,
    JprofAgct,
    AsyncProfiler,
    Jfr,
    /// The earlier build of jprof that `JPROF_BASELINE` names.
    Baseline,
}

/// Every contender of a run without a baseline.
pub const ALL: [Contender; 4] =
    [Contender::Jprof, Contender::JprofAgct, Contender::AsyncProfiler, Contender::Jfr];
/// Those that can sample faster than every millisecond, and take wall-clock profiles.
pub const AGENTS: [Contender; 3] = [Contender::Jprof, Contender::JprofAgct, Contender::AsyncProfiler];
/// The file that each writes, in the JVM's directory.
pub const OUTPUT: &str = "out.jfr";

/// An event and its interval, as in `("cpu", "1ms")`.
pub type Event = (&'static str, &'static str);

/// The JDK that every measure runs on.
pub fn jdk() -> &'static Jdk {
    Jdk::any()
}

/// Runs a command to its end without polling, so that its time is exact.
pub fn complete(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}

fn agent_options((event, interval): Event, file: &Path) -> String {
    let event = match event {
        "cpu" => format!("event=cpu,interval={interval}"),
        _ => format!("{event}={interval}"),
    };
    format!("start,{event},jstackdepth=2048,file={}", file.display())
}

fn recorder_options((event, interval): Event, file: &Path) -> Vec<String> {
    let settings = match event {
        "alloc" => vec![
            "+jdk.ObjectAllocationSample#enabled=true".into(),
            "+jdk.ObjectAllocationSample#throttle=1000/s".into(),
        ],
        "lock" => ["JavaMonitorEnter", "ThreadPark"]
            .iter()
            .flat_map(|name| {
                [format!("+jdk.{name}#enabled=true"), format!("+jdk.{name}#threshold={interval}")]
            })
            .collect(),
        _ => vec![
            "+jdk.ExecutionSample#enabled=true".into(),
            format!("+jdk.ExecutionSample#period={interval}"),
        ],
    };
    [vec!["name=benchmark".into(), "settings=none".into(), format!("filename={}", file.display())], settings]
        .concat()
}

/// jattach is the client that async-profiler's own launcher is built on, and starts no JVM.
fn jattach(jvm: &Jvm) -> Command {
    let mut command = Command::new(tool("jattach").expect("the benchmark needs jattach"));
    command.arg(jvm.pid());
    command
}

fn async_profiler() -> String {
    maven::async_profiler_library().expect("the benchmark needs Maven").display().to_string()
}

/// The binary to compare with, in place of the other profilers.
pub static BASELINE: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    std::env::var_os("JPROF_BASELINE")
        .map(|path| Path::new(&path).canonicalize().expect("JPROF_BASELINE names no file"))
});

impl Contender {
    /// A command for this build of jprof.
    pub fn jprof(self, arguments: &str) -> Command {
        let Some(binary) = BASELINE.as_ref().filter(|_| self == Contender::Baseline) else {
            return jprof(arguments);
        };
        let mut command = Command::new(binary);
        command.args(arguments.split_whitespace());
        command
    }

    fn agent_library(self) -> PathBuf {
        match self {
            Contender::Baseline => self.jprof("agent-path").run().success().stdout.trim_end().into(),
            _ => agent_library().into(),
        }
    }

    fn walker(self) -> &'static str {
        if self == Contender::JprofAgct { "agct" } else { "auto" }
    }

    /// Profiles a JVM from its start to its exit.
    pub fn at_start(self, java: Java, event: Event) -> Java {
        let (file, options) = (Path::new(OUTPUT), agent_options(event, Path::new(OUTPUT)));
        match self {
            Contender::AsyncProfiler => java.flag(format!("-agentpath:{}={options}", async_profiler())),
            Contender::Jfr => java
                .flag("-XX:FlightRecorderOptions:stackdepth=2048")
                .flag(format!("-XX:StartFlightRecording:{}", recorder_options(event, file).join(","))),
            _ => java.flag(format!(
                "-agentpath:{}={options},walker={}",
                self.agent_library().display(),
                self.walker()
            )),
        }
    }

    /// The command that attaches, and returns once sampling has begun.
    pub fn starter(self, jvm: &Jvm, event: Event) -> Command {
        let (file, mut command) = (jvm.path(OUTPUT), jattach(jvm));
        match self {
            Contender::AsyncProfiler => {
                command.args(["load", &async_profiler(), "true", &agent_options(event, &file)])
            }
            Contender::Jfr => {
                command.arg("jcmd").arg(format!("JFR.start {}", recorder_options(event, &file).join(" ")))
            }
            _ => {
                command =
                    self.jprof(&format!("start -e {} -i {} --walker {}", event.0, event.1, self.walker()));
                command.arg("-f").arg(file).arg(jvm.pid())
            }
        };
        command
    }

    /// Ends what [`Contender::starter`] began.
    pub fn stop(self, jvm: &Jvm) {
        match self {
            Contender::AsyncProfiler => {
                complete(jattach(jvm).args(["load", &async_profiler(), "true", "stop"]))
            }
            Contender::Jfr => complete(jattach(jvm).args(["jcmd", "JFR.stop name=benchmark"])),
            _ => complete(self.jprof("stop").arg(jvm.pid())),
        }
    }
}

/// javac, compiling one file again and again.
pub fn javac(seconds: u64) -> Java {
    jdk().java(&format!("Compile {seconds}")).arg(crate::harness::repository().join("jvm-tests/Stress.java"))
}
