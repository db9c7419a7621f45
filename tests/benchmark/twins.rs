//! Two JVMs that run one program side by side, so that a machine whose speed wanders can compare them.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::harness::{Java, Jvm};

/// How long each keeps a core. Cores differ in speed, and each changes within a second.
const TURN: Duration = Duration::from_millis(50);
const WARM_UP_SECONDS: u32 = 90;

/// The JVMs, warmed up.
pub struct Twins {
    pub jvms: [Jvm; 2],
    cores: Vec<usize>,
}

/// The work that a JVM with `-Dprogress=true` has done.
fn progress(jvm: &Jvm) -> f64 {
    let output = jvm.stdout();
    let whole_lines = &output[..output.rfind('\n').unwrap_or(0)];
    whole_lines.lines().rev().find_map(|line| line.strip_prefix("PROGRESS ")?.parse().ok()).unwrap_or(0.0)
}

/// Keeps every thread of a JVM to these cores.
fn confine(jvm: &Jvm, cores: &[usize]) {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    for task in std::fs::read_dir(format!("/proc/{}/task", jvm.pid())).unwrap().flatten() {
        // A thread may have ended since it was listed.
        let _ = sched_setaffinity(Pid::from_raw(task.file_name().to_str().unwrap().parse().unwrap()), &set);
    }
}

impl Twins {
    /// Starts the program twice.
    pub fn start(java: Java) -> Twins {
        let allowed = sched_getaffinity(None).unwrap();
        let cores: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).take(2).collect();
        assert_eq!(cores.len(), 2, "this measure needs two cores");
        let java = java.flag("-Dprogress=true");
        let twins = Twins { jvms: [java.start(), java.start()], cores };
        twins.race(WARM_UP_SECONDS);
        twins
    }

    /// The first one's work over the second's, while each has one core and they keep changing places.
    pub fn race(&self, seconds: u32) -> f64 {
        let before = self.jvms.each_ref().map(progress);
        for turn in 0..(Duration::from_secs(seconds.into()).as_millis() / TURN.as_millis()) as usize {
            for (side, jvm) in self.jvms.iter().enumerate() {
                confine(jvm, &[self.cores[(side + turn) % 2]]);
            }
            sleep(TURN);
        }
        let [first, second] = [0, 1].map(|side| progress(&self.jvms[side]) - before[side]);
        first / second
    }
}
