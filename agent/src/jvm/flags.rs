//! HotSpot's `-XX` flags, found through its own table of them.

use std::sync::atomic::{AtomicBool, Ordering};

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Memory, Tables};

use super::{Jvm, layout};

/// The value of a flag that holds a word, such as a number of bytes.
pub fn size(jvm: &Jvm, name: &str) -> Option<u64> {
    SafeMemory.u64(layout::tables(jvm).ok()?.flag(name)?)
}

/// A boolean flag.
pub struct Flag(&'static AtomicBool);

impl Flag {
    /// The flag of this name, which must be a boolean one that exists in product builds.
    pub fn named(jvm: &Jvm, wanted: &str) -> Option<Flag> {
        Flag::among(&layout::tables(jvm).ok()?, wanted)
    }

    /// The same, before there is a [`Jvm`].
    pub fn among(tables: &Tables<SafeMemory>, wanted: &str) -> Option<Flag> {
        let value = tables.flag(wanted)?;
        // SAFETY: this is the address of a C++ `bool` in libjvm's data, which is never unmapped.
        (SafeMemory.u8(value)? <= 1).then(|| Flag(unsafe { AtomicBool::from_ptr(value.0 as *mut bool) }))
    }

    /// Its value.
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    /// Sets the flag, and gives its former value.
    pub fn replace(&self, value: bool) -> bool {
        self.0.swap(value, Ordering::SeqCst)
    }
}
