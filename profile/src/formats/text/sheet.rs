//! Lays out headings, sentences and tables for a terminal. All text passes through `printable` here.

use std::collections::BTreeSet;
use std::io::{self, Write};

use crate::transform::printable;

/// The width at which prose is wrapped. Names in tables are never cut, so that they can be searched for.
const WIDTH: usize = 100;
/// These stay on the line of their number.
const UNITS: [&str; 8] = ["ns", "µs", "ms", "s", "min", "KiB", "MiB", "GiB"];
const BAR_CELLS: usize = 10;

/// How a piece of text stands out, where colour is on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Emphasis {
    Plain,
    Strong,
    Faint,
    Warm,
    Bad,
    Good,
}

/// A table's column: its heading, and whether it holds figures, which are set flush right.
pub(super) struct Column<'a> {
    heading: &'a str,
    is_figure: bool,
}

pub(super) const fn figures(heading: &str) -> Column<'_> {
    Column { heading, is_figure: true }
}

pub(super) const fn words(heading: &str) -> Column<'_> {
    Column { heading, is_figure: false }
}

/// A table's cell.
#[derive(Clone)]
pub(super) struct Cell(pub String, pub Emphasis);

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Cell {
        Cell(text.into(), Emphasis::Plain)
    }
}

/// A bar that is full at 100%.
pub fn bar_text(percent: f64) -> String {
    let eighths = (percent.clamp(0.0, 100.0) / 100.0 * (8 * BAR_CELLS) as f64).round() as usize;
    let tip = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    format!("{:BAR_CELLS$}", "█".repeat(eighths / 8) + tip)
}

pub(super) fn bar(percent: f64) -> Cell {
    Cell(bar_text(percent), Emphasis::Warm)
}

/// Text on its way to a terminal or a file.
pub struct Sheet<'a> {
    out: &'a mut dyn Write,
    colour: bool,
    /// The notes of the events so far.
    pub(super) notes: BTreeSet<String>,
}

impl<'a> Sheet<'a> {
    /// With `colour`, the text has ANSI colours.
    pub fn new(out: &'a mut dyn Write, colour: bool) -> Sheet<'a> {
        Sheet { out, colour, notes: BTreeSet::new() }
    }

    fn paint(&self, text: &str, tone: Emphasis) -> String {
        let code = match tone {
            _ if !self.colour || text.is_empty() => return text.to_owned(),
            Emphasis::Plain => return text.to_owned(),
            Emphasis::Strong => 1,
            Emphasis::Faint => 2,
            Emphasis::Bad => 31,
            Emphasis::Good => 32,
            Emphasis::Warm => 33,
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }

    /// An empty line.
    pub fn blank(&mut self) -> io::Result<()> {
        writeln!(self.out)
    }

    pub(super) fn line(&mut self, text: &str, tone: Emphasis) -> io::Result<()> {
        let text = self.paint(&printable(text), tone);
        writeln!(self.out, "{text}")
    }

    /// `label`, then the parts joined by `separator` and wrapped between parts.
    pub(super) fn wrapped<T: AsRef<str>>(
        &mut self,
        label: &str,
        parts: impl IntoIterator<Item = T>,
        separator: &str,
        tone: Emphasis,
    ) -> io::Result<()> {
        let mut line = label.to_owned();
        for (position, part) in parts.into_iter().enumerate() {
            let part = part.as_ref();
            if position > 0 {
                line += separator;
                if line.chars().count() + part.chars().count() > WIDTH {
                    self.line(line.trim_end(), tone)?;
                    line = " ".repeat(label.chars().count());
                }
            }
            line += part;
        }
        self.line(&line, tone)
    }

    pub(super) fn sentence(&mut self, label: &str, text: &str, tone: Emphasis) -> io::Result<()> {
        let words: Vec<&str> = text.split(' ').collect();
        let belong_together = |first: &&str, second: &&str| {
            let is_unit = UNITS.contains(&second.trim_end_matches([',', ';', '.', ')']));
            ["-e", "-i", "--slow"].contains(first)
                || second.starts_with("tid=")
                || (is_unit && first.ends_with(char::is_numeric))
        };
        self.wrapped(label, words.chunk_by(belong_together).map(|words| words.join(" ")), " ", tone)
    }

    /// A table after a blank line; nothing if it has no rows. A column whose cells are all empty is left out.
    pub(super) fn table(
        &mut self,
        columns: &[Column],
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> io::Result<()> {
        let rows: Vec<Vec<Cell>> = rows.into_iter().collect();
        self.long_table(columns, || rows.iter().cloned().map(Ok))
    }

    /// The same for rows that need not fit in memory. They are read twice.
    pub(super) fn long_table<Rows: Iterator<Item = io::Result<Vec<Cell>>>>(
        &mut self,
        columns: &[Column],
        rows: impl Fn() -> Rows,
    ) -> io::Result<()> {
        let mut widest = vec![0; columns.len()];
        for row in rows() {
            for (widest, Cell(text, _)) in widest.iter_mut().zip(row?) {
                *widest = printable(&text).chars().count().max(*widest);
            }
        }
        let shown: Vec<(usize, usize)> = (columns.iter().zip(widest).enumerate())
            .filter(|&(_, (_, cells))| cells > 0)
            .map(|(index, (column, cells))| (index, cells.max(printable(column.heading).chars().count())))
            .collect();
        if shown.is_empty() {
            return Ok(());
        }
        let headings: Vec<Cell> =
            columns.iter().map(|column| Cell(column.heading.into(), Emphasis::Strong)).collect();
        self.blank()?;
        for row in std::iter::once(Ok(headings)).chain(rows()) {
            let row = row?;
            let mut line = String::new();
            for &(index, width) in &shown {
                let (text, tone) = (printable(&row[index].0), row[index].1);
                let (padding, text) = (" ".repeat(width - text.chars().count()), self.paint(&text, tone));
                line += &if columns[index].is_figure {
                    format!("  {padding}{text}")
                } else {
                    format!("  {text}{padding}")
                };
            }
            writeln!(self.out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
