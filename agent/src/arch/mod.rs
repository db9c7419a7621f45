//! All of the agent that depends on the processor. Each has a folder, which provides the names that are exported here.

#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "x86_64")]
use self::x86_64 as target;

pub(crate) use target::imports::call_then_jump;
pub use target::imports::{RETURN, call_from, compared_slots, slot_kind};
pub use target::inline_eden::{Detour, interpreter_detour, stub_detours};
#[cfg(not(test))]
pub(crate) use target::jump_to;
pub use target::virtual_calls::{LOGGED_SLOTS, VirtualCall, log_virtual_calls, stand_in};
pub use target::{Action, prefetch};

/// What a word is for that the loader fills with a function's address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SlotKind {
    /// Only for calls through the procedure linkage table (PLT). The loader may bind it at the first call.
    Call,
    /// For calls without the PLT, and for code that takes the address.
    Address,
    /// It is the library's own variable.
    Variable,
}

/// The kernel's page size.
///
/// rustix's reads `/proc/self/auxv` before Linux 6.4, and panics where a JVM with file capabilities may not open that.
pub fn page_size() -> usize {
    // SAFETY: takes no pointer, and Linux gives this entry to every process.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}
