//! The flags that shape a JFR file.

use std::path::Path;

use clap::Args;
use jprof_profile::options::Setting;

use super::{switch, values};

/// `--jfrsync`, `--inplace`, and the limits of a chunk.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Recording")]
pub struct JfrFlags {
    /// Add the events of the JVM's own Flight Recorder to a JFR file: default, profile, a .jfc file, or
    /// +EVENT+EVENT [agent: jfrsync=]
    #[arg(long, value_name = "CONFIG")]
    jfrsync: Option<String>,
    /// Finish each chunk of a JFR file at about this size, 64k at least [agent: chunksize=]
    #[arg(long, value_name = "SIZE")]
    chunksize: Option<String>,
    /// Finish each chunk of a JFR file at about this age, 1s at least [agent: chunktime=]
    #[arg(long, value_name = "TIME")]
    chunktime: Option<String>,
    /// Only ever add to a JFR file, and never replace it, so that it can be followed [agent: inplace]
    #[arg(long)]
    inplace: bool,
}

impl JfrFlags {
    /// The settings that the flags stand for.
    pub fn settings(&self) -> Vec<Setting> {
        [
            values("jfrsync", &self.jfrsync.as_deref().map(with_absolute_path)),
            values("chunksize", &self.chunksize),
            values("chunktime", &self.chunktime),
            switch("inplace", self.inplace),
        ]
        .concat()
    }
}

/// The JVM reads a configuration's file, and has another working directory.
fn with_absolute_path(configuration: &str) -> String {
    let is_path =
        !configuration.starts_with('+') && (configuration.contains('/') || configuration.ends_with(".jfc"));
    let absolute = is_path.then(|| std::path::absolute(configuration).ok()).flatten();
    absolute.as_deref().and_then(Path::to_str).unwrap_or(configuration).to_owned()
}
