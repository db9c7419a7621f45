//! The flags that shape a JFR file.

use clap::Args;
use jprof_profile::options::Setting;

/// `--jfrsync`, and the limits of a chunk.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Recording")]
pub struct JfrFlags {}

impl JfrFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        Vec::new()
    }
}
