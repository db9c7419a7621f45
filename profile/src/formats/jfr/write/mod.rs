//! Writes a window as a chunk for each part, all at once or as it grows.

mod appender;
mod chunk;
mod constants;
mod encoder;
mod metadata;
mod numbering;
mod padded;
mod samples;
mod schema;
mod shape;
mod story;
mod story_items;
mod story_schema;
mod timeline;

use std::io::{self, Write};
use std::iter::Peekable;

pub use appender::{Appender, Stage};
use chunk::{Chunk, Recorded};
pub use padded::Disk;
pub(super) use padded::{SHORTEST_PADDING, padding_of_size};
use samples::Storage;
pub use shape::Shape;

use super::chunk_list::list_of_jvm;
use crate::model::{JvmChunks, Origin, Profile, Sample};
use crate::options::JfrOptions;
use crate::transform::{Selected, TimelineEntry};

const COPY_SIZE: usize = 64 << 10;

/// Writes every event of a window. JFR keeps names in their parts, so a view's styles are the reader's to apply.
pub fn write(window: &Selected, out: &mut dyn Write) -> io::Result<()> {
    write_in_chunks(window, Shape::default(), out)
}

/// The same as the options say, and then the chunks that the JVM has written meanwhile.
pub fn write_shaped(
    window: &Selected,
    (options, jvm): (&JfrOptions, &JvmChunks),
    out: &mut dyn Write,
) -> io::Result<()> {
    let clock = list_of_jvm(jvm, 0).next().map(|first| first.clock);
    write_in_chunks(window, Shape::new(options).beside(clock), out)?;
    let length = list_of_jvm(jvm, 0).last().map_or(0, |last| last.bytes.end);
    (0..length).step_by(COPY_SIZE).try_for_each(|offset| {
        let mut block = vec![0; COPY_SIZE.min((length - offset) as usize)];
        jvm.read_at(&mut block, offset).and_then(|()| out.write_all(&block))
    })
}

/// What a part has left for the next chunk.
#[derive(Clone)]
struct Rest<S: Iterator<Item: Clone>, M, R> {
    samples: Peekable<S>,
    markers: M,
    readings: R,
}

pub(super) fn write_in_chunks(window: &Selected, mut shape: Shape, out: &mut dyn Write) -> io::Result<()> {
    let (origin, mut events) = (&window.origin, Vec::<Recorded>::new());
    for (id, event) in window.each_event() {
        let totals = window.totals(id);
        let repeats = (totals.tally.weight / event.interval.max(1)).saturating_sub(totals.entries);
        let storage = Storage::choose(&window.events, id, repeats, events.iter().map(|it| &it.storage));
        events.push(Recorded {
            event: event.clone(),
            storage,
            tally: totals.tally,
            told: Default::default(),
        });
    }
    shape.has_story &= story::is_in(window);
    let mut chunk = Chunk::new(shape);
    chunk.set_origin(origin);
    window.each_stored_part(|part| {
        let is_marker = |entry: &TimelineEntry| matches!(entry, TimelineEntry::Marker(_));
        let mut rest = Rest {
            samples: part.samples().peekable(),
            markers: part.timeline().take_while(is_marker),
            readings: part.timeline().skip_while(is_marker),
        };
        loop {
            let fill = |chunk: &mut Chunk, events: &mut [Recorded], rest: &mut _, out: &mut dyn Write| {
                chunk.introduce(origin, events);
                let is_all = take_from(rest, chunk, (origin, part.profile), events, out)?;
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

/// Adds what the chunk has room for, and says whether that was all.
fn take_from<'a>(
    Rest { samples, markers, readings }: &mut Rest<
        impl Iterator<Item = &'a Sample> + Clone,
        impl Iterator<Item = TimelineEntry<'a>> + Clone,
        impl Iterator<Item = TimelineEntry<'a>> + Clone,
    >,
    chunk: &mut Chunk,
    (origin, profile): (&Origin, &Profile),
    events: &mut [Recorded],
    out: &mut dyn Write,
) -> io::Result<bool> {
    chunk.constants.prefer_common_methods(profile, samples.clone());
    while let Some(sample) = samples.next_if(|sample| !chunk.is_full() && chunk.covers(sample.time)) {
        let sample = chunk.join_batch(sample, samples, events);
        chunk.add(origin, profile, &sample, events, out)?;
    }
    let covered = (chunk.count_covered(markers.clone()), chunk.count_covered(readings.clone()));
    let (entries, mut added) = (markers.clone().take(covered.0).chain(readings.clone().take(covered.1)), 0);
    let mut taken = markers.by_ref().take(covered.0).chain(readings.by_ref().take(covered.1));
    while !chunk.is_full()
        && let Some(entry) = taken.next()
    {
        chunk.add_entry(profile, entry, out)?;
        added += 1;
    }
    chunk.add_story(origin, profile, entries.take(added), out)?;
    Ok(samples.peek().is_none() && markers.clone().chain(readings.clone()).next().is_none())
}
