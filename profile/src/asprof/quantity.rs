//! Numbers as async-profiler reads them: whole, in decimal or hexadecimal, and scaled by the first letter after them.

const KIB: u64 = 1 << 10;

/// The first letter of each unit, and its size.
pub type Units = &'static [(char, u64)];

pub const BYTES: Units = &[('b', 1), ('k', KIB), ('m', KIB * KIB), ('g', KIB * KIB * KIB)];
pub const NANOSECONDS: Units = &[('n', 1), ('u', 1_000), ('m', 1_000_000), ('s', 1_000_000_000)];
pub const SECONDS: Units = &[('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)];
/// For an interval, whose unit depends on the event. `m` is a million.
pub const ANY: Units = &[
    ('n', 1),
    ('u', 1_000),
    ('m', 1_000_000),
    ('s', 1_000_000_000),
    ('b', 1),
    ('k', KIB),
    ('g', KIB * KIB * KIB),
];

/// Reads `10ms`, `512k` or `0x1000`.
pub fn parse(text: &str, units: Units) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (radix, text) = text.strip_prefix("0x").map_or((10, &*text), |digits| (16, digits));
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_digit(radix)).unwrap_or(text.len()));
    let scale = match unit.chars().next() {
        Some(letter) => units.iter().find(|(known, _)| *known == letter)?.1,
        None => 1,
    };
    u64::from_str_radix(digits, radix).ok()?.checked_mul(scale)
}
