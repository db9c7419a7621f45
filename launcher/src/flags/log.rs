//! The flags that say which messages are wanted, and where the agent's go.

use clap::{Args, ValueHint};
use jprof_profile::options::Setting;

use super::{switch, values};

/// `--log`, `--log-level` and `--quiet`.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Messages")]
pub struct LogFlags {
    /// Have the agent append its messages to this file, named as the JVM sees it, not to the JVM's stderr [agent: log=]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    log: Option<String>,
    /// The least that the agent tells of: debug, info (default), warn, error or none [agent: loglevel=]
    #[arg(short = 'L', long, value_name = "LEVEL")]
    log_level: Option<String>,
    #[command(flatten)]
    quiet: QuietFlag,
}

/// `--quiet`, which the launcher heeds before any command runs.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Messages")]
pub struct QuietFlag {
    /// No progress and no closing summary; errors, warnings and losses are still told [agent: quiet]
    #[arg(short = 'q', long)]
    quiet: bool,
}

impl LogFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        // The JVM has another working directory.
        let absolute = |name: &String| std::path::absolute(name).ok()?.into_os_string().into_string().ok();
        let log = self.log.as_ref().map(|name| absolute(name).unwrap_or(name.clone()));
        [values("log", &log), switch("quiet", self.quiet.quiet), values("loglevel", &self.log_level)].concat()
    }
}
