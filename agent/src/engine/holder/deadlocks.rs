//! Finds cycles of threads that each wait for a lock of the next.
//!
//! Threads and locks are read one after another, so a cycle may never have been there at one moment. It is a deadlock
//! only once it has been found at every look for a while.

use rustc_hash::FxHashMap;

use super::look::JavaId;

const LEAST_LOOKS: u32 = 3;
const LEAST_NANOS: u64 = 200_000_000;

/// The cycles of the last look.
#[derive(Default)]
pub struct Deadlocks {
    /// By their sorted threads: since when, and at how many looks.
    cycles: FxHashMap<Vec<JavaId>, (u64, u32)>,
}

impl Deadlocks {
    /// The threads of those cycles, which the next look must examine.
    pub fn suspects(&self) -> impl Iterator<Item = JavaId> {
        self.cycles.keys().flatten().copied()
    }

    /// Takes each waiter's owner, and gives each deadlocked thread with the least id in its cycle.
    pub fn update(
        &mut self,
        owners: &FxHashMap<JavaId, JavaId>,
        still_waits: impl Fn(JavaId) -> bool,
        now: u64,
    ) -> Vec<(JavaId, JavaId)> {
        let (former, mut deadlocked) = (std::mem::take(&mut self.cycles), Vec::new());
        for cycle in cycles(owners).into_iter().filter(|cycle| cycle.iter().all(|&id| still_waits(id))) {
            let (since, looks) =
                former.get(&cycle).map_or((now, 1), |&(since, looks)| (since, looks.saturating_add(1)));
            if looks >= LEAST_LOOKS && now - since >= LEAST_NANOS {
                deadlocked.extend(cycle.iter().map(|&id| (id, cycle[0])));
            }
            self.cycles.insert(cycle, (since, looks));
        }
        deadlocked
    }
}

/// Each cycle's threads, sorted.
fn cycles(owners: &FxHashMap<JavaId, JavaId>) -> Vec<Vec<JavaId>> {
    let (mut reached_from, mut found) = (FxHashMap::default(), Vec::new());
    for &start in owners.values() {
        let (mut path, mut next) = (Vec::new(), Some(start));
        while let Some(id) = next.filter(|id| !reached_from.contains_key(id)) {
            reached_from.insert(id, start);
            path.push(id);
            next = owners.get(&id).copied();
        }
        if let Some(first) = path.iter().position(|&id| Some(id) == next) {
            let mut cycle = path.split_off(first);
            cycle.sort();
            found.push(cycle);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owners(edges: &[(u64, u64)]) -> FxHashMap<JavaId, JavaId> {
        edges.iter().map(|&(waiter, owner)| (JavaId(waiter), JavaId(owner))).collect()
    }

    #[test]
    fn a_cycle_is_found_without_the_threads_that_only_wait_for_it() {
        let mut found = cycles(&owners(&[(1, 2), (2, 3), (3, 4), (4, 2), (5, 5), (6, 7), (8, 1)]));
        found.sort();
        assert_eq!(found, [vec![JavaId(2), JavaId(3), JavaId(4)], vec![JavaId(5)]]);
    }

    #[test]
    fn a_cycle_that_comes_and_goes_is_no_deadlock() {
        let (mut deadlocks, cycle) = (Deadlocks::default(), owners(&[(1, 2), (2, 1)]));
        let mut look =
            |turn: u64, is_there: bool| deadlocks.update(&cycle, |_| is_there, turn * LEAST_NANOS).len();
        assert!((0..30).all(|turn| look(turn, turn % 3 != 2) == 0));
        assert_eq!([look(30, true), look(31, true), look(32, true)], [0, 0, 2]);
    }
}
