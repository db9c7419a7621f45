//! Names and labels as numbers, and which of them the control thread knows.

use std::hash::Hasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHasher;

const SETS: usize = 1 << 12;

/// A text's hash, or the position of a traced method. It is never 0, and has 56 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TextId(pub u64);

impl TextId {
    const HASHED: u64 = 1 << 55;

    pub(super) fn of_bytes(bytes: &[u8]) -> TextId {
        let mut hasher = FxHasher::default();
        hasher.write(bytes);
        TextId(hasher.finish() & (TextId::HASHED - 1) | TextId::HASHED)
    }

    pub(super) fn of_method(position: usize) -> TextId {
        TextId(position as u64 + 1)
    }

    /// The position of the method that it names, if it does.
    pub fn method(self) -> Option<usize> {
        (self.0 & Self::HASHED == 0).then(|| self.0.wrapping_sub(1) as usize)
    }
}

/// The texts that were sent lately: two for each value of the hash's low bits.
pub struct KnownTexts([[AtomicU64; 2]; SETS]);

impl KnownTexts {
    #[inline]
    pub(super) fn has(&self, id: TextId) -> bool {
        self.0[id.0 as usize % SETS].iter().any(|known| known.load(Relaxed) == id.0)
    }

    pub(super) fn add(&self, id: TextId) {
        let [newer, older] = &self.0[id.0 as usize % SETS];
        older.store(newer.swap(id.0, Relaxed), Relaxed);
    }

    /// Has every text sent again at its next use.
    pub fn forget(&self) {
        self.0.iter().flatten().for_each(|known| known.store(0, Relaxed));
    }
}
