//! The flag that keeps the program's arguments.

use clap::Args;
use jprof_profile::options::Setting;

use super::switch;

/// `--with-args`.
#[derive(Args, Debug, Default)]
pub struct ArgumentFlags {
    /// Keep the program's arguments, which may hold passwords; by default a profile has only the main
    /// class or jar [agent: withargs]
    #[arg(long, help_heading = "Output")]
    pub with_args: bool,
}

impl ArgumentFlags {
    /// The settings that the flag stands for.
    pub fn settings(&self) -> Vec<Setting> {
        switch("withargs", self.with_args)
    }
}
