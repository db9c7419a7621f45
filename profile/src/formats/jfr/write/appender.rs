//! A recording that grows on disk, and can be read wherever the process is killed.

use std::fs::File;
use std::io;

use super::chunk::{Chunk, Extent, Recorded};
use super::padded::{Disk, Padded};
use super::samples::Storage;
use super::shape::Shape;
use crate::formats::jfr::chunk_list::list_of_jvm;
use crate::model::{Event, EventId, Id, JvmChunks, Origin, Parts, Profile, Sample, Tally, Timeline};
use crate::options::Selection;
use crate::transform::{ChosenSpans, Defects, Filter, TimelineEntry};

/// Replaced events are not worth a new file until they take this many bytes.
const MIN_WASTE: u64 = 256 << 10;

/// How far a window has come at an append.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// The last chunk stays open.
    Growing,
    /// It is finished, and the window goes on in the next.
    Flushed,
    /// It is finished, and so is the window.
    Complete,
}

/// Writes a window's selected samples to the end of a file.
pub struct Appender {
    file: Padded,
    chunk: Chunk,
    /// Whether `chunk` has its place in the file.
    is_begun: bool,
    progress: Progress,
    selection: Selection,
    filter: Filter,
    /// Whether the file is never written anew. It then gets the snapshots only once, since all that they replace stays.
    is_in_place: bool,
}

/// What the file holds for good. The samples of a snapshot, such as the live objects, are replaced at each append.
#[derive(Clone, Default)]
struct Progress {
    part: usize,
    /// How many of that part's other samples, of its markers and of its readings have been looked at.
    samples: usize,
    markers: usize,
    readings: usize,
    events: Vec<Recorded>,
    unselected: Vec<Tally>,
}

/// A part as it stands at one append.
struct Source<'a> {
    origin: &'a Origin,
    events: &'a [Event],
    profile: &'a Profile,
    defects: Defects,
    is_last: bool,
    stage: Stage,
}

impl Appender {
    /// The selection must not depend on when the window ends, or on spans that have yet to end.
    pub fn new(selection: &Selection, shape: Shape) -> Appender {
        Appender {
            file: Padded::default(),
            chunk: Chunk::new(shape),
            is_begun: false,
            progress: Progress::default(),
            selection: selection.clone(),
            filter: Filter::new(selection),
            is_in_place: false,
        }
    }

    /// One for a file that is never written anew, and has `length` bytes of whole chunks so far.
    pub fn in_place(selection: &Selection, shape: Shape, length: u64) -> Appender {
        Appender { file: Padded::after(length), is_in_place: true, ..Appender::new(selection, shape) }
    }

    /// Adds the samples, markers and readings that are new since the last call, and replaces the snapshots and the coverage.
    ///
    /// Between calls the last part may grow, or be completed under other ids and followed by more. After a
    /// failure the file reads as it did, and the next call tries the same samples again.
    pub fn append(&mut self, disk: &dyn Disk, parts: &mut dyn Parts) -> io::Result<()> {
        self.append_at(disk, parts, Stage::Growing)
    }

    /// The same, and finishes the chunk if the stage says so. No byte of a finished chunk changes again.
    pub fn append_at(&mut self, disk: &dyn Disk, parts: &mut dyn Parts, stage: Stage) -> io::Result<()> {
        let (origin, events) = (&parts.origin().clone(), &mut parts.events().to_vec());
        // A `resume` may follow, and the time until then is no part of the recording.
        for event in events.iter_mut().filter(|_| self.is_in_place) {
            event.coverage.recorded.get_or_insert(origin.duration);
        }
        self.chunk.set_origin(origin);
        self.progress.take_in(events);
        let spans = ChosenSpans::of_parts(parts, &self.selection)?;
        loop {
            let is_last = self.progress.part + 1 >= parts.count();
            let profile = &*parts.part(self.progress.part)?;
            if !is_last {
                self.chunk.constants.forget();
                self.filter = Filter::new(&self.selection);
            }
            self.filter.choose_spans(spans.clone());
            self.filter.update(profile, origin);
            let source = Source { origin, events, profile, defects: Defects::of(profile), is_last, stage };
            while !self.extend(disk, &source)? {}
            if is_last {
                return Ok(());
            }
            let Progress { part, samples, markers, readings, .. } = &mut self.progress;
            (*part, *samples, *markers, *readings) = (*part + 1, 0, 0, 0);
            self.filter = Filter::new(&self.selection);
        }
    }

    /// Takes all of the window's samples for written. They have been added up since the file got them.
    pub fn skip_samples(&mut self, parts: &mut dyn Parts) -> io::Result<()> {
        let (last, events) = (parts.count() - 1, parts.events().to_vec());
        if std::mem::replace(&mut self.progress.part, last) != last {
            (self.progress.markers, self.progress.readings) = (0, 0);
            self.chunk.constants.forget();
            self.filter = Filter::new(&self.selection);
        }
        self.progress.samples =
            parts.part(last)?.samples.iter().filter(|it| !is_snapshot(it, &events)).count();
        Ok(())
    }

    /// Adds the JVM's chunks from the offset `added` on, and moves that past them. The last append was not `Growing`.
    pub fn add_jvm_chunks(
        &mut self,
        disk: &dyn Disk,
        origin: &Origin,
        chunks: &JvmChunks,
        added: &mut u64,
    ) -> io::Result<()> {
        let now = ((origin, self.chunk.numbering()), self.chunk.extent.start);
        for bytes in list_of_jvm(chunks, *added).map(|chunk| chunk.bytes) {
            let read_at = |buffer: &mut [u8], offset| chunks.read_at(buffer, bytes.start + offset);
            self.file.add_chunk(disk, now, bytes.end - bytes.start, read_at)?;
            *added = bytes.end;
        }
        Ok(())
    }

    /// Whether the file is as this left it.
    pub fn is_intact(&self, file: &File) -> bool {
        self.file.is_intact(file)
    }

    /// Whether a failed write has left the file such that nothing more may be added.
    pub fn is_torn(&self) -> bool {
        self.file.is_torn
    }

    /// Whether replaced events have taken half of the file since this last said so.
    pub fn take_wastefulness(&mut self) -> bool {
        let is_wasteful = self.file.wasted > MIN_WASTE.max(self.file.len() / 2);
        if is_wasteful {
            self.file.wasted = 0;
        }
        is_wasteful
    }

    /// Commits as much of a part as the chunk has room for, or nothing. Says whether that was all of it.
    fn extend(&mut self, disk: &dyn Disk, source: &Source) -> io::Result<bool> {
        if !self.is_begun {
            let numbered = (source.origin, self.chunk.numbering());
            self.chunk.extent.size = self.file.begin_chunk(disk, numbered, self.chunk.extent.start)?;
            self.is_begun = true;
        }
        let (extent, story, progress) = (self.chunk.extent, self.chunk.story.clone(), self.progress.clone());
        let is_all = self.commit(disk, source).inspect_err(|_| {
            self.chunk.return_to(extent, story);
            self.progress = progress;
        })?;
        let is_last = is_all && source.is_last;
        if is_last && source.stage == Stage::Flushed {
            self.progress.events.iter_mut().for_each(|it| it.told = it.event.coverage.clone());
        }
        if !is_last || source.stage != Stage::Growing {
            self.chunk.begin_next(source.origin);
            self.is_begun = false;
        }
        Ok(is_all)
    }

    fn commit(&mut self, disk: &dyn Disk, source: &Source) -> io::Result<bool> {
        let Appender { file, chunk, progress, filter, is_in_place, .. } = self;
        let (&Source { origin, profile, .. }, mut out) = (source, file.hidden(disk));
        let is_snapshot = |sample: &&Sample| is_snapshot(sample, source.events);
        let mut new =
            profile.samples.iter().filter(|sample| !is_snapshot(sample)).skip(progress.samples).peekable();
        chunk.introduce(origin, &progress.events);
        chunk.constants.prefer_common_methods(profile, new.clone().filter(|sample| filter.keeps(sample)));
        while let Some(sample) = new.next_if(|sample| !chunk.is_full() && chunk.covers(sample.time)) {
            progress.samples += 1;
            if progress.count(sample, filter, &source.defects) {
                chunk.add(origin, profile, sample, &mut progress.events, &mut out)?;
            }
        }
        let Timeline { markers, readings, .. } = &profile.timeline;
        let (markers, readings) = (markers.get(progress.markers..), readings.get(progress.readings..));
        let (markers, readings) = (markers.unwrap_or_default(), readings.unwrap_or_default());
        let covered = (
            &markers[..chunk.count_covered(TimelineEntry::each(markers, &[]))],
            &readings[..chunk.count_covered(TimelineEntry::each(&[], readings))],
        );
        let mut entries = TimelineEntry::each(covered.0, covered.1).peekable();
        let (new_entries, seen) = (entries.clone(), progress.markers + progress.readings);
        while let Some(entry) = entries.next_if(|_| !chunk.is_full()) {
            match entry {
                TimelineEntry::Marker(_) => progress.markers += 1,
                TimelineEntry::Reading(_) => progress.readings += 1,
            }
            if filter.keeps_entry(entry) {
                let cut = if let TimelineEntry::Marker(marker) = entry { filter.cut(marker) } else { None };
                let entry = cut.as_ref().map_or(entry, |(part, _)| TimelineEntry::Marker(part));
                chunk.add_entry(profile, entry, &mut out)?;
            }
        }
        let added = new_entries.take(progress.markers + progress.readings - seen);
        chunk.add_story(origin, profile, added.filter(|&entry| filter.keeps_entry(entry)), &mut out)?;
        let is_all = new.peek().is_none()
            && progress.markers + progress.readings - seen == markers.len() + readings.len();
        let is_last = is_all && source.is_last;

        // Later events may refer to the constants of snapshots, so those are among what lasts.
        let has_snapshots = is_last && (source.stage == Stage::Complete || !*is_in_place);
        let snapshots = profile.samples.iter().filter(|sample| has_snapshots && is_snapshot(sample));
        snapshots
            .clone()
            .filter(|sample| filter.keeps(sample))
            .try_for_each(|it| chunk.prepare(profile, it, &mut out))?;
        chunk.flush(&mut out)?;
        out.end_lasting_events(&mut chunk.extent)?;
        let mut present = progress.clone();
        for sample in snapshots {
            if present.count(sample, filter, &source.defects) {
                chunk.add(origin, profile, sample, &mut present.events, &mut out)?;
            }
        }
        // These are not among what a later chunk knows to have been told.
        let unselected = present.unselected.iter().filter(|_| source.stage != Stage::Flushed);
        for (recorded, unselected) in present.events.iter_mut().zip(unselected) {
            recorded.event.coverage.unselected.add(unselected);
        }
        chunk.describe(origin, &present.events, is_last)?;
        chunk.flush(&mut out)?;
        let (end, numbering) =
            (chunk.end(origin, is_last && source.stage != Stage::Flushed), chunk.numbering());
        out.commit(&mut chunk.extent, |extent: Extent| extent.header(origin, end, numbering)).map(|()| is_all)
    }
}

fn is_snapshot(sample: &Sample, events: &[Event]) -> bool {
    events.get(sample.event.index()).is_some_and(|event| event.kind.spec().is_snapshot)
}

impl Progress {
    /// Takes the events' latest coverage.
    fn take_in(&mut self, events: &[Event]) {
        for (index, event) in events.iter().enumerate() {
            if let Some(recorded) = self.events.get_mut(index) {
                recorded.event = event.clone();
            } else {
                let earlier = self.events.iter().map(|recorded| &recorded.storage);
                let storage = Storage::choose(events, EventId::from_index(index), 0, earlier);
                let (tally, told) = Default::default();
                self.events.push(Recorded { event: event.clone(), storage, tally, told });
                self.unselected.push(Tally::default());
            }
        }
    }

    /// Counts a sample, and says whether it is selected.
    fn count(&mut self, sample: &Sample, filter: &Filter, defects: &Defects) -> bool {
        let (index, is_selected) = (sample.event.index(), filter.keeps(sample));
        let selected = self.events.get_mut(index).map(|recorded| &mut recorded.tally);
        let tally = if is_selected { selected } else { self.unselected.get_mut(index) };
        tally.into_iter().for_each(|tally| defects.count(sample, tally));
        is_selected
    }
}
