//! Which samples the views for people leave out as idle.

use crate::model::{Event, EventId, Id, Profile, Sample, ThreadState};
use crate::options::View;

/// The state whose samples views for people leave out: the idle ones of `wall`, unless states were chosen.
pub(crate) fn hidden_state(event: &Event, view: &View) -> Option<ThreadState> {
    (event.kind.spec().has_states && view.selection.states.is_empty()).then_some(ThreadState::Idle)
}

/// Whether views for people leave out the event's idle samples.
pub fn hides_idle(profile: &Profile, event: EventId, view: &View) -> bool {
    profile.events.get(event.index()).is_some_and(|event| hidden_state(event, view).is_some())
}

/// The samples of an event that views for people show.
pub fn shown_samples<'a>(profile: &'a Profile, event: EventId, view: &View) -> Vec<&'a Sample> {
    let hidden = hides_idle(profile, event, view).then_some(ThreadState::Idle);
    profile.samples_of(event).filter(|sample| Some(sample.state) != hidden).collect()
}
