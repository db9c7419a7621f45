//! Writes a window as a chunk for each part, all at once or as it grows.

mod appender;
mod chunk;
mod constants;
mod encoder;
mod metadata;
mod padded;
mod samples;
mod schema;
mod story;
mod story_items;
mod story_schema;
mod timeline;

use std::io::{self, Write};
use std::iter::Peekable;

pub use appender::Appender;
use chunk::{Chunk, Recorded};
pub use padded::Disk;
use samples::Storage;

use crate::transform::Selected;

/// A chunk ends once it has this many bytes. JMC holds one in a Java array, which takes twice as many.
const FULL_CHUNK: u64 = 1 << 30;

/// Writes every event of a window. JFR keeps names in their parts, so a view's styles are the reader's to apply.
pub fn write(window: &Selected, out: &mut dyn Write) -> io::Result<()> {
    write_in_chunks(window, FULL_CHUNK, out)
}

pub(super) fn write_in_chunks(window: &Selected, full: u64, out: &mut dyn Write) -> io::Result<()> {
    let (origin, mut events) = (&window.origin, Vec::<Recorded>::new());
    for (id, event) in window.each_event() {
        let totals = window.totals(id);
        let repeats = (totals.tally.weight / event.interval.max(1)).saturating_sub(totals.entries);
        let storage = Storage::choose(&window.events, id, repeats, events.iter().map(|it| &it.storage));
        events.push(Recorded { event: event.clone(), storage, tally: totals.tally });
    }
    let mut chunk = Chunk::new(story::is_in(window));
    window.each_stored_part(|part| {
        let mut rest = (part.samples().peekable(), part.timeline().peekable());
        loop {
            let fill = |chunk: &mut Chunk, events: &mut [Recorded], rest: &mut _, out: &mut dyn Write| {
                let (samples, timeline): &mut (Peekable<_>, Peekable<_>) = rest;
                chunk.introduce(origin, events);
                chunk.constants.prefer_common_methods(part.profile, samples.clone());
                while let Some(sample) = samples.next_if(|_| !chunk.is_full(full)) {
                    let sample = chunk.join_batch(sample, samples, events);
                    chunk.add(origin, part.profile, &sample, events, out)?;
                }
                let (entries, mut added) = (timeline.clone(), 0);
                while let Some(entry) = timeline.next_if(|_| !chunk.is_full(full)) {
                    chunk.add_entry(part.profile, entry, out)?;
                    added += 1;
                }
                chunk.add_story(origin, part.profile, entries.take(added), out)?;
                let is_all = samples.peek().is_none() && timeline.peek().is_none();
                let is_last = is_all && part.index + 1 == window.count();
                chunk.describe(origin, events, is_last)?;
                chunk.flush(out).map(|()| (chunk.header(origin, is_last), is_all))
            };
            // The header gives the chunk's size, and a pipe cannot be rewound. So the chunk is made twice.
            let (header, is_all) =
                fill(&mut chunk.clone(), &mut events.clone(), &mut rest.clone(), &mut io::sink())?;
            out.write_all(&header)?;
            fill(&mut chunk, &mut events, &mut rest, out)?;
            chunk.begin_next(origin);
            if is_all {
                return Ok(());
            }
        }
    })
}
