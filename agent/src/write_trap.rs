//! Runs a function on whichever thread first writes to a word, before that write is done.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};

use crate::sync::lock;
use crate::{arch, dispositions, failure};

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// The word, which begins a read-only page.
static WORD: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
/// A `&mut dyn FnMut()`.
static WORK: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
/// As with the permanent fault handler, there is a function for each handler that it is put in front of.
static HANDLERS: [Handler; 4] = [on_fault::<0>, on_fault::<1>, on_fault::<2>, on_fault::<3>];
static PREVIOUS_HANDLERS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];
static TURN: Mutex<()> = Mutex::new(());

unsafe extern "C" fn on_fault<const N: usize>(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    let word = WORD.load(SeqCst);
    // SAFETY: the kernel passes the fault's details.
    if word.is_null() || unsafe { (*info).si_addr() } != word {
        // SAFETY: this handler had the signal before.
        return unsafe {
            std::mem::transmute::<usize, Handler>(PREVIOUS_HANDLERS[N].load(SeqCst))(signal, info, context)
        };
    }
    // The work may read memory that faults. The kernel restores the mask at the return.
    let faults = dispositions::mask_of(&jprof_sampler::fault::SIGNALS);
    // SAFETY: the kernel only reads the set. `on_write` keeps the work and the page until the write is done.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            libc::SIG_UNBLOCK,
            &raw const faults,
            0usize,
            size_of::<u64>(),
        );
        failure::catch(&mut *WORK.load(SeqCst).cast::<&mut dyn FnMut()>());
        let _ = mprotect(word, arch::page_size(), MprotectFlags::READ | MprotectFlags::WRITE);
    }
}

/// Lends a word to `cause`, and runs `work` at the first write to it. If that cannot be arranged, neither runs.
///
/// # Safety
/// No thread uses the word once `cause` has returned. The one that writes holds no lock that `work` needs.
pub unsafe fn on_write(mut work: &mut (dyn FnMut() + Send), cause: impl FnOnce(*mut i32)) {
    let (_turn, bytes) = (lock(&TURN), arch::page_size());
    // A shared mapping merges with no neighbour, so changing its protection cannot fail for want of mappings.
    // SAFETY: the kernel chooses the place.
    let Ok(word) = (unsafe { mmap_anonymous(null_mut(), bytes, ProtFlags::READ, MapFlags::SHARED) }) else {
        return;
    };
    let mut work: &mut dyn FnMut() = &mut work;
    WORK.store((&raw mut work).cast(), SeqCst);
    WORD.store(word, SeqCst);
    let handlers =
        Vec::from_iter(HANDLERS.map(|handler| handler as usize).into_iter().zip(&PREVIOUS_HANDLERS));
    // SAFETY: a handler passes on every fault but the one at the word.
    unsafe { dispositions::with_fault_handler(&handlers, || cause(word.cast())) };
    WORD.store(null_mut(), SeqCst);
    // SAFETY: the caller's promise.
    let _ = unsafe { munmap(word, bytes) };
}
