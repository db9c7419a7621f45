//! Narrows a recording that `--when` has written to its incident, which an average over the whole would hide.

use std::io;

use crate::model::{Id, Incident, Marker, Nanos, Span, Stall};
use crate::options::{Condition, Measure, Moment, Selection};
use crate::transform::{Selected, TimelineEntry};

/// `cpu` fires after a second of high use, which this takes in with some to spare.
const BEFORE_HIGH_CPU: u64 = 2_000_000_000;

/// An incident, and the part of the recording that it took.
pub struct Focus {
    pub incident: Incident,
    pub selection: Selection,
    /// For a slow span, the length from which a span is one of those.
    pub least_span: Option<Nanos>,
}

impl Focus {
    /// That of the last incident, unless the user has chosen a time, or its cause builds up slowly as with memory.
    pub fn of(window: &Selected) -> io::Result<Option<Focus>> {
        if window.selection().from.is_some() || window.selection().to.is_some() {
            return Ok(None);
        }
        let mut last = None::<Incident>;
        window.each_stored_part(|part| {
            last = last.take().into_iter().chain(Incident::in_profile(part.profile)).max_by_key(|it| it.time);
            Ok(())
        })?;

        let condition = last.as_ref().and_then(|it| Condition::parse(&it.condition).ok());
        let Some((incident, Condition { measure, threshold })) = last.zip(condition) else {
            return Ok(None);
        };
        let length = match measure {
            Measure::Memory => return Ok(None),
            Measure::Cpu => BEFORE_HIGH_CPU,
            Measure::Span | Measure::Pause => longest_at(window, incident.time, measure)?.max(threshold),
        };
        // The rules take the first third for warming up, so the incident fills the other two.
        let from = Some(Moment::AfterStart(Nanos(
            incident.time.0.saturating_sub(length.saturating_add(length / 2)),
        )));
        let to = Some(Moment::AfterStart(incident.time));
        let selection = Selection { from, to, ..window.selection().clone() };
        Ok(Some(Focus {
            incident,
            selection,
            least_span: (measure == Measure::Span).then_some(Nanos(threshold)),
        }))
    }
}

/// How long the span or the pause had lasted by the time that it fired.
fn longest_at(window: &Selected, time: Nanos, measure: Measure) -> io::Result<u64> {
    const SLACK: u64 = 20_000_000;
    let mut longest = 0;
    window.each_stored_part(|part| {
        let is_wanted: Vec<bool> = (part.profile.timeline.schemas.iter())
            .map(|(_, schema)| match measure {
                Measure::Span => schema.name == Span::SCHEMA,
                _ => matches!(Stall::of(schema), Some(Stall::Gc | Stall::Safepoint | Stall::Allocation)),
            })
            .collect();
        let ends_here =
            |it: &Marker| is_wanted[it.schema.index()] && it.end().0.saturating_add(SLACK) >= time.0;
        for entry in part.timeline() {
            if let TimelineEntry::Marker(marker) = entry
                && ends_here(marker)
            {
                longest = longest.max(time.0.saturating_sub(marker.start.0));
            }
        }
        Ok(())
    })?;
    Ok(longest)
}
