//! `jprof completions`: a script that completes jprof's commands and flags.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::console;
use crate::exit::Exit;

/// Print shell completions
#[derive(Args)]
#[command(after_help = "Example:\n  source <(jprof completions bash)")]
pub struct Completions {
    /// The shell to complete for
    shell: Shell,
}

impl Completions {
    /// Prints the script.
    pub fn run(self) -> anyhow::Result<Exit> {
        // clap_complete panics when a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "jprof", &mut script);
        console::print_with(|out| out.write_all(&script))?;
        Ok(Exit::DONE)
    }
}
