//! When a recording's windows end, and when it does: after lengths of time, or at times of day.

use std::time::{Duration, Instant, SystemTime};

use jprof_profile::options::{Sampling, TimeOfDay};

/// A clock that is set back by no more than this does not bring the same time round again.
const SMALL_CORRECTION: Duration = Duration::from_secs(30);

/// A moment that may come again.
enum Alarm {
    Never,
    /// At each multiple of a period since the start.
    Every {
        period: Duration,
        due: Option<Instant>,
    },
    /// By the calendar, which may be set meanwhile. `since` is the latest that it has shown.
    At {
        time: TimeOfDay,
        since: SystemTime,
        due: Option<SystemTime>,
    },
}

impl Alarm {
    fn new(time: Option<TimeOfDay>, period: Option<Duration>, began: Instant) -> Alarm {
        match (time, period, SystemTime::now()) {
            (Some(time), _, now) => Alarm::At { time, since: now, due: time.next_after(now) },
            (None, Some(period), _) => Alarm::Every { period, due: began.checked_add(period) },
            (None, None, _) => Alarm::Never,
        }
    }

    fn time_left(&self) -> Option<Duration> {
        match self {
            Alarm::Never => None,
            Alarm::Every { due, .. } => Some((*due)?.saturating_duration_since(Instant::now())),
            Alarm::At { due, .. } => Some((*due)?.duration_since(SystemTime::now()).unwrap_or_default()),
        }
    }

    /// Whether it has come since the last call. Several that were missed count as one.
    fn has_rung(&mut self, now: Instant, calendar: SystemTime) -> bool {
        match self {
            Alarm::Every { period, due } => {
                let Some(late) = due.and_then(|due| now.checked_duration_since(due)) else { return false };
                *due = now.checked_add(
                    *period - Duration::from_nanos((late.as_nanos() % period.as_nanos()) as u64),
                );
                true
            }
            Alarm::At { time, since, due } => {
                let has_rung = due.is_some_and(|due| calendar >= due);
                if has_rung || calendar + SMALL_CORRECTION < *since {
                    (*since, *due) = (calendar, time.next_after(calendar));
                }
                *since = calendar.max(*since);
                has_rung
            }
            Alarm::Never => false,
        }
    }
}

/// What is due.
#[derive(Clone, Copy, PartialEq)]
pub enum Due {
    Nothing,
    WindowEnd,
    Timeout,
}

/// The `loop` and the `timeout` of a recording.
pub struct Schedule {
    window: Alarm,
    timeout: Alarm,
}

impl Schedule {
    /// For a recording that has just begun.
    pub fn new(sampling: &Sampling, began: Instant) -> Schedule {
        Schedule {
            window: Alarm::new(sampling.window_at, sampling.window, began),
            timeout: Alarm::new(sampling.timeout_at, sampling.timeout, began),
        }
    }

    /// How long until something is due.
    pub fn time_left(&self) -> Option<Duration> {
        self.window.time_left().into_iter().chain(self.timeout.time_left()).min()
    }

    /// What has fallen due since the last call.
    pub fn take_due(&mut self) -> Due {
        let (now, calendar) = (Instant::now(), SystemTime::now());
        match [&mut self.timeout, &mut self.window].map(|alarm| alarm.has_rung(now, calendar)) {
            [true, _] => Due::Timeout,
            [false, true] => Due::WindowEnd,
            [false, false] => Due::Nothing,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_day_follows_a_clock_that_is_set() {
        let at = |seconds: u64| SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000 + seconds);
        let time = TimeOfDay::parse("::00").unwrap();
        let mut alarm = Alarm::At { time, since: at(3601), due: time.next_after(at(3601)) };
        let mut rings = |seconds| alarm.has_rung(Instant::now(), at(seconds));
        assert_eq!([3659, 3660, 3661].map(&mut rings), [false, true, false]);
        assert_eq!([3658, 3660].map(&mut rings), [false, false], "a small step back");
        assert_eq!([10, 59, 60].map(&mut rings), [false, false, true], "an hour back");
        assert_eq!([7205, 7206, 7260].map(&mut rings), [true, false, true], "two hours on");
    }
}
