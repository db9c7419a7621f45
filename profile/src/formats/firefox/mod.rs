//! The Firefox Profiler's processed profile: gzipped JSON, with a track for each thread of each event.
//!
//! A track has one table of samples, in one unit. So each event is a process of its own, whose main track has no
//! samples. The first one's holds the markers and counters of the JVM.

mod counters;
mod document;
mod markers;
mod samples;
mod scale;
mod stacks;
#[cfg(test)]
mod tests;
mod tracks;
mod waits;

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use self::counters::Counters;
use self::document::Document;
use self::markers::Markers;
use self::samples::Samples;
use self::tracks::Tracks;
use crate::options::View;
use crate::transform::{Selected, TimelineEntry};

/// The default level takes three times as long on long lists of numbers, and saves a tenth.
const COMPRESSION_LEVEL: u32 = 3;

/// Writes every event, marker and counter. Unlike the other writers, it holds its whole output in memory.
pub fn write(window: &Selected, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let mut document = Document::new(window, view);
    let mut tracks = Tracks::new(window, view, &mut document)?;
    let mut samples = Samples::new(window, view, &mut document);
    let (mut markers, mut counters) = (Markers::new(&mut document), Counters::default());
    window.each_part(|part| {
        samples.add(window, part, &mut tracks, &mut document)?;
        part.timeline().try_for_each(|entry| match entry {
            TimelineEntry::Marker(marker) => {
                let track = tracks.of_marker(part.profile, marker, &mut document)?;
                markers.add(part.profile, marker, track, &mut document)
            }
            TimelineEntry::Reading(reading) => counters.add(part.profile, reading, &mut document),
        })
    })?;
    let warning = samples.finish(&mut markers, &mut document)?;
    tracks.describe(window, warning, &mut markers, &mut document)?;
    counters.finish(tracks.jvm(), &mut markers, &mut document)?;

    let mut out = BufWriter::new(GzEncoder::new(out, Compression::new(COMPRESSION_LEVEL)));
    serde_json::to_writer(&mut out, &document.profile)?;
    out.into_inner()?.finish()?.flush()
}
