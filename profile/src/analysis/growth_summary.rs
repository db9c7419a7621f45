//! How much of the memory that is still in use keeps growing, and how fast.

use serde::Serialize;

use super::figure::amount;
use super::methods::{Mass, Share};
use crate::model::{Growth, Nanos, Profile, Sample, Unit};

/// An event's samples by their [`Growth`].
#[derive(Clone, Copy, Debug, Serialize)]
pub struct GrowthSummary {
    /// Those that are part of a leak.
    pub growing: Share,
    /// Their bytes over the time in which they were allocated.
    pub bytes_per_second: u64,
    /// Those of pools that have filled.
    pub plateau: Share,
    /// Those that are too young or too few to tell.
    pub recent: Share,
}

impl GrowthSummary {
    /// The verdict, and then the other parts that have samples.
    pub fn facts(&self) -> Vec<String> {
        let bytes = |bytes| amount(bytes, Unit::Bytes);
        let verdict = match (self.growing.weight, self.bytes_per_second) {
            (0, _) => "no leak was seen".to_owned(),
            (weight, 0) => format!("{} keeps growing", bytes(weight)),
            (weight, rate) => format!("{} keeps growing, by {}/s", bytes(weight), bytes(rate)),
        };
        let others = [(self.plateau, "has levelled off"), (self.recent, "is too recent to tell")];
        let others = others.into_iter().filter(|(share, _)| share.samples > 0);
        [verdict].into_iter().chain(others.map(|(it, text)| format!("{} {text}", bytes(it.weight)))).collect()
    }
}

/// What a [`GrowthSummary`] is made from.
#[derive(Default)]
pub(super) struct GrowthSums {
    masses: [Mass; Growth::ALL.len()],
    /// The first and the last birth of the growing samples.
    births: Option<(Nanos, Nanos)>,
}

impl GrowthSums {
    pub fn add(&mut self, profile: &Profile, sample: &Sample) {
        let Some(growth) = Growth::of(&profile.label_sets[sample.labels]) else { return };
        self.masses[growth as usize] += sample.into();
        if growth == Growth::Growing {
            let (first, last) = self.births.unwrap_or((sample.time, sample.time));
            self.births = Some((first.min(sample.time), last.max(sample.time)));
        }
    }

    /// `None` if no sample was judged.
    pub fn finish(self, whole: Mass) -> Option<GrowthSummary> {
        let [growing, plateau, recent] = self.masses.map(|mass| mass.share_of(whole));
        let seconds = self.births.map_or(0.0, |(first, last)| (last.0 - first.0) as f64 / 1e9);
        // Their time begins with the first one, which was therefore allocated before it.
        let bytes = growing.weight - growing.weight / growing.samples.max(1);
        let bytes_per_second = if seconds > 0.0 { (bytes as f64 / seconds) as u64 } else { 0 };
        (self.masses.iter().any(|mass| mass.amount.samples > 0)).then_some(GrowthSummary {
            growing,
            bytes_per_second,
            plateau,
            recent,
        })
    }
}
