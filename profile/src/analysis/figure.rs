//! Numbers as people read them.

use crate::model::{Nanos, Unit};

/// `12,345`.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (position, digit) in digits.chars().enumerate() {
        if position > 0 && (digits.len() - position).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 sample` or `12,345 samples`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A percentage as `12.3%`. What is there never reads as zero.
pub fn percent(value: f64) -> String {
    if value > 0.0 && value < 0.05 { "<0.1%".to_owned() } else { format!("{value:.1}%") }
}

/// `part` as a percentage of `whole`; 0 of nothing.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// A time to three digits, as `1.25 s`.
pub fn time(nanos: Nanos) -> String {
    amount(nanos.0, Unit::Nanoseconds)
}

/// A size to three digits, as `512 KiB`.
pub fn bytes(bytes: u64) -> String {
    amount(bytes, Unit::Bytes)
}

/// A weight to three digits, as `1.25 s`, `512 KiB` or `12,345`.
pub fn amount(weight: u64, unit: Unit) -> String {
    let steps: &[(&str, f64)] = match unit {
        Unit::Count => return count(weight),
        Unit::Nanoseconds => &[("ns", 1e3), ("µs", 1e3), ("ms", 1e3), ("s", 60.0), ("min", 60.0), ("h", 1.0)],
        Unit::Bytes => &[("B", 1024.0), ("KiB", 1024.0), ("MiB", 1024.0), ("GiB", 1024.0), ("TiB", 1.0)],
    };
    let (mut value, mut step) = (weight as f64, 0);
    while value >= 999.5 && step + 1 < steps.len() {
        value /= steps[step].1;
        step += 1;
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    let number = format!("{value:.decimals$}");
    let number = if decimals > 0 { number.trim_end_matches('0').trim_end_matches('.') } else { &number };
    format!("{number} {}", steps[step].0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_have_three_digits_and_a_unit() {
        let times = [0, 500_000, 10_000_000, 999_900_000, 1_254_000_000, 1_800_000_000_000];
        assert_eq!(
            times.map(|nanos| time(Nanos(nanos))),
            ["0 ns", "500 µs", "10 ms", "1 s", "1.25 s", "30 min"]
        );
        assert_eq!(amount(512 << 10, Unit::Bytes), "512 KiB");
        assert_eq!(amount(1_234_567, Unit::Count), "1,234,567");
        assert_eq!([0.0, 0.01, 12.34].map(percent), ["0.0%", "<0.1%", "12.3%"]);
    }
}
