//! Finds the method whose blocks or objects pile up, for the rules on both kinds of leak.

use super::case::{Case, Claim, Cost, MAX_FINDINGS};
use super::culprit::Culprit;
use super::evidence::Source;
use super::finding::Proof;
use crate::analysis::figure::{bytes, share};
use crate::model::Growth;

/// Less is what any program keeps as it goes: statistics, logs in memory, the JIT's records.
const LEAST_BYTES: u64 = 1 << 20;
const LEAST_RATE: u64 = 48 << 10;
const FEWEST_SAMPLES: u64 = 8;
/// A cache that fills slows down, and one that evicts has mostly young entries. A leak's thirds are within this ratio.
const EVENNESS: f64 = 0.35;
/// A leak costs the part of the memory that it would take in this many seconds.
const HORIZON: u64 = 600;

/// The methods that leak.
pub fn leakers<'a>(case: &Case<'a>, source: Source) -> Vec<Culprit<'a>> {
    let is_growing = |it| case.evidence.label(it, Growth::KEY) == Some(Growth::Growing.name());
    let (mut rest, mut found) = (case.samples(source).filter(is_growing), Vec::new());
    for _ in 0..MAX_FINDINGS {
        let Some(culprit) = rest.allocator() else { break };
        let (samples, [first, _, last]) = (&culprit.samples, culprit.samples.by_third());
        rest = rest.without(samples);
        // The youngest are not yet known to grow. Chance moves a third by about the root of its samples.
        let [.., all_last] = case.samples(source).through(culprit.method).by_third();
        let slack = samples.interval() as f64 * (samples.count() as f64 / 3.0).sqrt();
        let keeps_up = |lighter: u64, heavier: u64| lighter as f64 + slack >= EVENNESS * heavier as f64;
        // A few blocks are one array that is replaced by ever larger ones.
        let is_steady = match samples.count() {
            ..FEWEST_SAMPLES => samples.weight() >= 16 * LEAST_BYTES,
            _ => keeps_up(first, last) && keeps_up(all_last, first),
        };
        if is_steady && samples.weight() >= LEAST_BYTES && samples.rate() >= LEAST_RATE {
            found.push(culprit);
        }
    }
    found
}

/// The method whose objects pile up most, and the bytes a second by which the heap grows, in another recorder's file.
///
/// Its objects stand only for themselves, so they say where a leak is, and the heap says whether there is one.
pub fn leaker_by_heap<'a>(case: &Case<'a>, [first, middle, last]: [u64; 3]) -> Option<(Culprit<'a>, u64)> {
    let is_growing = |it| case.evidence.label(it, Growth::KEY) == Some(Growth::Growing.name());
    let culprit = case.samples(Source::Live).filter(is_growing).allocator()?;
    let gain = middle.checked_sub(first)?.min(last.checked_sub(middle)?);
    let rate = (gain as f64 * 3e9 / case.evidence.duration.0 as f64) as u64;
    let [early, _, late] = culprit.samples.by_third();
    let is_steady = culprit.samples.count() >= FEWEST_SAMPLES
        && early.min(late) as f64 >= EVENNESS * early.max(late) as f64;
    (is_steady && last - first >= LEAST_BYTES && rate >= LEAST_RATE).then_some((culprit, rate))
}

/// What growth at this rate costs, and that in a sentence.
pub fn outlook(rate: u64, size: Option<u64>, what: &str) -> (Cost, String) {
    let gain = rate.saturating_mul(HORIZON);
    let part = size.map_or(100.0, |size| share(gain, size));
    let of = size.map(|size| format!(", against {what} of {}", bytes(size))).unwrap_or_default();
    (Cost::measured(part), format!("That is {} in ten minutes{of}.", bytes(gain)))
}

/// `3.1 MiB/s ±9%`.
pub fn pace(culprit: &Culprit) -> String {
    format!("{}/s ±{:.0}%", bytes(culprit.samples.rate()), culprit.samples.relative_error().ceil())
}

/// Has the proof show only what grows.
pub fn with_growing_proof(claim: Claim) -> Claim {
    let Proof::Graph { event, .. } = claim.finding.proof else { return claim };
    let label = Some((Growth::KEY.to_owned(), Growth::Growing.name().to_owned()));
    claim.proved_by(Proof::Graph { event, states: Vec::new(), label })
}
