//! Where each thread's next sample was, which tells one long call from many short ones.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::Nanos;

/// Some traces, by their positions.
pub type Positions = FxHashSet<usize>;

/// How often a thread went from one trace to another. Its first sample has none before it.
#[derive(Default)]
pub struct Moves(FxHashMap<(Option<usize>, usize), u64>);

impl Moves {
    /// Takes samples as their thread, time and trace, in that order.
    pub fn add<Thread: PartialEq>(&mut self, timeline: &[(Thread, Nanos, usize)]) {
        for visits in timeline.chunk_by(|first, second| first.0 == second.0) {
            let before = [None].into_iter().chain(visits.iter().map(|visit| Some(visit.2)));
            for (from, &(_, _, to)) in before.zip(visits).filter(|(from, visit)| *from != Some(visit.2)) {
                *self.0.entry((from, to)).or_default() += 1;
            }
        }
    }

    /// How often a thread came to these from elsewhere.
    pub fn entries(&self, inside: &Positions) -> u64 {
        self.count(|from, to| inside.contains(&to) && !from.is_some_and(|from| inside.contains(&from)))
    }

    /// How often a thread went straight from one of two sets to the other.
    pub fn between(&self, first: &Positions, second: &Positions) -> u64 {
        let joins = |from, to| first.contains(&from) && second.contains(&to);
        self.count(|from, to| from.is_some_and(|from| joins(from, to) || joins(to, from)))
    }

    fn count(&self, counts: impl Fn(Option<usize>, usize) -> bool) -> u64 {
        self.0.iter().filter(|((from, to), _)| counts(*from, *to)).map(|(_, count)| count).sum()
    }
}
