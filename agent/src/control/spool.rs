//! A nameless file that takes a window's tables each time that they fill, so that `--memlimit` costs no stack.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jprof_profile::legs;
use jprof_profile::model::Nanos;
use jprof_profile::wire::{Batch, Decoder, Record};

use super::connection::Connection;
use crate::collector::{Renumbering, SendCursor, Tables};

/// About sixty million calls. The JVM's exit has to wait while they are written.
const MAX_BYTES: u64 = 256 << 20;
/// The spool leaves this much of its disk to the application, and room for a profile of its own size.
const RESERVED_BYTES: u64 = 256 << 20;
const READ_BYTES: usize = 64 << 10;
/// `TMPFS_MAGIC` and `RAMFS_MAGIC`: a file there is memory too.
const IN_MEMORY: [i64; 2] = [0x0102_1994, 0x8584_58f6];

/// One set of tables, as wire batches.
#[derive(Clone)]
pub enum Part {
    /// On disk, with what is added to its times as it is read.
    Spooled(Arc<File>, Range<u64>, Nanos),
    /// From before a stop.
    Kept(legs::Part),
}

impl Part {
    /// Reads its batches in order.
    pub fn read(&self, mut visit: impl FnMut(Batch) -> io::Result<()>) -> io::Result<()> {
        let (file, bytes, offset) = match self {
            Part::Spooled(file, bytes, offset) => (file, bytes, *offset),
            Part::Kept(part) => return part.read(visit),
        };
        let (mut decoder, mut buffer) = (Decoder::default(), vec![0; READ_BYTES]);
        for start in bytes.clone().step_by(READ_BYTES) {
            let piece = &mut buffer[..READ_BYTES.min((bytes.end - start) as usize)];
            file.read_exact_at(piece, start)?;
            decoder.feed(piece);
            while let Some(Record::Batch(batch)) = decoder.next_record().map_err(io::Error::other)? {
                visit(batch.shifted(offset))?;
            }
        }
        Ok(())
    }

    /// One of the spool's, with times that are later by this much.
    pub fn shifted(&self, offset: Nanos) -> Part {
        match self {
            Part::Spooled(file, bytes, _) => Part::Spooled(file.clone(), bytes.clone(), offset),
            Part::Kept(_) => self.clone(),
        }
    }

    /// Sends it to a launcher that joins the parts, waiting for that to take it.
    pub fn send(&self, connection: &mut Connection, numbers: &mut Renumbering) -> Result<(), String> {
        let sent = self.read(|batch| {
            connection.send_now(&Record::Batch(numbers.apply(batch)));
            if connection.is_broken() { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
        });
        numbers.next_tables();
        sent.map_err(|error| format!("cannot read the recording back: {error}"))
    }
}

/// The earlier parts of the current window.
pub struct Spool {
    /// Where the file may be made, the best place first.
    directories: Vec<PathBuf>,
    /// The parts, the oldest first.
    pub parts: Vec<Part>,
    /// The sum of their [`Tables::timed_bytes`].
    pub timed_bytes: usize,
}

impl Spool {
    /// An empty spool, which has no file yet. A local disk is preferred to that of the outputs, which may hang.
    pub fn new(outputs: &[String]) -> Spool {
        let beside =
            outputs.iter().filter_map(|output| Some(Path::new(".").join(Path::new(output).parent()?)));
        let directories = [std::env::temp_dir(), "/var/tmp".into()].into_iter().chain(beside).collect();
        Spool { directories, parts: Vec::new(), timed_bytes: 0 }
    }

    /// Begins the next window. The disk has its space back once the last window is written.
    pub fn clear(&mut self) {
        (self.parts, self.timed_bytes) = Default::default();
    }

    /// Stores the tables as the next part. An error is the reason why there is no room.
    pub fn store(&mut self, tables: &Tables) -> Result<Part, String> {
        let (file, start) = match self.parts.last() {
            Some(Part::Spooled(file, bytes, _)) => (file.clone(), bytes.end),
            _ => {
                let file = self.directories.iter().find_map(|directory| create(directory));
                (Arc::new(file.ok_or("no disk has room for them; set TMPDIR to one that has")?), 0)
            }
        };
        if start >= MAX_BYTES {
            return Err(format!("{} MiB of them are on disk already; use --loop", MAX_BYTES >> 20));
        } else if !has_room(&file, start) {
            return Err("the disk is nearly full".into());
        }
        let (mut end, mut result, mut bytes) = (start, Ok(()), Vec::new());
        SendCursor::default().advance(tables, |batch| {
            bytes.clear();
            Record::Batch(batch).encode(&mut bytes);
            if result.is_ok() {
                result = file.write_all_at(&bytes, end);
                end += bytes.len() as u64;
            }
        });
        result.map_err(|error| format!("the disk refused them: {error}"))?;
        let part = Part::Spooled(file, start..end, Nanos(0));
        self.parts.push(part.clone());
        self.timed_bytes += tables.timed_bytes();
        Ok(part)
    }
}

fn has_room(file: &File, used: u64) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|disk| {
        !IN_MEMORY.contains(&disk.f_type) && disk.f_bavail * disk.f_bsize as u64 > RESERVED_BYTES + used
    })
}

fn create(directory: &Path) -> Option<File> {
    tempfile::tempfile_in(directory).ok().filter(|file| has_room(file, 0))
}
