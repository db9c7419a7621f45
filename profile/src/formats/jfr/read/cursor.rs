//! Decodes JFR's numbers and strings, from a chunk that need not fit in memory.

use std::borrow::Cow;
use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::formats::input::Problem;

const BUFFER_SIZE: u64 = 1 << 20;
pub const LONGEST_RECORD: u64 = 16 << 20;
/// The bit of each byte of a word that says that its number goes on.
const MORE: u64 = 0x8080_8080_8080_8080;

/// Why bytes could not be decoded.
#[derive(Debug)]
pub enum Fault {
    /// They end too soon.
    Short,
    /// They make no sense, for this reason.
    Invalid(&'static str),
    /// Something that is reported as it is.
    Other(Problem),
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Fault {
        Fault::Other(problem)
    }
}

/// A position in some bytes.
pub struct Cursor<'a> {
    pub rest: &'a [u8],
    /// The offset in the file at which `rest` ends.
    end: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(rest: &'a [u8], offset: u64) -> Cursor<'a> {
        Cursor { rest, end: offset + rest.len() as u64 }
    }

    /// The offset in the file of the next byte.
    pub fn offset(&self) -> u64 {
        self.end - self.rest.len() as u64
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Fault> {
        let Some((&byte, rest)) = self.rest.split_first() else { return Err(Fault::Short) };
        self.rest = rest;
        Ok(byte)
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Fault> {
        let Some((taken, rest)) = self.rest.split_at_checked(length) else { return Err(Fault::Short) };
        self.rest = rest;
        Ok(taken)
    }

    /// Seven bits a byte, except that a ninth byte has eight.
    #[inline(always)]
    pub fn number(&mut self) -> Result<u64, Fault> {
        let mut number = 0;
        for shift in [0, 7, 14, 21, 28, 35, 42, 49] {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Ok(number | u64::from(self.byte()?) << 56)
    }

    /// The number of things that follow, each of a byte or more.
    pub fn count(&mut self) -> Result<usize, Fault> {
        let count = self.number()?;
        if count <= self.rest.len() as u64 { Ok(count as usize) } else { Err(Fault::Short) }
    }

    /// Passes over numbers, a word at a time: stack frames are most of a recording.
    pub fn skip_numbers(&mut self, mut count: usize) -> Result<(), Fault> {
        while count > 8 {
            // The bytes of the word before that end a number.
            let (mut before, mut words) = (1 << 63, 0);
            for word in self.rest.as_chunks::<8>().0 {
                let ends = !u64::from_le_bytes(*word) & MORE;
                let has_ninth_byte = (ends & ends.wrapping_neg()).wrapping_sub(1) >= before;
                if count <= 8 || has_ninth_byte {
                    break;
                }
                count -= ((ends >> 7).wrapping_mul(MORE >> 7) >> 56) as usize;
                (before, words) = (ends, words + 1);
            }
            self.take(8 * words - before.leading_zeros() as usize / 8)?;
            self.number()?;
            count -= 1;
        }
        (0..count).try_for_each(|_| self.number().map(drop))
    }

    /// The bytes of the next `count` numbers as one integer, and how many they are, unless that is over 16.
    /// A ninth byte may make the answer too long.
    #[inline]
    pub fn peek_numbers(&self, count: usize) -> Option<(u128, usize)> {
        let bytes = u128::from_le_bytes(*self.rest.first_chunk()?);
        let ends = !bytes & (u128::from(MORE) << 64 | u128::from(MORE));
        let last = (1..count).fold(ends, |ends, _| ends & ends.wrapping_sub(1));
        (last != 0).then(|| (bytes & (last ^ (last - 1)), last.trailing_zeros() as usize / 8 + 1))
    }

    /// The rest of a string whose first byte, `encoding`, says that it is neither null nor pooled.
    pub fn text(&mut self, encoding: u8) -> Result<String, Fault> {
        if encoding == 1 {
            return Ok(String::new());
        }
        let length = self.count()?;
        match encoding {
            3 => Ok(decode_utf8(self.take(length)?)),
            4 => {
                let units = (0..length).map(|_| self.number().map(|unit| unit as u16));
                Ok(String::from_utf16_lossy(&units.collect::<Result<Vec<_>, _>>()?))
            }
            5 => Ok(self.take(length)?.iter().copied().map(char::from).collect()),
            _ => Err(Fault::Invalid("a string has an unknown encoding")),
        }
    }
}

/// UTF-8, or the modified UTF-8 that HotSpot writes.
fn decode_utf8(bytes: &[u8]) -> String {
    simd_cesu8::mutf8::decode_lossy(bytes).into_owned()
}

/// The part of a chunk that is in memory. Offsets are those of the file.
pub struct ChunkBuffer<'a> {
    file: Option<&'a File>,
    bytes: Cow<'a, [u8]>,
    start: u64,
    chunk_end: u64,
}

impl<'a> ChunkBuffer<'a> {
    /// A chunk that is read from a file as it is needed.
    pub fn on_file(file: &'a File, chunk_end: u64) -> ChunkBuffer<'a> {
        ChunkBuffer { file: Some(file), bytes: Cow::default(), start: 0, chunk_end }
    }

    /// A chunk that is all here.
    pub fn in_memory(bytes: Vec<u8>, start: u64) -> ChunkBuffer<'a> {
        ChunkBuffer { file: None, chunk_end: start + bytes.len() as u64, bytes: bytes.into(), start }
    }

    /// Another buffer on the chunk, which begins with what this one has loaded.
    pub fn share(&self) -> ChunkBuffer<'_> {
        ChunkBuffer { bytes: Cow::Borrowed(&self.bytes), ..*self }
    }

    /// Decodes what is at `offset` and ends by `end`, and moves `offset` past it.
    /// `decode` may run again with more bytes, so it must change nothing until it has read them all.
    #[inline]
    pub fn parse<T>(
        &mut self,
        offset: &mut u64,
        end: u64,
        mut decode: impl FnMut(&mut Cursor) -> Result<T, Fault>,
    ) -> Result<T, Problem> {
        loop {
            let allowed = end.saturating_sub(*offset);
            let loaded = offset.checked_sub(self.start).and_then(|at| self.bytes.get(at as usize..));
            let loaded = loaded.unwrap_or_default();
            let length = allowed.min(loaded.len() as u64).min(LONGEST_RECORD);
            let mut cursor = Cursor::new(&loaded[..length as usize], *offset);
            let reason = match decode(&mut cursor) {
                Ok(value) => {
                    *offset = cursor.offset();
                    return Ok(value);
                }
                Err(Fault::Short)
                    if length < allowed.min(LONGEST_RECORD) && self.load(*offset, length)? =>
                {
                    continue;
                }
                Err(Fault::Short) if length == LONGEST_RECORD => {
                    "a record has more than 16 MiB, the most that jprof reads"
                }
                Err(Fault::Short) => "a record is longer than the space for it",
                Err(Fault::Invalid(reason)) => reason,
                Err(Fault::Other(problem)) => return Err(problem),
            };
            return Err(Problem::at_offset(*offset, reason));
        }
    }

    /// Loads from `offset` on, and says whether that is more than the `had` bytes there before.
    #[cold]
    fn load(&mut self, offset: u64, had: u64) -> Result<bool, Problem> {
        let Some(file) = self.file else { return Ok(false) };
        let length = (had * 2).max(BUFFER_SIZE).min(self.chunk_end.saturating_sub(offset));
        let bytes = self.bytes.to_mut();
        bytes.resize(length as usize, 0);
        self.start = offset;
        file.read_exact_at(bytes, offset)?;
        Ok(length > had)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hotspots_surrogate_pairs_become_one_character() {
        assert_eq!(decode_utf8(b"a\xed\xa0\xbd\xed\xb8\x80b\xff"), "a😀b\u{fffd}");
    }

    proptest::proptest! {
        #[test]
        fn skipping_numbers_ends_where_reading_them_does(bytes: Vec<u8>, more: Vec<bool>, count in 0..40usize) {
            // Long numbers are likely only if most bytes have their high bit.
            let bytes: Vec<u8> = bytes.iter().zip(more).map(|(byte, more)| byte | u8::from(more) << 7).collect();
            let (mut read, mut skipped) = (Cursor::new(&bytes, 0), Cursor::new(&bytes, 0));
            let expected = (0..count).try_for_each(|_| read.number().map(drop)).ok().map(|()| read.offset());
            assert_eq!(skipped.skip_numbers(count).ok().map(|()| skipped.offset()), expected);
        }
    }
}
