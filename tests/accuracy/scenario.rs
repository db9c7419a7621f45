//! The programs of the table, and how one cell is measured.

use std::thread;
use std::time::Duration;

use crate::harness::Jdk;
use crate::profiler::Profiler;

/// How long a program works beyond its recording, to leave time for attaching.
const MARGIN_SECONDS: u64 = 2;

/// What a scenario's shares are shares of.
#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    Cpu,
    Wall,
    Alloc,
    Live,
    Lock,
}

/// One row for each JDK.
#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    /// The program and its first argument.
    program: &'static str,
    pub question: Question,
    /// The method whose share is shown.
    pub method: &'static str,
    /// The methods that make up the rest.
    others: &'static [&'static str],
    /// The oldest JDK on which it runs.
    pub since: u32,
    /// Whether jprof is given `--recompile`.
    pub recompile: bool,
}

const fn scenario(
    name: &'static str,
    program: &'static str,
    question: Question,
    method: &'static str,
    others: &'static [&'static str],
) -> Scenario {
    Scenario { name, program, question, method, others, since: 8, recompile: false }
}

const INLINED: Scenario = scenario("inlined", "Truth inlined", Question::Cpu, "culprit", &["driver"]);

/// Every profiler attaches after the program has warmed up.
pub const SCENARIOS: [Scenario; 12] = [
    scenario("split", "Truth split", Question::Cpu, "large", &["medium", "small"]),
    INLINED,
    Scenario { name: "inlined-recompile", recompile: true, ..INLINED },
    scenario("brief", "Truth brief", Question::Cpu, "inBriefThread", &["inLastingThread"]),
    scenario("pool", "RarelyRun", Question::Cpu, "inPooledThread", &["inLastingThread"]),
    scenario("periodic", "Truth periodic", Question::Cpu, "shortPhase", &["longPhase"]),
    scenario("periodic-wall", "Truth periodic", Question::Wall, "shortPhase", &["longPhase"]),
    scenario("wall", "Truth wall", Question::Wall, "waiting", &["computing"]),
    Scenario {
        since: 21,
        ..scenario("virtual", "Truth virtual", Question::Wall, "awaitDatabase", &["awaitCache"])
    },
    scenario("alloc", "Truth alloc", Question::Alloc, "tinyArrays", &["hugeArray"]),
    Scenario { since: 11, ..scenario("leak", "Truth leak", Question::Live, "retained", &["garbage"]) },
    scenario("lock", "Truth lock", Question::Lock, "enterMonitor", &["acquireLock"]),
];

/// One cell.
pub struct Measured {
    /// What the program says of itself.
    pub truth: String,
    /// What the profiler says, unless it saw none of the methods.
    pub share: Option<f64>,
}

impl Scenario {
    /// Profiles a new JVM for that long.
    pub fn measure(&self, jdk: &Jdk, profiler: Profiler, seconds: u64) -> Measured {
        let lifetime = (seconds + MARGIN_SECONDS).to_string();
        let java = jdk.java(self.program).arg(lifetime).flags(["-Xmx2g", "-Dtruth.linger=true"]);
        let mut jvm = profiler.prepare(java).start();
        let class = self.program.split(' ').next().unwrap();
        let truth_line = format!("TRUTH {}", self.method);

        let profile = profiler.record(self, jdk, &mut jvm, |jvm| {
            // `Truth` runs for its time; the other does its work once, when it is told to.
            if class == "Truth" {
                thread::sleep(Duration::from_secs(seconds));
            } else {
                jvm.send_line("go");
                jvm.wait_for_line("DONE");
            }
        });
        let output = jvm.finish().success();
        let truth = output.stdout.lines().find_map(|line| line.strip_prefix(&truth_line)).unwrap().trim();

        let frame = |method: &str| format!("{class}.{method}");
        let methods: Vec<String> =
            self.others.iter().chain([&self.method]).map(|method| frame(method)).collect();
        let among = profile.filter(|stack| methods.iter().any(|method| stack.has(method)));
        Measured {
            truth: truth.parse().map_or(truth.to_owned(), |percent: f64| format!("{percent:.1}")),
            share: (among.total() > 0).then(|| among.share(&frame(self.method))),
        }
    }
}
