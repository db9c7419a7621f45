//! Finds the function that the loader will bind a lazy slot to, without calling it.

use std::ffi::{CString, c_void};

use jprof_walk::{Address, Memory};

use super::object::Object;
use crate::arch;

/// A function that would satisfy an import.
#[derive(Clone)]
pub struct Candidate {
    /// The object that has it.
    pub object: Object,
    /// Its address, unless that takes more than the symbol table to know.
    pub address: Option<u64>,
    has_version: bool,
}

/// An import that has not been bound yet.
#[derive(Clone)]
pub struct Unbound {
    importer: Object,
    /// Its slot.
    pub slot: Address,
    name: &'static str,
    version: Option<CString>,
    /// One for each object that defines it.
    pub candidates: Vec<Candidate>,
}

impl Unbound {
    /// Looks the symbol up in every object. One without a version satisfies an import of any version.
    pub fn new(importer: &Object, slot: Address, symbol: u32, name: &'static str, all: &[Object]) -> Unbound {
        let version = importer.version_of(symbol);
        let candidate = |object: &Object| {
            let mut symbols = object.symbols_named(name);
            symbols.retain(|it| {
                it.is_defined
                    && version
                        .as_ref()
                        .zip(object.version_of(it.index))
                        .is_none_or(|(wanted, own)| *wanted == own)
            });
            let first = symbols.first()?;
            let is_plain = symbols.iter().all(|it| it.address == first.address && !it.is_indirect);
            let has_version = object.version_of(first.index).is_some();
            Some(Candidate {
                object: object.clone(),
                address: is_plain.then_some(first.address),
                has_version,
            })
        };
        let candidates = all.iter().filter_map(candidate).collect();
        Unbound { importer: importer.clone(), slot, name, version, candidates }
    }

    /// The function, if the C library alone has one.
    pub fn certain(&self) -> Option<u64> {
        let [only] = &self.candidates[..] else { return None };
        only.address.filter(|_| only.object.is_part_of_libc())
    }

    /// Has the loader search in the importer's own order, which `RTLD_DEEPBIND` changes and nothing public tells.
    /// It takes the loader's lock.
    pub fn ask_loader(&self) -> Option<u64> {
        let name = &self.importer.name;
        let path = if name.is_empty() { std::ptr::null() } else { name.as_ptr() };
        // SAFETY: `RTLD_NOLOAD` loads nothing, and the handle keeps the importer loaded during the search.
        unsafe {
            let handle = libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let found = (!handle.is_null()).then(|| {
                let found = self.importer.while_loaded(|| ()).and_then(|()| self.search());
                libc::dlclose(handle);
                found
            });
            libc::dlerror();
            found.flatten()
        }
    }

    /// `dlsym(RTLD_DEFAULT)` searches for the object that it returns to, but ignores versions. `dlvsym` passes over a
    /// definition without a version, such as jemalloc's, which binding does not.
    ///
    /// # Safety
    /// The importer stays loaded.
    unsafe fn search(&self) -> Option<u64> {
        let (memory, name) = (self.importer.memory, CString::new(self.name).ok()?);
        let mut code = self.importer.code.iter().cloned().flatten();
        let caller = code.find(|&at| memory.u8(Address(at)) == Some(arch::RETURN))?;
        let look_up = |function: *const c_void, version: u64| {
            // SAFETY: the function is `dlsym` or `dlvsym`, whose handle 0 is `RTLD_DEFAULT`, and the code stays mapped.
            let found = unsafe { arch::call_from(0, name.as_ptr() as u64, version, function as u64, caller) };
            self.candidates.iter().find(|candidate| candidate.object.has_code_at(found))
        };
        let first = look_up(libc::dlsym as *const c_void, 0)?;
        let Some(version) = self.version.as_ref().filter(|_| first.has_version) else { return first.address };
        // SAFETY: the name is a C string. musl lacks the function, so the agent cannot import it.
        let dlvsym = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"dlvsym".as_ptr()) };
        if dlvsym.is_null() { first.address } else { look_up(dlvsym, version.as_ptr() as u64)?.address }
    }
}
