//! Judges one site by the times at which its survivors were allocated.

use std::ops::Range;

use super::Freed;
use crate::model::{Growth, Nanos};

/// The fewest samples that can show steady growth.
pub(super) const ENOUGH: usize = 6;
/// "Long" and "lately" are parts of the recording, or of ten minutes if it is longer.
const LONGEST_SCALE: u64 = 600_000_000_000;
/// A site has stopped when it has been quiet this many times longer than ever before.
const QUIET: u64 = 3;
/// A block that is this many times heavier than most, or a third of the time that is, is judged apart.
const HEAVY_BLOCK: u64 = 8;
const BURST: f64 = 4.0;
/// How often a site is divided for those reasons.
const MAX_DIVISIONS: u32 = 6;

/// A survivor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Birth {
    pub time: u64,
    pub weight: u64,
    /// Its position among those that are judged.
    pub position: usize,
}

/// The time that some births cover.
pub(super) struct Span {
    pub first: u64,
    pub last: u64,
    longest_gap: u64,
}

impl Span {
    pub fn of(births: &[Birth]) -> Option<Span> {
        let longest_gap = births.windows(2).map(|pair| pair[1].time - pair[0].time).max().unwrap_or(0);
        Some(Span { first: births.first()?.time, last: births.last()?.time, longest_gap })
    }

    /// Whether a gap of this length is nothing unusual between them.
    pub fn could_pause(&self, gap: u64) -> bool {
        gap <= self.longest_gap.saturating_mul(QUIET)
    }
}

/// Whether a few blocks have replaced ever larger ones, as the array of a growing list does.
pub(super) fn is_resized(births: &[Birth], freed: &[Freed]) -> bool {
    if !(1..ENOUGH).contains(&births.len()) || freed.len() < 3 {
        return false;
    }
    let earlier = freed.iter().map(|it| (it.block.born.0, it.block.weight));
    let mut sizes: Vec<(u64, u64)> = earlier.chain(births.iter().map(|it| (it.time, it.weight))).collect();
    sizes.sort_unstable();
    // Small blocks all weigh one interval, so only the last few sizes show.
    let last = &sizes[sizes.len() - 4..];
    let lasted = |&(born, _): &(u64, u64), until: u64| {
        freed.iter().all(|it| it.block.born.0 != born || it.lifetime >= (until - born) / 2)
    };
    last.windows(2).all(|pair| pair[1].1 > pair[0].1 && lasted(&pair[0], pair[1].0))
        && last[3].1 / 2 >= last[0].1
}

/// The time in which blocks were observed.
pub(super) struct Period {
    start: u64,
    end: u64,
    scale: u64,
}

type Give<'a> = &'a mut dyn FnMut(&Birth, Growth);

impl Period {
    pub fn new(Range { start, end }: Range<Nanos>) -> Period {
        let end = end.max(start).0;
        Period { start: start.0, end, scale: (end - start.0).min(LONGEST_SCALE) }
    }

    fn age(&self, time: u64) -> u64 {
        self.end.saturating_sub(time)
    }

    /// Gives a verdict on each survivor that is not [`Growth::Recent`]. They come oldest first.
    pub fn judge(&self, births: Vec<Birth>, freed: &[Freed], give: Give) {
        let Some(newest) = births.last() else { return };
        let longest_life = freed.iter().map(|it| it.lifetime).max();
        if is_resized(&births, freed) {
            // A list that grows steadily takes twice as long to fill each array as the one before.
            let first = freed.iter().map(|it| it.block.born.0).min().unwrap_or(newest.time);
            let took = newest.time.saturating_sub(first);
            if took >= self.scale / 4 && self.age(newest.time) <= took.saturating_mul(2) {
                return births.iter().for_each(|birth| give(birth, Growth::Growing));
            }
        }
        let old =
            longest_life.map_or(births.len(), |life| self.count_old(&births, life.saturating_add(life / 4)));
        let until = births.get(old).map_or(self.end, |birth| birth.time);
        self.judge_old(&births[..old], until, MAX_DIVISIONS, give);
    }

    /// How many survivors are left without the youngest, which are in excess of any leak and may yet be freed.
    fn count_old(&self, births: &[Birth], oldest_freed: u64) -> usize {
        let third = ((self.end - self.start) / 3).max(1);
        let has_early =
            Span::of(births).is_some_and(|it| it.could_pause(it.first.saturating_sub(self.start)));
        let early = births.iter().take_while(|it| has_early && it.time < self.start + third);
        let leak_rate = weight_of(early) / third as f64;
        let (mut old, mut weight, mut greatest_excess) = (births.len(), 0.0, 0.0);
        for (position, birth) in births.iter().enumerate().rev() {
            if self.age(birth.time) > oldest_freed {
                break;
            }
            weight += birth.weight as f64;
            let excess = weight - 2.0 * leak_rate * self.age(birth.time) as f64;
            if excess > greatest_excess {
                (old, greatest_excess) = (position, excess);
            }
        }
        old
    }

    /// Judges blocks that would have been freed by now. A leak would have gone on adding such blocks `until` that time.
    fn judge_old(&self, births: &[Birth], until: u64, divisions: u32, give: Give) {
        let Some(span) = Span::of(births) else { return };
        let length = until.saturating_sub(span.first).max(1);
        let mut thirds = [0.0; 3];
        for birth in births {
            thirds[(u128::from(birth.time - span.first) * 3 / u128::from(length)).min(2) as usize] +=
                birth.weight as f64;
        }
        if let Some(parts) = (divisions > 0).then(|| divide(births, thirds, length)).flatten() {
            return parts.iter().for_each(|part| self.judge_old(part, until, divisions - 1, give));
        }
        let quiet = until.saturating_sub(span.last);
        let has_stopped = quiet > self.scale / 8 && !span.could_pause(quiet);
        let is_steady =
            births.len() >= ENOUGH && length >= self.scale / 4 && thirds.iter().all(|&it| it > 0.0);
        match (has_stopped, is_steady) {
            (true, _) => births.iter().for_each(|birth| give(birth, Growth::Plateau)),
            (false, true) => births.iter().for_each(|birth| give(birth, Growth::Growing)),
            (false, false) => {}
        }
    }
}

fn weight_of<'a>(births: impl Iterator<Item = &'a Birth>) -> f64 {
    births.map(|birth| birth.weight as f64).sum()
}

/// Takes a pool's few large blocks, or the burst that filled it, apart from a trickle at the same site.
fn divide(births: &[Birth], mut thirds: [f64; 3], length: u64) -> Option<[Vec<Birth>; 2]> {
    let mut weights: Vec<u64> = births.iter().map(|birth| birth.weight).collect();
    let usual = *weights.select_nth_unstable((births.len() - 1) / 2).1;
    let (heavy, light): (Vec<Birth>, Vec<Birth>) =
        births.iter().partition(|it| it.weight / HEAVY_BLOCK > usual);
    if !heavy.is_empty() {
        return Some([heavy, light]);
    }
    thirds.sort_unstable_by(f64::total_cmp);
    if births.len() < 4 * ENOUGH || thirds[2] <= BURST * thirds[1] || thirds[1] == 0.0 {
        return None;
    }
    // The burst is the run that most exceeds twice the usual rate.
    let rate = 2.0 * thirds[1] * 3.0 / length as f64;
    let (mut burst, mut greatest, mut first, mut excess) = (0..0, 0.0, 0, 0.0);
    for (position, birth) in births.iter().enumerate() {
        excess -= rate * (birth.time - births[position.saturating_sub(1)].time) as f64;
        if excess < 0.0 {
            (first, excess) = (position, 0.0);
        }
        excess += birth.weight as f64;
        if excess > greatest {
            (burst, greatest) = (first..position + 1, excess);
        }
    }
    let rest = [&births[..burst.start], &births[burst.end..]].concat();
    Some([births[burst].to_vec(), rest])
}
