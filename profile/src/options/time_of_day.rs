//! `hh:mm:ss` for `loop` and `timeout`: a local time that comes round every day, hour or minute.

use std::time::{Duration, SystemTime};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::OptionError;

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

/// A time on the local clock. `None` matches every hour or minute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeOfDay {
    hour: Option<i8>,
    minute: Option<i8>,
    second: i8,
}

impl TimeOfDay {
    /// Reads `hh:mm:ss` or `hh:mm`. A field with no digit matches every hour or minute, and is 0 for the seconds.
    pub fn parse(text: &str) -> Result<TimeOfDay, OptionError> {
        let field = |text: &str, limit: i8| match text.contains(|c: char| c.is_ascii_digit()) {
            true if text.bytes().all(|it| it.is_ascii_digit()) => {
                text.parse().ok().filter(|&it| it < limit).map(Some)
            }
            true => None,
            false => Some(None),
        };
        let read = |hour, minute, second| {
            Some(TimeOfDay {
                hour: field(hour, 24)?,
                minute: field(minute, 60)?,
                second: field(second, 60)?.unwrap_or(0),
            })
        };
        let time = match text.split(':').collect::<Vec<_>>()[..] {
            [hour, minute] => read(hour, minute, ""),
            [hour, minute, second] => read(hour, minute, second),
            _ => None,
        };
        time.ok_or_else(|| {
            OptionError(format!(
                "bad time of day '{text}'; write it like 23:30:00, or like :30:00 for every hour"
            ))
        })
    }

    /// How long it usually is from one to the next.
    pub fn period(&self) -> Duration {
        Duration::from_secs(match (self.hour, self.minute) {
            (_, None) => 60,
            (None, Some(_)) => 3600,
            (Some(_), Some(_)) => 86_400,
        })
    }

    /// When it next comes, in this process's time zone.
    pub fn next_after(&self, now: SystemTime) -> Option<SystemTime> {
        self.next_in(Timestamp::try_from(now).ok()?, &TimeZone::system()).map(SystemTime::from)
    }

    /// A time with an hour comes once a day: late by the gap if the clock skips it, and only first if it repeats it.
    fn next_in(&self, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let local = zone.to_datetime(now);
        let matches = |minute: i8| self.minute.is_none_or(|wanted| wanted == minute);
        let Some(hour) = self.hour else {
            let to_second =
                SignedDuration::new((self.second - local.second()).into(), -local.subsec_nanosecond());
            let minutes =
                std::iter::successors(now.checked_add(to_second).ok(), |it| it.checked_add(MINUTE).ok());
            return minutes.take(24 * 60).find(|&it| it > now && matches(zone.to_datetime(it).minute()));
        };
        let days = std::iter::successors(local.date().yesterday().ok(), |day| day.tomorrow().ok()).take(4);
        let on = |day: jiff::civil::Date| {
            (0..60).filter(|&it| matches(it)).map(move |it| day.at(hour, it, self.second, 0))
        };
        days.flat_map(on).filter_map(|it| zone.to_timestamp(it).ok()).filter(|&it| it > now).min()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Central Europe: in 2026 it skips from 02:00 on 29 March, and repeats from 02:00 on 25 October.
    fn zone() -> TimeZone {
        TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
    }

    #[test]
    fn the_next_time_follows_the_local_clock_through_daylight_saving() {
        for (text, now, expected) in [
            ("12:30:15", "01-10T12:30:14.9+01", "01-10T12:30:15+01"),
            ("12:30", "01-10T12:30:00+01", "01-11T12:30:00+01"),
            (":00:00", "01-10T23:00:00+01", "01-11T00:00:00+01"),
            ("*:30:00", "01-10T12:29:59.5+01", "01-10T12:30:00+01"),
            ("::05", "01-10T12:29:05+01", "01-10T12:30:05+01"),
            ("12:*:00", "01-10T12:59:00+01", "01-11T12:00:00+01"),
            ("00:00:00", "03-29T00:00:00+01", "03-30T00:00:00+02"),
            ("02:30:00", "03-29T01:00:00+01", "03-29T03:30:00+02"),
            ("02:30:00", "10-25T02:30:00+02", "10-26T02:30:00+01"),
            (":30:00", "03-29T01:30:00+01", "03-29T03:30:00+02"),
            (":30:00", "10-25T02:30:00+02", "10-25T02:30:00+01"),
        ] {
            let at = |text: &str| format!("2026-{text}").parse::<Timestamp>().unwrap();
            assert_eq!(
                TimeOfDay::parse(text).unwrap().next_in(at(now), &zone()),
                Some(at(expected)),
                "{text} {now}"
            );
        }
        for bad in ["24:00:00", "1:60", "1:2:3:4", "-1:00", "1h:00", "1:2:300"] {
            assert!(TimeOfDay::parse(bad).unwrap_err().0.contains(bad));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn whatever_is_accepted_comes_within_a_day(text in "[0-3*é]{0,2}(:[0-6*]{0,2}){0,3}", now in 0..4_000_000_000i64) {
            if let Ok(time) = TimeOfDay::parse(&text) {
                let wait = time.next_in(Timestamp::from_second(now).unwrap(), &zone()).unwrap().as_second() - now;
                prop_assert!((1..=25 * 3600).contains(&wait));
            }
        }
    }
}
