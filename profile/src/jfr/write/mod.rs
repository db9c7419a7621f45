//! Writes a profile as one chunk, all at once or as it grows.

mod constants;
mod encoder;
mod metadata;
mod samples;
mod schema;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use constants::Constants;
use encoder::Encoder;
use samples::{ABSENT, Storage};
use schema::Type;

use super::{FORMAT_VERSION, HEADER_SIZE, MAGIC};
use crate::analysis::Trust;
use crate::model::{Id, Origin, Profile, Unit};
use crate::options::View;

/// JMC holds a chunk in one Java array.
const LARGEST_CHUNK: u64 = i32::MAX as u64 - 8;
const TICKS_PER_SECOND: u64 = 1_000_000_000;
const VERSION_2_0: u32 = 2 << 16;
const COMPRESSED_INTEGERS: u32 = 1;

/// Writes every event of a profile. JFR keeps names in their parts, so a view's styles are the reader's to apply.
pub fn write(profile: &Profile, _view: &View, out: &mut dyn Write) -> io::Result<()> {
    let mut chunk = Chunk::new();
    let body = chunk.grow(profile)?;
    out.write_all(&chunk.header(&profile.origin))?;
    out.write_all(&body)
}

/// A recording on disk that is complete after every append.
///
/// An append adds to the end of the chunk and then rewrites its header, as the JDK's own flush does.
pub struct Appender {
    file: File,
    chunk: Chunk,
    /// The length of the file as the last successful append left it.
    stored: u64,
    /// The end of the chunk that a failed append could not store.
    unstored: Vec<u8>,
}

impl Appender {
    /// Takes an empty regular file that is open for writing, though not in append mode.
    pub fn new(file: File) -> Appender {
        Appender { file, chunk: Chunk::new(), stored: 0, unstored: Vec::new() }
    }

    /// Adds the samples that are new since the last call, and the latest coverage.
    ///
    /// Every call must get the same profile, in which tables and samples have only grown. After a
    /// failure the file is as the last success left it, and the next call tries those samples again.
    pub fn append(&mut self, profile: &Profile) -> io::Result<()> {
        self.unstored.append(&mut self.chunk.grow(profile)?);
        let result = (self.file.write_all_at(&self.unstored, self.stored.max(HEADER_SIZE as u64)))
            .and_then(|()| self.file.write_all_at(&self.chunk.header(&profile.origin), 0));
        match result {
            Ok(()) => (self.stored, self.unstored) = (self.chunk.size, Vec::new()),
            // Bytes after the chunk would make the JDK's readers reject the whole file.
            Err(_) => self.file.set_len(self.stored)?,
        }
        result
    }
}

/// What a chunk holds so far.
struct Chunk {
    size: u64,
    last_checkpoint: Option<u64>,
    samples: usize,
    storages: Vec<Storage>,
    constants: Constants,
}

impl Chunk {
    fn new() -> Chunk {
        let size = HEADER_SIZE as u64;
        Chunk { size, last_checkpoint: None, samples: 0, storages: Vec::new(), constants: Constants::new() }
    }

    /// The bytes that bring the chunk up to date with the profile.
    fn grow(&mut self, profile: &Profile) -> io::Result<Vec<u8>> {
        let mut out = Encoder::default();
        if self.last_checkpoint.is_none() {
            metadata::encode(&mut out);
            describe_jvm(&profile.origin, &mut out);
        }
        for (id, event) in profile.each_event().skip(self.storages.len()) {
            let storage = Storage::choose(profile, id, &self.storages);
            if storage.stored_as == Type::ExecutionSample && event.unit == Unit::Nanoseconds {
                out.event(Type::ActiveSetting, |out| {
                    let period = format!("{} ns", event.interval);
                    out.nothing().number(Type::ExecutionSample).text("period").text(&period)
                });
            }
            self.storages.push(storage);
        }
        for sample in profile.samples.iter().skip(self.samples) {
            if let Some(storage) = self.storages.get_mut(sample.event.index()) {
                storage.encode(profile, sample, &mut self.constants, &mut out);
            }
        }
        self.samples = profile.samples.len();
        self.describe_events(profile, &mut out)?;
        let offset = self.size + out.bytes.len() as u64;
        if self.constants.checkpoint(profile, self.last_checkpoint.map_or(0, |last| offset - last), &mut out)
        {
            self.last_checkpoint = Some(offset);
        }
        self.size += out.bytes.len() as u64;
        if self.size > LARGEST_CHUNK {
            return Err(io::Error::other(
                "the recording is over 2 GiB, more than JFR readers take; split it with --loop, or --from and --to",
            ));
        }
        Ok(out.bytes)
    }

    fn describe_events(&self, profile: &Profile, out: &mut Encoder) -> io::Result<()> {
        for ((id, event), storage) in profile.each_event().zip(&self.storages) {
            let trust = Trust::of(profile, id);
            let (summary, definition) = (serde_json::to_string(&trust)?, serde_json::to_string(event)?);
            out.event(Type::Trust, |out| {
                out.number(profile.origin.duration.0).number(FORMAT_VERSION).number(id.0).text(&event.name);
                out.text(storage.stored_as.name()).text(&trust.warnings.join(" "));
                out.text(&summary).text(&definition)
            });
        }
        Ok(())
    }

    fn header(&self, origin: &Origin) -> Vec<u8> {
        let (checkpoint, metadata) = (self.last_checkpoint.unwrap_or(0), HEADER_SIZE as u64);
        let longs = [self.size, checkpoint, metadata, origin.start.0, origin.duration.0, 0, TICKS_PER_SECOND];
        let mut header = [*MAGIC, VERSION_2_0.to_be_bytes()].concat();
        header.extend(longs.into_iter().flat_map(u64::to_be_bytes));
        header.extend(COMPRESSED_INTEGERS.to_be_bytes());
        header
    }
}

fn describe_jvm(origin: &Origin, out: &mut Encoder) {
    out.event(Type::JvmInformation, |out| {
        out.nothing().text(&origin.jvm_name).text(&origin.jvm_version).nothing().nothing();
        out.text(&origin.command).number(ABSENT).number(origin.pid).text(&origin.main_path)
    });
}
