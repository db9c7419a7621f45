//! Sends each name or label to the control thread once. It is known by its hash from then on.

use std::sync::atomic::Ordering::Relaxed;

use jprof_sampler::spans::Priority;

use super::counters::Source;
use super::text_id::TextId;
use super::{record, runtime};

/// A few more than a label's value may have, so that a longer one is seen to be cut.
const MAX_BYTES: usize = 300;

/// The id of a text in modified UTF-8, which is the same in every recording. `None` if it could not be sent.
pub fn text(bytes: &[u8]) -> Option<TextId> {
    let (memory, bytes) = (runtime::memory()?, &bytes[..bytes.len().min(MAX_BYTES)]);
    let id = TextId::of_bytes(bytes);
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
