//! The OpenTelemetry span that a sample was taken in, which two of its labels name.

use super::LabelSet;
use super::span::{SPAN_ID, TRACE_ID};

/// The ids of a trace and of one of its spans. Neither is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceLink {
    /// The trace's.
    pub trace_id: u128,
    /// The span's.
    pub span_id: u64,
}

impl TraceLink {
    /// The keys of its labels.
    pub const KEYS: [&str; 2] = [TRACE_ID, SPAN_ID];

    /// The link in a set, if it has both ids in W3C's form.
    pub fn of(labels: &LabelSet) -> Option<TraceLink> {
        let id = |key| TraceLink::parse_id(key, labels.get(key)?);
        Some(TraceLink { trace_id: id(TRACE_ID)?, span_id: id(SPAN_ID)? as u64 })
    }

    /// The id in a label, if the label is one of the two and has that form.
    pub fn parse_id(key: &str, value: &str) -> Option<u128> {
        let digits = match key {
            TRACE_ID => 32,
            SPAN_ID => 16,
            _ => return None,
        };
        let is_id = value.len() == digits && value.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
        u128::from_str_radix(value, 16).ok().filter(|&id| is_id && id != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_two_ids_of_the_right_form_are_a_link() {
        let trace = "f".repeat(31) + "e";
        let link = |span| TraceLink::of(&LabelSet::new([(TRACE_ID, &*trace), (SPAN_ID, span)]));
        assert_eq!(link("00000000000000a1"), Some(TraceLink { trace_id: u128::MAX - 1, span_id: 0xa1 }));
        for span in ["", "a1", "0000000000000000", "00000000000000A1", "+0000000000000a1", &trace] {
            assert_eq!(link(span), None, "{span}");
        }
    }
}
