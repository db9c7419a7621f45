//! Finds the whole chunks that are already in a file, from their headers alone.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::{HEADER_SIZE, IDS_BESIDE_JVM, MAGIC};
use crate::model::{JvmChunks, Nanos, TickClock};

/// A chunk that is all there.
pub(super) struct Listed {
    pub bytes: Range<u64>,
    /// The offset in the file of its metadata.
    metadata: u64,
    pub clock: TickClock,
}

/// The chunks of a row of bytes, up to the first that is not whole.
pub(super) fn list(
    bytes: Range<u64>,
    read_at: impl Fn(&mut [u8], u64) -> io::Result<()>,
) -> impl Iterator<Item = Listed> {
    let at = move |offset: u64| {
        let mut header = [0; HEADER_SIZE];
        read_at(&mut header, offset).ok().filter(|()| header.starts_with(MAGIC))?;
        let longs: [[u8; 8]; 7] = header[8..].as_chunks().0.try_into().ok()?;
        let [size, _, metadata, time, _, ticks, ticks_per_second] = longs.map(u64::from_be_bytes);
        let end = offset.checked_add(size).filter(|&end| end <= bytes.end)?;
        let clock = TickClock { time: Nanos(time), ticks, ticks_per_second };
        let is_valid = (HEADER_SIZE as u64..size).contains(&metadata) && ticks_per_second > 0;
        is_valid.then(|| Listed { bytes: offset..end, metadata: offset + metadata, clock })
    };
    std::iter::successors(at(bytes.start), move |last| at(last.bytes.end))
}

/// Those of the JVM's that begin at `offset` or later.
pub(super) fn list_of_jvm(chunks: &JvmChunks, offset: u64) -> impl Iterator<Item = Listed> {
    list(offset..chunks.len(), |buffer, offset| chunks.read_at(buffer, offset))
}

/// The clock that these chunks go by; `None` if the JVM has not been recording.
pub fn clock_of(chunks: &JvmChunks) -> Option<TickClock> {
    chunks.clock.or_else(|| Some(list_of_jvm(chunks, 0).next()?.clock))
}

/// The chunks that a file has before those that are to be added.
#[derive(Clone, Copy, Debug, Default)]
pub struct EarlierChunks {
    /// How many bytes they take.
    pub length: u64,
    /// The first one's clock.
    pub clock: Option<TickClock>,
    /// Whether they were written to go with the JVM's.
    pub is_beside_jvm: bool,
}

impl EarlierChunks {
    /// The whole ones within a file's first `most` bytes.
    pub fn of(file: &File, most: u64) -> io::Result<EarlierChunks> {
        let mut chunks =
            list(0..file.metadata()?.len().min(most), |buffer, offset| file.read_exact_at(buffer, offset));
        let Some(first) = chunks.next() else { return Ok(EarlierChunks::default()) };
        // The metadata's size, type, time, duration and id.
        let mut start = [0; 5 * 9];
        let length = file.read_at(&mut start, first.metadata)?;
        let mut rest = &start[..length];
        let [.., id] = [(); 5].map(|()| super::number::take_number(&mut rest));
        let length = chunks.last().map_or(first.bytes.end, |last| last.bytes.end);
        Ok(EarlierChunks { length, clock: Some(first.clock), is_beside_jvm: id >= IDS_BESIDE_JVM })
    }
}
