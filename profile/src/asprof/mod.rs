//! async-profiler's commands, translated into jprof's settings, and its replies. No other module knows its grammar.
//!
//! `docs/async-profiler.md` lists what becomes of each option.

mod arguments;
pub mod command_line;
mod event_name;
mod file_name;
pub mod mark;
mod quantity;
pub mod reply;
mod translate;

pub use arguments::{Action, Command};
pub use translate::Translation;

/// Why a command is not carried out. The Java API throws the exception that each is named after.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    /// The command is mistyped, or has an option that jprof lacks.
    #[error("{0}")]
    IllegalArgument(String),
    /// It cannot be done now, or in this JVM.
    #[error("{0}")]
    IllegalState(String),
    /// Its file cannot be written.
    #[error("{0}")]
    Io(String),
}

impl Refusal {
    fn argument(message: impl Into<String>) -> Refusal {
        Refusal::IllegalArgument(message.into())
    }

    /// The refusal of a command that comes at the wrong time.
    pub fn state(message: impl Into<String>) -> Refusal {
        Refusal::IllegalState(message.into())
    }
}

#[cfg(test)]
mod tests;
