//! The flags of the commands that print tables.

use clap::Args;

const DEFAULT_ROWS: usize = 15;

/// `--json` and `--limit`.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct TableFlags {
    /// Print JSON in place of tables
    #[arg(long)]
    pub json: bool,
    /// The most rows in each table (15; in JSON, all); 0 for all
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    limit: Option<usize>,
}

impl TableFlags {
    /// The most rows in each table.
    pub fn rows(&self) -> usize {
        match (self.limit, self.json) {
            (Some(0), _) | (None, true) => usize::MAX,
            (Some(limit), _) => limit,
            (None, false) => DEFAULT_ROWS,
        }
    }
}
