//! A file of chunks that is valid after every write, and after any part of one.
//!
//! A fatal signal cuts a write only between pages, so a write within one page is atomic. Chunks start and
//! end between pages. The last chunk ends in padding: a checkpoint without pools that no other links to,
//! which every reader passes over by its size. New events are written inside it, and become part of the
//! chunk when one write makes the padding before them short.
//!
//! The file grows by empty chunks of one page each, which the last chunk then takes in: first its padding
//! does, and then its header.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use super::chunk::Extent;
use super::encoder::Encoder;
use super::metadata;
use super::numbering::Numbering;
use crate::formats::jfr::{CHECKPOINT_EVENT, HEADER_SIZE};
use crate::model::{Nanos, Origin};

const PAGE: u64 = 4096;
const PAGES_PER_WRITE: u64 = 16;
/// The bytes of a padding's size, and of that with its other fields.
const SIZE_FIELD: u64 = 5;
const PADDING: u64 = SIZE_FIELD + 6;
/// The same with a size of one byte.
pub const SHORTEST_PADDING: u64 = 7;
/// More than an empty chunk's header and metadata take.
const SHORTEST_FILLER: u64 = 512;
/// Where a chunk's header has its size.
const CHUNK_SIZE_FIELD: u64 = 8;
/// The byte of the first chunk that is written only once: the type of its first padding.
const FIRST_TYPE: u64 = HEADER_SIZE as u64 + SIZE_FIELD;

/// A file that is written by position.
pub trait Disk {
    /// Writes all of the bytes.
    fn put(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Cuts the file to this length.
    fn cut(&self, length: u64) -> io::Result<()>;
}

impl Disk for File {
    fn put(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn cut(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }
}

/// The layout of the last chunk. Offsets are those of the file.
#[derive(Default)]
pub(super) struct Padded {
    /// The bytes that the file had before.
    earlier: u64,
    length: u64,
    start: u64,
    /// The padding before the events that the next commit replaces.
    gate: u64,
    /// The padding that reaches to the end.
    tail: u64,
    /// Where the next events go, inside `tail`.
    free: u64,
    /// A page that is an empty chunk.
    filler: Vec<u8>,
    /// The bytes that earlier commits have replaced.
    pub wasted: u64,
    /// A write to bytes that readers look at has failed, so nothing more may be added.
    pub is_torn: bool,
}

impl Padded {
    /// For a file that has this many bytes of whole chunks.
    pub fn after(earlier: u64) -> Padded {
        Padded { earlier, length: earlier, ..Padded::default() }
    }

    /// Whether the file still holds what was written. A cut may have fallen between two writes.
    pub fn is_intact(&self, file: &File) -> bool {
        let mut first_type = [0];
        file.metadata().is_ok_and(|found| found.len() == self.length)
            && (self.length == self.earlier
                || file.read_at(&mut first_type, self.earlier + FIRST_TYPE).is_err()
                || first_type == [CHECKPOINT_EVENT as u8])
    }

    pub fn len(&self) -> u64 {
        self.length
    }

    /// Begins an empty chunk, and returns the offset in it at which its events begin.
    pub fn begin_chunk(
        &mut self,
        disk: &dyn Disk,
        (origin, numbering): (&Origin, Numbering),
        time: Nanos,
    ) -> io::Result<u64> {
        if self.earlier > 0 && self.length == self.earlier {
            self.separate(disk, (origin, numbering))?;
        }
        let (filler, used) = filler((origin, numbering), time, PAGE);
        self.filler = filler;
        self.fill(disk, self.length + PAGE)?;
        (self.start, self.length) = (self.length, self.length + PAGE);
        (self.gate, self.free) = (self.start + HEADER_SIZE as u64, self.start + used);
        self.tail = self.gate;
        Ok(used)
    }

    /// The JDK takes a key that the chunk before had to mean what it meant there, so an empty chunk comes between two
    /// recordings. It starts when no other does, and ends between pages.
    fn separate(&mut self, disk: &dyn Disk, (origin, numbering): (&Origin, Numbering)) -> io::Result<()> {
        let just_before = Origin { start: Nanos(origin.start.0.saturating_sub(1)), ..Origin::default() };
        let end = (self.length + SHORTEST_FILLER).next_multiple_of(PAGE);
        let written =
            disk.put(&filler((&just_before, numbering), Nanos(0), end - self.length).0, self.length);
        written.inspect_err(|_| self.is_torn |= disk.cut(self.length).is_err())?;
        self.length = end;
        Ok(())
    }

    /// Adds another recorder's chunk of this size, padded to whole pages, or nothing. The last chunk must be finished.
    pub fn add_chunk(
        &mut self,
        disk: &dyn Disk,
        (numbered, time): ((&Origin, Numbering), Nanos),
        size: u64,
        read_at: impl Fn(&mut [u8], u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let (before, padded) = (self.length, (size + PADDING).next_multiple_of(PAGE));
        let rest = padding_of_size(padded - size);
        let pages = |from: u64, to: u64| {
            let mut bytes = vec![0; to.min(size).saturating_sub(from) as usize];
            read_at(&mut bytes, from.min(size))?;
            bytes.extend(&rest[from.saturating_sub(size) as usize..to.saturating_sub(size) as usize]);
            io::Result::Ok(bytes)
        };
        let mut add = || {
            // It is written inside an empty chunk's padding, and its first page takes that one's place at the end.
            self.begin_chunk(disk, numbered, time)?;
            self.grow_to(disk, self.start + padded)?;
            for from in (PAGE..padded).step_by((PAGE * PAGES_PER_WRITE) as usize) {
                disk.put(&pages(from, padded.min(from + PAGE * PAGES_PER_WRITE))?, self.start + from)?;
            }
            let mut first = pages(0, PAGE)?;
            first[CHUNK_SIZE_FIELD as usize..][..8].copy_from_slice(&padded.to_be_bytes());
            disk.put(&first, self.start)
        };
        add().inspect_err(|_| (self.is_torn, self.length) = (disk.cut(before).is_err(), before))
    }

    /// A writer of events that stay hidden until it commits them.
    pub fn hidden<'a>(&'a mut self, disk: &'a dyn Disk) -> Hidden<'a> {
        Hidden { at: self.free, gate: self.free, file: self, disk }
    }

    fn fill(&mut self, disk: &dyn Disk, end: u64) -> io::Result<()> {
        let step = PAGE * PAGES_PER_WRITE;
        let mut offsets = (self.length..end).step_by(step as usize);
        let filled = offsets
            .try_for_each(|at| disk.put(&self.filler.repeat((step.min(end - at) / PAGE) as usize), at));
        // A full disk may have taken part of a page.
        filled.inspect_err(|_| self.is_torn |= disk.cut(self.length).is_err())
    }

    fn grow_to(&mut self, disk: &dyn Disk, end: u64) -> io::Result<()> {
        let end = end.next_multiple_of(PAGE);
        if end > self.length {
            self.fill(disk, end)?;
            self.change(disk, &size_field(end - self.tail), self.tail)?;
            self.change(disk, &(end - self.start).to_be_bytes(), self.start + CHUNK_SIZE_FIELD)?;
            self.length = end;
        }
        Ok(())
    }

    fn change(&mut self, disk: &dyn Disk, bytes: &[u8], offset: u64) -> io::Result<()> {
        disk.put(bytes, offset).inspect_err(|_| self.is_torn = true)
    }
}

/// Events on their way into the last chunk.
pub(super) struct Hidden<'a> {
    file: &'a mut Padded,
    disk: &'a dyn Disk,
    at: u64,
    gate: u64,
}

impl Hidden<'_> {
    /// Marks all that follows as events for the next commit to replace.
    pub fn end_lasting_events(&mut self, extent: &mut Extent) -> io::Result<()> {
        self.gate = self.add_padding(extent)?;
        Ok(())
    }

    /// Shows the new events, and in the same write hides those that they replace.
    pub fn commit(mut self, extent: &mut Extent, header: impl FnOnce(Extent) -> Vec<u8>) -> io::Result<()> {
        let tail = self.add_padding(extent)?;
        let Hidden { file, disk, at, gate } = self;
        disk.put(&size_field(file.length - tail), tail)?;
        // Readers that follow the header to the new constants find no event that uses them yet.
        file.change(disk, &header(Extent { size: file.length - file.start, ..*extent }), file.start)?;
        file.change(disk, &size_field(file.free - file.gate), file.gate)?;
        file.wasted += file.free - file.gate;
        (file.gate, file.tail, file.free) = (gate, tail, at);
        Ok(())
    }

    /// Adds a short padding whose size lies within one page, and returns its offset.
    fn add_padding(&mut self, extent: &mut Extent) -> io::Result<u64> {
        let count = if self.at % PAGE + SIZE_FIELD > PAGE { 2 } else { 1 };
        self.write_all(&padding(PADDING).repeat(count))?;
        extent.size = self.at - self.file.start;
        Ok(self.at - PADDING)
    }
}

impl Write for Hidden<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let end = self.at + bytes.len() as u64;
        self.file.grow_to(self.disk, end)?;
        self.disk.put(bytes, self.at)?;
        self.at = end;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A size with leading zeroes, as the JDK too writes those that it changes later.
fn size_field(size: u64) -> Vec<u8> {
    (0..SIZE_FIELD)
        .map(|place| (size >> (7 * place)) as u8 & 0x7f | u8::from(place + 1 < SIZE_FIELD) << 7)
        .collect()
}

/// The start of a checkpoint of this size whose time, duration, link, flags and number of pools are 0.
fn padding(size: u64) -> Vec<u8> {
    [size_field(size), vec![CHECKPOINT_EVENT as u8, 0, 0, 0, 0, 0]].concat()
}

/// A whole padding of this size, which is at least [`SHORTEST_PADDING`].
pub fn padding_of_size(size: u64) -> Vec<u8> {
    let mut bytes = if size < 0x80 { vec![size as u8, CHECKPOINT_EVENT as u8] } else { padding(size) };
    bytes.resize(size as usize, 0);
    bytes
}

/// An empty chunk of this size, and how many of its bytes are in use.
///
/// Its metadata and checkpoint lie inside its padding, where only its header leads.
fn filler((origin, numbering): (&Origin, Numbering), time: Nanos, size: u64) -> (Vec<u8>, u64) {
    let mut body = Encoder { bytes: padding(size - HEADER_SIZE as u64), numbering };
    let last_checkpoint = (HEADER_SIZE + body.bytes.len()) as u64;
    body.bytes.extend(padding(PADDING));
    metadata::encode_empty(&mut body);
    let extent =
        Extent { size, last_checkpoint, metadata: last_checkpoint + PADDING, ..Extent::starting(time) };
    let mut page = [extent.header(origin, time, numbering), body.bytes].concat();
    let used = page.len() as u64;
    page.resize(size as usize, 0);
    (page, used)
}
