//! Divides the time for which each thing was waited for at the ends of its waits, and finds who had it until each.
//!
//! The JDK names a monitor's last owner. Any other holder shows by its timing, since a wait ends just after the
//! holder's work does, or by its place, since it is further on in the method that the others wait in.

use rustc_hash::FxHashMap;

use super::activities::{Activities, Activity, Ending, Wait};
use crate::model::{Profile, ThreadId, ThreadState};

/// The nanoseconds from the end of a holder's work until the next thread has woken.
const WAKING: u64 = 5_000_000;
/// A shorter hold is one waiter's passing the thing on to the next, and says nothing by its timing.
const SHORTEST_HOLD: u64 = 1_000_000;
/// The negative logarithm of the greatest chance at which a job's timing is taken for a coincidence: 1 in 1,000.
const SIGNIFICANT: f64 = 7.0;
/// A job must end just before this share of a gate's waits.
const LEAST_SHARE: f64 = 0.1;
/// The most activities that are looked at for one hold.
const NEAREST: usize = 64;
/// The most that it is charged to.
const MAX_PARTS: usize = 4;

/// The time from one end of a wait for a thing to the next, in which some thread waited.
pub struct Hold {
    start: u64,
    end: u64,
    /// The position of the wait that ends it.
    pub wait: usize,
    /// The nanoseconds that all threads waited in it.
    pub weight: u64,
    /// The holder's samples with their shares, the greatest first; empty if it was not found.
    pub parts: Vec<(usize, u64)>,
    /// Whether those are of the very thread that was waited for, and not of one like it.
    pub is_exact: bool,
}

/// The holds of a part.
#[derive(Default)]
pub struct Holds {
    pub all: Vec<Hold>,
    /// For each wait, the position of the hold in its middle.
    pub of_waits: Vec<usize>,
}

/// The holds of all things, with their holders.
pub fn holds(profile: &Profile, activities: &Activities) -> Holds {
    let mut holds = divide(activities);
    let mut of_gates: Vec<Vec<&mut Hold>> = activities.gates.iter().map(|_| Vec::new()).collect();
    for hold in &mut holds.all {
        let wait = &activities.waits[hold.wait];
        if let Some(releaser) = wait.awaited.releaser {
            hold.charge(releaser, profile, activities);
        }
        of_gates[wait.gate].push(hold);
    }
    let mut jobs = FxHashMap::<u64, (f64, f64)>::default();
    for ending in &activities.endings {
        let (count, slack) = jobs.entry(ending.job).or_default();
        (*count, *slack) = (*count + 1.0, *slack + ending.slack as f64);
    }
    for (gate, mut holds) in activities.gates.iter().zip(of_gates) {
        find_by_timing(&mut holds, &jobs, profile, activities);
        if !is_mostly_found(&holds) {
            holds.iter_mut().filter(|it| it.parts.is_empty()).for_each(|it| it.find_inside(&gate.inside));
        }
        if is_mostly_found(&holds) {
            find_stand_ins(&mut holds);
        }
    }
    holds
}

fn divide(activities: &Activities) -> Holds {
    let waits = &activities.waits;
    let thing = |&position: &usize| match waits[position].awaited.address {
        0 => Err(waits[position].gate),
        address => Ok(address),
    };
    let mut order: Vec<usize> = (0..waits.len()).collect();
    order.sort_unstable_by_key(|position| (thing(position), waits[*position].during.end, *position));
    let mut holds = Holds { all: Vec::new(), of_waits: vec![0; waits.len()] };
    for queue in order.chunk_by(|left, right| thing(left) == thing(right)) {
        let mut starts: Vec<u64> = queue.iter().map(|&position| waits[position].during.start).collect();
        starts.sort_unstable();
        let (first, mut begun, mut last_end) = (holds.all.len(), 0, 0);
        for (ended, &wait) in queue.iter().enumerate() {
            let end = waits[wait].during.end;
            let waiting = (begun as u64).saturating_sub(ended as u64);
            let start =
                if waiting > 0 { last_end } else { starts.get(begun).map_or(end, |&next| next.min(end)) };
            let mut weight = waiting.saturating_mul(end - start);
            while let Some(&next) = starts.get(begun).filter(|&&next| next <= end) {
                (weight, begun) = (weight.saturating_add(end - next), begun + 1);
            }
            holds.all.push(Hold { start, end, wait, weight, parts: Vec::new(), is_exact: false });
            last_end = end;
        }
        for &wait in queue {
            let Activity { start, end, .. } = waits[wait].during;
            let middle = start.midpoint(end).min(end);
            holds.of_waits[wait] = first + holds.all[first..].partition_point(|hold| hold.end < middle);
        }
    }
    holds
}

/// Charges holds to the jobs that end just before the gate's waits do, more often than by chance.
///
/// `jobs` has the number of each one's endings, and the sum of their slacks.
fn find_by_timing(
    holds: &mut [&mut Hold],
    jobs: &FxHashMap<u64, (f64, f64)>,
    profile: &Profile,
    activities: &Activities,
) {
    let is_open = |hold: &Hold| {
        hold.end - hold.start >= SHORTEST_HOLD && activities.waits[hold.wait].awaited.releaser.is_none()
    };
    let (mut trials, mut slack, mut hits) = (0.0, 0.0, FxHashMap::<u64, [f64; 2]>::default());
    for hold in holds.iter().filter(|hold| is_open(hold)) {
        let wait = &activities.waits[hold.wait];
        (trials, slack) = (trials + 1.0, slack + wait.slack as f64);
        for ending in endings_at(hold.end, wait, profile, activities) {
            hits.entry(ending.job).or_default()[0] += 1.0;
        }
        // Under bursts of load a job is frequent near every wait, which a moment a little earlier shows.
        let earlier = endings_at(hold.end.saturating_sub(2 * WAKING), wait, profile, activities);
        for ending in earlier.into_iter().filter(|ending| ending.slack == 0 && wait.slack == 0) {
            hits.entry(ending.job).or_default()[1] += 1.0;
        }
    }
    let evidence = |job: u64| {
        let (&[found, earlier], &(count, of_job)) = hits.get(&job).zip(jobs.get(&job))?;
        let windows = 2.0 * of_job + count * (2.0 * slack / trials + WAKING as f64);
        let chance = (windows / activities.duration.max(1) as f64).max(earlier / trials);
        let share = found / trials;
        // Chernoff's bound on the tail of the binomial distribution.
        let misses = if share < 1.0 { (1.0 - share) * ((1.0 - share) / (1.0 - chance)).ln() } else { 0.0 };
        let evidence = trials * (share * (share / chance).ln() + misses);
        (share > chance.max(LEAST_SHARE) && evidence >= SIGNIFICANT).then_some(evidence)
    };
    for hold in holds.iter_mut().filter(|hold| is_open(hold)) {
        let endings = endings_at(hold.end, &activities.waits[hold.wait], profile, activities);
        let likely = endings.into_iter().filter_map(|ending| Some((evidence(ending.job)?, ending.sample)));
        if let Some((_, sample)) = likely.max_by(|left, right| left.0.total_cmp(&right.0)) {
            hold.charge(profile.samples[sample].thread, profile, activities);
            if hold.parts.is_empty() {
                hold.parts.push((sample, 1));
            }
        }
    }
}

/// The endings on other threads that could have ended a wait at this time: the last one of each job.
fn endings_at<'a>(time: u64, wait: &Wait, profile: &Profile, activities: &'a Activities) -> Vec<&'a Ending> {
    let (all, waiter) = (&activities.endings, profile.samples[wait.during.sample].thread);
    let next = all.partition_point(|ending| ending.time <= time);
    let fits = |ending: &&Ending| {
        let slack = ending.slack.saturating_add(wait.slack);
        (time.saturating_sub(slack.saturating_add(WAKING))..=time.saturating_add(slack))
            .contains(&ending.time)
            && profile.samples[ending.sample].thread != waiter
    };
    let near = &all[next.saturating_sub(NEAREST / 2)..all.len().min(next + NEAREST / 2)];
    let mut endings: Vec<&Ending> = near.iter().rev().filter(fits).collect();
    endings.sort_by_key(|ending| ending.job);
    endings.dedup_by_key(|ending| ending.job);
    endings
}

fn is_mostly_found(holds: &[&mut Hold]) -> bool {
    let weight = |is_found: bool| -> u128 {
        holds.iter().filter(|it| it.parts.is_empty() != is_found).map(|it| u128::from(it.weight)).sum()
    };
    weight(true) > weight(false) / 2
}

/// Charges each hold whose holder was missed as the one of its gate that was found and was nearest in length.
fn find_stand_ins(holds: &mut [&mut Hold]) {
    holds.sort_by_key(|hold| (hold.end - hold.start, hold.wait));
    let Some(mut found) = holds.iter().position(|hold| !hold.parts.is_empty()) else { return };
    for position in 0..holds.len() {
        if holds[position].parts.is_empty() {
            holds[position].parts = holds[found].parts.clone();
        } else {
            found = position;
        }
    }
}

impl Hold {
    /// Finds what the holder did meanwhile. Its periodic samples share the time that its timed waits leave.
    fn charge(&mut self, holder: ThreadId, profile: &Profile, activities: &Activities) {
        let Some(lane) = activities.lanes.get(&holder) else { return };
        let (start, end) = (self.start, self.end);
        let thinned = |all: &[Activity], from: usize, to: usize| {
            let within = all.get(from..to).unwrap_or_default();
            let step = within.len().div_ceil(NEAREST).max(1);
            (within.iter().step_by(step).copied().collect::<Vec<Activity>>(), step as u64)
        };
        let (timed, step) = thinned(
            &lane.timed,
            lane.timed.partition_point(|it| it.end <= start),
            lane.timed.partition_point(|it| it.start < end),
        );
        let overlap =
            |it: &Activity| it.end.min(end).saturating_sub(it.start.max(start)).saturating_mul(step);
        let mut parts: Vec<(usize, u64)> = timed.iter().map(|it| (it.sample, overlap(it))).collect();
        let rest = parts.iter().fold(end - start, |rest, &(_, length)| rest.saturating_sub(length));
        let before = |time: u64| lane.sampled.partition_point(|it| it.start.midpoint(it.end) < time);
        let (sampled, _) = thinned(&lane.sampled, before(start), before(end));
        parts.extend(sampled.iter().map(|it| (it.sample, rest / sampled.len() as u64)));
        // A thread that was waiting for work, or at the same gate, took the thing only at the last moment.
        let gate_of =
            |sample: usize| activities.wait_of.get(&sample).map(|&wait| activities.waits[wait].gate);
        let gate = Some(activities.waits[self.wait].gate);
        parts.retain(|&(sample, length)| {
            length > 0 && profile.samples[sample].state != ThreadState::Idle && gate_of(sample) != gate
        });
        if parts.iter().fold(0, |sum: u64, &(_, length)| sum.saturating_add(length)) < (end - start) / 4 {
            return;
        }
        parts.sort_by_key(|&(sample, _)| profile.samples[sample].stack);
        parts.dedup_by(|next, kept| {
            let is_same = profile.samples[next.0].stack == profile.samples[kept.0].stack;
            kept.1 = kept.1.saturating_add(if is_same { next.1 } else { 0 });
            is_same
        });
        parts.sort_by_key(|&(_, length)| std::cmp::Reverse(length));
        parts.truncate(MAX_PARTS);
        parts.shrink_to_fit();
        self.is_exact = !parts.is_empty();
        self.parts = parts;
    }

    /// Charges the threads that had passed the gate, and were at work in the middle of the hold.
    fn find_inside(&mut self, inside: &[Activity]) {
        let middle = self.start.midpoint(self.end);
        let begun = inside[..inside.partition_point(|it| it.start <= middle)].iter().rev().take(NEAREST);
        self.parts = begun.filter(|it| middle < it.end).take(MAX_PARTS).map(|it| (it.sample, 1)).collect();
    }
}
