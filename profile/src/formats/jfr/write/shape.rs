//! How a file's chunks are limited, and how they fit in with chunks that others wrote.
//!
//! The JDK reads a whole file by its first chunk's clock, and takes a type's id to mean the same in every chunk. So
//! chunks that follow an earlier recording's count its ticks, and those beside the JVM's also keep clear of its ids.

use super::encoder::{Encoder, take_number};
use super::samples::ABSENT;
use super::schema::{DECLARATIONS, FieldType, Type};
use super::story_schema;
use crate::formats::jfr::{CHECKPOINT_EVENT, IDS_BESIDE_JVM};
use crate::model::{Nanos, Origin, TickClock};
use crate::options::JfrOptions;

/// A chunk ends once it has this many bytes. JMC holds one in a Java array, which takes twice as many.
const FULL_CHUNK: u64 = 1 << 30;
const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

/// What a file's chunks have in common.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// A chunk ends once it has this many bytes.
    pub(in crate::formats::jfr) full: u64,
    /// Whether it should end soon after that, though that takes more checkpoints.
    pub(super) is_tight: bool,
    /// It also ends once it covers this much time.
    pub(super) longest: Option<Nanos>,
    /// The file's clock, unless that counts nanoseconds from the window's start.
    pub clock: Option<TickClock>,
    /// Whether the file has chunks of the JVM's, or will have.
    pub is_beside_jvm: bool,
    /// Whether the JVM's stalls and counters are also written as the JDK's types.
    pub has_story: bool,
}

impl Default for Shape {
    fn default() -> Shape {
        Shape::new(&JfrOptions::default())
    }
}

impl Shape {
    /// That of a file which has only this window.
    pub fn new(options: &JfrOptions) -> Shape {
        Shape {
            full: options.chunk_size.map_or(FULL_CHUNK, |size| size.min(FULL_CHUNK)),
            is_tight: options.chunk_size.is_some(),
            longest: options.chunk_time.map(Nanos::from),
            clock: None,
            is_beside_jvm: false,
            has_story: true,
        }
    }

    /// The same beside the chunks of a JVM with this clock, if there is one. The JVM tells of its own pauses.
    pub fn beside(self, jvm: Option<TickClock>) -> Shape {
        if jvm.is_some() { Shape { clock: jvm, is_beside_jvm: true, has_story: false, ..self } } else { self }
    }

    pub(super) fn numbering(&self, origin: &Origin) -> Numbering {
        let first_id = if self.is_beside_jvm { IDS_BESIDE_JVM } else { 0 };
        let Some(TickClock { time, ticks, ticks_per_second }) = self.clock else {
            return Numbering { first_id, ..Numbering::default() };
        };
        let at_clock = Numbering { first_id, first_tick: ticks, ticks_per_second };
        Numbering { first_tick: at_clock.instant(origin.start.0.wrapping_sub(time.0)), ..at_clock }
    }
}

/// The ids and the ticks that stand for a window's types and times.
#[derive(Clone, Copy, PartialEq)]
pub struct Numbering {
    first_id: u64,
    /// The tick of the window's start.
    first_tick: u64,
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
    pub fn retime(&self, plain_id: u64, start: usize, out: &mut Encoder) {
        if (self.first_tick, self.ticks_per_second) == (0, NANOSECONDS_PER_SECOND) {
            return;
        }
        let mut declarations = DECLARATIONS.iter().chain(story_schema::DECLARATIONS);
        let Some(declaration) = declarations.find(|it| u64::from(it.0) == plain_id) else { return };
        let is_timed = |kind: FieldType| matches!(kind, FieldType::Instant | FieldType::Span("TICKS"));
        let timed = declaration.3.iter().rposition(|field| is_timed(field.2)).map_or(0, |last| last + 1);
        let fields = out.bytes.split_off(start);
        let mut rest = &fields[..];
        for &(_, _, kind) in &declaration.3[..timed] {
            match (kind, take_number(&mut rest)) {
                (_, ABSENT) => out.number(ABSENT),
                (FieldType::Instant, time) => out.number(self.instant(time)),
                (FieldType::Span("TICKS"), length) => out.number(self.span(length)),
                (FieldType::Value(Type::Text), encoding @ 1..) => {
                    let length = take_number(&mut rest);
                    let text = rest.split_off(..length as usize).unwrap_or_default();
                    out.number(encoding).number(length).bytes.extend_from_slice(text);
                    continue;
                }
                (_, number) => out.number(number),
            };
        }
        out.bytes.extend_from_slice(rest);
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
