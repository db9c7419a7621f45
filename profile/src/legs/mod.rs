//! A recording that has stopped and may be resumed. A leg is what it records between a start or `resume` and a stop.
//!
//! The legs share one clock, so a pause is a gap in the profile. Each event's `Coverage::recorded` leaves it out.

mod losses;
mod part;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use losses::Losses;
pub use part::{Part, PartWriter};

use crate::analysis::figure;
use crate::assemble::MAX_EVENTS;
use crate::model::{Event, Nanos};
use crate::rolling::wording;
use crate::transform::merge_coverage;
use crate::wire::{Header, Status};

/// How a note ends whose figures differed in an earlier leg.
const OF_LAST_LEG: &str = " That is since the last resume.";

/// All that a stopped recording holds. A copy shares the bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Legs {
    /// Without the notes that [`Self::header`] adds.
    header: Header,
    /// The samples, whose times count from the first leg's start.
    pub parts: Vec<Part>,
    /// How often it was resumed.
    resumes: u64,
    /// The time that all legs have recorded.
    recorded: Nanos,
    /// What was given up to keep it small.
    pub losses: Losses,
}

/// The earlier legs, beside one that is being recorded.
#[derive(Clone, Debug)]
pub struct Resumed {
    /// Its parts have the numbers of the joined events: first those of the new leg, and then the others.
    earlier: Legs,
    /// For each earlier event, its number among those; `None` if its samples are left out.
    numbers: Vec<Option<u32>>,
    /// The new leg's start, since that of the first.
    offset: Nanos,
}

impl Legs {
    /// A first leg, whose parts are yet to be added.
    pub fn new(header: Header) -> Legs {
        Legs { recorded: header.origin.duration, header, ..Legs::default() }
    }

    /// The header of the whole.
    pub fn header(&self) -> Header {
        self.with_notes(self.header.clone(), self.resumes, self.recorded)
    }

    /// The memory that its parts take.
    pub fn bytes(&self) -> usize {
        self.parts.iter().map(Part::bytes).sum()
    }

    /// Goes on with the leg that has just begun with this header.
    pub fn resume(&self, leg: &Header) -> Resumed {
        let (mut earlier, mut count) = (self.clone(), leg.events.len());
        let mut unmatched: Vec<Option<&Event>> = leg.events.iter().map(Some).collect();
        let mut number = |event: &Event| {
            let found = unmatched.iter().position(|it| it.is_some_and(|it| it.measures_same(event)));
            found.inspect(|&index| unmatched[index] = None);
            match found {
                // Nothing has followed those objects since, so they may be long gone.
                Some(_) if event.kind.spec().is_snapshot => None,
                Some(index) => Some(index as u32),
                None if count < MAX_EVENTS => {
                    count += 1;
                    Some(count as u32 - 1)
                }
                None => {
                    earlier.losses.events += 1;
                    None
                }
            }
        };
        let numbers: Vec<_> = self.header.events.iter().map(&mut number).collect();
        earlier.parts.iter_mut().for_each(|part| part.renumber_events(&numbers));
        // The calendar may have been set back.
        let by_calendar = Nanos(leg.origin.start.0.saturating_sub(self.header.origin.start.0));
        Resumed { earlier, numbers, offset: by_calendar.max(self.header.origin.duration) }
    }

    /// A stopped recording's status, and its legs or why it has none, without the bytes of their parts.
    pub fn encode_head(status: &Status, legs: &Result<Legs, String>) -> Vec<u8> {
        // These types hold no fallible serializer.
        serde_json::to_vec(&(status, legs)).unwrap_or_default()
    }

    /// Reads what [`Self::encode_head`] gave.
    pub fn decode_head(bytes: &[u8]) -> serde_json::Result<(Status, Result<Legs, String>)> {
        serde_json::from_slice(bytes)
    }

    fn with_notes(&self, mut header: Header, resumes: u64, recorded: Nanos) -> Header {
        let mut notes = self.losses.notes();
        if resumes > 0 {
            let (times, whole) = (figure::counted(resumes, "time"), figure::time(header.origin.duration));
            let recorded = figure::time(recorded);
            notes.insert(
                0,
                format!("The recording was stopped and resumed {times}; it ran for {recorded} of {whole}."),
            );
        }
        for Event { coverage, .. } in &mut header.events {
            coverage.resolution = coverage.resolution.max(self.losses.resolution);
            coverage.notes.splice(..0, notes.iter().cloned());
        }
        header
    }
}

impl Resumed {
    /// The parts of the earlier legs.
    pub fn parts(&self) -> &[Part] {
        &self.earlier.parts
    }

    /// The memory that those take.
    pub fn bytes(&self) -> usize {
        self.earlier.bytes()
    }

    /// The header of the whole, given that of the new leg so far.
    pub fn header(&self, leg: Header) -> Header {
        let recorded = self.earlier.recorded.saturating_add(leg.origin.duration);
        self.earlier.with_notes(self.join(leg), self.earlier.resumes + 1, recorded)
    }

    /// What to add to the times of the new leg.
    pub fn offset(&self) -> Nanos {
        self.offset
    }

    /// The whole once the new leg has stopped, whose parts are yet to be added.
    pub fn stop(&self, leg: Header) -> Legs {
        let recorded = self.earlier.recorded.saturating_add(leg.origin.duration);
        Legs { header: self.join(leg), resumes: self.earlier.resumes + 1, recorded, ..self.earlier.clone() }
    }

    fn join(&self, mut header: Header) -> Header {
        let (before, length) = (&self.earlier.header, header.origin.duration);
        header.origin.start = before.origin.start;
        header.origin.duration = self.offset.saturating_add(length);
        for event in &mut header.events {
            event.coverage.recorded = Some(length);
            if event.kind.spec().is_snapshot {
                event
                    .coverage
                    .notes
                    .push("Only what was allocated since the last resume is followed.".into());
            }
        }
        for (event, number) in before.events.iter().zip(&self.numbers) {
            let (mut event, &Some(number)) = (event.clone(), number) else { continue };
            event.coverage.recorded.get_or_insert(before.origin.duration);
            match header.events.get_mut(number as usize) {
                Some(same) => add_earlier(same, event),
                None => header.events.push(event),
            }
        }
        header
    }
}

fn add_earlier(event: &mut Event, mut earlier: Event) {
    // Each sample has its weight. Counts in the shortest interval round none of them away.
    event.has_mean_interval |= earlier.has_mean_interval || earlier.interval != event.interval;
    event.interval = event.interval.min(earlier.interval);
    // Most notes come again in every leg, with other figures.
    earlier.coverage.notes.retain(|old| {
        let words = wording(old.trim_end_matches(OF_LAST_LEG));
        let mut notes = event.coverage.notes.iter_mut();
        let Some(new) = notes.find(|new| wording(new) == words) else { return true };
        if new != old {
            *new += OF_LAST_LEG;
        }
        false
    });
    merge_coverage(&mut event.coverage, earlier.coverage);
}
