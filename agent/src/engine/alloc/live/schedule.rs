//! Decides when the followed objects are examined, so that the result is fresh and the cost is bounded.

use std::time::Duration;

const SECOND: u64 = 1_000_000_000;
/// Marking that nobody has asked for takes one part in this many of a processor, after a first credit.
const MARKING_PARTS: u64 = 100;
/// Collections that nobody has asked for take one part in this many of the time.
const COLLECTING_PARTS: u64 = 20;
const FIRST_CREDIT: u64 = SECOND / 5;
/// The same for those that a dump asks for.
const DUMP_PARTS: u64 = 10;
const DUMP_CREDIT: u64 = 5 * SECOND;
/// Marking is repeated after this part of the recording's age, within these bounds.
const AGE_PARTS: u64 = 8;
const LEAST_PERIOD: u64 = SECOND / 2;
const LONGEST_PERIOD: u64 = 60 * SECOND;
/// A collection is asked for if there has been none in the later half of the recording, nor for this long.
const LEAST_COLLECTING_PERIOD: u64 = 10 * SECOND;
/// Until one has been timed, it is taken to cost a nanosecond for each byte in use, and waits this many times as long.
const FIRST_DELAY_RATIO: u64 = 10;

/// How long the stop waits for an examination. The launcher waits for twice as long.
pub const STOP_PATIENCE: Duration = Duration::from_secs(5);
/// The same for a dump, during which no ring is drained.
pub const DUMP_PATIENCE: Duration = Duration::from_secs(3);
/// The same for the JVM's exit, which gives up on a control thread that sleeps for a second.
pub const EXIT_PATIENCE: Duration = Duration::from_millis(600);

/// Nanoseconds that may be spent, and are earned as time passes.
struct Budget {
    parts: u64,
    credit: u64,
    /// When all that was spent will have been earned.
    even_at: u64,
}

impl Budget {
    fn has_room(&self, now: u64) -> bool {
        self.even_at <= now + self.credit * self.parts
    }

    fn spend(&mut self, cost: u64, now: u64) {
        self.even_at = self.even_at.max(now) + cost * self.parts;
    }
}

/// Why an examination is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// To keep the result fresh, in case the JVM dies or a window ends.
    Routine,
    Dump,
    /// For the recording's end.
    Last,
}

/// The schedule. Its times are by `clock::now()`.
pub struct Schedule {
    start: u64,
    end: Option<u64>,
    window: Option<u64>,
    collects: bool,
    routine: Budget,
    dumps: Budget,
    /// When the last examination began, and what the last that ended has cost.
    last_began: u64,
    last_cost: Option<u64>,
    heap_used: u64,
    has_begun_last: bool,
}

impl Schedule {
    /// For a recording that begins now. An examiner that `collects` is used as seldom as will do.
    pub fn new(
        start: u64,
        [timeout, window]: [Option<Duration>; 2],
        collects: bool,
        heap_used: u64,
    ) -> Schedule {
        let nanos = |span: Duration| u64::try_from(span.as_nanos()).unwrap_or(u64::MAX);
        let parts = if collects { COLLECTING_PARTS } else { MARKING_PARTS };
        Schedule {
            start,
            end: timeout.map(|timeout| start.saturating_add(nanos(timeout))),
            window: window.map(nanos),
            collects,
            routine: Budget { parts, credit: FIRST_CREDIT, even_at: start },
            dumps: Budget { parts: DUMP_PARTS, credit: DUMP_CREDIT, even_at: start },
            last_began: start,
            last_cost: None,
            heap_used,
            has_begun_last: false,
        }
    }

    /// How old a result may be before another examination is wanted.
    pub fn period(&self, now: u64) -> u64 {
        let (age, window) = (now - self.start, self.window.unwrap_or(u64::MAX));
        match self.collects {
            true => (age / 2).max(LEAST_COLLECTING_PERIOD).min(window),
            false => (age / AGE_PARTS).min(window / 2).clamp(LEAST_PERIOD, LONGEST_PERIOD),
        }
    }

    /// Whether one is due, given when the objects were last examined by any means.
    pub fn due(&self, now: u64, examined: u64, is_pressing: bool) -> Option<Reason> {
        let (cost, age) = (self.last_cost.unwrap_or(self.heap_used), now - self.start);
        // One that the stop could not wait for begins ahead of a known end, and no other may be in its way.
        let is_long = Duration::from_nanos(cost) > STOP_PATIENCE / 2;
        if let Some(left) =
            self.end.map(|end| end.saturating_sub(now)).filter(|&left| is_long && left < 6 * cost)
        {
            return (!self.has_begun_last && left < age.min(cost / 2 * 3)).then_some(Reason::Last);
        }
        let is_stale = now.saturating_sub(examined.max(self.last_began)) >= self.period(now)
            && (self.last_cost.is_some() || age >= FIRST_DELAY_RATIO * cost);
        ((is_stale || is_pressing) && self.routine.has_room(now)).then_some(Reason::Routine)
    }

    /// Whether one may begin for a dump or the end, and could give a result in this time. Marking has one when it is
    /// half done.
    pub fn allows(&self, reason: Reason, now: u64, patience: Duration) -> bool {
        let needed = self.last_cost.unwrap_or(0) / if self.collects { 1 } else { 2 };
        Duration::from_nanos(needed) < patience && (reason != Reason::Dump || self.dumps.has_room(now))
    }

    /// One begins.
    pub fn began(&mut self, reason: Reason, now: u64) {
        self.last_began = now;
        self.has_begun_last |= reason == Reason::Last;
    }

    /// One has ended.
    pub fn ended(&mut self, reason: Reason, cost: u64, now: u64) {
        self.last_cost = Some(cost);
        if reason == Reason::Dump { &mut self.dumps } else { &mut self.routine }.spend(cost, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The examinations of a recording, each with its second.
    fn run(mut schedule: Schedule, seconds: u64, cost: u64) -> Vec<(u64, Reason)> {
        let examine = |now| {
            let reason = schedule.due(now, 0, false)?;
            schedule.began(reason, now);
            schedule.ended(reason, cost, now);
            Some((now / SECOND, reason))
        };
        (0..10 * seconds).map(|tick| tick * SECOND / 10).filter_map(examine).collect()
    }

    #[test]
    fn marking_takes_a_hundredth_of_a_processor() {
        assert_eq!(run(Schedule::new(0, [None; 2], false, 0), 3600, 2 * SECOND).len(), 19);
    }

    #[test]
    fn collections_are_asked_for_ever_more_seldom() {
        let seconds = run(Schedule::new(0, [None; 2], true, 0), 100, SECOND / 10).into_iter().map(|it| it.0);
        assert_eq!(Vec::from_iter(seconds), [10, 20, 40, 80]);
    }

    #[test]
    fn a_long_examination_begins_ahead_of_a_known_end() {
        let schedule =
            |seconds| Schedule::new(0, [Some(Duration::from_secs(seconds)), None], false, 10 * SECOND);
        assert_eq!(run(schedule(20), 20, 10 * SECOND), [(10, Reason::Last)]);
        assert_eq!(run(schedule(60), 60, 10 * SECOND), [(45, Reason::Last)]);
        assert_eq!(run(schedule(300), 300, 10 * SECOND), [(100, Reason::Routine), (285, Reason::Last)]);
    }
}
