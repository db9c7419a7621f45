//! One word that holds an imported function's address: how it is found, changed and restored.

use jprof_sampler::hook::Hook;
use jprof_walk::{Address, Memory};
use rustix::mm::{MprotectFlags, mprotect};

use super::object::{Object, Relocation};
use crate::arch::{self, SlotKind};

/// Longer than the name of any hook.
const LONGEST_NAME: usize = 64;
/// The most code of one library that is searched for comparisons. Reading it makes it resident.
const MOST_CODE: usize = 32 << 20;
/// Code is searched in pieces of this size, which overlap by more than a comparison takes.
const PIECE: usize = 16 << 10;
const OVERLAP: usize = 64;

/// A hook in a slot.
#[derive(Clone, Copy)]
pub struct Patch {
    /// What the slot held before.
    pub former: u64,
    /// The hook's variant.
    pub variant: u64,
}

/// A slot for which a set has a hook.
pub struct Slot {
    pub relocation: Relocation,
    pub hook: &'static Hook,
    /// What it held at the last look; `None` before the first.
    pub seen: Option<u64>,
    /// The last hook that was put there. Something else may have replaced it.
    pub patch: Option<Patch>,
}

impl Slot {
    /// An object's slots for these hooks; `None` if it has been unloaded.
    pub fn all_of(object: &Object, hooks: &[&'static Hook]) -> Option<Vec<Slot>> {
        let (mut slots, mut buffer) = (Vec::new(), [0; LONGEST_NAME]);
        for relocation in object.relocations()? {
            let name = object.symbol_name(relocation.symbol, &mut buffer)?;
            let hook = hooks.iter().find(|hook| hook.name.as_bytes() == name);
            slots.extend(hook.map(|&hook| Slot { relocation, hook, seen: None, patch: None }));
        }
        Some(slots)
    }

    pub fn address(&self) -> Address {
        self.relocation.slot
    }

    pub fn kind(&self) -> SlotKind {
        self.relocation.kind
    }

    /// Stores `new` if the slot holds `old`, and says whether it did; `None` if the slot cannot be written.
    pub fn replace(&self, object: &Object, old: u64, new: u64) -> Option<bool> {
        let at = self.address();
        let work = || {
            if !object.still_has(self.relocation, self.hook.name) || object.memory.u64(at) != Some(old) {
                return Some(false);
            }
            // SAFETY: the slot is for this function, and both values lead to it.
            unsafe { exchange(object, at, old, new) }
        };
        object.while_loaded(work).unwrap_or(Some(false))
    }
}

/// Stores `new` in a word of an object if that holds `old`, and says whether it did; `None` if it cannot be written.
///
/// Only a page that is found read-only has its protection changed. One of RELRO that is writable is still being
/// relocated, or was left so by another tool.
///
/// # Safety
/// The object stays loaded, and works with either value.
pub unsafe fn exchange(object: &Object, at: Address, old: u64, new: u64) -> Option<bool> {
    let page_size = arch::page_size();
    let protect = |access| {
        // SAFETY: the page is the object's data, which stays mapped and readable.
        unsafe { mprotect((at.0 as usize & !(page_size - 1)) as *mut _, page_size, access) }.ok()
    };
    // SAFETY: the caller's promise.
    let exchange = || unsafe { object.memory.compare_exchange(at, old, new) }.map(|found| found == old);
    // The loader may protect the page just after the test.
    if let Some(is_stored) = is_writable(at).then(exchange).flatten() {
        return Some(is_stored);
    }
    object.relro.contains(&at.0).then_some(())?;
    protect(MprotectFlags::READ | MprotectFlags::WRITE)?;
    let is_stored = exchange();
    protect(MprotectFlags::READ);
    is_stored
}

/// Has the kernel add 0 to the word, atomically. Unlike a store, that raises no signal for another library to see.
fn is_writable(at: Address) -> bool {
    let (command, add_nothing) = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG, libc::FUTEX_OP_ADD << 28);
    let nobody_waits = 0u32;
    // SAFETY: no memory changes, and no thread waits at either address.
    let result = unsafe {
        libc::syscall(libc::SYS_futex, &raw const nobody_waits, command, 0, 0usize, at.0, add_nothing)
    };
    result >= 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// The hooks of the functions whose addresses the object's code compares. It may hold a copy from before the hook came,
/// or get one from another library, and the two would then differ.
pub fn compared_hooks(object: &Object, slots: &[Slot]) -> Vec<&'static Hook> {
    // Neither does, and reading all of their code would add to every JVM's resident size.
    if object.is_libjvm() || object.is_libc() {
        return Vec::new();
    }
    let (mut compared, mut bytes) = (Vec::new(), Vec::with_capacity(PIECE + OVERLAP));
    let pieces =
        object.code.iter().flat_map(|code| code.clone().step_by(PIECE).map(|start| (start, code.end)));
    for (start, end) in pieces.take(MOST_CODE / PIECE) {
        bytes.clear();
        let words = (start..end.min(start + (PIECE + OVERLAP) as u64)).step_by(size_of::<u64>());
        for word in words.map_while(|at| object.memory.u64(Address(at))) {
            bytes.extend_from_slice(&word.to_le_bytes());
        }
        for address in arch::compared_slots(&bytes, start) {
            // A variable is also compared with null. Only the GOT has the function's address for certain.
            let is_it = |slot: &&Slot| slot.address().0 == address && slot.kind() == SlotKind::Address;
            compared.extend(slots.iter().find(is_it).map(|slot| slot.hook));
        }
    }
    compared
}
