//! Where the agent's messages go, and which of them.

use std::path::PathBuf;

use super::{OptionError, Setting};

/// How much a message matters, from the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    /// Each of async-profiler's commands.
    Debug,
    /// An option that this recording has no use for.
    Info,
    /// A profile that lacks something, or an option that never has an effect.
    Warn,
    /// A profile or a command that has failed.
    Error,
    /// No message has this level.
    None,
}

impl std::str::FromStr for LogLevel {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<LogLevel, OptionError> {
        match text.to_ascii_lowercase().as_str() {
            "trace" | "debug" => Ok(LogLevel::Debug),
            "info" => Ok(LogLevel::Info),
            "warn" => Ok(LogLevel::Warn),
            "error" => Ok(LogLevel::Error),
            "none" => Ok(LogLevel::None),
            _ => Err(OptionError(format!(
                "unknown log level '{text}'; choose debug, info, warn, error or none"
            ))),
        }
    }
}

/// What `log`, `loglevel` and `quiet` say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Log {
    /// The file that takes the place of the JVM's standard error.
    pub file: Option<PathBuf>,
    /// The least that a message must matter.
    pub level: Option<LogLevel>,
}

impl Log {
    /// Takes a setting, and says whether it was one of these.
    pub fn apply(&mut self, setting: &Setting) -> Result<bool, OptionError> {
        match setting.key.as_str() {
            "log" => self.file = Some(setting.text()?.into()),
            "loglevel" => self.level = Some(setting.text()?.parse()?),
            "quiet" => self.level = setting.switch()?.then_some(LogLevel::Error),
            _ => return Ok(false),
        }
        Ok(true)
    }
}
