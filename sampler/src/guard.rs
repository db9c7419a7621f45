//! A word that says who owns a lock, so that a sample which comes later can tell whether its thread still does.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use jprof_walk::{Address, Memory};

use crate::context::Context;
use crate::fault::SafeMemory;

/// In a sample's tag: the guard of its request no longer held.
pub const GUARD_FAILED: u64 = 1 << 62;

/// A word with the value that it had. The default one always holds.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Guard {
    address: Address,
    value: u32,
}

impl Guard {
    /// The first four bytes at an address as they are now: enough to tell two references, threads or ids apart.
    pub fn on(memory: &impl Memory, address: Address) -> Guard {
        Guard { address, value: memory.u32(address).unwrap_or(0) }
    }

    /// Whether the word is as it was.
    pub fn holds(self, memory: &impl Memory) -> bool {
        self.address == Address::NULL || memory.u32(self.address) == Some(self.value)
    }

    /// The same in a handler, where a fault may be fatal.
    pub(crate) fn holds_in(self, context: Context, memory: SafeMemory) -> bool {
        self.address == Address::NULL || !context.faults_are_blocked() && self.holds(&memory)
    }
}

/// A guard that one thread sets and another's handler reads. A mixture of two fails, as a late sample's does.
pub struct SharedGuard {
    address: AtomicU64,
    value: AtomicU32,
}

impl SharedGuard {
    /// One that always holds.
    pub(crate) const fn none() -> SharedGuard {
        SharedGuard { address: AtomicU64::new(0), value: AtomicU32::new(0) }
    }

    /// Replaces it.
    pub fn set(&self, guard: Guard) {
        self.address.store(guard.address.0, Relaxed);
        self.value.store(guard.value, Relaxed);
    }

    pub(crate) fn get(&self) -> Guard {
        Guard { address: Address(self.address.load(Relaxed)), value: self.value.load(Relaxed) }
    }
}
