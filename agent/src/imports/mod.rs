//! Puts hooks in the slots through which loaded libraries call their imports, and takes them out again.
//!
//! A library that is loaded later is patched at the next `dlsym`, which is how its first function is found. `dlopen`
//! itself is left alone: it searches by its caller, and a hook that ran after it would be that caller.

mod binding;
mod importer;
mod object;
mod patcher;
mod slot;

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, TryLockError};

use jprof_sampler::fault::SafeMemory;
use jprof_walk::Address;
use rustix::thread::{Timespec, nanosleep};

use self::binding::Unbound;
pub use self::importer::{HookSet, Import};
pub use self::object::Object;
use self::patcher::Patcher;
use crate::sync::lock;
use crate::{arch, dispositions, failure, handler_memory, libraries};

/// How often and how long `dlsym` waits for another thread to finish patching. It may hold a lock that this one needs.
const ATTEMPTS: u32 = 200;
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000 };

/// The sets that are in place, after [`LOOKUPS`] if there are any. The loader's own lock is never taken under this one.
static PATCHERS: Mutex<Vec<Patcher>> = Mutex::new(Vec::new());
/// The process that has sets in place, or 0. In the child of a fork, a lock may be held for good.
static PROCESS: AtomicU32 = AtomicU32::new(0);

jprof_sampler::hook!(static DLSYM = "dlsym", dlsym);
/// An allocator may call `dlsym` when it cannot serve the allocations of patching.
static LOOKUPS: HookSet =
    HookSet { hooks: &[&DLSYM], essential: &[], wanted: |import| !import.importer.defines("malloc") };

/// Jumps to the original, which therefore sees the true caller.
#[unsafe(naked)]
unsafe extern "C" fn dlsym<const V: usize>() {
    arch::call_then_jump!(before_dlsym::<V>)
}

extern "C" fn before_dlsym<const V: usize>(handle: *mut c_void) -> usize {
    if handle != libc::RTLD_DEFAULT && handle != libc::RTLD_NEXT && PROCESS.load(Relaxed) != 0 {
        patch_for_application();
    }
    // SAFETY: this variant is running.
    unsafe { DLSYM.original(V) }
}

#[inline(never)]
fn patch_for_application() {
    // SAFETY: `errno` is this thread's.
    let errno = unsafe { *libc::__errno_location() };
    if PROCESS.load(Relaxed) == std::process::id() && !dispositions::faults_are_blocked() {
        failure::observe(|| patch_all(lock_soon, true));
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

fn lock_soon() -> Option<MutexGuard<'static, Vec<Patcher>>> {
    (0..ATTEMPTS).find_map(|_| match PATCHERS.try_lock() {
        Ok(patchers) => Some(patchers),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => {
            // The C library's sleep is a cancellation point, which `dlsym` is not.
            let _ = nanosleep(&PAUSE);
            None
        }
    })
}

fn ask_loader(questions: &[Unbound]) -> Vec<(Address, Option<u64>)> {
    questions.iter().map(|unbound| (unbound.slot, unbound.ask_loader())).collect()
}

fn patch_all(lock: fn() -> Option<MutexGuard<'static, Vec<Patcher>>>, may_ask: bool) {
    let patch = |answers: &[_]| match lock() {
        Some(mut patchers) => patchers.iter_mut().flat_map(|patcher| patcher.patch(answers)).collect(),
        None => Vec::new(),
    };
    let questions = patch(&[]);
    if may_ask && !questions.is_empty() {
        patch(&ask_loader(&questions));
    }
}

/// A set of hooks that is in place, until this is dropped.
pub struct Interception {
    set: &'static HookSet,
    /// The loader's counts at the last tick.
    version: Mutex<Option<(u64, u64)>>,
}

/// Puts the hooks in every library, now and as more are loaded.
pub fn intercept(set: &'static HookSet) -> Result<Interception, String> {
    let memory = dispositions::guard_faults()?;
    handler_memory::lend_stacks()
        .map_err(|error| format!("cannot map stacks for hooks in the JVM: {error}"))?;
    let mut patchers = lock(&PATCHERS);
    if patchers.is_empty() {
        patchers.push(Patcher::new(&LOOKUPS, memory));
    }
    patchers.push(Patcher::new(set, memory));
    PROCESS.store(std::process::id(), Relaxed);
    drop(patchers);
    let interception = Interception { set, version: Mutex::default() };
    patch_all(|| Some(lock(&PATCHERS)), true);
    Ok(interception)
}

/// Puts the hooks in the libraries that are loaded now, for good, and says whether any slot has one.
pub fn intercept_for_good(set: &'static HookSet) -> Result<bool, String> {
    let mut patcher = Patcher::new(set, dispositions::guard_faults()?);
    let mut patch = |answers: &[_]| {
        let _no_other_changes_a_page = lock(&PATCHERS);
        patcher.patch(answers)
    };
    let answers = ask_loader(&patch(&[]));
    patch(&answers);
    Ok(patcher.has_patched())
}

/// Stores `new` in a word of a library's data that holds `old`, even a read-only one, and says whether it did.
///
/// # Safety
/// The library stays loaded, and works with either value.
pub unsafe fn replace_word(library: &Object, at: Address, old: u64, new: u64) -> bool {
    let _no_other_changes_a_page = lock(&PATCHERS);
    // SAFETY: the caller's promise.
    unsafe { slot::exchange(library, at, old, new) == Some(true) }
}

/// HotSpot's library.
pub fn libjvm(memory: SafeMemory) -> Option<Object> {
    Object::all(memory).into_iter().find(Object::is_libjvm)
}

/// The C library, or the part of it that defines a symbol.
pub fn libc_part_with(memory: SafeMemory, symbol: &str) -> Option<Object> {
    Object::all(memory).into_iter().find(|object| object.is_part_of_libc() && object.defines(symbol))
}

impl Interception {
    /// Patches the libraries that came without a `dlsym`, and the slots that the loader has bound over a hook.
    pub fn tick(&self) {
        // Asking keeps a library loaded for a moment, so it waits until none is coming or going.
        let version = Some(libraries::version());
        let is_settled = std::mem::replace(&mut *lock(&self.version), version) == version;
        patch_all(|| Some(lock(&PATCHERS)), is_settled);
    }

    /// A sentence on each kind of call that went unseen.
    pub fn notes(&self) -> Vec<String> {
        lock(&PATCHERS).iter().filter(|it| std::ptr::eq(it.set, self.set)).flat_map(Patcher::notes).collect()
    }
}

impl Drop for Interception {
    fn drop(&mut self) {
        let mut patchers = lock(&PATCHERS);
        if let Some(index) = patchers.iter().position(|patcher| std::ptr::eq(patcher.set, self.set)) {
            patchers.remove(index).restore();
        }
        if patchers.len() == 1 {
            PROCESS.store(0, Relaxed);
            patchers.drain(..).for_each(|lookups| lookups.restore());
        }
    }
}
