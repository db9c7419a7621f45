//! The flags that say when, and on which threads, samples are taken.

use clap::Args;
use jprof_profile::options::Setting;

/// `--begin`, `--end` and the thread filters.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Recording")]
pub struct GateFlags {}

impl GateFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        Vec::new()
    }
}
