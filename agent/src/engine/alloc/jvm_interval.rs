//! Chooses the interval of the JVM's own sampler, which is finer than the user's because that sampler has errors.

use jprof_sampler::clock;

use super::weight::finer_by;

/// The interval that the JVM has when no agent has set one.
pub const JVM_DEFAULT_INTERVAL: u64 = 512 << 10;
/// The first release that counts the bytes around objects outside a TLAB rightly.
const FIRST_EXACT_RELEASE: u32 = 25;
/// Beyond this, a callback is too rare for its cost to matter.
const COARSEST_INTERVAL: u64 = 2 << 20;
/// The fewest nanoseconds between two changes.
const BETWEEN_CHANGES: u64 = 1_000_000_000;
/// A change visits every thread, and takes at most one part in this many of the time.
const DUTY: u64 = 1000;
/// Each new thread seeds the one generator of all countdowns from its address, which is often reused. So the same draws
/// come again and again, unless starts are on average this many nanoseconds, and thousands of draws, apart.
const BETWEEN_STARTS: u64 = 10 * BETWEEN_CHANGES;
/// The longest that a burst of starts is remembered.
const LONGEST_DEBT: u64 = 60 * BETWEEN_STARTS;

/// The interval to ask of the JVM, which is then thinned to the user's.
///
/// Before JDK 25 the JVM miscounts around objects outside a TLAB (JDK-8356372), and short-lived
/// threads get the same few countdowns again and again, above all in JDK 11. Both errors shrink with the interval.
pub fn fine_interval(interval: u64, release: u32) -> u64 {
    let factor = match release {
        ..17 => 8,
        17..FIRST_EXACT_RELEASE => 4,
        FIRST_EXACT_RELEASE.. => 2,
    };
    finer_by(factor, interval).min(JVM_DEFAULT_INTERVAL)
}

/// The same for an interval that may be raised. The callbacks of a finer one would stay however far that goes, so it is
/// no finer than the default interval's, unless `interval` itself is.
pub fn least_cost_interval(interval: u64, release: u32) -> u64 {
    fine_interval(interval.max(JVM_DEFAULT_INTERVAL), release).min(interval)
}

/// Has the JVM's interval follow a raised one in powers of two, while neither of those errors can arise.
pub struct Steps {
    /// The interval before it was raised, and the JVM's for that.
    base: (u64, u64),
    next_look: u64,
    starts_before: u64,
    /// When the starts so far would have ended, had they been far enough apart.
    paid_off: u64,
}

impl Steps {
    /// `None` for a release whose interval has to stay fine.
    pub fn new(interval: u64, release: u32, now: u64) -> Option<Steps> {
        let base = (interval, least_cost_interval(interval, release));
        (release >= FIRST_EXACT_RELEASE).then_some(Steps {
            base,
            next_look: now + BETWEEN_CHANGES,
            starts_before: 0,
            paid_off: 0,
        })
    }

    fn step_for(&self, raised: u64) -> u64 {
        if raised < 2 * self.base.0 { self.base.1 } else { COARSEST_INTERVAL.min(1 << raised.ilog2()) }
    }

    /// Calls `change` if the JVM should have another interval than its `present` one. `starts` counts threads.
    pub fn follow(&mut self, raised: u64, present: u64, starts: u64, now: u64, change: impl FnOnce(u64)) {
        if now < self.next_look {
            return;
        }
        let new_starts = starts - std::mem::replace(&mut self.starts_before, starts);
        self.paid_off = (self.paid_off.max(now) + new_starts * BETWEEN_STARTS).min(now + LONGEST_DEBT);
        let has_brief_threads = self.paid_off > now + BETWEEN_STARTS;
        let raised = if has_brief_threads { self.base.0 } else { raised };
        self.next_look = now + BETWEEN_CHANGES;
        // It comes down only well below a step, lest it go back and forth.
        if self.step_for(raised) > present || self.step_for(raised + raised / 2) < present {
            let began = clock::thread_cpu_time();
            change(self.step_for(raised));
            self.next_look = self.next_look.max(now + (clock::thread_cpu_time() - began) * DUTY);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jvm_follows_a_raised_interval_only_while_threads_are_lasting() {
        const KB: u64 = 1 << 10;
        assert!(Steps::new(512 * KB, 21, 0).is_none());
        let (mut steps, mut present) = (Steps::new(512 * KB, 25, 0).unwrap(), 256 * KB);
        let looks = [
            (900, 0, 256),
            (1900, 1, 1024),
            (900, 1, 1024),
            (9000, 2, 2048),
            (9000, 17, 256),
            (9000, 17, 256),
            (9000, 17, 2048),
            (512, 17, 256),
        ];
        for (look, (raised, starts, expected)) in (1..).zip(looks) {
            steps.follow(raised * KB, present, starts, look * 100 * BETWEEN_CHANGES, |wanted| {
                present = wanted
            });
            assert_eq!(present, expected * KB, "look {look}");
        }
    }
}
