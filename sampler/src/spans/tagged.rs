//! What a sample leaves behind for tagged spans: those of async-profiler's Java API, which are known only once they end.
//!
//! The tables are static, because Java code reads a [`Seat`] through a buffer for as long as its thread lives.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::{ContextId, Key};
use crate::clock::{self, Tid};

const SEAT_BITS: u32 = 14;
const SEAT_MASK: usize = (1 << SEAT_BITS) - 1;
/// A thread's seat is one of so many.
const PROBES: usize = 16;
const STAMP_BITS: u32 = 12;
/// So many spans can count as sampled for one sample. Times are the application's, so any number may lie around it.
const MAX_CLAIMS: u32 = 64;

/// No slot's number has this bit of a [`ContextId`], so it marks the ids that are made here.
const TAGGED: u64 = ContextId::MARK | 1 << 17;
/// Set if the value of such an id is a Java id, and not a number of spans.
const HAS_JAVA_ID: u64 = 2;
const VALUE_SHIFT: u32 = 18;

static IS_ENABLED: AtomicBool = AtomicBool::new(false);
static SEATS: [Seat; 1 << SEAT_BITS] = [const { Seat::free() }; _];
static STAMPS: [Stamp; 1 << STAMP_BITS] =
    [const { Stamp { time: AtomicU64::new(0), claims: AtomicU32::new(0) } }; _];

/// A platform thread's own record.
pub struct Seat {
    /// When it was last sampled, by `clock::now()`.
    pub sampled: AtomicU64,
    key: AtomicU64,
    java_id: AtomicU64,
    tid: AtomicU32,
    spans: AtomicU32,
}

/// When any of the Java threads with one hash was last sampled. It serves those without a seat too.
struct Stamp {
    time: AtomicU64,
    claims: AtomicU32,
}

/// A Java thread, and the platform thread that runs it.
#[derive(Clone, Copy)]
pub struct Running {
    /// The platform thread's key.
    pub platform: Key,
    /// The Java thread's id; 0 on a JDK without virtual threads.
    pub java_id: u64,
}

/// Has samples leave their traces from now on.
pub fn enable() {
    IS_ENABLED.store(true, Relaxed);
}

/// Whether they do.
#[inline]
pub fn is_enabled() -> bool {
    IS_ENABLED.load(Relaxed)
}

/// The Java id that a sample's context has in place of any spans. It may be that of a virtual thread.
pub fn java_id_in(context: ContextId) -> Option<u64> {
    let marks = TAGGED | HAS_JAVA_ID;
    (context.0 & marks == marks).then_some((context.0 & !ContextId::MARK).wrapping_shr(VALUE_SHIFT))
}

impl Seat {
    const fn free() -> Seat {
        let (sampled, key, java_id) = (AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0));
        Seat { sampled, key, java_id, tid: AtomicU32::new(0), spans: AtomicU32::new(0) }
    }

    /// Its thread has ended a span.
    #[inline]
    pub fn count_span(&self) {
        self.spans.store(self.spans.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

impl Running {
    fn seats(self) -> impl Iterator<Item = &'static Seat> {
        let first = self.platform.spread(SEAT_BITS);
        (0..PROBES).filter_map(move |step| SEATS.get(first.wrapping_add(step) & SEAT_MASK))
    }

    fn stamp(self) -> Option<&'static Stamp> {
        let key = if self.java_id == 0 { self.platform } else { Key::of_virtual_thread(self.java_id) };
        STAMPS.get(key.spread(STAMP_BITS))
    }

    /// Its seat, if it is a platform thread that has taken one.
    #[inline]
    pub fn seat(self) -> Option<&'static Seat> {
        let seat = self.seats().find(|seat| seat.key.load(Relaxed) == self.platform.0);
        seat.filter(|seat| seat.java_id.load(Relaxed) == self.java_id)
    }

    /// Gives the calling platform thread a seat: that of an earlier thread with its key, a free one, or a dead thread's.
    pub fn take_seat(self, tid: Tid) -> Option<&'static Seat> {
        // The id says who has the seat, so of two threads only one can take it.
        let takes = |seat: &Seat, from: u32| seat.tid.compare_exchange(from, tid.0, Relaxed, Relaxed).is_ok();
        let is_inherited =
            |seat: &&Seat| seat.key.load(Relaxed) == self.platform.0 && takes(seat, seat.tid.load(Relaxed));
        let is_abandoned = |seat: &&Seat| {
            let owner = seat.tid.load(Relaxed);
            Tid(owner).cpu_time().is_none() && takes(seat, owner)
        };
        let seat = (self.seats().find(is_inherited))
            .or_else(|| self.seats().find(|seat| takes(seat, 0)))
            .or_else(|| self.seats().find(is_abandoned))?;
        seat.sampled.store(self.stamp()?.time.load(Relaxed), Relaxed);
        seat.java_id.store(self.java_id, Relaxed);
        seat.key.store(self.platform.0, Relaxed);
        Some(seat)
    }

    /// Notes that it is being sampled, and gives the context of a sample that has no other.
    ///
    /// A thread with a seat gets one that changes with each span, so that `wall` does not add up samples across two.
    pub fn note_sample(self) -> ContextId {
        let now = clock::now();
        if let Some(stamp) = self.stamp() {
            stamp.time.store(now, Relaxed);
            stamp.claims.store(0, Relaxed);
        }
        match self.seat() {
            Some(seat) => {
                seat.sampled.store(now, Relaxed);
                ContextId(TAGGED | u64::from(seat.spans.load(Relaxed)).wrapping_shl(VALUE_SHIFT))
            }
            None if self.java_id == 0 => ContextId::NONE,
            None => ContextId(TAGGED | HAS_JAVA_ID | self.java_id.wrapping_shl(VALUE_SHIFT)),
        }
    }

    /// Whether a span that began at this time may have one of its samples.
    #[inline]
    pub fn claims_sample_since(self, start: u64) -> bool {
        let has_room = |stamp: &Stamp| {
            stamp.claims.load(Relaxed) < MAX_CLAIMS && stamp.claims.fetch_add(1, Relaxed) < MAX_CLAIMS
        };
        self.stamp().is_some_and(|stamp| stamp.time.load(Relaxed) >= start && has_room(stamp))
    }
}
