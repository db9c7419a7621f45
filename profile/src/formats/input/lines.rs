//! The lines of a text file, in whichever encoding and with whichever line ends it was saved.

use std::borrow::Cow;
use std::io::BufRead;

use super::{Problem, limits};

const LITTLE_ENDIAN_MARK: &[u8] = b"\xff\xfe";
const BIG_ENDIAN_MARK: &[u8] = b"\xfe\xff";
/// Tools of DOS descent end a file with this.
const END_OF_FILE: char = '\x1a';

/// How to make a code unit of two bytes, if these first bytes of a file say that it is UTF-16.
fn utf16_unit(head: &[u8]) -> Option<fn([u8; 2]) -> u16> {
    match head {
        _ if head.starts_with(LITTLE_ENDIAN_MARK) => Some(u16::from_le_bytes),
        _ if head.starts_with(BIG_ENDIAN_MARK) => Some(u16::from_be_bytes),
        [b' '..=b'~', 0, b' '..=b'~', 0, ..] => Some(u16::from_le_bytes),
        _ => None,
    }
}

/// Whether a file that begins with these bytes is text.
pub fn is_text(head: &[u8]) -> bool {
    utf16_unit(head).is_some() || !head.iter().take(1024).any(|byte| matches!(byte, 0..=6))
}

/// Calls `visit` with each line and its number.
pub fn each(
    input: &mut dyn BufRead,
    mut visit: impl FnMut(usize, &str) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let utf16 = utf16_unit(input.fill_buf()?);
    let (mut pending, mut number, mut total) = (Vec::new(), 0, 0);
    let mut after_return = false;
    loop {
        let block = input.fill_buf()?;
        let (length, searched) = (block.len(), pending.len());
        pending.extend_from_slice(block);
        input.consume(length);
        total += length;
        limits::TEXT.check(total)?;
        let is_end = |unit: u16| unit == u16::from(b'\n') || unit == u16::from(b'\r');
        let whole = match utf16 {
            _ if length == 0 => Some(pending.len()),
            Some(unit) => {
                pending.as_chunks().0.iter().rposition(|&pair| is_end(unit(pair))).map(|at| 2 * at + 2)
            }
            None => {
                pending[searched..].iter().rposition(|&byte| is_end(byte.into())).map(|at| searched + at + 1)
            }
        };
        let text = match (&pending[..whole.unwrap_or(0)], utf16) {
            (bytes, Some(unit)) => {
                String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
                    .into()
            }
            (bytes, None) => decode(bytes),
        };
        for piece in text.split_inclusive('\n').flat_map(|piece| piece.split_inclusive('\r')) {
            if !(after_return && piece == "\n") {
                number += 1;
                // Files that were joined have a byte order mark each.
                visit(
                    number,
                    piece.trim_end_matches(['\n', '\r', END_OF_FILE]).trim_start_matches('\u{feff}'),
                )?;
            }
            after_return = piece.ends_with('\r');
        }
        pending.drain(..whole.unwrap_or(0));
        limits::LINE.check(pending.len())?;
        if length == 0 {
            return Ok(());
        }
    }
}

/// UTF-8, with any byte that is not taken as Latin-1.
fn decode(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        let chunks = bytes.utf8_chunks();
        chunks
            .flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().map(|&byte| byte.into())))
            .collect()
    })
}

/// The complaint about a line, with its start.
pub fn bad_line(number: usize, line: &str, reason: &str) -> Problem {
    let start: String = line.trim().chars().take(60).collect();
    let more = if start.len() < line.trim().len() { "..." } else { "" };
    Problem::Damaged(format!("line {number} ('{}{more}') {reason}", crate::transform::printable(&start)))
}
