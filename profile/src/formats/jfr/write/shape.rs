//! How a file's chunks are limited, and how they fit in with chunks that others wrote.
//!
//! The JDK reads a whole file by its first chunk's clock, and takes a type's id to mean the same in every chunk. So
//! chunks that follow an earlier recording's count its ticks, and those beside the JVM's also keep clear of its ids.

use super::numbering::Numbering;
use crate::formats::jfr::IDS_BESIDE_JVM;
use crate::model::{Nanos, Origin, TickClock};
use crate::options::JfrOptions;

/// A chunk ends once it has this many bytes. JMC holds one in a Java array, which takes twice as many.
const FULL_CHUNK: u64 = 1 << 30;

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
