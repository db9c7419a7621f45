//! Bounds the very large arrays that `--live` tracks under G1.
//!
//! G1 frees a dead array of half a region or more at any young collection, but not while a weak reference
//! points to it. Such an array then stays until the next marking cycle, and looks like a survivor.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jprof_profile::analysis::figure;
use jprof_profile::model::Unit;

use crate::jvm::Jvm;
use crate::jvm::flags::{self, Flag};

/// The arrays that are tracked may fill one part in this many of the heap.
const HEAP_PARTS: u64 = 16;

/// The bytes of such arrays that are being tracked.
static TRACKED_BYTES: AtomicU64 = AtomicU64::new(0);

/// One object's part of those bytes.
pub struct Claim(u64);

impl Drop for Claim {
    fn drop(&mut self) {
        TRACKED_BYTES.fetch_sub(self.0, Relaxed);
    }
}

/// The limit.
pub struct Humongous {
    least_size: u64,
    budget: u64,
    left_out: AtomicU64,
}

impl Humongous {
    /// The limit for this JVM; under another collector there is none.
    pub fn of(jvm: &Jvm) -> Humongous {
        let is_g1 = Flag::named(jvm, "UseG1GC").is_some_and(|flag| flag.is_set());
        let region = flags::size(jvm, "G1HeapRegionSize").filter(|&region| is_g1 && region > 0);
        let budget = flags::size(jvm, "MaxHeapSize").unwrap_or(0) / HEAP_PARTS;
        Humongous {
            least_size: region.map_or(u64::MAX, |region| region / 2),
            budget,
            left_out: AtomicU64::new(0),
        }
    }

    /// The right to track an object, unless it is such an array and too many are tracked.
    pub fn claim(&self, size: u64) -> Option<Claim> {
        let size = if size < self.least_size { 0 } else { size };
        let more = |tracked: u64| (size == 0 || tracked + size <= self.budget).then_some(tracked + size);
        let claimed = TRACKED_BYTES.fetch_update(Relaxed, Relaxed, more).ok();
        self.left_out.fetch_add(if claimed.is_some() { 0 } else { size }, Relaxed);
        claimed.map(|_| Claim(size))
    }

    /// Begins a recording or a window.
    pub fn reset(&self) {
        self.left_out.store(0, Relaxed);
    }

    /// What the user should know.
    pub fn note(&self) -> Option<String> {
        let bytes = |bytes: u64| figure::amount(bytes, Unit::Bytes);
        let left_out = self.left_out.load(Relaxed);
        (left_out > 0 || TRACKED_BYTES.load(Relaxed) > 0).then(|| {
            format!(
                "Under G1, a dead array of {} or more shows until a marking cycle or `jcmd PID GC.run`; \
                 {} of such arrays were left out, to spare the heap.",
                bytes(self.least_size),
                bytes(left_out)
            )
        })
    }
}
