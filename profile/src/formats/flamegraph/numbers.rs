//! Writes and reads the columns of LEB128 numbers in a page's stored form.

use std::io::{self, BufRead, ErrorKind, Write};

use crate::formats::input::{Problem, read_varint};

/// How many values of a column are found before any is encoded, so that their waits for memory overlap.
const BLOCK: usize = 512;
const LONGEST_VARINT: usize = 10;
pub(super) const ENDS_EARLY: &str = "the file ends early";

/// Writes numbers a block at a time.
pub(super) struct Column<W> {
    out: W,
    values: Vec<u64>,
}

impl<W: Write> Column<W> {
    pub fn new(out: W) -> Self {
        Column { out, values: Vec::with_capacity(BLOCK) }
    }

    /// Writes a whole column.
    pub fn write(out: &mut W, values: impl IntoIterator<Item = u64>) -> io::Result<()> {
        let mut column = Column::new(out);
        values.into_iter().try_for_each(|value| column.push(value))?;
        column.finish().map(drop)
    }

    #[inline]
    pub fn push(&mut self, value: u64) -> io::Result<()> {
        if self.values.len() == BLOCK {
            write_varints(&mut self.out, &self.values)?;
            self.values.clear();
        }
        self.values.push(value);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        write_varints(&mut self.out, &self.values).map(|()| self.out)
    }
}

/// Writes at most a block of numbers as unsigned LEB128.
pub(super) fn write_varints(out: &mut dyn Write, values: &[u64]) -> io::Result<()> {
    let (mut bytes, mut length) = ([0; BLOCK * LONGEST_VARINT], 0);
    for &(mut value) in values {
        while value >= 0x80 {
            bytes[length] = value as u8 | 0x80;
            (value, length) = (value >> 7, length + 1);
        }
        bytes[length] = value as u8;
        length += 1;
    }
    out.write_all(&bytes[..length])
}

/// The numbers that are still to be read.
pub(super) struct Numbers<R>(pub R);

impl<R: BufRead> Numbers<R> {
    #[inline]
    pub fn next(&mut self) -> Result<u64, Problem> {
        read_varint(&mut self.0).map_err(unreadable)
    }

    /// The rows of a table that is stored column by column.
    pub fn rows<const COLUMNS: usize>(&mut self, count: usize) -> Result<Vec<[u64; COLUMNS]>, Problem> {
        let mut rows = Vec::new();
        for _ in 0..count {
            rows.push([self.next()?; COLUMNS]);
        }
        for column in 1..COLUMNS {
            for row in &mut rows {
                row[column] = self.next()?;
            }
        }
        Ok(rows)
    }

    /// The next number, which is a position in a table of this length.
    pub fn index(&mut self, length: usize, what: &str) -> Result<usize, Problem> {
        let index = usize::try_from(self.next()?).ok().filter(|&index| index < length);
        index.ok_or_else(|| damaged(format_args!("no such {what}")))
    }
}

pub(super) fn unreadable(error: io::Error) -> Problem {
    let cause =
        if error.kind() == ErrorKind::UnexpectedEof { ENDS_EARLY.to_owned() } else { error.to_string() };
    match Problem::from(error) {
        Problem::Damaged(_) => damaged(cause),
        other => other,
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Problem {
    Problem::Refused(format!(
        "the profile in this page is damaged ({cause}); copy the page again, or use its recording"
    ))
}

/// The step from one time to the next, as a small number whichever way it goes.
pub(super) fn step(from: u64, to: u64) -> u64 {
    let difference = to.wrapping_sub(from).cast_signed();
    ((difference << 1) ^ (difference >> 63)).cast_unsigned()
}

/// The time that a [`step`] leads to.
pub(super) fn after_step(from: u64, step: u64) -> u64 {
    from.wrapping_add((step >> 1) ^ (step & 1).wrapping_neg())
}
