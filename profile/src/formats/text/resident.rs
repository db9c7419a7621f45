//! The table of the resident size.

use std::io;

use super::sheet::{Cell, Emphasis, Sheet, figures, words};
use crate::analysis::Resident;

impl Sheet<'_> {
    /// Each area at the start and the end, the limit, and the area that grew most.
    pub fn resident(&mut self, resident: &Resident) -> io::Result<()> {
        let row = |[name, start, end, change]: [String; 4]| {
            let has_grown = resident.grew_most.is_some_and(|area| area.name() == name);
            let tone = if has_grown { Emphasis::Warm } else { Emphasis::Plain };
            [start, end, change, name].map(|text| Cell(text, tone)).to_vec()
        };
        let columns = [figures("START"), figures("END"), figures("CHANGE"), words("RESIDENT")];
        self.table(&columns, resident.rows().into_iter().map(row))?;
        self.blank()?;
        let tone = if resident.is_near_limit() { Emphasis::Warm } else { Emphasis::Plain };
        self.wrapped("memory: ", resident.facts(), " · ", tone)?;
        self.sentence("        ", &resident.verdict, Emphasis::Plain)?;
        self.blank()
    }
}
