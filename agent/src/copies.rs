//! Finds the copies of the agent in this process, of any release, by the export `jprof_adopt_v1` that each has.

use std::ffi::{CStr, CString, c_int, c_void};

use crate::libraries;

/// What every copy exports.
pub const EXPORT: &CStr = c"jprof_adopt_v1";

/// That export.
pub type Adopt = unsafe extern "C" fn(c_int) -> c_int;

fn export_of(library: &CStr, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: `RTLD_NOLOAD` runs no initialiser, and a library with such an export is never unloaded.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            return None;
        }
        let export = libc::dlsym(handle, name.as_ptr());
        libc::dlclose(handle);
        (!export.is_null()).then_some(export)
    }
}

/// The export of this name in every copy that has it, this one included.
pub fn exports(name: &CStr) -> impl Iterator<Item = *mut c_void> {
    libraries::loaded_names().into_iter().filter_map(|library| export_of(&CString::new(library).ok()?, name))
}

/// The export that every copy has.
pub fn adopt_exports() -> impl Iterator<Item = Adopt> {
    // SAFETY: it has this type in every release.
    exports(EXPORT).map(|export| unsafe { std::mem::transmute::<*mut c_void, Adopt>(export) })
}

/// Whether an address is in a copy of the agent.
pub fn is_in_an_agent(address: usize) -> bool {
    libraries::name_at(address).is_some_and(|name| export_of(&name, EXPORT).is_some())
}
