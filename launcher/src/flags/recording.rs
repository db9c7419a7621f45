//! The flags that say what to sample, and for how long.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use jprof_profile::options::Setting;

use super::gates::GateFlags;
use super::jfr::JfrFlags;
use super::log::LogFlags;
use super::{ArgumentFlags, switch, values};

/// The events to record, and how to sample them.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Recording")]
pub struct RecordingFlags {
    /// Events, separated by commas: cpu (default), wall, alloc, lock, holder, nativemem, nativelock, ttsp, safepoint,
    /// cpu-clock, ctimer, itimer, a perf event or a probe from `jprof list`, or a native function or pkg.Class.method for
    /// its calls [agent: event=]
    #[arg(short = 'e', long = "event", value_name = "EVENT")]
    pub events: Vec<String>,
    /// Record cpu, wall, alloc, live, lock, nativemem and nativelock, or those that can start; a perf event in -e takes
    /// the place of cpu [agent: all]
    #[arg(long)]
    pub all: bool,
    /// Also sample elapsed time, at this interval [agent: wall=]
    #[arg(long, value_name = "TIME")]
    pub wall: Option<String>,
    /// Also sample allocation, at this interval [agent: alloc=]
    #[arg(long, value_name = "SIZE")]
    pub alloc: Option<String>,
    /// Also sample waits for locks, at this interval [agent: lock=]
    #[arg(long, value_name = "TIME")]
    pub lock: Option<String>,
    /// Also sample malloc and mmap, at this interval [agent: nativemem=]
    #[arg(long, value_name = "SIZE")]
    pub nativemem: Option<String>,
    /// Sample native allocations without following their frees [agent: nofree]
    #[arg(long)]
    pub nofree: bool,
    /// Also sample waits for pthread mutexes and rwlocks, at this interval [agent: nativelock=]
    #[arg(long, value_name = "TIME")]
    pub nativelock: Option<String>,
    /// Also sample the threads that are late for safepoints; --ttsp=TIME sets the interval [agent: ttsp]
    #[arg(long, value_name = "TIME", num_args = 0..=1, require_equals = true)]
    pub ttsp: Option<Option<String>>,
    /// Only allocations that are still reachable, ranked by growth [agent: live]
    #[arg(long)]
    pub live: bool,
    /// With --live, also the path of fields from a GC root to the survivors. It pauses the JVM, for at most 1s or
    /// --roots=TIME [agent: roots]
    #[arg(long, value_name = "TIME", num_args = 0..=1, require_equals = true)]
    pub roots: Option<Option<String>>,
    /// Count and time every call of these methods, each as a span: pkg.Class.method, with * and an optional
    /// (signature), or @pkg.Annotation. Calls of at least TIME keep their stacks. Without -e, it records wall
    /// [agent: trace=]
    #[arg(long, value_name = "PATTERN[:TIME]")]
    pub trace: Vec<String>,
    /// Trace the requests and queries of the frameworks that jprof knows, and label samples by endpoint. Without -e,
    /// it records wall [agent: requests]
    #[arg(long)]
    pub requests: bool,
    /// Sample cpu and perf events only on this processor [agent: target-cpu=]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub target_cpu: Option<String>,
    /// Give each sample of cpu and perf events the root frame [CPU-N] and the label cpu [agent: record-cpu]
    #[arg(long)]
    pub record_cpu: bool,
    /// Give each sample its thread's scheduling policy, as a root frame and the label sched [agent: sched]
    #[arg(long)]
    pub sched: bool,
    #[command(flatten)]
    pub sampling: SamplingFlags,
    #[command(flatten)]
    pub gates: GateFlags,
    #[command(flatten)]
    pub jfr: JfrFlags,
}

impl RecordingFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        [
            values("event", &self.events),
            switch("all", self.all),
            values("wall", &self.wall),
            values("alloc", &self.alloc),
            values("lock", &self.lock),
            self.ttsp.iter().map(|value| Setting { key: "ttsp".into(), value: value.clone() }).collect(),
            values("nativemem", &self.nativemem),
            switch("nofree", self.nofree),
            values("nativelock", &self.nativelock),
            switch("live", self.live),
            self.roots.iter().map(|value| Setting { key: "roots".into(), value: value.clone() }).collect(),
            values("trace", &self.trace),
            switch("requests", self.requests),
            values("target-cpu", &self.target_cpu),
            switch("record-cpu", self.record_cpu),
            switch("sched", self.sched),
            self.sampling.settings(),
            self.gates.settings(),
            self.jfr.settings(),
        ]
        .concat()
    }
}

/// How to sample, whatever the events.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Recording")]
pub struct SamplingFlags {
    /// How long to record: 30, 30s, 2m, 1h, or until a time of day such as 18:00:00 [agent: timeout=]
    #[arg(short = 'd', long, visible_alias = "timeout", value_name = "TIME", allow_negative_numbers = true)]
    pub duration: Option<String>,
    /// Mean interval: 10ms (the default for cpu), 500us, 512k; a bare number is nanoseconds, bytes or
    /// events [agent: interval=]
    #[arg(short = 'i', long, value_name = "N", allow_negative_numbers = true)]
    pub interval: Option<String>,
    /// What walks Java stacks: auto, agct (AsyncGetCallTrace), vm (jprof's own), check (both,
    /// compared), or oracle (vm, scoring what a late attach would show) [agent: walker=]
    #[arg(long, value_name = "WALKER")]
    pub walker: Option<String>,
    /// Before recording, have the JIT recompile all hot code that lacks exact debug information; by
    /// default it recompiles only the hottest, while recording [agent: recompile]
    #[arg(long)]
    pub recompile: bool,
    /// Have the JIT recompile nothing; what ran in such code is shown as [inlined code] [agent: norecompile]
    #[arg(long, conflicts_with = "recompile")]
    pub no_recompile: bool,
    /// Depth limit (2048); a cut stack has the root frame [truncated] [agent: jstackdepth=]
    #[arg(short = 'j', long = "jstackdepth", value_name = "N", allow_negative_numbers = true)]
    pub depth: Option<String>,
    /// No kernel frames [agent: alluser]
    #[arg(long)]
    pub all_user: bool,
    /// `no` drops native frames; fp, dwarf, lbr, vm and vmx keep them [agent: cstack=]
    #[arg(long, value_name = "MODE")]
    pub cstack: Option<String>,
    /// Name generated code from this map, not the target's own perf-<pid>.map [agent: perfmap=]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub perf_map: Option<String>,
    /// The most memory for the recording in the JVM, writing included (128m) [agent: memlimit=]
    #[arg(long, value_name = "SIZE")]
    pub memlimit: Option<String>,
    #[command(flatten)]
    pub arguments: ArgumentFlags,
    #[command(flatten)]
    pub log: LogFlags,
}

impl SamplingFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        [
            values("timeout", &self.duration),
            values("interval", &self.interval),
            values("walker", &self.walker),
            switch("recompile", self.recompile),
            switch("norecompile", self.no_recompile),
            values("jstackdepth", &self.depth),
            switch("alluser", self.all_user),
            values("cstack", &self.cstack),
            values("perfmap", &self.perf_map),
            values("memlimit", &self.memlimit),
            self.arguments.settings(),
            self.log.settings(),
        ]
        .concat()
    }
}

/// `--loop`, `--last`, `--when` and `--keep`.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Recording")]
pub struct WindowFlags {
    /// One output for each window of this length, or up to each time of day such as 00:00:00 or :30:00, with no gap;
    /// without -d, until stopped [agent: loop=]
    #[arg(long = "loop", value_name = "TIME", allow_negative_numbers = true)]
    pub window: Option<String>,
    /// Keep only the last TIME, in bounded memory; without -d, until stopped [agent: last=]
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    pub last: Option<String>,
    /// Write the last TIME (1m) each time that this holds (repeatable; quote it): 'span>500ms', 'pause>200ms',
    /// 'cpu>90%' or 'memory>90%' [agent: when=]
    #[arg(long, value_name = "CONDITION")]
    pub when: Vec<String>,
    /// Keep only the files of the last N windows or incidents [agent: keep=]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub keep: Option<String>,
    /// Write each window under the name exactly as given, replacing any file that has it [agent: overwrite]
    #[arg(long)]
    pub overwrite: bool,
}

impl WindowFlags {
    /// Whether they ask for a recording that has no natural end.
    pub fn is_endless(&self) -> bool {
        self.window.is_some() || self.last.is_some() || !self.when.is_empty()
    }

    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        [
            values("loop", &self.window),
            values("last", &self.last),
            values("when", &self.when),
            values("keep", &self.keep),
            switch("overwrite", self.overwrite),
        ]
        .concat()
    }
}

/// `--agent-dir`.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "The agent")]
pub struct AgentFlags {
    /// Unpack the agent into this directory, named as the JVM sees it
    #[arg(long, value_name = "DIR", env = "JPROF_AGENT_DIR", value_hint = ValueHint::DirPath)]
    pub agent_dir: Option<PathBuf>,
}
