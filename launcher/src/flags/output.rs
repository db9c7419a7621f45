//! The flags that say where the result goes.

use clap::{Args, ValueHint};
use jprof_profile::options::{Format, Setting};

use super::values;

/// `-f` and `-o`.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// The files.
    #[arg(short = 'f', long = "file", value_name = "FILE", value_hint = ValueHint::FilePath, help = file_help())]
    pub files: Vec<String>,
    /// The format's name.
    #[arg(short = 'o', long = "output", value_name = "FORMAT", help = format_help())]
    pub format: Option<String>,
}

fn file_help() -> String {
    format!(
        "Write this file (repeatable): {}; %p is the pid, %t the time, %n the window's number, %{{NAME}} an \
         environment variable [agent: file=]",
        Format::usual_extensions()
    )
}

fn format_help() -> String {
    format!(
        "The format, for stdout or a file with another extension: {}; flat=N and traces=N give N rows, and go \
         together as in flat=20,traces=5 [agent: the format's name]",
        Format::names()
    )
}

impl OutputFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        [values("file", &self.files), values("format", &self.format)].concat()
    }
}
