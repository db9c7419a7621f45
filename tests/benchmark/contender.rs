//! The profilers, each given the same events, intervals and depth, with kernel frames, writing JFR.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::harness::{Java, Jdk, Jvm, Run, jprof_binary, maven, tool};
use crate::user::{Copies, User};

/// A profiler, and the way that it is started.
#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    /// `jprof start`.
    Jprof,
    /// jprof's agent without its launcher, so with no event on each CPU.
    Agent,
    /// `jprof start -e cpu-clock`: a perf event on every thread.
    CpuClock,
    /// The earlier build of jprof that `JPROF_BASELINE` names.
    Baseline,
    AsyncProfiler,
    Jfr,
}

/// Those that most rows compare.
pub const PROFILERS: [Contender; 4] =
    [Contender::Jprof, Contender::Baseline, Contender::AsyncProfiler, Contender::Jfr];
/// Those with a wall-clock event, which JFR lacks.
pub const WALL_PROFILERS: [Contender; 3] = [Contender::Jprof, Contender::Baseline, Contender::AsyncProfiler];
/// The file that each writes, in the JVM's directory.
pub const OUTPUT: &str = "out.jfr";

/// An event and its interval, as in `("cpu", "1ms")`.
pub type Event = (&'static str, &'static str);

/// jprof's default intervals. jprof is not told them; the others are.
pub const DEFAULTS: [Event; 4] = [CPU, WALL, ALLOC, LOCK];
pub const CPU: Event = ("cpu", "10ms");
pub const WALL: Event = ("wall", "50ms");
pub const ALLOC: Event = ("alloc", "512k");
/// The same interval, named, so that jprof does not raise it.
pub const FIXED_ALLOC: Event = ("alloc", "524288");
pub const LOCK: Event = ("lock", "1ms");
/// Only jprof has it, and raises this default under load.
pub const HOLDER: Event = ("holder", "20ms");
/// Follows `nativemem`, to leave frees out.
pub const NO_FREE: Event = ("nofree", "");
/// `--requests` alone, and so with `wall`.
pub const REQUESTS: Event = ("requests", "");

/// The earlier binary to compare with.
pub static BASELINE: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    std::env::var_os("JPROF_BASELINE")
        .map(|path| Path::new(&path).canonicalize().expect("JPROF_BASELINE names no file"))
});

/// The JDK that every measure runs on.
pub fn jdk() -> &'static Jdk {
    Jdk::any()
}

/// Makes compiled code exact from the start, so that jprof finds nothing to recompile.
pub fn exact(java: Java) -> Java {
    java.flags(["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"])
}

/// javac, compiling one file again and again.
pub fn javac(seconds: u64) -> Java {
    let source = Copies::of(&crate::harness::repository().join("jvm-tests/Stress.java"));
    jdk().java(&format!("Compile {seconds}")).arg(source)
}

/// Runs a command to its end without polling, so that its time is exact.
pub fn complete(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}

fn recorder_options(events: &[Event], file: &Path) -> Vec<String> {
    let enable = |name, setting| [format!("+jdk.{name}#enabled=true"), format!("+jdk.{name}#{setting}")];
    let settings = events.iter().flat_map(|&(event, interval)| match event {
        "cpu" => vec![enable("ExecutionSample", format!("period={interval}"))],
        "alloc" => vec![enable("ObjectAllocationSample", "throttle=1000/s".into())],
        "lock" => {
            ["JavaMonitorEnter", "ThreadPark"].map(|it| enable(it, format!("threshold={interval}"))).into()
        }
        _ => Vec::new(),
    });
    let general = ["name=benchmark".into(), "settings=none".into(), format!("filename={}", file.display())];
    general.into_iter().chain(settings.flatten()).collect()
}

/// jattach is the client that async-profiler's own launcher is built on, and starts no JVM.
fn jattach(user: User, jvm: &Jvm) -> Command {
    let mut command = user.command(&Copies::of(&tool("jattach").expect("the benchmark needs jattach")));
    command.arg(jvm.pid());
    command
}

impl Contender {
    /// In the order of the table.
    pub const ALL: [Contender; 6] =
        [Self::Jprof, Self::Agent, Self::CpuClock, Self::Baseline, Self::AsyncProfiler, Self::Jfr];
    /// The ways to run this build of jprof. They share a column.
    pub const JPROF: [Contender; 3] = [Self::Jprof, Self::Agent, Self::CpuClock];

    /// Its word in the arguments.
    pub fn name(self) -> &'static str {
        ["jprof", "agent", "cpu-clock", "baseline", "async-profiler", "jfr"][self as usize]
    }

    /// A command for this build of jprof.
    pub fn jprof(self, user: User, arguments: &str) -> Command {
        let binary = BASELINE.clone().filter(|_| self == Contender::Baseline).unwrap_or_else(jprof_binary);
        let mut command = user.command(&Copies::of(&binary));
        command.args(arguments.split_whitespace());
        command
    }

    fn library(self, user: User) -> PathBuf {
        match self {
            Contender::AsyncProfiler => {
                Copies::of(&maven::async_profiler_library().expect("the benchmark needs Maven"))
            }
            _ => self.jprof(user, "agent-path").run().success().stdout.trim_end().into(),
        }
    }

    fn agent_options(self, events: &[Event], file: &Path) -> String {
        let options = events.iter().map(|event @ &(name, interval)| match name {
            "cpu" if self != Contender::AsyncProfiler && *event == CPU => "event=cpu".into(),
            "alloc" if self != Contender::AsyncProfiler && *event == ALLOC => "alloc".into(),
            "cpu" => format!("event=cpu,interval={interval}"),
            "nofree" => name.into(),
            _ => format!("{name}={interval}"),
        });
        format!("start,{},jstackdepth=2048,file={}", Vec::from_iter(options).join(","), file.display())
    }

    fn launcher_options(self, events: &[Event]) -> String {
        match events {
            [REQUESTS] => return "start --requests".into(),
            _ if events.contains(&REQUESTS) => {
                let others = Vec::from_iter(events.iter().copied().filter(|&event| event != REQUESTS));
                return format!("{} --requests", self.launcher_options(&others));
            }
            [others @ .., NO_FREE] => return format!("{} --nofree", self.launcher_options(others)),
            [("trace", pattern)] => return format!("start --trace {pattern}"),
            _ => {}
        }
        let names =
            events.iter().map(|event| if self == Contender::CpuClock { "cpu-clock" } else { event.0 });
        let intervals = events.iter().filter(|event| !DEFAULTS.contains(event) && **event != HOLDER);
        let intervals = Vec::from_iter(intervals.map(|(_, interval)| format!("-i {interval}")));
        format!("start -e {} {}", Vec::from_iter(names).join(","), intervals.join(" "))
    }

    /// Profiles a JVM from its start to its exit.
    pub fn at_start(self, java: Java, event: Event) -> Java {
        let file = Path::new(OUTPUT);
        if self == Contender::Jfr {
            let java = java.flag("-XX:FlightRecorderOptions:stackdepth=2048");
            return java
                .flag(format!("-XX:StartFlightRecording:{}", recorder_options(&[event], file).join(",")));
        }
        let library = self.library(User::current());
        java.flag(format!("-agentpath:{}={}", library.display(), self.agent_options(&[event], file)))
    }

    /// The command that attaches, and returns once sampling has begun.
    pub fn starter(self, user: User, jvm: &Jvm, events: &[Event]) -> Command {
        let (file, mut command) = (jvm.path(OUTPUT), jattach(user, jvm));
        match self {
            Contender::Agent | Contender::AsyncProfiler => {
                command.arg("load").arg(self.library(user)).args(["true", &self.agent_options(events, &file)])
            }
            Contender::Jfr => {
                command.arg("jcmd").arg(format!("JFR.start {}", recorder_options(events, &file).join(" ")))
            }
            _ => {
                command = self.jprof(user, &self.launcher_options(events));
                command.arg("-f").arg(file).arg(jvm.pid())
            }
        };
        command
    }

    /// Gives JFR the others' depth limit, which it takes only before its first recording.
    pub fn prepare(self, user: User, jvm: &Jvm) {
        if self == Contender::Jfr {
            complete(jattach(user, jvm).args(["jcmd", "JFR.configure stackdepth=2048"]));
        }
    }

    /// The command that ends a recording, and returns once its file is written.
    pub fn stopper(self, user: User, jvm: &Jvm) -> Command {
        let mut command = jattach(user, jvm);
        match self {
            Contender::AsyncProfiler => command.arg("load").arg(self.library(user)).args(["true", "stop"]),
            Contender::Jfr => command.args(["jcmd", "JFR.stop name=benchmark"]),
            _ => {
                command = self.jprof(user, "stop");
                command.arg(jvm.pid())
            }
        };
        command
    }
}
