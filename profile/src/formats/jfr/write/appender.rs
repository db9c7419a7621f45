//! A recording that grows on disk, and can be read wherever the process is killed.

use std::fs::File;
use std::io;

use super::FULL_CHUNK;
use super::chunk::{Chunk, Extent, Recorded};
use super::padded::{Disk, Padded};
use super::samples::Storage;
use crate::model::{Event, EventId, Id, Origin, Parts, Profile, Sample, Tally, Timeline};
use crate::options::Selection;
use crate::transform::{ChosenSpans, Defects, Filter, TimelineEntry};

/// Replaced events are not worth a new file until they take this many bytes.
const MIN_WASTE: u64 = 256 << 10;

/// Writes a window's selected samples to a file that starts out empty.
pub struct Appender {
    file: Padded,
    chunk: Chunk,
    /// Whether `chunk` has its place in the file.
    is_begun: bool,
    progress: Progress,
    selection: Selection,
    filter: Filter,
    pub(in crate::formats::jfr) full_chunk: u64,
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
}

impl Appender {
    /// The selection must not depend on when the window ends, or on spans that have yet to end.
    pub fn new(selection: &Selection) -> Appender {
        Appender {
            file: Padded::default(),
            chunk: Chunk::new(true),
            is_begun: false,
            progress: Progress::default(),
            selection: selection.clone(),
            filter: Filter::new(selection),
            full_chunk: FULL_CHUNK,
        }
    }

    /// Adds the samples, markers and readings that are new since the last call, and replaces the snapshots and the coverage.
    ///
    /// Between calls the last part may grow, or be completed under other ids and followed by more. After a
    /// failure the file reads as it did, and the next call tries the same samples again.
    pub fn append(&mut self, disk: &dyn Disk, parts: &mut dyn Parts) -> io::Result<()> {
        let (origin, events) = (&parts.origin().clone(), &parts.events().to_vec());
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
            let source = Source { origin, events, profile, defects: Defects::of(profile), is_last };
            while !self.extend(disk, &source)? {}
            if is_last {
                return Ok(());
            }
            let Progress { part, samples, markers, readings, .. } = &mut self.progress;
            (*part, *samples, *markers, *readings) = (*part + 1, 0, 0, 0);
            self.filter = Filter::new(&self.selection);
        }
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
            self.chunk.extent.size = self.file.begin_chunk(disk, source.origin, self.chunk.extent.start)?;
            self.is_begun = true;
        }
        let (extent, story, progress) = (self.chunk.extent, self.chunk.story.clone(), self.progress.clone());
        let is_all = self.commit(disk, source).inspect_err(|_| {
            self.chunk.return_to(extent, story);
            self.progress = progress;
        })?;
        if !(is_all && source.is_last) {
            self.chunk.begin_next(source.origin);
            self.is_begun = false;
        }
        Ok(is_all)
    }

    fn commit(&mut self, disk: &dyn Disk, source: &Source) -> io::Result<bool> {
        let Appender { file, chunk, progress, filter, .. } = self;
        let (&Source { origin, profile, .. }, mut out) = (source, file.hidden(disk));
        let is_snapshot = |sample: &&Sample| {
            source.events.get(sample.event.index()).is_some_and(|it| it.kind.spec().is_snapshot)
        };
        let mut new =
            profile.samples.iter().filter(|sample| !is_snapshot(sample)).skip(progress.samples).peekable();
        chunk.introduce(origin, &progress.events);
        chunk.constants.prefer_common_methods(profile, new.clone().filter(|sample| filter.keeps(sample)));
        while let Some(sample) = new.next_if(|_| !chunk.is_full(self.full_chunk)) {
            progress.samples += 1;
            if progress.count(sample, filter, &source.defects) {
                chunk.add(origin, profile, sample, &mut progress.events, &mut out)?;
            }
        }
        let Timeline { markers, readings, .. } = &profile.timeline;
        let (markers, readings) = (markers.get(progress.markers..), readings.get(progress.readings..));
        let mut entries =
            TimelineEntry::each(markers.unwrap_or_default(), readings.unwrap_or_default()).peekable();
        let (new_entries, seen) = (entries.clone(), progress.markers + progress.readings);
        while let Some(entry) = entries.next_if(|_| !chunk.is_full(self.full_chunk)) {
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
        let is_all = new.peek().is_none() && entries.peek().is_none();
        let is_last = is_all && source.is_last;

        // Later events may refer to the constants of snapshots, so those are among what lasts.
        let snapshots = profile.samples.iter().filter(|sample| is_last && is_snapshot(sample));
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
        for (recorded, unselected) in present.events.iter_mut().zip(&present.unselected) {
            recorded.event.coverage.unselected.add(unselected);
        }
        chunk.describe(origin, &present.events, is_last)?;
        chunk.flush(&mut out)?;
        let end = chunk.end(origin, is_last);
        out.commit(&mut chunk.extent, |extent: Extent| extent.header(origin, end)).map(|()| is_all)
    }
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
                self.events.push(Recorded { event: event.clone(), storage, tally: Tally::default() });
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
