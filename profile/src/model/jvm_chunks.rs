//! What the JVM's own Flight Recorder wrote during a window, which a JFR file carries along.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::Nanos;

/// The counter by which a JFR file tells the time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TickClock {
    /// A time since the Unix epoch.
    pub time: Nanos,
    /// What the counter was then.
    pub ticks: u64,
    /// Its frequency.
    pub ticks_per_second: u64,
}

/// Chunks as the JVM wrote them, one after the other. A clone is cheap, and does not see what is added later.
#[derive(Clone, Debug, Default)]
pub struct JvmChunks {
    /// The JVM's clock, where it is known before there is a chunk to tell it.
    pub clock: Option<TickClock>,
    bytes: Bytes,
}

#[derive(Clone, Debug, Default)]
enum Bytes {
    #[default]
    None,
    InMemory(Arc<Vec<u8>>),
    /// The start of a file, of this length.
    OnDisk(Arc<File>, u64),
}

impl JvmChunks {
    /// Those in the first `length` bytes of a file, if there is one.
    pub fn on_disk(clock: TickClock, file: Option<Arc<File>>, length: u64) -> JvmChunks {
        JvmChunks { clock: Some(clock), bytes: file.map_or(Bytes::None, |file| Bytes::OnDisk(file, length)) }
    }

    /// Adds to those in memory. The bytes may end anywhere in a chunk.
    pub fn extend(&mut self, more: &[u8]) {
        match &mut self.bytes {
            _ if more.is_empty() => {}
            Bytes::InMemory(bytes) => Arc::make_mut(bytes).extend_from_slice(more),
            other => *other = Bytes::InMemory(Arc::new(more.to_vec())),
        }
    }

    /// How many bytes they take.
    pub fn len(&self) -> u64 {
        match &self.bytes {
            Bytes::None => 0,
            Bytes::InMemory(bytes) => bytes.len() as u64,
            Bytes::OnDisk(_, length) => *length,
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Fills the buffer with the bytes from `offset` on.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        match &self.bytes {
            _ if offset.saturating_add(buffer.len() as u64) > self.len() => {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            Bytes::None => {}
            Bytes::InMemory(bytes) => buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]),
            Bytes::OnDisk(file, _) => file.read_exact_at(buffer, offset)?,
        }
        Ok(())
    }
}
