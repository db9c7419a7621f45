//! Names and labels as numbers. A text is sent to the control thread once, and is known by its hash from then on.

use std::hash::Hasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jprof_sampler::spans::Priority;
use rustc_hash::FxHasher;

use super::counters::Source;
use super::{record, runtime};

/// A few more than a label's value may have, so that a longer one is seen to be cut.
const MAX_BYTES: usize = 300;
const SETS: usize = 1 << 12;

/// A text's hash, or the position of a traced method. It is never 0, and has 56 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TextId(pub u64);

impl TextId {
    const HASHED: u64 = 1 << 55;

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
    fn has(&self, id: TextId) -> bool {
        self.0[id.0 as usize % SETS].iter().any(|known| known.load(Relaxed) == id.0)
    }

    fn add(&self, id: TextId) {
        let [newer, older] = &self.0[id.0 as usize % SETS];
        older.store(newer.swap(id.0, Relaxed), Relaxed);
    }

    /// Has every text sent again at its next use.
    pub fn forget(&self) {
        self.0.iter().flatten().for_each(|known| known.store(0, Relaxed));
    }
}

/// The id of a text in modified UTF-8, which is the same in every recording. `None` if it could not be sent.
pub fn text(bytes: &[u8]) -> Option<TextId> {
    let (memory, bytes) = (runtime::memory()?, &bytes[..bytes.len().min(MAX_BYTES)]);
    let mut hasher = FxHasher::default();
    hasher.write(bytes);
    let id = TextId(hasher.finish() & (TextId::HASHED - 1) | TextId::HASHED);
    if !memory.texts.has(id) {
        let log = |priority| record::log_text(&memory.store.log, priority, id, bytes);
        let is_sent =
            log(Priority::Low) || memory.counters.note_overflow(Source::TEXTS) && log(Priority::High);
        if !is_sent {
            memory.counters.unstacked.fetch_add(1, Relaxed);
            return None;
        }
        memory.texts.add(id);
    }
    Some(id)
}

/// Whether an id may be used without calling [`text`] again.
#[inline]
pub fn is_known(id: TextId) -> bool {
    runtime::if_active().is_some_and(|memory| memory.texts.has(id))
}
