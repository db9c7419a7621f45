//! The table of the paths from GC roots to live objects.

use std::io;

use super::sheet::{Cell, Emphasis, Sheet, figures, words};
use crate::analysis::Retained;
use crate::analysis::figure::{amount, time};
use crate::model::Unit;

/// A path is wrapped between steps at this many characters.
const PATH_WIDTH: usize = 68;
const ARROW: &str = " → ";

impl Sheet<'_> {
    /// The first paths, and always the bytes that have none.
    pub(super) fn retained(&mut self, paths: &[Retained], limit: usize) -> io::Result<()> {
        let mut rows = Vec::new();
        for (_, it) in paths.iter().enumerate().filter(|(at, it)| *at < limit || it.path.is_empty()) {
            let mut amounts = Some([
                Cell(it.describe_growth(), Emphasis::Warm),
                amount(it.bytes, Unit::Bytes).into(),
                time(it.age_ns).into(),
            ]);
            let objects = format!("{}{}", if it.path.is_empty() { "" } else { "  " }, it.describe_objects());
            for line in
                wrapped(it.short_steps()).into_iter().map(Cell::from).chain([Cell(objects, Emphasis::Faint)])
            {
                let amounts = amounts.take().unwrap_or_else(|| ["".into(), "".into(), "".into()]);
                rows.push(amounts.into_iter().chain([line]).collect());
            }
        }
        self.table(&[figures("GROWTH"), figures("BYTES"), figures("AGE"), words("HELD BY")], rows)
    }
}

fn wrapped(steps: Vec<String>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for step in steps {
        let next = format!("{ARROW}{step}");
        match lines.last_mut() {
            None => lines.push(step),
            Some(line) if line.chars().count() + next.chars().count() <= PATH_WIDTH => *line += &next,
            Some(_) => lines.push(format!(" {next}")),
        }
    }
    lines
}
