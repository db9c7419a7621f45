//! Survives the agent's own memory faults, and passes every other fault on.
//!
//! Both kinds of recovery edit the saved registers and return: a [`SafeMemory`] load resumes after
//! itself, and a guarded call resumes as if the function had returned. The handler uses no stack at all,
//! so HotSpot's is entered just as the kernel would have entered it.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use jprof_walk::{Address, Memory};

use crate::arch::{self, CacheAligned, Call};

/// A handler that takes `SA_SIGINFO`'s three arguments.
pub type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// If another library puts its handler over ours, ours goes on top again. That library may forward to the handler that
/// it replaced, so each installation is a function of its own, with its own previous handler.
pub static HANDLERS: [Handler; 4] = [on_fault::<0>, on_fault::<1>, on_fault::<2>, on_fault::<3>];
/// The signals that a bad read raises.
pub const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
/// The signals that the processor raises. Blocking one turns its fault into the end of the process.
pub const SYNCHRONOUS_SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
/// How many threads can be in a guarded call at once.
pub(crate) const GUARD_COUNT: usize = 256;

/// The handler that each installation replaced, in the order of [`SIGNALS`].
static PREVIOUS_HANDLERS: [[AtomicUsize; 2]; 4] = [const { [AtomicUsize::new(0), AtomicUsize::new(0)] }; 4];
static GUARDS: [CacheAligned<Guard>; GUARD_COUNT] =
    [const { CacheAligned(Guard { stack: AtomicU64::new(0), thread: AtomicU64::new(0) }) }; GUARD_COUNT];
/// No guard from this index on has been used. HotSpot faults often, and the handler searches the others each time.
static GUARDS_USED: AtomicUsize = AtomicUsize::new(0);
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
static MAY_USE_ALTERNATE_STACK: AtomicBool = AtomicBool::new(false);

/// Notes that the action of one of [`SIGNALS`] has `SA_ONSTACK`, which HotSpot's own has not.
pub fn expect_alternate_stack() {
    MAY_USE_ALTERNATE_STACK.store(true, Ordering::Relaxed);
}

pub(crate) fn may_use_alternate_stack() -> bool {
    MAY_USE_ALTERNATE_STACK.load(Ordering::Relaxed)
}

/// Runs `work` with the signal mask of the sampling signals' handler, whatever the thread's own is.
#[inline(always)]
pub(crate) fn with_only_faults_unblocked<T>(work: impl FnOnce() -> T) -> Option<T> {
    let set_mask = |mask: u64| {
        let mut former = 0u64;
        let (new, old) = (&raw const mask as usize, &raw mut former as usize);
        // SAFETY: the kernel reads one word and writes the other.
        let result =
            unsafe { arch::system_call(Call::SigProcMask, [libc::SIG_SETMASK as usize, new, old, 8]) };
        (result == 0).then_some(former)
    };
    let without = |mask: u64, &signal: &c_int| mask & !1u64.wrapping_shl(signal.wrapping_sub(1) as u32);
    let former = set_mask(SYNCHRONOUS_SIGNALS.iter().fold(u64::MAX, without))?;
    let result = work();
    set_mask(former);
    Some(result)
}

/// Has one of [`HANDLERS`] pass other code's faults on to `handler`. It comes before that one is installed.
///
/// # Safety
/// `handler` is the address of a function that handles `signal`.
pub unsafe fn set_previous_handler(installation: usize, signal: c_int, handler: usize) {
    if let Some([segv, bus]) = PREVIOUS_HANDLERS.get(installation) {
        if signal == libc::SIGBUS { bus } else { segv }.store(handler, Ordering::Release);
    }
}

/// The process's own memory, where a bad read gives `None`. A value is proof that the fault handler is installed.
#[derive(Clone, Copy)]
pub struct SafeMemory(());

impl SafeMemory {
    /// The memory, once the fault handler has been installed. It is never removed.
    pub fn get() -> Option<SafeMemory> {
        IS_INSTALLED.load(Ordering::Acquire).then_some(SafeMemory(()))
    }

    /// Notes that the fault handler has been installed.
    ///
    /// # Safety
    /// From now on, each of [`SIGNALS`] reaches one of [`HANDLERS`].
    pub unsafe fn handler_was_installed() -> SafeMemory {
        IS_INSTALLED.store(true, Ordering::Release);
        SafeMemory(())
    }

    /// Stores `new` in an aligned word if that is `old`, and gives what it was; `None` if it cannot be written.
    ///
    /// # Safety
    /// Whatever uses the word can do with `new`.
    pub unsafe fn compare_exchange(self, at: Address, old: u64, new: u64) -> Option<u64> {
        // SAFETY: the caller's promise.
        unsafe { arch::compare_exchange(at, old, new) }
    }

    /// The same proof, for what keeps a reference to its memory.
    pub fn as_static(self) -> &'static SafeMemory {
        &SafeMemory(())
    }
}

impl Memory for SafeMemory {
    #[inline(always)]
    fn u64(&self, at: Address) -> Option<u64> {
        arch::load_u64(at)
    }

    #[inline(always)]
    fn u32(&self, at: Address) -> Option<u32> {
        arch::load_u32(at)
    }

    #[inline(always)]
    fn u16(&self, at: Address) -> Option<u16> {
        arch::load_u16(at)
    }

    #[inline(always)]
    fn u8(&self, at: Address) -> Option<u8> {
        arch::load_u8(at)
    }
}

/// The way back from a function that may fault.
struct Guard {
    /// The stack pointer to resume with; 0 outside the call.
    stack: AtomicU64,
    /// The thread pointer of the thread that has claimed the guard, or 0.
    thread: AtomicU64,
}

impl SafeMemory {
    /// Calls `function` with three integer arguments, and says whether it returned without a fault. Callers that differ
    /// in `first_guard` do not meet.
    ///
    /// # Safety
    /// `function` takes such arguments, and may be abandoned at any instruction: it takes no lock.
    pub(crate) unsafe fn call(
        self,
        function: *const c_void,
        [a, b, c]: [u64; 3],
        first_guard: usize,
    ) -> bool {
        let claim = |offset: usize| {
            let index = first_guard.wrapping_add(offset) % GUARD_COUNT;
            let guard = &GUARDS.get(index)?.0;
            guard
                .thread
                .compare_exchange(0, arch::thread_pointer(), Ordering::Acquire, Ordering::Relaxed)
                .ok()?;
            Some((index, guard))
        };
        let Some((index, guard)) = (0..GUARD_COUNT).find_map(claim) else { return false };
        if GUARDS_USED.load(Ordering::Relaxed) <= index {
            GUARDS_USED.fetch_max(index.wrapping_add(1), Ordering::Relaxed);
        }
        // SAFETY: the caller's promise; and the fault handler is installed, and will find this thread's guard.
        let returned = unsafe { arch::call_guarded(a, b, c, function, guard.stack.as_ptr()) };
        guard.thread.store(0, Ordering::Release);
        returned
    }
}

/// Edits the saved registers if the fault is the agent's own, and otherwise jumps to the previous handler.
#[unsafe(naked)]
unsafe extern "C" fn on_fault<const INSTALLATION: usize>(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    arch::fault_handler!(
        guards: GUARDS,
        guard: Guard,
        guards_used: GUARDS_USED,
        previous: PREVIOUS_HANDLERS,
        installation: INSTALLATION,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    extern "C" fn read(at: *const u64, _: u64, _: u64) -> u64 {
        // SAFETY: the tests call this only behind a guard.
        unsafe { at.read_volatile() }
    }

    #[test]
    fn a_bad_load_and_a_call_that_faults_both_come_back() {
        // SAFETY: the action is complete, and the previous handler is std's.
        let memory = unsafe {
            for signal in SIGNALS {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &mut action);
                set_previous_handler(0, signal, action.sa_sigaction);
                (action.sa_sigaction, action.sa_flags) = (HANDLERS[0] as usize, libc::SA_SIGINFO);
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
            SafeMemory::handler_was_installed()
        };
        let word = std::hint::black_box(&7u64);
        let good = std::ptr::from_ref(word) as u64;
        assert_eq!((memory.u64(Address(good)), memory.u64(Address(8))), (Some(7), None));
        for first_guard in [0, 5, GUARD_COUNT - 1] {
            // SAFETY: `read` takes these arguments and no lock.
            let call = |at| unsafe { memory.call(read as *const c_void, [at, 0, 0], first_guard) };
            assert_eq!([call(good), call(8), call(good)], [true, false, true]);
        }
    }
}
