//! What application threads run to keep their spans and labels: traced calls, frameworks' hooks and the Java API.
//!
//! Each Java thread has a small stack of entries, which samples look up by the thread. A span that ends is written to a
//! log, which `engine::tracer` reads. Nothing here waits for another thread or calls the JVM, and with no recording every
//! call does nothing.

mod caller;
pub mod calls;
pub mod counters;
mod entry;
mod handoff;
pub mod record;
mod runtime;
mod texts;

pub use self::caller::Caller;
pub use self::entry::{Entry, Item, Token};
pub use self::handoff::{HandoffKey, Reuse, forget, has_handoffs};
pub use self::runtime::{Memory, Runtime};
pub use self::texts::{TextId, is_known, text};

use jprof_sampler::spans::{self, ContextId, Key};

/// Logs the context of a virtual thread, mounted or not, for a sample of it.
pub fn context_of_virtual_thread(java_id: u64) -> ContextId {
    spans::store().and_then(|store| store.observe(Key::of_virtual_thread(java_id))).unwrap_or_default()
}
