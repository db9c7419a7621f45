//! What a recording's spans say: how long they took, what happened inside, and why the slow ones were slow.

mod census;
mod durations;
mod observations;
mod slow;
mod table;

use std::io;

use census::Census;
use observations::Observations;
pub use slow::{Contrast, Slow, SlowRow, SlowState};
pub use table::{Bar, Inner, SpanRow};

use crate::model::{EventId, EventKind, Unit};
use crate::options::{DEFAULT_PERCENTILE, View};
use crate::transform::Selected;

/// The selected spans of a recording that has any.
#[derive(Clone, Debug)]
pub struct Spans {
    /// A row for each name: requests first, queries last, and otherwise by total time. Tasks have none.
    pub rows: Vec<SpanRow>,
    /// What keeps the figures from being exact.
    pub notes: Vec<String>,
    /// The slowest spans against typical ones, from the view's percentile or else the 99th.
    pub slow: Slow,
}

impl Spans {
    /// `None` if the window has no spans, selected or not.
    pub fn of(window: &Selected, view: &View) -> io::Result<Option<Spans>> {
        let Some(index) = window.span_index()? else { return Ok(None) };
        let (census, event) = (Census::of(window, &index)?, timing_event(window));
        let seen =
            event.map(|id| Observations::of(window, &index, id, view)).transpose()?.unwrap_or_default();
        let percentile = view.slow.unwrap_or(DEFAULT_PERCENTILE);
        let slow = Slow::of(&census, &index, &seen, event.map(|id| window.event(id)), percentile);
        Ok(Some(Spans { rows: table::rows(&census, &index, &seen), notes: table::notes(&census), slow }))
    }
}

/// The event that says where a span's time goes: `wall`, or else `cpu`.
fn timing_event(window: &Selected) -> Option<EventId> {
    let find = |kind| window.each_event().find(|(_, it)| it.kind == kind && it.unit == Unit::Nanoseconds);
    find(EventKind::Wall).or_else(|| find(EventKind::Cpu)).map(|(id, _)| id)
}
