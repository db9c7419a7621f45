//! The memory in which threads keep their spans and labels, and the look that a sample takes at it.
//!
//! A Java thread that has any context has a [`Slot`], which only it writes. A sample copies its thread's slot to the
//! [`Log`], and carries the [`ContextId`] of that copy. The agent's `spans` module gives the words their meaning.

mod log;
mod table;
pub mod tagged;
mod threads;

use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering};

pub use self::log::{Log, Priority};
pub use self::table::{ENTRY_WORDS, Involvement, Key, Slot, State, Table};
pub use crate::sample_header::ContextId;

/// The first word of a record with a copy of a slot. Its [`ContextId`] and its entries follow.
pub const OBSERVATION: u64 = 0;

static STORE: AtomicPtr<Store> = AtomicPtr::new(null_mut());

/// The tables and the log. All zeros is an empty store, and any other content is harmless.
#[repr(C)]
pub struct Store {
    /// The slots of threads.
    pub threads: Table,
    /// The contexts that wait for a task to begin.
    pub handoffs: Table,
    /// What threads and samples tell the control thread.
    pub log: Log,
}

fn context_id(slot: u32, state: State) -> ContextId {
    ContextId(ContextId::MARK | state.version() << 18 | u64::from(slot) << 1 | u64::from(state.is_in_call()))
}

/// Has samples look at a store, or at none.
pub fn publish(store: Option<&'static Store>) {
    STORE.store(store.map_or(null_mut(), |store| core::ptr::from_ref(store).cast_mut()), Ordering::Release);
}

/// The store that samples look at.
#[inline]
pub fn store() -> Option<&'static Store> {
    // SAFETY: it is null, or came from a reference that lasts for ever.
    unsafe { STORE.load(Ordering::Acquire).as_ref() }
}

impl Store {
    /// Logs a thread's context. There is none if the thread has none, changes it meanwhile, or the log is full.
    pub fn observe(&self, thread: Key) -> Option<ContextId> {
        let slot = self.threads.find(thread).next()?;
        let state = Some(slot.state()).filter(|state| state.depth() > 0)?;
        let (id, mut is_whole) = (context_id(slot.number(), state), false);
        let is_logged = self.log.append(thread, Priority::High, |writer| {
            writer.push(OBSERVATION);
            writer.push(id.0);
            (0..state.depth()).flat_map(|position| slot.entry(position)).for_each(|word| writer.push(word));
            is_whole = slot.is_still(thread, state);
            writer.is_abandoned = !is_whole;
        });
        (is_logged && is_whole).then_some(id)
    }
}
