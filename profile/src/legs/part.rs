//! One set of the agent's tables, as deflated wire batches.

use std::io::{self, Read, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::{Deserialize, Serialize};

use crate::wire::{Batch, Decoder, Record};

const READ_BYTES: usize = 64 << 10;

/// The batches of one set of tables. A copy shares their bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Part {
    /// The batches. They travel apart from the rest.
    #[serde(skip)]
    pub deflated: Arc<Vec<u8>>,
    /// What each of its events' numbers has become, where that has changed; `None` for one that is left out.
    events: Option<Vec<Option<u32>>>,
}

impl Part {
    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Part>() + self.deflated.len() + self.events.as_deref().map_or(0, size_of_val)
    }

    /// Reads its batches in order.
    pub fn read(&self, mut visit: impl FnMut(Batch) -> io::Result<()>) -> io::Result<()> {
        let mut input = DeflateDecoder::new(&self.deflated[..]);
        let (mut decoder, mut buffer) = (Decoder::default(), vec![0; READ_BYTES]);
        while let length @ 1.. = input.read(&mut buffer)? {
            decoder.feed(&buffer[..length]);
            while let Some(Record::Batch(mut batch)) = decoder.next_record().map_err(io::Error::other)? {
                if let Some(events) = &self.events {
                    batch
                        .samples
                        .retain_mut(|it| number_of(events, it.event).map(|new| it.event = new).is_some());
                }
                visit(batch)?;
            }
        }
        Ok(())
    }

    pub(super) fn renumber_events(&mut self, numbers: &[Option<u32>]) {
        match &mut self.events {
            Some(events) => events.iter_mut().for_each(|it| *it = it.and_then(|old| number_of(numbers, old))),
            None => self.events = Some(numbers.to_vec()),
        }
    }
}

fn number_of(numbers: &[Option<u32>], old: u32) -> Option<u32> {
    *numbers.get(old as usize)?
}

/// Makes a [`Part`] of the batches that a new receiver of some tables would get.
pub struct PartWriter {
    output: DeflateEncoder<Vec<u8>>,
    buffer: Vec<u8>,
}

impl Default for PartWriter {
    fn default() -> PartWriter {
        PartWriter { output: DeflateEncoder::new(Vec::new(), Compression::fast()), buffer: Vec::new() }
    }
}

impl PartWriter {
    /// The part of the batches that `read` gives to its argument.
    pub fn of(
        read: impl FnOnce(&mut dyn FnMut(Batch) -> io::Result<()>) -> io::Result<()>,
    ) -> io::Result<Part> {
        let mut writer = PartWriter::default();
        read(&mut |batch| {
            writer.add(batch);
            Ok(())
        })?;
        Ok(writer.finish())
    }

    /// Adds the next batch.
    pub fn add(&mut self, mut batch: Batch) {
        // Nothing of this part has come before them, and they must not void another part's samples.
        batch.retracted_events.clear();
        self.buffer.clear();
        Record::Batch(batch).encode(&mut self.buffer);
        // Writing to memory does not fail.
        let _ = self.output.write_all(&self.buffer);
    }

    /// The part.
    pub fn finish(self) -> Part {
        let mut deflated = self.output.finish().unwrap_or_default();
        deflated.shrink_to_fit();
        Part { deflated: deflated.into(), events: None }
    }
}
