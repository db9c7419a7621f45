//! The flags that say where the result goes.

use clap::{Args, ValueHint};
use jprof_profile::options::Setting;

use super::values;

/// `-f` and `-o`.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Write this file (repeatable): .html, .svg, .jfr, .collapsed, .pb.gz, .speedscope.json, .otlp or
    /// .txt; %p is the pid, %t the time, %n the window's number, %{NAME} an environment
    /// variable [agent: file=]
    #[arg(short = 'f', long = "file", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<String>,
    /// The format, for stdout or a file with another extension: flamegraph, svg, jfr, collapsed, pprof,
    /// speedscope, otlp, text, flat or traces [agent: the format's name]
    #[arg(short = 'o', long = "output", value_name = "FORMAT")]
    pub format: Option<String>,
}

impl OutputFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        [values("file", &self.files), values("format", &self.format)].concat()
    }
}
