//! The tables that say which threads a thread filter has chosen. The agent writes them, and handlers read them.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use jprof_walk::Address;

use crate::clock::Tid;
use crate::java_thread::JavaThreadLayout;

/// A word of [`PLATFORM`] has a [`Choice`] of two bits for so many threads.
pub const THREADS_PER_WORD: u32 = 16;
/// The kernel's `PID_MAX_LIMIT`.
const THREAD_IDS: usize = 1 << 22;
const VIRTUAL_PLACES: usize = 1 << 16;

/// By thread id. Only the pages that are written take memory.
pub static PLATFORM: [AtomicU32; THREAD_IDS / THREADS_PER_WORD as usize] =
    [const { AtomicU32::new(0) }; THREAD_IDS / THREADS_PER_WORD as usize];
/// By the low bits of a virtual thread's Java id: that id, and below it a bit for whether the thread was added.
///
/// Nothing tells when such a thread ends, so its entry stays until a thread with the same low bits replaces it.
pub static VIRTUAL: [AtomicU64; VIRTUAL_PLACES] = [const { AtomicU64::new(0) }; VIRTUAL_PLACES];
/// Whether [`VIRTUAL`] has any entry.
pub static HAS_VIRTUAL: AtomicBool = AtomicBool::new(false);
/// Whether the recording has a filter.
pub static IS_FILTERING: AtomicBool = AtomicBool::new(false);

/// What has been said of a platform thread. The application's word outranks a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// Nothing.
    None = 0,
    /// Its name fits the patterns.
    Named = 1,
    /// The application has removed it.
    Removed = 2,
    /// The application has added it.
    Added = 3,
}

impl Choice {
    /// The one in the lowest two bits.
    pub fn from_bits(bits: u32) -> Choice {
        match bits & 3 {
            0 => Choice::None,
            1 => Choice::Named,
            2 => Choice::Removed,
            _ => Choice::Added,
        }
    }

    /// A thread's.
    pub fn of(tid: Tid) -> Choice {
        place_of(tid)
            .map_or(Choice::None, |(word, shift)| Choice::from_bits(word.load(Relaxed).wrapping_shr(shift)))
    }
}

/// The word that has a thread's choice, and the position of its bits.
pub fn place_of(tid: Tid) -> Option<(&'static AtomicU32, u32)> {
    let word = PLATFORM.get((tid.0 / THREADS_PER_WORD) as usize)?;
    Some((word, (tid.0 % THREADS_PER_WORD).wrapping_mul(2)))
}

/// The entry that a virtual thread would have.
pub fn virtual_place_of(java_id: u64) -> Option<&'static AtomicU64> {
    VIRTUAL.get(java_id as usize % VIRTUAL_PLACES)
}

/// Whether the application has added a virtual thread or removed it; `None` if it has done neither.
pub fn is_virtual_added(java_id: u64) -> Option<bool> {
    let entry = virtual_place_of(java_id)?.load(Relaxed);
    (entry != 0 && entry >> 1 == java_id).then_some(entry & 1 != 0)
}

impl JavaThreadLayout {
    /// Whether a filter leaves a thread out now. `thread` is its `JavaThread`, if it has one.
    ///
    /// A carrier goes by the virtual thread that it runs, if the application has added or removed that.
    pub fn is_left_out(&self, tid: Tid, thread: Option<Address>) -> bool {
        let of_mounted = || {
            let mounted = self.mounted.filter(|_| HAS_VIRTUAL.load(Relaxed))?;
            is_virtual_added(mounted.id(&self.memory, thread?)?)
        };
        IS_FILTERING.load(Relaxed)
            && !of_mounted().unwrap_or_else(|| matches!(Choice::of(tid), Choice::Named | Choice::Added))
    }
}
