//! Durations, sizes and counts as people type them.

use std::time::Duration;

use super::OptionError;

const SECOND: f64 = 1e9;
const TIME_UNITS: [(&str, f64); 8] = [
    ("ns", 1.0),
    ("us", 1e3),
    ("µs", 1e3),
    ("ms", 1e6),
    ("s", SECOND),
    ("m", 60.0 * SECOND),
    ("h", 3600.0 * SECOND),
    ("d", 86_400.0 * SECOND),
];
const KIB: f64 = 1024.0;
const SIZE_UNITS: [(&str, f64); 7] = [
    ("b", 1.0),
    ("k", KIB),
    ("kb", KIB),
    ("m", KIB * KIB),
    ("mb", KIB * KIB),
    ("g", KIB * KIB * KIB),
    ("gb", KIB * KIB * KIB),
];
const COUNT_UNITS: [(&str, f64); 3] = [("k", 1e3), ("m", 1e6), ("g", 1e9)];
/// Leaves room to add and multiply without overflow; as time, 31 years.
const GREATEST: f64 = 1e18;

fn scaled(text: &str, units: &[(&str, f64)], bare: f64) -> Option<u64> {
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(digits);
    let scale = match suffix {
        "" => bare,
        _ => units.iter().find(|(name, _)| name.eq_ignore_ascii_case(suffix))?.1,
    };
    let value = number.parse::<f64>().ok()? * scale;
    (value <= GREATEST).then(|| value.round() as u64)
}

/// Reads `30`, `30s`, `500ms`, `2m` or `1h`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, OptionError> {
    scaled(text, &TIME_UNITS, SECOND)
        .map(Duration::from_nanos)
        .ok_or_else(|| OptionError(format!("bad duration '{text}'; write it like 30, 30s, 2m or 1h")))
}

/// Reads `4096`, `512k` or `2m` as bytes.
pub fn parse_size(text: &str) -> Result<u64, OptionError> {
    scaled(text, &SIZE_UNITS, 1.0)
        .ok_or_else(|| OptionError(format!("bad size '{text}'; write it like 4096, 512k or 2m")))
}

/// Reads `10ms` or `500us` as nanoseconds, which is also what a bare number is.
pub(super) fn parse_nanoseconds(text: &str) -> Result<u64, OptionError> {
    scaled(text, &TIME_UNITS[..5], 1.0)
        .ok_or_else(|| OptionError(format!("bad interval '{text}'; write it like 10ms or 500us")))
}

/// Reads `1000`, `10k` or `1m` as a number of events.
pub(super) fn parse_count(text: &str) -> Result<u64, OptionError> {
    scaled(text, &COUNT_UNITS, 1.0).ok_or_else(|| {
        OptionError(format!("bad interval '{text}'; give a number of events, like 1000 or 1m"))
    })
}
