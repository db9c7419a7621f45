//! The flags that say when, and on which threads, samples are taken.

use clap::Args;
use jprof_profile::options::Setting;

use super::{switch, values};

/// `--begin`, `--end` and the thread filters.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Recording")]
pub struct GateFlags {
    /// Have wall sample only the threads of this name, with * and ? (repeatable) [agent: ithread=]
    #[arg(long, value_name = "PATTERN")]
    pub ithread: Vec<String>,
    /// Have wall leave out the threads of this name (repeatable) [agent: xthread=]
    #[arg(long, value_name = "PATTERN")]
    pub xthread: Vec<String>,
    /// Have wall sample only the threads that the application passes to async-profiler's addThread [agent: filter]
    #[arg(long)]
    pub filter: bool,
    /// Keep samples only from each call of this native function, until one of --end [agent: begin=]
    #[arg(long, value_name = "FUNCTION")]
    pub begin: Option<String>,
    /// Keep no samples from each call of this native function, until one of --begin [agent: end=]
    #[arg(long, value_name = "FUNCTION")]
    pub end: Option<String>,
    /// Only mark the windows of --begin and --end, and keep every sample [agent: nostop]
    #[arg(long)]
    pub nostop: bool,
}

impl GateFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        [
            values("ithread", &self.ithread),
            values("xthread", &self.xthread),
            switch("filter", self.filter),
            values("begin", &self.begin),
            values("end", &self.end),
            switch("nostop", self.nostop),
        ]
        .concat()
    }
}
