//! The most that an input may hold. They bound the memory and time that a small packed file can cost.

use super::Problem;

/// A greatest amount, and what it counts.
pub struct Limit(pub usize, &'static str);

impl Limit {
    /// Refuses an amount over the limit.
    #[inline]
    pub fn check(&self, amount: usize) -> Result<(), Problem> {
        if amount <= self.0 { Ok(()) } else { Err(self.exceeded()) }
    }

    #[cold]
    fn exceeded(&self) -> Problem {
        Problem::Refused(format!("it has more than {} {}, the most that jprof reads", self.0, self.1))
    }
}

pub const SAMPLES: Limit = Limit(50_000_000, "samples");
pub const READINGS: Limit = Limit(50_000_000, "counter readings");
pub const NODES: Limit = Limit(100_000_000, "distinct call paths");
pub const DEPTH: Limit = Limit(65_536, "frames in one stack");
pub const EVENTS: Limit = Limit(256, "events");
pub const NAME_BYTES: Limit = Limit(1 << 30, "bytes of names, labels and markers");
pub const CONSTANTS: Limit = Limit(20_000_000, "table entries");
pub const STREAMED_CHUNK: Limit = Limit(2 << 30, "bytes in one chunk of a packed or piped recording");
pub const LINE: Limit = Limit(16 << 20, "bytes in one line");
pub const TEXT: Limit = Limit(16 << 30, "bytes of text");
pub const PPROF: Limit = Limit(512 << 20, "bytes of pprof");
pub const PPROF_ENTRY: Limit = Limit(1 << 20, "bytes in one pprof entry");
