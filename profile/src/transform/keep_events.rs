//! Chooses among a profile's events.

use crate::model::{EventId, Id, Profile};

/// Leaves only the events at these positions, in this order.
pub fn keep_events(profile: &mut Profile, positions: impl IntoIterator<Item = usize>) {
    let all = std::mem::take(&mut profile.events);
    let mut ids = vec![None; all.len()];
    for position in positions {
        ids[position].get_or_insert_with(|| {
            profile.events.push(all[position].clone());
            EventId::from_index(profile.events.len() - 1)
        });
    }
    profile.samples.retain_mut(|sample| ids[sample.event.index()].map(|id| sample.event = id).is_some());
}
