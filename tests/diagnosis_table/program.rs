//! Starts a row's program in its setting, and warms it up.

use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, getpriority_process, setpriority_pgrp, setpriority_process};
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::harness::{CpuLimit, Java, Jdk, Jvm, Process, Run, gradle};
use crate::manifest::{Row, Setting};
use crate::schedule::{runs_alone, wait};

/// Programs and hogs end by themselves after this many seconds, in case the runner is killed.
const LIFETIME: &str = "600";
const NICE: i32 = -10;
/// Only its quota may hold back a JVM in a cgroup, not the machine's other work.
const CGROUP_WEIGHT: u32 = 40;
/// A JVM has settled once it uses at most this much more than its row says.
const SETTLED_CORES: f64 = 0.25;
const SETTLING_STEP: Duration = Duration::from_secs(1);

/// Held while a JVM starts and its compilers are busy.
static STARTING: Mutex<()> = Mutex::new(());

/// Puts this thread, and all that it starts, ahead of the session's other work, where that is permitted.
pub fn raise_priority() {
    if setpriority_process(None, NICE).is_err() {
        eprintln!("cannot run at nice {NICE}, so keep the machine free of other work");
    }
}

/// The row's JDK.
pub fn jdk(row: &Row) -> &'static Jdk {
    Jdk::find(row.jdk).unwrap_or_else(|| panic!("JDK {} is missing", row.jdk))
}

/// Builds the program, so that no compiler runs beside a recording.
pub fn build(row: &Row) -> Java {
    let arguments = row.arguments.replace("SECONDS", LIFETIME);
    let java = match &*row.program {
        "spring-shop" => gradle::spring_shop(jdk(row), &arguments),
        "netty-service" => gradle::netty_service(jdk(row), &arguments),
        "service" => gradle::service(jdk(row), &arguments),
        class => Some(jdk(row).java(&format!("{class} {arguments}"))),
    };
    let java = java.expect("Gradle is missing").flags(&row.flags);
    java.argv();
    java
}

/// A warm program. Its parts end on drop, the cgroup after the JVM in it.
pub struct Program {
    pub jvm: Jvm,
    hogs: Vec<Process>,
    limit: Option<CpuLimit>,
}

impl Program {
    pub fn start(row: &Row, java: &Java) -> Program {
        let turn = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        wait(Duration::ZERO, || true);
        let mut program = Program::launch(row, java.clone());
        let ready = Instant::now();
        program.constrain(row.setting);
        while ready.elapsed() + SETTLING_STEP <= row.warm_up {
            if program.cores_used() <= row.cores + SETTLED_CORES {
                break;
            }
        }
        drop(turn);
        wait(row.warm_up.saturating_sub(ready.elapsed()), || false);
        assert!(program.jvm.is_alive(), "the program ended while it warmed up: {}", *program.jvm);
        if has_priority() {
            setpriority_pgrp(Pid::from_raw(program.jvm.id() as i32), NICE).unwrap();
        }
        program
    }

    fn launch(row: &Row, mut java: Java) -> Program {
        let mut limit = None;
        match row.setting {
            // Until it is warm, it yields to the JVMs that are being recorded.
            Setting::Plain if has_priority() && !runs_alone(row) => {
                java = java.under(["nice", "-n", &(-NICE).to_string()]);
            }
            Setting::Plain => {}
            // Whole cores make the start quicker, and the JVM counts as many processors as with the quota.
            Setting::Quota(percent) => {
                let group = CpuLimit::of_percent(percent.next_multiple_of(100));
                let group = limit.insert(group.expect("no cgroup can be made; run as root"));
                group.set_weight(CGROUP_WEIGHT).unwrap();
                java = group.around(java);
            }
            Setting::Hogs(_) => java = java.under(["taskset", "-c", &shared_processor()]),
        }
        Program { jvm: java.start(), hogs: Vec::new(), limit }
    }

    fn constrain(&mut self, setting: Setting) {
        match (setting, &self.limit) {
            (Setting::Quota(percent), Some(limit)) => limit.set_percent(percent).unwrap(),
            (Setting::Hogs(count), _) => self.hogs.extend((0..count).map(|_| hog())),
            _ => {}
        }
    }

    fn cores_used(&self) -> f64 {
        let (start, before) = (Instant::now(), self.jvm.cpu_time());
        wait(SETTLING_STEP, || false);
        (self.jvm.cpu_time() - before).div_duration_f64(start.elapsed())
    }
}

fn has_priority() -> bool {
    getpriority_process(None) == Ok(NICE)
}

fn shared_processor() -> String {
    let allowed = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).rfind(|&processor| allowed.is_set(processor)).unwrap().to_string()
}

fn hog() -> Process {
    let spin = ["timeout", LIFETIME, "sh", "-c", "while :; do :; done"];
    Command::new("taskset").args(["-c", &shared_processor()]).args(spin).start()
}
