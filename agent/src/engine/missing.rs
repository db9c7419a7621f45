//! What takes the place of an optional event that cannot start. The engines know events by position, so it keeps that.

use jprof_profile::model::{Coverage, Event, EventKind};
use jprof_profile::options::{EventRequest, Sampling, Source};

use super::Engine;

/// An engine that takes no samples.
struct Missing;

impl Engine for Missing {
    fn can_wait(&self) -> bool {
        true
    }

    fn describe(&self, coverage: &mut Coverage) {
        coverage.engine = Coverage::NO_ENGINE.into();
    }

    fn stop(&mut self) {}
}

/// Has `start` start an event's engine, and gives it with its event. An optional event that fails only leaves a note.
pub fn start_or_next_best(
    request: &EventRequest,
    sampling: &Sampling,
    notes: &mut Vec<String>,
    mut start: impl FnMut(&EventRequest) -> Result<Box<dyn Engine>, String>,
) -> Result<(Box<dyn Engine>, Event), String> {
    match start(request) {
        Err(cause) if request.is_optional || request.is_of_all => {
            notes.push(Coverage::not_recorded(&request.event.name, &cause))
        }
        started => return Ok((started?, request.event.clone())),
    }
    let is_new = |other: &EventRequest| sampling.events.iter().all(|it| it.event.kind != other.event.kind);
    let stand_in =
        stand_in_for(request).filter(is_new).and_then(|other| Some((start(&other).ok()?, other.event)));
    Ok(stand_in.unwrap_or_else(|| (Box::new(Missing), request.event.clone())))
}

/// Without the holders of locks, their waiters still show.
fn stand_in_for(request: &EventRequest) -> Option<EventRequest> {
    (request.event.kind == EventKind::Holder).then(|| EventRequest {
        source: Source::Kind(EventKind::Lock),
        event: Event::of_kind(EventKind::Lock),
        ..*request
    })
}
