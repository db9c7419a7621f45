//! Drives each profiler the way its manual says to, at 10 ms or its nearest setting.

use crate::harness::{Collapsed, Jdk, Jvm, Recorded, Recording, Run, maven};
use crate::scenario::{Question, Scenario};

const LOAD_AGENT: &str = "measure/LoadAgent";

/// One column.
#[derive(Clone, Copy)]
pub enum Profiler {
    Jprof,
    Safepoint,
    Async,
    Jfr,
}

impl Profiler {
    pub const ALL: [Profiler; 4] = [Profiler::Jprof, Profiler::Safepoint, Profiler::Async, Profiler::Jfr];

    /// Whether it has an event for the scenario's question.
    pub fn can_record(self, scenario: &Scenario, jdk: &Jdk) -> bool {
        match (self, scenario.question) {
            (Profiler::Jprof, _) => true,
            // Only jprof can have code recompiled; the others would repeat the row above.
            _ if scenario.recompile => false,
            (Profiler::Async, _) | (_, Question::Cpu) | (Profiler::Jfr, Question::Lock) => true,
            (Profiler::Jfr, Question::Alloc) => jdk.version >= 17,
            _ => false,
        }
    }

    /// Fetches and compiles what it needs, which would otherwise take from the program's time.
    pub fn prepare(self) {
        if let Profiler::Async = self {
            maven::async_profiler_library();
            Jdk::any().java(LOAD_AGENT).classes();
        }
    }

    /// Attaches, lets `work` run, and stops. Counts are weighted by time or bytes.
    pub fn record(
        self,
        scenario: &Scenario,
        jdk: &Jdk,
        jvm: &mut Jvm,
        work: impl FnOnce(&mut Jvm),
    ) -> Collapsed {
        match self {
            Profiler::Jprof => with_jprof(&jprof_flags(scenario), jvm, work),
            Profiler::Safepoint => with_jprof("-e safepoint -i 10ms", jvm, work),
            Profiler::Async => with_async_profiler(scenario.question, jvm, work),
            Profiler::Jfr => with_jfr(scenario.question, jdk, jvm, work),
        }
    }
}

fn jprof_flags(scenario: &Scenario) -> String {
    let event = match scenario.question {
        Question::Cpu => "-e cpu -i 10ms",
        Question::Wall => "-e wall -i 10ms",
        Question::Alloc => "-e alloc",
        Question::Live => "-e alloc --live",
        Question::Lock => "-e lock",
    };
    format!("{event} {}", if scenario.recompile { "--recompile" } else { "" })
}

fn with_jprof(flags: &str, jvm: &mut Jvm, work: impl FnOnce(&mut Jvm)) -> Collapsed {
    let recording = Recording::start(jvm, flags);
    work(jvm);
    recording.stop().collapsed("--total")
}

fn with_async_profiler(question: Question, jvm: &mut Jvm, work: impl FnOnce(&mut Jvm)) -> Collapsed {
    let library = maven::async_profiler_library().expect("async-profiler");
    let (pid, file) = (jvm.pid(), jvm.path("async-profiler.collapsed"));
    let load = |options: String| {
        Jdk::any().java(LOAD_AGENT).arg(&pid).arg(&library).arg(options).run().success();
    };
    let event = match question {
        Question::Cpu => "event=cpu,interval=10ms",
        Question::Wall => "event=wall,interval=10ms",
        Question::Alloc => "event=alloc",
        Question::Live => "event=alloc,live",
        Question::Lock => "event=lock",
    };
    load(format!("start,{event}"));
    work(jvm);
    load(format!("stop,collapsed,total,file={}", file.display()));
    Collapsed::read(file)
}

fn with_jfr(question: Question, jdk: &Jdk, jvm: &mut Jvm, work: impl FnOnce(&mut Jvm)) -> Collapsed {
    let (pid, recorded) = (jvm.pid(), Recorded::empty());
    let jcmd = |words: &[&str]| jdk.tool("jcmd").arg(&pid).args(words).run().success();
    jcmd(&["JFR.start", "name=accuracy", "settings=profile"]);
    work(jvm);
    jcmd(&["JFR.stop", "name=accuracy", &format!("filename={}", recorded.path().display())]);
    recorded.collapsed(match question {
        Question::Alloc => "-e alloc --total",
        Question::Lock => "-e lock --total",
        _ => "-e cpu",
    })
}
