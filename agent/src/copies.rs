//! Finds the copies of the agent in this process, of any release, by the export `jprof_adopt_v1` that each has.

use std::ffi::{CStr, CString, c_int};

use crate::libraries;

/// What every copy exports.
pub const EXPORT: &CStr = c"jprof_adopt_v1";

/// That export.
pub type Adopt = unsafe extern "C" fn(c_int) -> c_int;

fn export_of(library: &CStr) -> Option<Adopt> {
    // SAFETY: `RTLD_NOLOAD` runs no initialiser, and a library with this export is never unloaded.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            return None;
        }
        let export = libc::dlsym(handle, EXPORT.as_ptr());
        libc::dlclose(handle);
        std::mem::transmute::<*mut libc::c_void, Option<Adopt>>(export)
    }
}

/// The export of every copy, this one included.
pub fn adopt_exports() -> impl Iterator<Item = Adopt> {
    libraries::loaded_names().into_iter().filter_map(|name| export_of(&CString::new(name).ok()?))
}

/// Whether an address is in a copy of the agent.
pub fn is_in_an_agent(address: usize) -> bool {
    libraries::name_at(address).is_some_and(|name| export_of(&name).is_some())
}
