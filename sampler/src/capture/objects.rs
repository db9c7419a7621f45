//! The table of loaded ELF objects that handlers read. The collector replaces it as libraries come and go.

use std::sync::atomic::{AtomicPtr, Ordering};

use jprof_walk::{Object, Objects};

static CURRENT: AtomicPtr<Table> = AtomicPtr::new(std::ptr::null_mut());

/// The objects that were loaded at one time.
pub struct Table {
    /// Sorted by address.
    pub sorted: Vec<Object>,
    /// Differs from that of the tables before it.
    pub generation: u16,
}

/// Has handlers use this table from now on.
///
/// # Safety
/// The table stays where it is until another has been published and then no thread is inside the sampler.
pub unsafe fn publish(table: &Table) {
    CURRENT.store(std::ptr::from_ref(table).cast_mut(), Ordering::SeqCst);
}

/// The table, for the time that the calling thread is inside the sampler.
pub(super) fn current<'a>() -> Objects<'a> {
    // SAFETY: the promise made to `publish`.
    let table = unsafe { CURRENT.load(Ordering::SeqCst).as_ref() };
    table.map(|table| Objects { sorted: &table.sorted, generation: table.generation }).unwrap_or_default()
}
