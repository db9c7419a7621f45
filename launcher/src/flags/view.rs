//! The flags that select samples, name frames and style graphs.

use clap::Args;
use jprof_profile::options::Setting;

use super::{switch, values};

/// Everything that makes a `View`.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct ViewFlags {
    /// Put the root frame [NAME tid=N] under each stack [agent: threads]
    #[arg(short = 't', long = "threads")]
    pub per_thread: bool,
    /// Nanoseconds or bytes in place of sample counts [agent: total]
    #[arg(long)]
    pub total: bool,
    /// Only the native memory that was not freed, and whether it keeps growing [agent: leak]
    #[arg(long)]
    pub leak: bool,
    /// Lay out text, name frames, count samples and match -I and -X as async-profiler does [agent: classic]
    #[arg(long)]
    pub classic: bool,
    #[command(flatten)]
    pub slow: SlowFlags,
    #[command(flatten)]
    pub graph: GraphFlags,
    #[command(flatten)]
    pub selection: SelectionFlags,
    #[command(flatten)]
    pub application: ApplicationFlags,
    #[command(flatten)]
    pub names: NameFlags,
}

impl ViewFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        [
            switch("threads", self.per_thread),
            switch("total", self.total),
            switch("leak", self.leak),
            switch("classic", self.classic),
            self.slow.settings(),
            self.graph.settings(),
            self.selection.settings(),
            self.application.settings(),
            self.names.settings(),
        ]
        .concat()
    }
}

/// `--slow`.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct SlowFlags {
    /// Show what the slowest spans do that typical ones do not: those from p99, or as in --slow 95 [agent: slow]
    #[arg(long, value_name = "PERCENTILE", num_args = 0..=1, require_equals = true, default_missing_value = "99")]
    pub slow: Option<String>,
}

impl SlowFlags {
    /// The settings that the flag stands for.
    pub fn settings(&self) -> Vec<Setting> {
        values("slow", &self.slow)
    }
}

/// Which samples to keep.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Selecting samples")]
pub struct SelectionFlags {
    /// Keep only stacks with a frame that matches this glob (repeatable) [agent: include=]
    #[arg(short = 'I', long, value_name = "PATTERN")]
    pub include: Vec<String>,
    /// Drop stacks with a frame that matches this glob (repeatable) [agent: exclude=]
    #[arg(short = 'X', long, value_name = "PATTERN")]
    pub exclude: Vec<String>,
    /// Keep only threads whose name matches this glob (repeatable) [agent: thread=]
    #[arg(long, value_name = "PATTERN")]
    pub thread: Vec<String>,
    /// Keep only these thread states: running (with runnable), runnable, lock, io, sleep, wait (with gc and
    /// safepoint), gc, safepoint, idle, or all [agent: state=]
    #[arg(long, value_name = "LIST")]
    pub state: Option<String>,
    /// Keep only samples with this label; VALUE is a glob (repeatable) [agent: where=]
    #[arg(id = "where", long = "where", value_name = "KEY=VALUE")]
    pub labels: Vec<String>,
    /// Keep only samples inside spans whose name matches this glob (repeatable) [agent: span=]
    #[arg(long, value_name = "PATTERN")]
    pub span: Vec<String>,
    /// Keep only samples inside spans that took at least this long, such as 100ms [agent: latency=]
    #[arg(long, value_name = "TIME")]
    pub latency: Option<String>,
    /// Split tables by this label, or by `span`, and put the root frame [KEY=VALUE] under each stack [agent: by=]
    #[arg(long, value_name = "KEY")]
    pub by: Option<String>,
    /// Drop samples before this: 90s (after the start), -5m (before the end), or 2026-03-01T14:00:00
    /// [agent: from=]
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    pub from: Option<String>,
    /// Drop samples after this [agent: to=]
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    pub to: Option<String>,
}

impl SelectionFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        [
            values("include", &self.include),
            values("exclude", &self.exclude),
            values("thread", &self.thread),
            values("state", &self.state),
            values("where", &self.labels),
            values("span", &self.span),
            values("latency", &self.latency),
            values("by", &self.by),
            values("from", &self.from),
            values("to", &self.to),
        ]
        .concat()
    }
}

/// `--app`.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Selecting samples")]
pub struct ApplicationFlags {
    /// Your own code, where jprof's guess is wrong: a package with all beneath it, a class, or a glob
    /// (repeatable) [agent: app=]
    #[arg(long, value_name = "PATTERN")]
    pub app: Vec<String>,
}

impl ApplicationFlags {
    /// The settings that the flag stands for.
    pub fn settings(&self) -> Vec<Setting> {
        values("app", &self.app)
    }
}

/// How frames are named.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Frame names")]
pub struct NameFlags {
    /// Add the line number [agent: lines]
    #[arg(long)]
    pub lines: bool,
    /// Leave out the package [agent: simple]
    #[arg(short = 's', long)]
    pub simple: bool,
    /// Add the method's signature [agent: sig]
    #[arg(short = 'g', long)]
    pub sig: bool,
    /// Leave out what changes from run to run: serial numbers, addresses, pids [agent: norm]
    #[arg(short = 'n', long)]
    pub norm: bool,
    /// Add a suffix for the compilation tier [agent: ann]
    #[arg(short = 'a', long)]
    pub ann: bool,
    /// Put the library before a native function [agent: lib]
    #[arg(short = 'l', long)]
    pub lib: bool,
    /// Separate packages with dots [agent: dot]
    #[arg(long)]
    pub dot: bool,
}

impl NameFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        [
            switch("lines", self.lines),
            switch("simple", self.simple),
            switch("sig", self.sig),
            switch("norm", self.norm),
            switch("ann", self.ann),
            switch("lib", self.lib),
            switch("dot", self.dot),
        ]
        .concat()
    }
}

/// How a graph is drawn.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct GraphFlags {
    /// The graph's heading [agent: title=]
    #[arg(long, value_name = "TEXT")]
    pub title: Option<String>,
    /// Merge stacks from the leaves [agent: reverse]
    #[arg(long)]
    pub reverse: bool,
    /// Turn the graph over: the root goes to the top, or with --reverse to the bottom [agent: inverted]
    #[arg(long)]
    pub inverted: bool,
    /// Leave out frames narrower than this percentage [agent: minwidth=]
    #[arg(long, value_name = "PERCENT", allow_negative_numbers = true)]
    pub minwidth: Option<String>,
}

impl GraphFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        [
            values("title", &self.title),
            switch("reverse", self.reverse),
            switch("inverted", self.inverted),
            values("minwidth", &self.minwidth),
        ]
        .concat()
    }
}
