//! What application threads run to keep their spans and labels: traced calls, frameworks' hooks and the Java API.
//!
//! Each Java thread has a small stack of entries, which samples look up by the thread. A span that ends is written to a
//! log, which `engine::tracer` reads. Nothing here waits for another thread or calls the JVM, and with no recording every
//! call does nothing.

mod caller;
pub mod calls;
mod closing;
pub mod counters;
mod entry;
mod handoff;
pub mod record;
mod requests;
mod runtime;
pub mod tagged;
mod text_id;
mod texts;
mod waiting;

pub use self::caller::Caller;
pub use self::entry::{Entry, Item, Token, labels_at};
pub use self::handoff::{HandoffKey, Reuse, forget, has_handoffs, is_detached, note_no_handoffs};
pub use self::runtime::{Memory, Runtime};
pub use self::text_id::TextId;
pub use self::texts::{is_known, text};
pub use self::waiting::{is_waiting, requeue};

use std::sync::atomic::Ordering::Relaxed;

use jprof_sampler::clock::Tid;
use jprof_sampler::spans::tagged::Running;
use jprof_sampler::spans::{self, ContextId, Key};
use jprof_walk::Address;

use crate::jvm::java_thread::JavaThreads;
use crate::jvm::{Jni, ThreadObject};

/// Logs the context of any thread, for a sample of it.
pub fn context_of(java_threads: &JavaThreads, jni: Jni, thread: &ThreadObject) -> ContextId {
    let Some(store) = spans::store() else { return ContextId::NONE };
    let key = match java_threads.address_of(jni, thread) {
        Address::NULL => Key::of_virtual_thread(java_threads.id_of(jni, thread)),
        address => java_threads.layout.key_of(address),
    };
    let note_sample = || {
        let java_id = java_threads.layout.mounted.map_or(0, |_| java_threads.id_of(jni, thread));
        Running { platform: key, java_id }.note_sample()
    };
    let tagged = spans::tagged::is_enabled().then(note_sample);
    store.observe(key).or(tagged).unwrap_or_default()
}

/// The threads that may be in spans now: the id of each platform thread that is, and `None` for each virtual one that has
/// any context. Those can be many, so their slots are not read.
pub fn threads_in_spans() -> impl Iterator<Item = Option<Tid>> {
    let slots = spans::store().into_iter().flat_map(|store| store.threads.each());
    slots.filter_map(|(key, slot)| match key.virtual_id() {
        Some(_) => Some(None),
        None => slot.state().is_in_span().then(|| Some(Tid(slot.note().load(Relaxed) as u32))),
    })
}
