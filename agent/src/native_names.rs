//! Resolves the name of a native function or variable to its addresses in this process.

use std::ffi::CString;

use jprof_profile::symbols::{Symbol, TargetFiles, find_symbols};
use jprof_sampler::fault::SafeMemory;
use jprof_walk::Address;

use crate::libraries::{self, Libraries};

/// The first instructions of the functions that a name means, the likeliest first. It is empty if there is none.
///
/// The name is as [`find_symbols`] takes it. jprof's own functions are left out. This reads files, so only the agent's
/// threads may call it.
pub fn functions(name: &str, memory: SafeMemory) -> Vec<Symbol> {
    find(name, memory, false)
}

/// The same, with variables too.
pub fn symbols(name: &str, memory: SafeMemory) -> Vec<Symbol> {
    find(name, memory, true)
}

/// Whether an address is in the code or the data of this copy of the agent.
pub fn is_in_agent(address: u64) -> bool {
    let own = libraries::name_at(is_in_agent as *const () as usize);
    own.is_some() && libraries::name_at(address as usize) == own
}

fn find(name: &str, memory: SafeMemory, variables: bool) -> Vec<Symbol> {
    let mut libraries = Libraries::default();
    libraries.refresh(memory);
    // Only the loader knows which `malloc` is in use, and which `memcpy` it has chosen for this processor.
    let is_wanted =
        |&address: &u64| (variables || libraries.at(Address(address)).is_some()) && !is_in_agent(address);
    if let Some(address) = bound_address(name).filter(is_wanted) {
        return vec![Symbol { mangled: name.to_owned(), address }];
    }
    let mut others: Vec<_> = libraries.all().iter().filter(|it| !is_in_agent(it.code.start)).collect();
    others.sort_by_key(|library| (!library.record.path.ends_with(b"/libjvm.so"), &library.record.path));
    let (files, mut found) = (TargetFiles::own(), Vec::new());
    for library in others {
        let loaded = |it: Symbol| Symbol { address: it.address.wrapping_add(library.bias), ..it };
        found.extend(find_symbols(library.record.clone(), &files, name, variables).into_iter().map(loaded));
    }
    found
}

/// What the loader binds a reference to this name to.
fn bound_address(name: &str) -> Option<u64> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string, and the result is only used as a number.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as u64).filter(|&address| address != 0)
}
