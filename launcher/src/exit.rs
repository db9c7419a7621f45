//! Exit statuses, and the one line that goes with a failure.

use std::process::ExitCode;

use jprof_profile::options::OptionError;

use crate::console;

/// The launcher's exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit(pub u8);

impl Exit {
    /// The command did its job.
    pub const DONE: Exit = Exit(0);
    /// It failed, and said why.
    pub const FAILED: Exit = Exit(1);
    /// The command line is wrong.
    pub const USAGE: Exit = Exit(2);
    /// `diff --fail-above` found a regression.
    pub const REGRESSION: Exit = Exit(3);
    /// The JVM died; what was collected is written.
    pub const JVM_DIED: Exit = Exit(4);
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> ExitCode {
        ExitCode::from(exit.0)
    }
}

/// An error in the command line, which ends the launcher with [`Exit::USAGE`].
pub fn usage(message: impl Into<String>) -> anyhow::Error {
    OptionError(message.into()).into()
}

/// Why a JVM would not record. Only the agent can tell that a name is no native function's, and so a mistake.
pub fn refusal(pid: impl std::fmt::Display, cause: &str) -> anyhow::Error {
    let message = format!("JVM {pid}: {cause}");
    if cause.starts_with("unknown event") { usage(message) } else { anyhow::Error::msg(message) }
}

/// Prints the error with its causes on one line, and gives the status for it.
pub fn report(error: &anyhow::Error) -> Exit {
    console::complain(format_args!("{error:#}"));
    if error.chain().any(|cause| cause.is::<OptionError>()) { Exit::USAGE } else { Exit::FAILED }
}
