//! Decides when the resident size is read, and adds the readings to the tables.

use jprof_sampler::clock;

use super::pace::{MILLISECOND, SECOND, Timer};
use super::readings::process;
use crate::collector::Collector;
use crate::jvm::Jni;
use crate::procfs;
use crate::resident::{Reading, Surveyor};
use crate::sync::wait_until;

/// The least time from one reading to the next, and the same as a multiple of a reading's CPU time.
struct Pace(u64, u64);

const USUAL: Pace = Pace(2 * SECOND, 500);
/// Once the size has changed by this part, the process may be about to be killed.
const NOTABLE_DIVISOR: u64 = 32;
const CHANGING: Pace = Pace(250 * MILLISECOND, 50);
/// For a dump or the end of a window, unless a reading costs as little as writing a profile does.
const ON_REQUEST: Pace = Pace(0, 10);
const SLIGHT_COST: u64 = 100 * MILLISECOND;
const POLL_INTERVAL: u64 = 100 * MILLISECOND;
/// How long the start, a dump or an end waits for its reading, before it makes do with the one before.
const PATIENCE: u64 = 800 * MILLISECOND;

/// The latest reading, and the schedule of the next.
pub struct ResidentSize {
    surveyor: Surveyor,
    /// With its time by `clock::now()`.
    latest: Option<(u64, Reading)>,
    is_written: bool,
    write_timer: Timer,
    poll_timer: Timer,
    /// When the last reading was asked for, the resident size then, and whether it has yet to come.
    asked: u64,
    size_when_asked: u64,
    is_pending: bool,
    /// The nanoseconds of CPU that the last one took.
    cost: u64,
    /// The time before which a reading is too old for who waits, and when the wait ends.
    wanted: Option<(u64, u64)>,
}

fn size_now() -> u64 {
    procfs::resident_bytes().map_or(0, |[all, _]| all)
}

impl ResidentSize {
    /// Takes the first reading.
    pub fn start(surveyor: Surveyor, jni: Jni) -> ResidentSize {
        let mut size = ResidentSize {
            surveyor,
            latest: None,
            is_written: false,
            write_timer: Timer::default(),
            poll_timer: Timer::default(),
            asked: 0,
            size_when_asked: 0,
            is_pending: false,
            cost: 0,
            wanted: None,
        };
        size.want_reading(true);
        wait_until(|| !size.is_awaited(jni));
        // The window's beginning writes it.
        size.is_written = true;
        size
    }

    fn has_rested(&self, Pace(least, factor): Pace, now: u64) -> bool {
        now - self.asked >= least.max(self.cost * factor)
    }

    fn has_changed(&self) -> bool {
        size_now().abs_diff(self.size_when_asked) > self.size_when_asked / NOTABLE_DIVISOR
    }

    fn ask(&mut self, jni: Jni) {
        (self.asked, self.size_when_asked, self.is_pending) = (clock::now(), size_now(), true);
        self.surveyor.ask(jni);
    }

    fn receive(&mut self) {
        let Some(answer) = self.surveyor.answer() else { return };
        (self.is_pending, self.cost) = (false, answer.cost);
        if let Some(reading) = answer.reading {
            (self.latest, self.is_written) = (Some((answer.time, reading)), false);
        }
    }

    /// Asks for a reading of this moment, unless it would not come in time, or the last is too recent for its cost.
    pub fn want_reading(&mut self, is_last: bool) {
        let now = clock::now();
        let is_affordable = self.cost < SLIGHT_COST || self.has_rested(ON_REQUEST, now);
        let is_worthwhile = self.cost < PATIENCE && (is_last || is_affordable || self.has_changed());
        self.wanted = is_worthwhile.then_some((now, now + PATIENCE));
    }

    /// Whether that reading is still to be waited for.
    pub fn is_awaited(&mut self, jni: Jni) -> bool {
        self.receive();
        let Some((since, deadline)) = self.wanted else { return false };
        if !self.is_pending && self.asked < since {
            self.ask(jni);
        }
        self.is_pending && clock::now() < deadline
    }

    /// Whether the latest reading is older than one that was waited for would be.
    pub fn is_stale(&self) -> bool {
        self.latest.as_ref().is_some_and(|&(time, _)| clock::now().saturating_sub(time) > PATIENCE)
    }

    /// Takes a reading that has come, and asks for the next if that is due. `scarce_spacing` is 0 while there is room.
    pub fn tick(&mut self, scarce_spacing: u64, collector: &mut Collector, notes: &mut Vec<String>) {
        self.receive();
        let now = clock::now();
        for &note in self.latest.iter().flat_map(|(_, reading)| &reading.notes) {
            if !notes.iter().any(|known| known == note) {
                notes.push(note.to_owned());
            }
        }
        if !self.is_written && self.write_timer.is_due(now, scarce_spacing, false) {
            self.copy_held(collector);
            self.forget_held();
        }
        let may_ask = !self.is_pending && self.has_rested(CHANGING, now);
        if may_ask
            && self.poll_timer.is_due(now, POLL_INTERVAL, false)
            && (self.has_rested(USUAL, now) || self.has_changed())
        {
            self.ask(collector.jni);
        }
    }

    pub fn copy_held(&self, collector: &mut Collector) {
        if !self.is_written {
            self.write(collector);
        }
    }

    pub fn forget_held(&mut self) {
        self.is_written = true;
    }

    /// Writes the latest reading. A window begins with the one that the last window ended with.
    pub fn write(&self, collector: &mut Collector) {
        let Some((time, reading)) = &self.latest else { return };
        let time = collector.time_in_window(*time);
        for &(counter, value) in &reading.values {
            collector.tables.add_reading(&counter.counter(process()), time, value);
        }
    }
}
