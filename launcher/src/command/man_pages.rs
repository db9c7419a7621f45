//! `jprof man-pages`: the manual of a release, made from the same text as `--help`.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, CommandFactory};

use crate::exit::Exit;

/// Write a man page for jprof and for each command
#[derive(Args)]
#[command(hide = true)]
pub struct ManPages {
    /// Where to write them
    directory: PathBuf,
}

impl ManPages {
    /// Writes the pages.
    pub fn run(self) -> anyhow::Result<Exit> {
        fs::create_dir_all(&self.directory)
            .and_then(|()| clap_mangen::generate_to(super::Cli::command(), &self.directory))
            .with_context(|| format!("cannot write man pages to {}", self.directory.display()))?;
        Ok(Exit::DONE)
    }
}
