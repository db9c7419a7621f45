//! The conditions of `--when`, and the rolling recording of `--last`.

use std::fmt;
use std::time::Duration;

use super::{OptionError, parse_duration};

const EXAMPLES: &str = "write it like 'span>500ms', 'pause>200ms', 'cpu>90%' or 'memory>90%'";
/// What `--when` keeps without `--last`.
const DEFAULT_LAST: Duration = Duration::from_secs(60);
/// A recording is cut into this many slices of `--last`, so it keeps at most one part in this many too much.
const SLICES: u32 = 20;
const SHORTEST_SLICE: Duration = Duration::from_millis(200);
/// What follows an incident takes one part in this many of its profile, up to the bound.
const FOLLOW_UP_PARTS: u32 = 5;
const LONGEST_FOLLOW_UP: Duration = Duration::from_secs(2);
const QUIET_TIMES: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(300)];
/// The slices take one part in this many of `--memlimit`.
const MEMORY_PARTS: u64 = 4;

/// What a condition is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// A span's nanoseconds so far.
    Span,
    /// The nanoseconds of a stop of the application.
    Pause,
    /// The share of the processor time that the JVM may use.
    Cpu,
    /// The share of the memory limit that is in use.
    Memory,
}

impl Measure {
    const ALL: [Measure; 4] = [Self::Span, Self::Pause, Self::Cpu, Self::Memory];

    fn name(self) -> &'static str {
        match self {
            Self::Span => "span",
            Self::Pause => "pause",
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }

    /// Whether it is a share that stays for a while, and not the length of something that happens.
    pub fn is_level(self) -> bool {
        matches!(self, Self::Cpu | Self::Memory)
    }
}

/// A measure at or over a threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    /// What is measured.
    pub measure: Measure,
    /// In nanoseconds, or for a level in parts of [`Condition::WHOLE`].
    pub threshold: u64,
}

impl Condition {
    /// The level of 100%.
    pub const WHOLE: u64 = 1_000_000;

    /// Reads `span>500ms` or `CPU >= 90`.
    pub fn parse(text: &str) -> Result<Condition, OptionError> {
        let bad = |why: &str| OptionError(format!("bad condition '{text}': {why}"));
        let plain = text.split_whitespace().collect::<String>().to_ascii_lowercase();
        let (name, rest) =
            plain.split_at(plain.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(plain.len()));
        let measure = Measure::ALL.into_iter().find(|it| it.name() == name);
        let measure = measure.or((name == "mem").then_some(Measure::Memory)).ok_or_else(|| bad(EXAMPLES))?;
        let example = format!("{}>{}", measure.name(), if measure.is_level() { "90%" } else { "500ms" });
        if rest.is_empty() {
            return Err(bad(&format!(
                "it has no threshold. Without quotes, the shell takes > for a redirection, and has made a file \
                 named after the threshold; write --when '{example}'"
            )));
        }
        let amount = [">=", ">", "≥"].into_iter().find_map(|sign| rest.strip_prefix(sign));
        let amount =
            amount.ok_or_else(|| bad(&format!("only > and >= compare; write it like '{example}'")))?;
        let threshold = match measure.is_level() {
            true => parse_level(amount).ok_or("a percentage from 0 to 100"),
            false => parse_length(amount).ok_or("a time above zero"),
        };
        let threshold = threshold.map_err(|what| bad(&format!("give {what}, as in '{example}'")))?;
        Ok(Condition { measure, threshold })
    }
}

fn parse_level(text: &str) -> Option<u64> {
    let percent: f64 = text.strip_suffix('%').unwrap_or(text).parse().ok()?;
    (0.0..=100.0).contains(&percent).then(|| (percent / 100.0 * Condition::WHOLE as f64).round() as u64)
}

fn parse_length(text: &str) -> Option<u64> {
    Some(parse_duration(text).ok()?.as_nanos() as u64).filter(|&nanos| nanos > 0)
}

impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Condition { measure, threshold } = *self;
        match measure.is_level() {
            true => write!(out, "{}>{}%", measure.name(), threshold as f64 / (Condition::WHOLE / 100) as f64),
            false => write!(out, "{}>{:?}", measure.name(), Duration::from_nanos(threshold)),
        }
    }
}

/// A recording that keeps only its recent past.
#[derive(Clone, Debug, PartialEq)]
pub struct Rolling {
    /// How much it keeps.
    pub last: Duration,
    /// When it is written: at most one for each measure. With none, it is written at the end.
    pub conditions: Vec<Condition>,
    /// The most bytes for its complete slices.
    pub memory_limit: usize,
}

impl Rolling {
    /// What `--last` and `--when` ask for, if either was given.
    pub(super) fn new(last: Option<Duration>, given: &[Condition], memory_limit: u64) -> Option<Rolling> {
        // The lowest threshold holds whenever a higher one does.
        let lowest = |measure| given.iter().filter(|it| it.measure == measure).min_by_key(|it| it.threshold);
        let conditions: Vec<Condition> = Measure::ALL.into_iter().filter_map(lowest).copied().collect();
        let lengths = conditions.iter().filter(|it| !it.measure.is_level());
        let enough =
            lengths.map(|it| 2 * Duration::from_nanos(it.threshold)).fold(DEFAULT_LAST, Duration::max);
        let last = last.or((!conditions.is_empty()).then_some(enough))?;
        Some(Rolling { last, conditions, memory_limit: (memory_limit / MEMORY_PARTS) as usize })
    }

    /// The threshold of a measure, if it is watched.
    pub fn threshold(&self, measure: Measure) -> Option<u64> {
        self.conditions.iter().find(|it| it.measure == measure).map(|it| it.threshold)
    }

    /// The usual length of a slice.
    pub fn slice(&self) -> Duration {
        (self.last / SLICES).max(SHORTEST_SLICE)
    }

    /// How long after an incident its profile ends.
    pub fn follow_up(&self) -> Duration {
        (self.last / FOLLOW_UP_PARTS).min(LONGEST_FOLLOW_UP)
    }

    /// How long a condition that has fired does not fire again. Its profiles thus hardly overlap.
    pub fn quiet_time(&self) -> Duration {
        self.last.clamp(QUIET_TIMES[0], QUIET_TIMES[1])
    }

    /// The conditions, as `span>500ms or cpu>90%`.
    pub fn describe_conditions(&self) -> String {
        self.conditions.iter().map(Condition::to_string).collect::<Vec<_>>().join(" or ")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::options::{Options, Setting};

    fn options(text: &str) -> Result<Options, OptionError> {
        Options::from_settings(&Setting::split(text))
    }

    #[test]
    fn conditions_are_read_as_people_type_them() {
        for (typed, meant) in [
            ("span>500ms", "span>500ms"),
            (" Span >= 0.5 s ", "span>500ms"),
            ("pause>2", "pause>2s"),
            ("cpu>90", "cpu>90%"),
            ("mem ≥ 99.5 %", "memory>99.5%"),
        ] {
            assert_eq!(Condition::parse(typed).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_bad_condition_is_told_with_its_fix() {
        for (typed, told) in [
            ("span", "the shell takes > for a redirection"),
            ("cpu", "--when 'cpu>90%'"),
            ("heap>90%", "'memory>90%'"),
            ("cpu<10%", "only > and >="),
            ("cpu>150%", "from 0 to 100"),
            ("cpu>nan", "from 0 to 100"),
            ("memory>2g", "a percentage"),
            ("span>90%", "a time"),
            ("pause>0", "above zero"),
        ] {
            let error = Condition::parse(typed).unwrap_err().0;
            assert!(error.contains(told), "{error}");
        }
    }

    #[test]
    fn when_implies_what_it_needs() {
        let sampling = options("when=span>2s,cpu>=50,when=span>1s").unwrap().sampling;
        let rolling = sampling.rolling.unwrap();
        assert_eq!(
            (rolling.describe_conditions().as_str(), rolling.last),
            ("span>1s or cpu>50%", DEFAULT_LAST)
        );
        assert!(sampling.requests && sampling.events[0].event.name == "wall");
        assert!(!options("when=span>1s,trace=a.B.c").unwrap().sampling.requests);
        assert_eq!(options("when=span>1m").unwrap().sampling.rolling.unwrap().last, 2 * DEFAULT_LAST);
        assert!(options("when=cpu>9,keep=2,file=a.jfr").unwrap().destination.looping);
        assert!(!options("last=5m").unwrap().destination.looping);
    }

    #[test]
    fn combinations_that_make_no_sense_are_refused_by_name() {
        for (text, told) in [
            ("last=1m,loop=1s", "--last"),
            ("when=cpu>9,loop=1s", "--when"),
            ("last=1m,keep=2,file=a.jfr", "keep"),
            ("last=10ms", "too short"),
        ] {
            assert!(options(text).unwrap_err().0.contains(told), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_refused_or_means_what_it_prints_as(
            text in "\\PC{0,12}|(span|cpu|pause|memory) ?(>|>=|<)? ?[0-9]{0,4}(\\.[0-9]{0,3})?(%|ms|s|us|m)?",
        ) {
            if let Ok(condition) = Condition::parse(&text) {
                prop_assert_eq!(Condition::parse(&condition.to_string()), Ok(condition));
            }
        }
    }
}
