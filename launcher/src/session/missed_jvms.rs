//! Why a command ran and no JVM was recorded, as far as that can be seen.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::attach::Preload;
use crate::target::{Jvm, Process, Runtime};

/// How often the command's processes are looked at.
const SCAN_INTERVAL: Duration = Duration::from_millis(250);
/// A daemon that uses less CPU time than this, in clock ticks, was idle.
const MIN_BUSY_TICKS: u64 = 10;

/// Watches for JVMs that do a command's work and never connect to the launcher.
pub struct MissedJvms {
    /// The CPU time of each `java` that ran before the command.
    earlier: HashMap<u32, u64>,
    last_scan: Instant,
    /// What was last seen to be wrong with a JVM of the command's.
    finding: Option<String>,
}

impl MissedJvms {
    /// Call it before the command starts.
    pub fn watch() -> MissedJvms {
        let earlier = Process::all().into_iter().flatten().filter(|process| process.name() == "java");
        let earlier = earlier.map(|process| (process.pid, process.cpu_ticks())).collect();
        MissedJvms { earlier, last_scan: Instant::now(), finding: None }
    }

    /// Looks among the command's processes, if it is time to.
    pub fn scan(&mut self, command: u32, preload: &Preload) {
        if self.last_scan.elapsed() < SCAN_INTERVAL {
            return;
        }
        let mut pids = vec![command];
        while let Some(pid) = pids.pop() {
            let Ok(process) = Process::open(pid) else { continue };
            pids.extend(process.children());
            let jvm = Jvm::inspect(process);
            // A process that is ending has no environment or root to read. It loses its command line first.
            let is_whole = || jvm.process.read("cmdline").is_ok_and(|line| !line.is_empty());
            if let Some(cause) = obstacle(&jvm, preload).filter(|_| is_whole()) {
                self.finding = Some(format!("JVM {pid} {cause}"));
            }
        }
        self.last_scan = Instant::now();
    }

    /// The cause, and the next step.
    pub fn explain(self) -> String {
        let working_daemon = |(&pid, &before): (&u32, &u64)| {
            let jvm =
                Jvm::inspect(Process::open(pid).ok().filter(|it| it.cpu_ticks() >= before + MIN_BUSY_TICKS)?);
            let main = &jvm.arguments.main;
            main.to_lowercase().contains("daemon").then(|| {
                format!("the daemon {main} was already running, and worked meanwhile; attach to it with `jprof {pid}`")
            })
        };
        self.finding.or_else(|| self.earlier.iter().find_map(working_daemon)).unwrap_or_else(|| {
            "no process of the command was seen to run a Java program; `jprof ps` lists the JVMs here".into()
        })
    }
}

/// What keeps the agent out of a process that is a JVM.
fn obstacle(jvm: &Jvm, preload: &Preload) -> Option<&'static str> {
    let is_unset = || jvm.process.read("environ").is_ok_and(|environ| !preload.is_in(&environ));
    match jvm.runtime {
        Runtime::OpenJ9 => Some("is OpenJ9; run the command on a HotSpot JVM"),
        Runtime::Hidden if jvm.process.name() == "java" => {
            Some("runs with other rights than jprof's; attach to it as root")
        }
        Runtime::HotSpot if is_unset() => Some(
            "was started without LD_PRELOAD, JPROF_RUN_AGENT or JPROF_RUN_SOCKET; pass them on, or attach to it by pid",
        ),
        Runtime::HotSpot if jvm.has_started() == Some(true) && !preload.is_loaded_in(jvm) => Some(
            "did not load jprof's libraries; give an --agent-dir that it can read, or attach to it by pid",
        ),
        Runtime::HotSpot if !jvm.process.shares_files() => {
            Some("has its own root, and did not reach jprof's socket from there; attach to it by pid")
        }
        _ => None,
    }
}
