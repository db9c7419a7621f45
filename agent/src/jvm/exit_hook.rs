//! Puts functions of the agent's in front of libjvm's calls of `_exit` and `abort`, which run no exit handlers.
//!
//! `-XX:+ExitOnOutOfMemoryError` and `-XX:+CrashOnOutOfMemoryError` end there, before JVMTI's `ResourceExhausted`.
//! Only libjvm's own slots in its global offset table change, so no other library's calls do.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory};
use rustix::mm::{MprotectFlags, mprotect};

use super::Jvm;
use crate::libraries::{Libraries, Library};

const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
/// The size of an `Elf64_Rela`, and of an `Elf64_Sym`.
const ENTRY_BYTES: u64 = 24;

static BEFORE_END: OnceLock<fn()> = OnceLock::new();
static ABORT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

extern "C" fn exit_hook(status: c_int) -> ! {
    BEFORE_END.get().inspect(|before_end| before_end());
    // SAFETY: this is the call that libjvm was making.
    unsafe { libc::_exit(status) }
}

extern "C" fn abort_hook() -> ! {
    BEFORE_END.get().inspect(|before_end| before_end());
    // SAFETY: this is the call that libjvm was making. The agent's own `abort` is another function.
    unsafe { std::mem::transmute::<*mut c_void, extern "C" fn() -> !>(ABORT.load(Ordering::SeqCst))() }
}

/// Has `before_end` run first from now on.
pub fn install(jvm: &Jvm, before_end: fn()) -> Result<(), String> {
    let memory = crate::dispositions::guard_faults()?;
    BEFORE_END.get_or_init(|| before_end);
    ABORT.store(jvm.symbol(c"abort").ok_or("the C library has no abort")?, Ordering::SeqCst);
    let mut libraries = Libraries::default();
    libraries.refresh(memory);
    let libjvm = jvm.symbol(c"JNI_CreateJavaVM").and_then(|export| libraries.at(Address(export as u64)));
    let slots = libjvm.and_then(|libjvm| slots(memory, libjvm)).filter(|slots| !slots.is_empty());
    let (Some(libjvm), Some(slots)) = (libjvm, slots) else {
        return Err("libjvm's imports cannot be read".into());
    };
    for (slot, hook) in slots {
        let page_size = crate::arch::page_size() as u64;
        let page = slot.0 & !(page_size - 1);
        // The loader makes only the whole pages of this segment read-only.
        let is_read_only = libjvm.relro.contains(&slot.0) && page + page_size <= libjvm.relro.end;
        let protect = |access| match is_read_only {
            // SAFETY: the page is libjvm's data, which stays readable.
            true => unsafe { mprotect(page as *mut _, page_size as usize, access) },
            false => Ok(()),
        };
        protect(MprotectFlags::READ | MprotectFlags::WRITE).map_err(|error| error.to_string())?;
        // SAFETY: the slot is an aligned word that is writable now, and the hook has its function's signature.
        unsafe { AtomicUsize::from_ptr(slot.0 as *mut usize) }.store(hook, Ordering::SeqCst);
        let _ = protect(MprotectFlags::READ);
    }
    Ok(())
}

/// Each slot that a library has for one of the two functions, with its hook.
fn slots(memory: SafeMemory, library: &Library) -> Option<Vec<(Address, usize)>> {
    let dynamic = library.dynamic?;
    let value = |wanted: u64| {
        let tags = (0..).map_while(|index| memory.u64(dynamic.words(2 * index)).filter(|&tag| tag != 0));
        memory.u64(dynamic.words(2 * tags.into_iter().position(|tag| tag == wanted)? as i64 + 1))
    };
    // glibc adds the bias to these in place, and musl does not.
    let address = |tag| value(tag).map(|at| Address(if at < library.bias { at + library.bias } else { at }));
    let (symbols, names, mut slots) = (address(DT_SYMTAB)?, address(DT_STRTAB)?, Vec::new());
    for (table, size) in [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)] {
        let Some((table, size)) = address(table).zip(value(size)) else { continue };
        for relocation in (0..size / ENTRY_BYTES).map(|index| table.plus(index * ENTRY_BYTES)) {
            let symbol = memory.u64(relocation.words(1))? >> 32;
            let name = names.plus(memory.u32(symbols.plus(symbol * ENTRY_BYTES))?.into());
            let hook = match memory.c_string(name, &mut [0; 8]) {
                b"_exit" => exit_hook as *const () as usize,
                b"abort" => abort_hook as *const () as usize,
                _ => continue,
            };
            slots.push((Address(library.bias + memory.u64(relocation)?), hook));
        }
    }
    Some(slots)
}
