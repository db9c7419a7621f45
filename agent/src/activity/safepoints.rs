//! Tells safepoints apart, as far as readings of their running totals allow. The totals are always exact.
//!
//! The time between safepoints and the time in them add up to the moment at which the latest began or ended, counted
//! from an origin in the JVM's start-up. That moment is never later than its reading, which bounds the origin.

use crate::jvm::statistics::SafepointCounts;

/// One or more safepoints that have ended. Times are by `clock::now()`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ended {
    pub start: u64,
    pub end: u64,
    pub count: u64,
    /// Their nanoseconds from request to end, and a lower bound on the longest.
    pub total: u64,
    pub longest: u64,
    /// The same up to when the last thread had stopped.
    pub reaching: u64,
    pub longest_reaching: u64,
    /// The type of the VM operation, if it is one safepoint and that is known.
    pub operation: Option<u32>,
    /// The nanoseconds of the announced GC pauses in it.
    pub paused: u64,
}

impl Ended {
    fn single(start: u64, total: u64, reaching: u64, operation: Option<u32>) -> Ended {
        let (end, longest, longest_reaching) = (start + total, total, reaching);
        Ended { start, end, count: 1, total, longest, reaching, longest_reaching, operation, paused: 0 }
    }

    /// Takes one safepoint out of these.
    fn take(&mut self, start: u64, total: u64, reaching: u64, operation: Option<u32>) -> Ended {
        let total = total.min(self.total);
        let reaching = reaching.min(self.reaching).min(total);
        (self.count, self.total, self.reaching) =
            (self.count - 1, self.total - total, self.reaching - reaching);
        Ended::single(start, total, reaching, operation)
    }
}

/// The safepoint that was in progress at the last reading.
#[derive(Clone, Copy)]
struct Ongoing {
    begin: u64,
    /// When it was last seen.
    until: u64,
    /// `None` while a thread had yet to stop.
    reaching: Option<u64>,
    operation: Option<u32>,
    /// The nanoseconds of its GC pauses, after the last of which it ends at once.
    paused: u64,
}

/// What the readings so far have accounted for.
pub struct SafepointLedger {
    total_has_reaching: bool,
    count: u64,
    total: u64,
    reaching: u64,
    /// How many have been counted twice. That is taken off later ones that cannot be told apart.
    counted_twice: u64,
    /// The time of the last reading.
    time: u64,
    /// The latest that the origin can be.
    origin: u64,
    /// The count at the first reading.
    first_count: u64,
    ongoing: Option<Ongoing>,
}

impl SafepointLedger {
    /// Begins at a reading.
    pub fn new(time: u64, counts: SafepointCounts, total_has_reaching: bool) -> SafepointLedger {
        let SafepointCounts { count, total, reaching, .. } = counts;
        SafepointLedger {
            total_has_reaching,
            count,
            total,
            reaching,
            counted_twice: 0,
            time,
            origin: u64::MAX,
            first_count: count,
            ongoing: None,
        }
    }

    /// When the safepoint began that was in progress at the last reading.
    pub fn ongoing_since(&self) -> Option<u64> {
        self.ongoing.map(|ongoing| ongoing.begin)
    }

    /// Takes in a reading, and adds the safepoints that have ended since the last. `pause_end` is given if it is from
    /// the start of a GC pause.
    pub fn read(
        &mut self,
        time: u64,
        counts: SafepointCounts,
        pause_end: Option<u64>,
        ended: &mut Vec<Ended>,
    ) {
        let total = counts.total.saturating_sub(self.total);
        if pause_end.is_some() && counts.count == self.count {
            // This pause's safepoint was taken to have ended.
            (self.count, self.counted_twice) = (self.count.saturating_sub(1), self.counted_twice + 1);
        }
        let begun = counts.count.saturating_sub(self.count);
        let is_ongoing = self.lacks_latest(counts)
            || pause_end.is_some()
            || total == 0 && begun > 0
            || counts.is_ongoing == Some(true);
        let counted = if total == 0 { 0 } else { begun.saturating_sub(is_ongoing.into()) };
        // Without symbols, one that was in progress may have been counted with those before it.
        let count = counted.max((total > 0).into());
        let before = self.ongoing.take_if(|_| total > 0);
        let reaching = counts.reaching.saturating_sub(self.reaching);

        let (edge, own_reaching) = match counts.latest {
            Some(latest) if is_ongoing => (latest.begin, latest.reached.saturating_sub(latest.begin)),
            Some(latest) => (latest.end, 0),
            None => {
                let explained = before.and_then(|before| before.reaching);
                let unexplained = reaching.saturating_sub(explained.unwrap_or(0));
                let edge =
                    self.estimate_edge(time, counts, if count == 0 && begun == 1 { reaching } else { 0 });
                // The time to reach the ongoing safepoint is known if that of all others is.
                let is_known = is_ongoing && begun == count + 1 && count == u64::from(explained.is_some());
                match (is_known, self.total_has_reaching) {
                    (true, true) => (edge, unexplained),
                    (true, false) => (edge.saturating_sub(unexplained), unexplained),
                    (false, true) if pause_end.is_some() => {
                        (edge, unexplained.min(time.saturating_sub(edge)).max(reaching.saturating_sub(total)))
                    }
                    (false, _) => (edge, 0),
                }
            }
        };
        if is_ongoing {
            let paused = self.ongoing.map_or(0, |it| it.paused) + pause_end.map_or(0, |end| end - time);
            self.ongoing = Some(Ongoing {
                begin: edge,
                until: pause_end.unwrap_or(time),
                reaching: Some(own_reaching).filter(|&reaching| reaching > 0 || paused > 0),
                operation: counts.operation.or(self.ongoing.and_then(|it| it.operation)),
                paused,
            });
        }
        if count > 0 {
            let reaching = reaching.saturating_sub(own_reaching);
            let (total, reaching) = if self.total_has_reaching {
                (total, reaching.min(total))
            } else {
                (total + reaching, reaching)
            };
            (self.count, self.total, self.reaching) =
                (self.count + counted, counts.total, self.reaching + reaching);
            let all = Ended { start: self.time, end: edge, count, total, reaching, ..Ended::default() };
            let first = ended.len();
            divide(all, before, (!is_ongoing).then_some(counts), ended);
            self.counted_twice += count - counted;
            for several in ended[first..].iter_mut().filter(|it| it.count > 2) {
                let surplus = self.counted_twice.min(several.count - 2);
                (several.count, self.counted_twice) = (several.count - surplus, self.counted_twice - surplus);
            }
        }
        // JDK 8 and 11 start their timer anew once the JVM has been created, which is after an agent's start.
        if self.total_has_reaching && counts.count == self.first_count {
            self.origin = u64::MAX;
        }
        self.time = time;
    }

    /// Whether the latest safepoint has ended but is not in the total yet. HotSpot writes its log in between.
    fn lacks_latest(&mut self, counts: SafepointCounts) -> bool {
        let Some(latest) = counts.latest.filter(|latest| latest.end > latest.reached) else { return false };
        let origin = latest.end.saturating_sub(counts.between + counts.reaching + counts.total);
        self.origin = self.origin.min(origin);
        origin - self.origin == latest.end - latest.reached
    }

    /// The moment that the totals add up to. `reaching` is that of a safepoint in progress, if it is certain.
    fn estimate_edge(&mut self, time: u64, counts: SafepointCounts, reaching: u64) -> u64 {
        let (within, beyond) = if self.total_has_reaching { (0, reaching) } else { (counts.reaching, 0) };
        let position = counts.between + counts.total + within;
        self.origin = self.origin.min(time.saturating_sub(position + beyond));
        self.origin + position
    }
}

/// Divides the safepoints between two readings. `first` was ongoing at the earlier, and `idle` is the later if none was.
fn divide(
    mut rest: Ended,
    mut first: Option<Ongoing>,
    idle: Option<SafepointCounts>,
    ended: &mut Vec<Ended>,
) {
    let latest = idle.and_then(|counts| counts.latest);
    let operation = latest.and(idle).and_then(|counts| counts.operation);
    let last = latest.filter(|_| rest.count > 1).map(|it| {
        rest.end = it.begin;
        rest.take(it.begin, it.end.saturating_sub(it.begin), it.reached.saturating_sub(it.begin), operation)
    });
    if let Some(it) = first.take_if(|first| rest.count > 1 && first.paused > 0) {
        let (total, reaching) = (it.until.saturating_sub(it.begin), it.reaching.unwrap_or(0));
        ended.push(Ended { paused: it.paused, ..rest.take(it.begin, total, reaching, it.operation) });
        rest.start = it.until;
    }
    let ends_at_edge = idle.is_some() && last.is_none();
    let latest_start = rest.end.saturating_sub(rest.total);
    ended.push(match (rest.count, first) {
        (1, Some(it)) => {
            let start = if ends_at_edge { latest_start } else { it.begin };
            Ended { paused: it.paused, ..Ended::single(start, rest.total, rest.reaching, it.operation) }
        }
        (1, None) => {
            Ended::single(latest_start, rest.total, rest.reaching, operation.filter(|_| ends_at_edge))
        }
        (_, Some(it)) => {
            let longest = it.until.saturating_sub(it.begin);
            let longest_reaching = it.reaching.unwrap_or(longest);
            Ended { start: it.begin.min(latest_start), longest, longest_reaching, ..rest }
        }
        (_, None) => Ended { start: rest.start.min(latest_start), ..rest },
    });
    ended.extend(last);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jvm::statistics::LatestSafepoint;

    const ORIGIN: u64 = 1_000_000;

    /// Whether a JVM has the latest safepoint's times, and whether its total has the time to safepoint.
    type Kind = (bool, bool);
    const KINDS: [Kind; 3] = [(false, true), (false, false), (true, false)];

    /// What HotSpot shows at a time, given each safepoint's begin, the time that it was reached, and its end.
    fn counts_at(
        time: u64,
        safepoints: &[[u64; 3]],
        (has_symbols, total_has_reaching): Kind,
    ) -> SafepointCounts {
        let (mut counts, mut last_end) = (SafepointCounts::default(), ORIGIN);
        for (operation, &[begin, reached, end]) in (0..).zip(safepoints).filter(|(_, it)| it[0] <= time) {
            let past = |moment: u64| if moment <= time { moment } else { 0 };
            counts.count += 1;
            counts.between += begin - std::mem::replace(&mut last_end, end);
            counts.reaching += past(reached).saturating_sub(begin);
            counts.total += past(end).saturating_sub(if total_has_reaching { begin } else { reached });
            let latest = LatestSafepoint { begin, reached: past(reached), end: past(end) };
            counts.is_ongoing = has_symbols.then_some(end > time);
            (counts.latest, counts.operation) = has_symbols.then_some((latest, operation)).unzip();
        }
        counts
    }

    /// Each reading is a time, and the end of the GC pause that starts then.
    fn ended(safepoints: &[[u64; 3]], readings: &[(u64, Option<u64>)], kind: Kind) -> Vec<Ended> {
        let (mut ledger, mut ended) =
            (SafepointLedger::new(ORIGIN + 900, SafepointCounts::default(), kind.1), Vec::new());
        for &(time, pause_end) in readings {
            ledger.read(time, counts_at(time, safepoints, kind), pause_end, &mut ended);
        }
        ended
    }

    #[test]
    fn a_collections_safepoint_is_told_from_the_next_and_fixes_the_origin() {
        let at = |times: [u64; 3]| times.map(|time| ORIGIN + time);
        let safepoints = [at([1000, 1010, 1100]), at([1200, 1500, 1550]), at([3000, 3001, 3005])];
        let readings = [(ORIGIN + 1010, Some(ORIGIN + 1100)), (ORIGIN + 2000, None), (ORIGIN + 4000, None)];
        for kind @ (has_symbols, _) in KINDS {
            let found = ended(&safepoints, &readings, kind);
            let times: Vec<_> = found.iter().map(|it| [it.start, it.start + it.reaching, it.end]).collect();
            assert_eq!(times, safepoints);
            assert!((0..).zip(found).all(|(index, it)| it.operation == has_symbols.then_some(index)));
        }
    }

    #[test]
    fn a_safepoint_that_has_ended_waits_until_it_is_in_the_total() {
        let safepoints =
            [[1000, 1010, 1100], [1200, 1210, 1250], [1300, 1301, 1900]].map(|it| it.map(|at| ORIGIN + at));
        let counts = |time| counts_at(ORIGIN + time, &safepoints, (true, false));
        let (mut ledger, mut ended) = (SafepointLedger::new(ORIGIN + 1150, counts(1150), false), Vec::new());
        let unfinished = SafepointCounts { total: counts(1899).total, ..counts(1950) };
        for (time, counts) in [(1150, counts(1150)), (1950, unfinished), (2000, counts(2000))] {
            ledger.read(ORIGIN + time, counts, None, &mut ended);
        }
        assert_eq!(ended.iter().map(|it| (it.count, it.total)).collect::<Vec<_>>(), [(1, 50), (1, 600)]);
    }

    #[test]
    fn the_totals_are_exact_whenever_they_are_read() {
        let mut state = 1u64;
        let mut random = |below: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            1 + (state >> 33) % below
        };
        for round in 0..400 {
            let (mut time, mut safepoints, mut readings) = (ORIGIN + 1000, Vec::new(), Vec::new());
            for _ in 0..40 {
                let [begin, reached, end] = [(); 3].map(|()| {
                    let (before, scale) = (time, 1 << random(10));
                    time += 1 + random(scale);
                    readings.extend((random(6) == 1).then_some((before + 1, None)));
                    time
                });
                if random(3) == 1 {
                    readings.retain(|&(time, _)| time < reached);
                    readings.push((reached, Some(end)));
                }
                safepoints.push([begin, reached, end]);
            }
            readings.push((time + 1, None));
            let kind = KINDS[round % KINDS.len()];
            let (found, truth) =
                (ended(&safepoints, &readings, kind), counts_at(time, &safepoints, (false, true)));
            let sum = |of: fn(&Ended) -> u64| found.iter().map(of).sum::<u64>();
            assert_eq!((sum(|it| it.total), sum(|it| it.reaching)), (truth.total, truth.reaching), "{round}");
            assert!(
                (truth.count..=truth.count + if kind.0 { 0 } else { truth.count / 4 })
                    .contains(&sum(|it| it.count)),
                "{round}"
            );
            assert!(found.iter().all(|it| it.start + it.total <= it.end && it.end <= time + 1), "{round}");
        }
    }
}
