//! A thread that an engine runs once in every interval.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use jprof_sampler::clock;
use jprof_sampler::random::Random;

use crate::scheduling;
use crate::sync::wait_until;

/// What a timer's slack and an idle processor add to a sleep.
const TIME_TO_WAKE: Duration = Duration::from_micros(250);

/// The engine's hold on the thread. Dropping it ends the thread.
pub struct Worker {
    stop: Option<Sender<()>>,
    thread: JoinHandle<()>,
    has_failed: bool,
}

/// The thread's schedule. Each item is the nanoseconds that the tick stands for.
pub struct Ticks {
    stop: Receiver<()>,
    start: Instant,
    interval: u64,
    /// The intervals that have had their tick.
    done: u64,
    /// The nanoseconds by which the last tick came after its moment.
    lateness: u64,
    /// The nanoseconds for which it has overslept in all, unless it preempts others.
    queued: Option<u64>,
    random: Random,
    duty: Option<Duty>,
    stride: Option<Stride>,
}

/// The rest that bounds the thread's share of a processor.
///
/// It is spread over many ticks. Taken at once, one costly tick's rest would make the next tick stand for a long time.
struct Duty {
    /// How long the thread rests for each nanosecond that it works.
    ratio: u64,
    /// Its CPU time at the last tick.
    cpu_time: u64,
    owed: u64,
}

impl Duty {
    /// A tick rests for one part in this many of what is owed, on average.
    const SPREAD: u64 = 16;

    /// The least rest before the next tick. It is random, so that periodic work cannot stay in step.
    fn rest(&mut self, cpu_time: u64, random: &mut Random) -> u64 {
        self.owed += (cpu_time - std::mem::replace(&mut self.cpu_time, cpu_time)) * self.ratio;
        let mean = self.owed / Duty::SPREAD;
        self.owed -= mean;
        mean / 2 + random.below(mean + 1)
    }
}

/// How many intervals share a tick. Waking a thread is most of a tick's cost, so that cost is kept to a fixed share of
/// the process's CPU time, unless the process leaves most of a processor idle.
struct Stride {
    intervals: u64,
    /// The clock and the process's CPU time when that was decided.
    decided: (u64, u64),
}

impl Stride {
    const LONGEST: u64 = 5;
    const DECIDE_EVERY: u64 = 250_000_000;

    fn intervals(&mut self) -> u64 {
        let now = clock::now();
        if now - self.decided.0 >= Stride::DECIDE_EVERY {
            let (then, before) = std::mem::replace(&mut self.decided, (now, clock::process_cpu_time()));
            let (elapsed, used) = (now - then, self.decided.1 - before);
            self.intervals = if 2 * used < elapsed {
                1
            } else {
                (Stride::LONGEST * elapsed).div_ceil(used).min(Stride::LONGEST)
            };
        }
        self.intervals
    }
}

impl Worker {
    /// Has `spawn` start a thread that follows the ticks.
    pub fn start(
        interval: u64,
        spawn: impl FnOnce(Ticks) -> Result<JoinHandle<()>, String>,
    ) -> Result<Worker, String> {
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let ticks = Ticks {
            stop: stopped,
            start: Instant::now(),
            interval,
            done: 0,
            lateness: 0,
            queued: None,
            random: Random::seeded(interval),
            duty: None,
            stride: None,
        };
        Ok(Worker { stop: Some(stop), thread: spawn(ticks)?, has_failed: false })
    }

    /// Gives a note, once, if the thread has ended by itself, as it does when the JVM refuses to attach it.
    pub fn take_failure(&mut self, missing: &str) -> Option<String> {
        let is_new = self.thread.is_finished() && !std::mem::replace(&mut self.has_failed, true);
        is_new.then(|| format!("One of jprof's threads could not run in the JVM, so {missing} are missing."))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop = None;
        wait_until(|| self.thread.is_finished());
    }
}

impl Ticks {
    /// Skips ticks as needed to bound the calling thread's share of a processor.
    pub fn using_at_most_one_part_in(self, parts: u64) -> Ticks {
        Ticks { duty: Some(Duty { ratio: parts - 1, cpu_time: clock::thread_cpu_time(), owed: 0 }), ..self }
    }

    /// If `is_wanted`, has up to five intervals share a tick while the process is busy on few processors.
    pub fn sparser_under_load(self, is_wanted: bool) -> Ticks {
        let stride = || Stride { intervals: 1, decided: (clock::now(), clock::process_cpu_time()) };
        Ticks { stride: is_wanted.then(stride), ..self }
    }

    /// The nanoseconds by which the last tick came after its moment.
    pub fn lateness(&self) -> u64 {
        self.lateness
    }

    /// Whether the thread has to wait its turn for a processor, and has been late for a tenth of the time.
    pub fn is_often_queued(&self) -> bool {
        const LEAST_TIME: u64 = 1_000_000_000;
        self.queued.is_some_and(|queued| 10 * queued > (self.done * self.interval).max(LEAST_TIME))
    }

    /// Waits, and says whether the thread should go on.
    pub fn rest(&self, span: Duration) -> bool {
        self.stop.recv_timeout(span) == Err(RecvTimeoutError::Timeout)
    }
}

impl Iterator for Ticks {
    type Item = u64;

    /// Waits for a random moment of the next interval, so that periodic work cannot stay in step.
    /// A tick that comes late also stands for the intervals that it has missed.
    fn next(&mut self) -> Option<u64> {
        if self.done == 0 && !scheduling::shorten_slice() {
            self.queued = Some(0);
        }
        let stride = self.stride.as_mut().map_or(1, Stride::intervals);
        let offset = self.random.below(stride * self.interval);
        let due = Duration::from_nanos(self.done * self.interval + offset);
        let owed = self.duty.as_mut().map_or(0, |duty| duty.rest(clock::thread_cpu_time(), &mut self.random));
        let now = self.start.elapsed();
        let wakes = due.max(now + Duration::from_nanos(owed));
        self.rest(wakes - now).then(|| {
            self.lateness = self.start.elapsed().saturating_sub(due).as_nanos() as u64;
            let overslept = self.start.elapsed().saturating_sub(wakes + TIME_TO_WAKE);
            self.queued = self.queued.map(|sum| sum + overslept.as_nanos() as u64);
            let intervals = stride * (1 + self.lateness / (stride * self.interval));
            self.done += intervals;
            intervals * self.interval
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_costly_tick_is_paid_for_in_short_rests() {
        let (mut duty, mut random) = (Duty { ratio: 199, cpu_time: 0, owed: 0 }, Random::seeded(1));
        let (cost, ticks) = (4_000_000, 200);
        let rests: Vec<u64> =
            (0..100 * ticks).map(|tick| duty.rest(cost * (1 + tick / ticks), &mut random)).collect();
        assert!(rests.iter().all(|&rest| rest < 199 * cost / 10));
        assert!(rests.iter().sum::<u64>().abs_diff(100 * 199 * cost) < 3 * 199 * cost);
    }
}
