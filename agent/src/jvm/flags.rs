//! HotSpot's boolean `-XX` flags, found through its own table of them.

use std::sync::atomic::{AtomicBool, Ordering};

use jprof_walk::{Address, Memory};

use super::{Jvm, vmstructs};
use crate::signal::fault::SafeMemory;

/// The type was renamed in JDK 11.
const FLAG: [&str; 2] = ["JVMFlag", "Flag"];

/// A boolean flag.
pub struct Flag(&'static AtomicBool);

impl Flag {
    /// The flag of this name, which must be a boolean one that exists in product builds.
    pub fn named(jvm: &Jvm, wanted: &str) -> Option<Flag> {
        let first = Address(SafeMemory.u64(vmstructs::address(jvm, &FLAG, "flags")?)?);
        let count = SafeMemory.u32(vmstructs::address(jvm, &FLAG, "numFlags")?)?;
        let (size, name) = (vmstructs::size(jvm, &FLAG)?, vmstructs::offset(jvm, &FLAG, "_name")?);
        let mut flags = (0..u64::from(count)).map(|index| first.plus(index * size));
        let flag = flags.find(|flag| vmstructs::points_to_text(flag.plus(name), wanted))?;
        let value = SafeMemory.u64(flag.plus(vmstructs::offset(jvm, &FLAG, "_addr")?))?;
        // SAFETY: this is the address of a C++ `bool` in libjvm's data, which is never unmapped.
        (SafeMemory.u8(Address(value))? <= 1)
            .then(|| Flag(unsafe { AtomicBool::from_ptr(value as *mut bool) }))
    }

    /// Sets the flag, and gives its former value.
    pub fn replace(&self, value: bool) -> bool {
        self.0.swap(value, Ordering::SeqCst)
    }
}
