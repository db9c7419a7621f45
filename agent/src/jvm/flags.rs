//! HotSpot's `-XX` flags, found through its own table of them.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory, Tables};

use super::Jvm;

/// libjvm's tables and the flags that they point to. Flags are set while the JVM starts, before there is a fault handler.
struct StaticData;

impl StaticData {
    fn read<T>(at: Address, guarded: impl FnOnce(&SafeMemory, Address) -> Option<T>) -> Option<T> {
        match SafeMemory::get() {
            Some(memory) => guarded(&memory, at),
            // SAFETY: this module reads only what libjvm's own tables point to, which is in libjvm and never unmapped.
            None => (at != Address::NULL).then(|| unsafe { (at.0 as *const T).read_unaligned() }),
        }
    }
}

impl Memory for StaticData {
    fn u64(&self, at: Address) -> Option<u64> {
        Self::read(at, SafeMemory::u64)
    }

    fn u32(&self, at: Address) -> Option<u32> {
        Self::read(at, SafeMemory::u32)
    }

    fn u16(&self, at: Address) -> Option<u16> {
        Self::read(at, SafeMemory::u16)
    }

    fn u8(&self, at: Address) -> Option<u8> {
        Self::read(at, SafeMemory::u8)
    }
}

fn address_of(name: &str, export: impl Fn(&CStr) -> Option<*mut c_void>) -> Option<Address> {
    Tables::new(&StaticData, |name| export(name).map(|symbol| Address(symbol as u64))).ok()?.flag(name)
}

/// The value of a flag that holds a word, such as a number of bytes.
pub fn size(jvm: &Jvm, name: &str) -> Option<u64> {
    StaticData.u64(address_of(name, |name| jvm.symbol(name))?)
}

/// A boolean flag.
pub struct Flag(&'static AtomicBool);

impl Flag {
    /// The flag of this name, which must be a boolean one that exists in product builds.
    pub fn named(jvm: &Jvm, wanted: &str) -> Option<Flag> {
        // SAFETY: these are libjvm's exports.
        unsafe { Flag::among(|name| jvm.symbol(name), wanted) }
    }

    /// The same, before there is a [`Jvm`].
    ///
    /// # Safety
    /// `export` gives the addresses of libjvm's exports.
    pub unsafe fn among(export: impl Fn(&CStr) -> Option<*mut c_void>, wanted: &str) -> Option<Flag> {
        let value = address_of(wanted, export)?;
        // SAFETY: this is the address of a C++ `bool` in libjvm's data, which is never unmapped.
        (StaticData.u8(value)? <= 1).then(|| Flag(unsafe { AtomicBool::from_ptr(value.0 as *mut bool) }))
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
