//! Copies the chunks that the JVM has written for `jfrsync`, without the events that must not be in the file.
//!
//! The JVM has one stream of events for all of its recordings. So what the application's own enable is in jprof's too.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::Header;
use super::cursor::ChunkBuffer;
use super::metadata::Metadata;
use crate::formats::input::Problem;
use crate::formats::jfr::HEADER_SIZE;
use crate::formats::jfr::chunk_list::list;
use crate::formats::jfr::write::{SHORTEST_PADDING, padding_of_size};

const BLOCK: usize = 64 << 10;

/// A file that takes the JVM's chunks.
#[derive(Clone, Copy, Debug, Default)]
pub struct JvmCopy {
    /// How many of its bytes are whole chunks.
    pub length: u64,
    /// The first tick of the latest chunk, even if that went to an earlier file.
    latest: Option<u64>,
}

impl JvmCopy {
    /// Adds those of a recording's chunks that are later than all so far. Events of the types `left_out` become padding.
    pub fn add(&mut self, from: &File, to: &File, left_out: &[&str]) -> io::Result<()> {
        for chunk in list(0..from.metadata()?.len(), |buffer, offset| from.read_exact_at(buffer, offset)) {
            if self.latest.is_some_and(|latest| chunk.clock.ticks as i64 <= latest as i64) {
                continue;
            }
            let mut block = vec![0; BLOCK];
            for offset in chunk.bytes.clone().step_by(BLOCK) {
                let block = &mut block[..BLOCK.min((chunk.bytes.end - offset) as usize)];
                from.read_exact_at(block, offset)?;
                to.write_all_at(block, self.length + offset - chunk.bytes.start)?;
            }
            blank(to, self.length, left_out).map_err(|problem| io::Error::other(problem.to_string()))?;
            self.length += chunk.bytes.end - chunk.bytes.start;
            self.latest = Some(chunk.clock.ticks);
        }
        Ok(())
    }
}

/// Overwrites a chunk's events of these types. Nothing moves, so its offsets stay true.
fn blank(file: &File, offset: u64, types: &[&str]) -> Result<(), Problem> {
    let mut bytes = [0; HEADER_SIZE];
    file.read_exact_at(&mut bytes, offset)?;
    let Some(header) = Header::parse(&bytes, offset)? else { return Ok(()) };
    let mut buffer = ChunkBuffer::on_file(file, header.end);
    let metadata = buffer.parse(&mut { header.metadata }, header.end, Metadata::parse)?;
    let ids: Vec<u64> = types.iter().filter_map(|name| metadata.id(name)).collect();
    let overwrite = |run: Range<u64>| match run.end - run.start {
        // No event with a time and a field is that short.
        ..SHORTEST_PADDING => Ok(()),
        size => file.write_all_at(&padding_of_size(size), run.start),
    };
    let mut run = header.events().start..header.events().start;
    header.each_event(&mut buffer, header.events(), |_, id, _, end| {
        if !ids.contains(&id) {
            return Ok(overwrite(std::mem::replace(&mut run, end..end))?);
        }
        run.end = end;
        if run.end - run.start >= BLOCK as u64 {
            overwrite(std::mem::replace(&mut run, end..end))?;
        }
        Ok(())
    })?;
    Ok(overwrite(run)?)
}
