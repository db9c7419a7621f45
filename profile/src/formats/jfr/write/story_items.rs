//! Markers and readings in the order of the JDK's events, and a marker's stalls one by one.

use std::iter::Peekable;

use crate::model::{
    CounterReading, Id, JvmCounter, Marker, Nanos, Profile, Stall, StallTotal, code_cache_full,
};
use crate::transform::TimelineEntry;

/// The most events of a type for one marker. Any more stalls than that share them.
const MAX_PIECES: u64 = 128;

/// A marker or a reading that the JDK has a type for.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// With a safepoint, the marker of its time to safepoint.
    Stalls(Stall, &'a Marker, Option<&'a Marker>),
    CodeCacheFull(&'a Marker),
    Reading(JvmCounter, &'a CounterReading),
}

impl<'a> Item<'a> {
    /// Those among some entries, in the order of time. The JDK's totals and levels are of one JVM.
    pub fn sorted(
        profile: &Profile,
        entries: impl Iterator<Item = TimelineEntry<'a>>,
        is_one_jvm: bool,
    ) -> Vec<Item<'a>> {
        let (timeline, full) = (&profile.timeline, code_cache_full().name);
        let stalls: Vec<_> = timeline.schemas.iter().map(|(_, schema)| Stall::of(schema)).collect();
        let counters: Vec<_> = timeline.counters.iter().map(|(_, counter)| JvmCounter::of(counter)).collect();
        let item = |entry| match entry {
            TimelineEntry::Marker(marker) => match stalls[marker.schema.index()] {
                Some(Stall::RunQueue) => None,
                Some(Stall::Throttled) if !is_one_jvm => None,
                Some(stall) => Some(Item::Stalls(stall, marker, None)),
                None => (timeline.schemas[marker.schema].name == full).then_some(Item::CodeCacheFull(marker)),
            },
            TimelineEntry::Reading(reading) => {
                counters[reading.counter.index()].filter(|_| is_one_jvm).map(|it| Item::Reading(it, reading))
            }
        };
        let mut items: Vec<Item> = entries.filter_map(item).collect();
        items.sort_by_key(|item| (item.time(), matches!(item, Item::Stalls(Stall::TimeToSafepoint, ..))));
        pair_safepoints(&mut items);
        items
    }

    pub fn time(&self) -> Nanos {
        match self {
            Item::Stalls(Stall::Throttled, marker, _) => marker.end(),
            Item::Stalls(_, marker, _) | Item::CodeCacheFull(marker) => marker.start,
            Item::Reading(_, reading) => reading.time,
        }
    }
}

/// Moves each time to safepoint into the safepoint that it begins, since the JDK's events of the two share an id.
fn pair_safepoints(items: &mut Vec<Item>) {
    let (mut kept, mut last_safepoint) = (0, None);
    for position in 0..items.len() {
        let item = items[position];
        match item {
            Item::Stalls(Stall::Safepoint, ..) => last_safepoint = Some(kept),
            Item::Stalls(Stall::TimeToSafepoint, wait, _) => {
                if let Some(Item::Stalls(_, safepoint, partner)) =
                    last_safepoint.take().map(|at| &mut items[at])
                    && wait.start <= safepoint.end()
                    && total_of(wait).count == total_of(safepoint).count
                {
                    *partner = Some(wait);
                    continue;
                }
            }
            _ => {}
        }
        items[kept] = item;
        kept += 1;
    }
    items.truncate(kept);
}

pub fn total_of(marker: &Marker) -> StallTotal {
    StallTotal::of(marker).unwrap_or_default()
}

/// The start and the duration of each of a marker's stalls.
///
/// Where it stands for several, they are spread evenly, and have its count, its total and its longest.
pub fn pieces(marker: &Marker) -> impl Iterator<Item = (u64, u64)> {
    let StallTotal { count, total: Nanos(total), longest: Nanos(longest) } = total_of(marker);
    let count = count.clamp((total > 0).into(), MAX_PIECES);
    let first = if count == 1 { total } else { longest.min(total).max(total / count.max(1)) };
    let gap = marker.duration.0.saturating_sub(total) / count.max(1);
    (0..count).scan((marker.start.0, total), move |(time, rest), number| {
        let piece = (*time, if number == 0 { first } else { *rest / (count - number) });
        (*time, *rest) = (time.saturating_add(piece.1).saturating_add(gap), *rest - piece.1);
        Some(piece)
    })
}

/// For each time to safepoint whose marker matches none of a safepoint, the start of that marker and its duration.
pub type SpareWaits<'a> = Peekable<Box<dyn Iterator<Item = (u64, u64)> + 'a>>;

/// The agent adds up frequent safepoints by their operation, and their times to safepoint all together.
pub fn spare_waits<'a>(items: &'a [Item]) -> SpareWaits<'a> {
    let markers = items.iter().filter_map(|item| match item {
        Item::Stalls(Stall::TimeToSafepoint, marker, _) => Some(*marker),
        _ => None,
    });
    let waits = markers.flat_map(|marker| pieces(marker).map(|(_, duration)| (marker.start.0, duration)));
    (Box::new(waits) as Box<dyn Iterator<Item = _>>).peekable()
}
