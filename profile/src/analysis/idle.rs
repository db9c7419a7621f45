//! Which samples the views for people leave out as idle.

use crate::model::{Event, ThreadState};
use crate::options::View;

/// The state whose samples views for people leave out: the idle ones of `wall`, unless states were chosen.
/// async-profiler leaves out none.
pub(crate) fn hidden_state(event: &Event, view: &View) -> Option<ThreadState> {
    (event.kind.spec().has_states && view.selection.states.is_empty() && !view.is_classic)
        .then_some(ThreadState::Idle)
}
