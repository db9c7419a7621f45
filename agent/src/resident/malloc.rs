//! Which allocator is the process's `malloc`, and what jemalloc and tcmalloc say of themselves.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

use jprof_sampler::fault::SafeMemory;

use super::glibc::Glibc;
use super::mappings::Mappings;

type Mallctl = unsafe extern "C" fn(*const c_char, *mut c_void, *mut usize, *mut c_void, usize) -> c_int;
type NumericProperty = unsafe extern "C" fn(*const c_char, *mut usize) -> c_int;

/// An allocator that can be told from the rest of the process.
pub enum Malloc {
    Glibc(Glibc),
    Jemalloc(Mallctl),
    Tcmalloc(NumericProperty),
}

/// An allocator's own figures. It does not know which of its pages have been touched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Totals {
    pub in_use: u64,
    pub free: u64,
}

impl Totals {
    /// Cuts them down to the resident bytes that no other area has. Untouched pages are taken to be in the larger.
    pub fn within(self, resident: u64) -> Totals {
        let smaller = self.in_use.min(self.free).min(resident / 2);
        let larger = self.in_use.max(self.free).min(resident - smaller);
        let (in_use, free) = if self.in_use >= self.free { (larger, smaller) } else { (smaller, larger) };
        Totals { in_use, free }
    }
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a C string.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).filter(|it| !it.is_null())
}

impl Malloc {
    /// A library that is loaded, but does not define the process's `malloc`, is passed over. Where `malloc` is in none
    /// that is known, it may be a wrapper of glibc's, whose arenas are not set up otherwise.
    pub fn find(memory: SafeMemory, mappings: &Mappings) -> Option<Malloc> {
        let library = |function: *mut c_void| mappings.at(function as u64).map(|it| it.backing);
        let beside_malloc =
            |name| symbol(name).filter(|&it| library(it) == symbol(c"malloc").and_then(library));
        if let Some(function) = beside_malloc(c"mallctl") {
            // SAFETY: this is its type in jemalloc.
            return Some(Malloc::Jemalloc(unsafe { std::mem::transmute::<*mut c_void, Mallctl>(function) }));
        }
        if let Some(function) = beside_malloc(c"MallocExtension_GetNumericProperty") {
            // SAFETY: this is its type in gperftools.
            return Some(Malloc::Tcmalloc(unsafe {
                std::mem::transmute::<*mut c_void, NumericProperty>(function)
            }));
        }
        Glibc::find(memory, mappings, symbol(c"gnu_get_libc_version")? as u64).map(Malloc::Glibc)
    }
}

/// `None` if jemalloc was built without statistics.
pub fn jemalloc_totals(mallctl: Mallctl) -> Option<Totals> {
    let read = |name: &CStr| {
        let (mut value, mut length) = (0usize, size_of::<usize>());
        // SAFETY: each of these statistics is a `size_t`, and the length says so.
        let status = unsafe { mallctl(name.as_ptr(), (&raw mut value).cast(), &mut length, null_mut(), 0) };
        (status == 0).then_some(value as u64)
    };
    let mut epoch = 1u64;
    // SAFETY: writing a `uint64_t` to `epoch` only refreshes the statistics.
    unsafe { mallctl(c"epoch".as_ptr(), null_mut(), null_mut(), (&raw mut epoch).cast(), size_of::<u64>()) };
    let in_use = read(c"stats.allocated")? + read(c"stats.metadata").unwrap_or(0);
    let held = read(c"stats.resident").or_else(|| read(c"stats.active"))?;
    Some(Totals { in_use, free: held.saturating_sub(in_use) })
}

pub fn tcmalloc_totals(property: NumericProperty) -> Option<Totals> {
    let read = |name: &CStr| {
        let mut value = 0;
        // SAFETY: the name is a C string, and the pointer is writable.
        (unsafe { property(name.as_ptr(), &mut value) } != 0).then_some(value as u64)
    };
    let in_use = read(c"generic.current_allocated_bytes")?;
    let held = read(c"generic.heap_size")?.saturating_sub(read(c"tcmalloc.pageheap_unmapped_bytes")?);
    Some(Totals { in_use, free: held.saturating_sub(in_use) })
}
