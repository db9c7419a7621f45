//! Chooses among a profile's events.

use crate::bounded::SpooledProfile;
use crate::model::{EventId, EventKind, Id, Profile};

/// Leaves only the events at these positions, in this order.
pub fn keep_events(profile: &mut SpooledProfile, positions: impl IntoIterator<Item = usize>) {
    let events = &mut profile.current.events;
    let all = std::mem::take(events);
    let mut ids = vec![None; all.len()];
    for position in positions {
        ids[position].get_or_insert_with(|| {
            events.push(all[position].clone());
            EventId::from_index(events.len() - 1)
        });
    }
    if ids.iter().enumerate().all(|(position, &id)| id == Some(EventId::from_index(position))) {
        return;
    }
    profile.edit(move |part| {
        part.samples.retain_mut(|sample| ids[sample.event.index()].map(|id| sample.event = id).is_some());
    });
}

/// Leaves out the event `nativemem`, so that of native memory only what was not freed remains.
pub fn only_unfreed(mut profile: Profile) -> Profile {
    let Some(position) = profile.events.iter().position(|event| event.kind == EventKind::NativeMem) else {
        return profile;
    };
    profile.events.remove(position);
    profile.samples.retain(|sample| sample.event.index() != position);
    for sample in profile.samples.iter_mut().filter(|sample| sample.event.index() > position) {
        sample.event.0 -= 1;
    }
    profile
}
