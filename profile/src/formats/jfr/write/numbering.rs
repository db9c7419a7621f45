//! The ids and the ticks of a chunk that shares its file with others.

use super::schema::{ABSENT, DECLARATIONS, FieldType, Type};
use super::story_schema;
use crate::formats::jfr::CHECKPOINT_EVENT;
use crate::formats::jfr::number::{put_number, take_number};

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

/// The ids and the ticks that stand for a window's types and times.
#[derive(Clone, Copy, PartialEq)]
pub struct Numbering {
    /// What is added to each id.
    pub first_id: u64,
    /// The tick of the window's start.
    pub first_tick: u64,
    pub ticks_per_second: u64,
}

impl Default for Numbering {
    fn default() -> Numbering {
        Numbering { first_id: 0, first_tick: 0, ticks_per_second: NANOSECONDS_PER_SECOND }
    }
}

impl Numbering {
    /// The id of a type, or of metadata.
    pub fn id(&self, plain: impl Into<u64>) -> u64 {
        self.first_id + plain.into()
    }

    /// The type of an event, of which the first two are the same in every file.
    pub fn event_id(&self, plain: u64) -> u64 {
        if plain > CHECKPOINT_EVENT { self.id(plain) } else { plain }
    }

    /// The tick of a time since the window's start. JFR's numbers are signed.
    pub fn instant(&self, nanoseconds: u64) -> u64 {
        self.first_tick.wrapping_add(self.span(nanoseconds))
    }

    fn span(&self, nanoseconds: u64) -> u64 {
        let second = i128::from(NANOSECONDS_PER_SECOND);
        let scaled = i128::from(nanoseconds as i64).saturating_mul(self.ticks_per_second.into());
        scaled.saturating_add(second / 2).div_euclid(second) as u64
    }

    /// Turns the times of the event whose fields end `out`, from `start` on, into ticks.
    pub fn retime(&self, plain_id: u64, start: usize, out: &mut Vec<u8>) {
        if (self.first_tick, self.ticks_per_second) == (0, NANOSECONDS_PER_SECOND) {
            return;
        }
        let mut declarations = DECLARATIONS.iter().chain(story_schema::DECLARATIONS);
        let Some(declaration) = declarations.find(|it| u64::from(it.0) == plain_id) else { return };
        let is_timed = |kind: FieldType| matches!(kind, FieldType::Instant | FieldType::Span("TICKS"));
        let timed = declaration.3.iter().rposition(|field| is_timed(field.2)).map_or(0, |last| last + 1);
        let fields = out.split_off(start);
        let mut rest = &fields[..];
        for &(_, _, kind) in &declaration.3[..timed] {
            match (kind, take_number(&mut rest)) {
                (_, ABSENT) => put_number(out, ABSENT),
                (FieldType::Instant, time) => put_number(out, self.instant(time)),
                (FieldType::Span("TICKS"), length) => put_number(out, self.span(length)),
                (FieldType::Value(Type::Text), encoding @ 1..) => {
                    let length = take_number(&mut rest);
                    let text = rest.split_off(..length as usize).unwrap_or_default();
                    [encoding, length].into_iter().for_each(|number| put_number(out, number));
                    out.extend_from_slice(text);
                }
                (_, number) => put_number(out, number),
            }
        }
        out.extend_from_slice(rest);
    }
}

#[test]
fn only_numbers_and_strings_come_before_an_events_last_time() {
    use FieldType::{Array, Instant, Span, Value};
    let events = DECLARATIONS.iter().chain(story_schema::DECLARATIONS);
    for declaration in events.filter(|it| matches!(it.2, super::schema::Role::Event(..))) {
        let kinds = declaration.3.iter().rev().map(|field| field.2);
        let is_simple = |kind| match kind {
            Value(of) => [Type::Boolean, Type::Int, Type::Long, Type::Text].contains(&of),
            other => !matches!(other, Array(_)),
        };
        assert!(
            kinds.skip_while(|it| !matches!(it, Instant | Span("TICKS"))).all(is_simple),
            "{}",
            declaration.1
        );
    }
}
