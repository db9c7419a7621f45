//! Splits the time at which a thread was found awake into that on a processor and that in the run queue.
//!
//! A look cannot tell: the sweep has itself taken a processor from some thread, and cannot look while its cgroup is
//! throttled. So the split comes from the kernel's accounts. `schedstat` gives the part of a thread's recent time awake
//! that it waited. Some of that wait followed a wake-up, and is sampled at the call that the thread slept in. The rest is
//! what these samples weigh beyond the thread's CPU time, which sets the **scale** of `schedstat`'s part. For a thread
//! that seldom sleeps, that excess is exact. For others it is noisy, and they pool theirs.

use jprof_sampler::clock::Tid;

use crate::procfs;

/// A thread's `schedstat` is read at most once in this many nanoseconds, and a reading fades over so many.
const READ_EVERY: u64 = 80_000_000;
const FADE_OVER: f64 = 500e6;
/// The samples that a thread's scale remembers, and that the pool's does.
const THREAD_MEMORY: f64 = 128.0;
const POOL_MEMORY: f64 = 512.0;
/// A thread's own scale counts as much as the pool's once its expected wait is this many standard errors.
const STANDARD_ERRORS: f64 = 3.0;
/// Running time that a thread's clock does not allow yet is put off for up to one period of a CPU quota.
const LONGEST_DEFERRAL: f64 = 100e6;

/// Nanoseconds of waiting, by two measures.
#[derive(Clone, Copy, Default)]
struct Waits {
    /// The samples' weight, less the CPU time.
    excess: f64,
    /// The samples' weight, times `schedstat`'s part.
    expected: f64,
}

impl Waits {
    fn add(&mut self, weight: f64, part: f64, fading: f64) {
        self.excess = self.excess * (1.0 - fading) + weight;
        self.expected = self.expected * (1.0 - fading) + weight * part;
    }
}

/// What the threads of one sweep share.
#[derive(Default)]
pub struct RunQueue {
    /// The intervals that the current tick stands for.
    pub intervals: u64,
    pool: Waits,
}

/// One thread's accounts.
pub struct QueueAccount {
    /// The last `schedstat`, and when it was read.
    scheduled: [u64; 2],
    read_at: u64,
    /// The nanoseconds that it has lately run, and waited.
    recent: [f64; 2],
    /// Its CPU time at the last visit, and how much that had grown.
    cpu_time: u64,
    ran: u64,
    /// The part of the time since the last visit that the next one stands for.
    covered: f64,
    waits: Waits,
    /// That of `waits.excess`. Each run of visits that find the thread awake adds to it.
    variance: f64,
    /// How far its own scale counts, from 0 to 1.
    trust: f64,
    /// Whether the visit before the last found it awake, and whether the last did.
    was_awake: bool,
    is_awake: bool,
    /// The running time that has not made a whole sample yet. It starts at a random part of one.
    running_due: Option<f64>,
    offset: f64,
}

impl QueueAccount {
    /// Counts from this CPU time and this `schedstat` on. `offset` is a random number from 0 to 1.
    pub fn new(cpu_time: u64, scheduled: [u64; 2], offset: f64) -> QueueAccount {
        QueueAccount {
            scheduled,
            read_at: 0,
            recent: [0.0; 2],
            cpu_time,
            ran: 0,
            covered: 1.0,
            waits: Waits::default(),
            variance: 0.0,
            trust: 0.0,
            was_awake: false,
            is_awake: false,
            running_due: None,
            offset,
        }
    }

    /// A filter has left the thread out since its last visit, but for this part of the time.
    pub fn cover_only(&mut self, part: f64) {
        self.covered = part;
    }

    /// Begins any visit.
    pub fn visit(&mut self, queue: &mut RunQueue, cpu_time: u64) {
        let ran = cpu_time.saturating_sub(std::mem::replace(&mut self.cpu_time, cpu_time));
        self.ran = (ran as f64 * std::mem::replace(&mut self.covered, 1.0)) as u64;
        self.was_awake = std::mem::take(&mut self.is_awake);
        self.waits.excess -= self.ran as f64;
        queue.pool.excess -= self.ran as f64 * (1.0 - self.trust);
    }

    /// How much of the weight of a visit that finds the thread awake was without a processor, in whole samples.
    pub fn runnable(&mut self, queue: &mut RunQueue, tid: Tid, weight: u64, now: u64) -> u64 {
        self.split(queue, weight, now, || procfs::scheduled_time(tid))
    }

    fn split(
        &mut self,
        queue: &mut RunQueue,
        weight: u64,
        now: u64,
        read: impl FnOnce() -> Option<[u64; 2]>,
    ) -> u64 {
        let (all, samples) = (weight as f64, queue.intervals.max(1));
        // A kernel without `schedstat` leaves only the clock, between two visits that found the thread awake.
        let by_clock = if self.was_awake { 1.0 - (self.ran as f64 / all).min(1.0) } else { 0.0 };
        let part = self.waiting_part(now, read).unwrap_or(by_clock);
        let scale = self.scale(queue, all, part);
        let unit = all / samples as f64;
        let due = self.running_due.unwrap_or(self.offset * unit) + all * (1.0 - part * scale);
        let running = ((due / unit) as u64).min(self.ran.div_ceil((unit as u64).max(1))).min(samples);
        self.running_due = Some((due - running as f64 * unit).min(unit + LONGEST_DEFERRAL * part));
        weight - (u128::from(weight) * u128::from(running) / u128::from(samples)) as u64
    }

    /// The kernel adds a wait only once it is over, so one reading alone would mislead.
    fn waiting_part(&mut self, now: u64, read: impl FnOnce() -> Option<[u64; 2]>) -> Option<f64> {
        let elapsed = now.saturating_sub(self.read_at);
        if elapsed >= READ_EVERY {
            let (scheduled, kept) = (read().unwrap_or(self.scheduled), 1.0 - elapsed as f64 / FADE_OVER);
            for (index, recent) in self.recent.iter_mut().enumerate() {
                *recent =
                    *recent * kept.max(0.0) + scheduled[index].saturating_sub(self.scheduled[index]) as f64;
            }
            (self.scheduled, self.read_at) = (scheduled, now);
        }
        let [ran, waited] = self.recent;
        (ran + waited > 0.0).then(|| waited / (ran + waited))
    }

    fn scale(&mut self, RunQueue { pool, .. }: &mut RunQueue, weight: f64, part: f64) -> f64 {
        self.is_awake = true;
        self.waits.add(weight, part, 1.0 / THREAD_MEMORY);
        pool.add(weight * (1.0 - self.trust), part, (1.0 - self.trust) / POOL_MEMORY);
        self.variance *= 1.0 - 2.0 / THREAD_MEMORY;
        self.variance += if self.was_awake { 0.0 } else { weight * weight };
        let Waits { excess, expected } = self.waits;
        let evidence = expected * expected + STANDARD_ERRORS * STANDARD_ERRORS * self.variance + 1.0;
        self.trust = expected * expected / evidence;
        let pooled = ((pool.excess + weight) / (pool.expected + weight)).clamp(-1.0, 1.0);
        // Noise takes it below 0 as often as above, and the running time that this adds makes up for later samples.
        (excess * expected / evidence + (1.0 - self.trust) * pooled).clamp(-1.0, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use jprof_sampler::random::Random;

    use super::*;

    const MS: u64 = 1_000_000;

    /// The percentage of `runnable` in the threads' time awake.
    ///
    /// Each thread repeats `cycle`, a letter a millisecond: it Runs, is Preempted, is Throttled along with the sweep,
    /// is Woken at a site, or Sleeps.
    fn percent_runnable(cycle: &[(char, usize)], threads: usize, interval: u64, length: u64) -> f64 {
        let cycle: Vec<char> = cycle.iter().flat_map(|&(state, ms)| std::iter::repeat_n(state, ms)).collect();
        let (mut random, mut queue) = (Random::fixed(1), RunQueue::default());
        let mut threads: Vec<_> = (0..threads)
            .map(|index| (index * 37, QueueAccount::new(0, [0; 2], random.below(100) as f64 / 100.0), [0; 3]))
            .collect();
        let (mut done, mut due, mut sums) = (0, 0, [0; 2]);
        for time in 0..length {
            let state_of = |phase: usize| cycle[(phase + time as usize) % cycle.len()];
            let is_tick = time >= due && state_of(0) != 'T';
            if is_tick {
                queue.intervals = 1 + (time - due) / interval;
                done += queue.intervals;
                due = done * interval + random.below(interval);
            }
            for (phase, account, [ran, waited, waiting]) in &mut threads {
                let (state, weight) = (state_of(*phase), queue.intervals * interval * MS);
                if is_tick {
                    account.visit(&mut queue, *ran + if state == 'R' { MS / 2 } else { 0 });
                    if "RP".contains(state) {
                        sums[0] +=
                            account.split(&mut queue, weight, (1000 + time) * MS, || Some([*ran, *waited]));
                    }
                    sums[0] += if state == 'W' { weight } else { 0 };
                    sums[1] += if state == 'S' { 0 } else { weight };
                }
                match state {
                    'R' => (*ran, *waited) = (*ran + MS, *waited + std::mem::take(waiting)),
                    'S' => {}
                    _ => *waiting += MS,
                }
            }
        }
        100.0 * sums[0] as f64 / sums[1] as f64
    }

    #[test]
    fn the_share_is_true_whatever_the_thread_waits_behind() {
        for (cycle, threads, truth) in [
            (&[('R', 3), ('P', 6)][..], 3, 66.7),
            (&[('R', 10), ('T', 90)], 1, 90.0),
            (&[('R', 50), ('T', 50)], 1, 50.0),
            (&[('R', 100)], 1, 0.0),
            (&[('R', 2), ('S', 9)], 20, 0.0),
            (&[('W', 7), ('R', 2), ('S', 8)], 50, 77.8),
            (&[('W', 4), ('R', 1), ('P', 3), ('R', 2), ('S', 91)], 200, 70.0),
        ] {
            for interval in [2, 10, 50] {
                let percent = percent_runnable(cycle, threads, interval, 20_000);
                assert!((percent - truth).abs() < 2.5, "{percent:.1}% for {cycle:?} at {interval} ms");
            }
        }
    }
}
