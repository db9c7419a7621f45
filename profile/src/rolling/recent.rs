//! A ring's slices as one window, whose times count from the start of the oldest.

use std::borrow::Cow;
use std::io;

use super::{Ring, local_time, notes};
use crate::analysis::figure;
use crate::assemble::Assembler;
use crate::model::{Event, Incident, Nanos, Origin, Parts, Profile};
use crate::transform::{Merger, merge_coverage};
use crate::wire::{Batch, Header, Record};

/// How the note begins of a window that is shorter than `--last` asks for.
pub const SHORTFALL: &str = "Only the last";

/// The recent past of a recording, as it stood at one moment.
#[derive(Clone)]
pub struct Recent {
    ring: Ring,
    header: Header,
    /// Its start, since that of the recording.
    offset: Nanos,
    incidents: Vec<Incident>,
}

impl Ring {
    /// All that it holds, as a window that was written for these incidents; `None` before the first header.
    pub fn recent(&self, incidents: Vec<Incident>) -> Option<Recent> {
        Recent::new(self.clone(), incidents)
    }

    /// The window of the incidents that have not been written, if there are any.
    pub fn unwritten(&self) -> Option<Recent> {
        self.recent(Some(self.header()?.firings.pending.clone()).filter(|pending| !pending.is_empty())?)
    }

    /// The same, after which they count as written.
    pub fn take_unwritten(&mut self) -> Option<Recent> {
        let recent = self.unwritten();
        self.slices.back_mut()?.header.firings.pending.clear();
        recent
    }
}

impl Recent {
    fn new(ring: Ring, mut incidents: Vec<Incident>) -> Option<Recent> {
        let (newest, offset) = (ring.slices.back()?, ring.slices.front()?.header.offset);
        let mut header = Header { offset: Nanos(0), ..newest.header.clone() };
        let earlier = newest.header.offset.0.saturating_sub(offset.0);
        header.origin.start.0 = header.origin.start.0.saturating_sub(earlier);
        header.origin.duration.0 = header.origin.duration.0.saturating_add(earlier);
        incidents.iter_mut().for_each(|it| it.time.0 = it.time.0.saturating_sub(offset.0));
        let own_notes = own_notes(&header, offset, ring.last, &incidents);
        for (index, Event { coverage, .. }) in header.events.iter_mut().enumerate() {
            let each = ring.slices.iter().filter_map(|slice| {
                Some((slice.header.origin.duration, &slice.header.events.get(index)?.coverage))
            });
            each.clone().rev().skip(1).for_each(|(_, older)| merge_coverage(coverage, older.clone()));
            coverage.notes = own_notes.clone();
            coverage.notes.extend(notes::join(each.map(|(length, it)| (length, &it.notes[..]))));
        }
        Some(Recent { ring, header, offset, incidents })
    }

    /// The header of the whole.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// What it is written for.
    pub fn incidents(&self) -> &[Incident] {
        &self.incidents
    }

    /// How many slices it has: at least one.
    pub fn count(&self) -> usize {
        self.ring.slices.len()
    }

    /// Reads the batches of a slice, which has tables of its own.
    ///
    /// A snapshot keeps what was allocated in the window, as that of a recording of this length would have.
    pub fn read(&self, index: usize, mut visit: impl FnMut(Batch) -> io::Result<()>) -> io::Result<()> {
        let (offset, events) = (self.offset.0, &self.header.events);
        let is_snapshot =
            |event: u32| events.get(event as usize).is_some_and(|it| it.kind.spec().is_snapshot);
        self.ring.slices[index].read(|mut batch| {
            batch.samples.retain(|sample| sample.time >= offset || !is_snapshot(sample.event));
            // Every slice repeats the instants at the recording's start, which say what the JVM shows.
            batch.markers.retain(|marker| index == 0 || marker.start > 0 || marker.duration > 0);
            batch.samples.iter_mut().for_each(|it| it.time = it.time.saturating_sub(offset));
            batch.markers.iter_mut().for_each(|it| it.start = it.start.saturating_sub(offset));
            batch.readings.iter_mut().for_each(|it| it.time = it.time.saturating_sub(offset));
            visit(batch)
        })
    }

    /// A slice as a part of the window. The last has the markers of the incidents.
    pub fn load(&self, index: usize, assembler: &mut Assembler) -> io::Result<Profile> {
        let mut part = assembler.aside(|assembler| {
            assembler.apply(Record::Header(self.header.clone())).map_err(io::Error::other)?;
            self.read(index, |batch| assembler.apply(Record::Batch(batch)).map_err(io::Error::other))
        })?;
        if index + 1 == self.count() {
            self.incidents.iter().for_each(|incident| incident.mark(&mut part));
        }
        Ok(part)
    }

    /// The window for writers that load one part at a time.
    pub fn parts<'a>(
        &'a self,
        assembler: &'a mut Assembler,
        writer_limit: usize,
    ) -> io::Result<impl Parts + 'a> {
        Ok(RecentParts { heading: self.heading(assembler)?, recent: self, assembler, writer_limit })
    }

    /// The window as one profile.
    pub fn assemble(&self, assembler: &mut Assembler) -> io::Result<Profile> {
        let mut merger = Merger::in_memory();
        for index in 0..self.count() {
            merger.add_profile(self.load(index, assembler)?);
        }
        let Profile { origin, events, .. } = self.heading(assembler)?;
        Ok(Profile { origin, events, ..merger.into_profile() })
    }

    fn heading(&self, assembler: &mut Assembler) -> io::Result<Profile> {
        assembler.aside(|it| it.apply(Record::Header(self.header.clone()))).map_err(io::Error::other)
    }
}

/// What the window was written for, and what it lacks of `last`.
fn own_notes(
    Header { origin, firings, .. }: &Header,
    offset: Nanos,
    last: Nanos,
    incidents: &[Incident],
) -> Vec<String> {
    let note = |incident: &Incident| {
        let (at, into) =
            (local_time(origin.start.saturating_add(incident.time)), figure::time(incident.time));
        format!("{} {at}, {into} into this profile: {}.", Incident::NOTE, incident.describe())
    };
    let mut notes: Vec<String> = incidents.iter().map(note).collect();
    if !incidents.is_empty() && firings.suppressed > 0 {
        let suppressed = figure::counted(firings.suppressed, "firing");
        notes
            .push(format!("The rate limit of --when has suppressed {suppressed} since the recording began."));
    }
    if offset > Nanos(0) && origin.duration < last {
        notes.push(format!(
            "{SHORTFALL} {} of {} were kept, for lack of memory; raise --memlimit or the process's limit, or sample less often.",
            figure::time(origin.duration),
            figure::time(last),
        ));
    }
    notes
}

struct RecentParts<'a> {
    recent: &'a Recent,
    assembler: &'a mut Assembler,
    heading: Profile,
    writer_limit: usize,
}

impl Parts for RecentParts<'_> {
    fn origin(&self) -> &Origin {
        &self.heading.origin
    }

    fn events(&self) -> &[Event] {
        &self.heading.events
    }

    fn count(&self) -> usize {
        self.recent.count()
    }

    fn part(&mut self, index: usize) -> io::Result<Cow<'_, Profile>> {
        self.recent.load(index, self.assembler).map(Cow::Owned)
    }

    fn writer_limit(&self) -> usize {
        self.writer_limit
    }
}
