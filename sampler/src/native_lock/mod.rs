//! The hooks of `-e nativelock`, for the functions that lock a pthread mutex or rwlock.
//!
//! A lock that is free is taken with no look at a clock. Any other call is timed.

mod fast_path;
mod waits;

use core::ffi::{c_int, c_void};

use libc::{clockid_t, timespec};

use self::fast_path::{Attempt, Mode};
pub use self::fast_path::{LIBC, Libc};
pub use self::waits::{Caller, EVENT, open, record_in_progress, set_threshold};
use crate::hook;
use crate::hook::Hook;

/// Defines a hook whose arguments after the lock are these. `$is_plain` says that they cannot make the call fail.
macro_rules! lock_hook {
    ($hook:ident = $name:literal, $function:ident($($argument:ident: $type:ty),*), $mode:ident, $caller:ident, $is_plain:expr) => {
        hook!(pub static $hook = $name, $function);

        unsafe extern "C" fn $function<const V: usize>(lock: *mut c_void, $($argument: $type),*) -> c_int {
            // SAFETY: this variant is running, and the arguments are its caller's.
            unsafe {
                let original = $hook.original::<unsafe extern "C" fn(*mut c_void, $($type),*) -> c_int>(V);
                if !EVENT.is_open() {
                    return original(lock, $($argument),*);
                }
                match fast_path::attempt(lock, Mode::$mode, Some(original as usize).filter(|_| $is_plain)) {
                    Attempt::Taken => 0,
                    Attempt::LooksFree => original(lock, $($argument),*),
                    attempt => waits::time(&$hook, Caller::$caller, attempt, &move || original(lock, $($argument),*)),
                }
            }
        }
    };
}

/// Defines the hooks of a function and of its two variants with a deadline.
macro_rules! lock_hooks {
    ($mode:ident: $a:ident = $plain:literal, $f:ident; $b:ident = $timed:literal, $g:ident; $c:ident = $clock:literal, $h:ident) => {
        lock_hook!($a = $plain, $f(), $mode, Application, true);
        lock_hook!($b = $timed, $g(until: *const timespec), $mode, Application, is_valid(libc::CLOCK_REALTIME, until));
        lock_hook!($c = $clock, $h(clock: clockid_t, until: *const timespec), $mode, Application, is_valid(clock, until));
    };
}

lock_hooks!(Mutex:
    MUTEX_LOCK = "pthread_mutex_lock", mutex_lock;
    MUTEX_TIMEDLOCK = "pthread_mutex_timedlock", mutex_timedlock;
    MUTEX_CLOCKLOCK = "pthread_mutex_clocklock", mutex_clocklock
);
lock_hooks!(Read:
    RDLOCK = "pthread_rwlock_rdlock", rdlock;
    TIMEDRDLOCK = "pthread_rwlock_timedrdlock", timedrdlock;
    CLOCKRDLOCK = "pthread_rwlock_clockrdlock", clockrdlock
);
lock_hooks!(Write:
    WRLOCK = "pthread_rwlock_wrlock", wrlock;
    TIMEDWRLOCK = "pthread_rwlock_timedwrlock", timedwrlock;
    CLOCKWRLOCK = "pthread_rwlock_clockwrlock", clockwrlock
);
lock_hook!(JVM_MUTEX_LOCK = "pthread_mutex_lock", jvm_mutex_lock(), Mutex, Jvm, true);

/// The hooks for all libraries. [`JVM_MUTEX_LOCK`] takes the place of the first in libjvm.
pub static HOOKS: [&Hook; 9] = [
    &MUTEX_LOCK,
    &MUTEX_TIMEDLOCK,
    &MUTEX_CLOCKLOCK,
    &RDLOCK,
    &TIMEDRDLOCK,
    &CLOCKRDLOCK,
    &WRLOCK,
    &TIMEDWRLOCK,
    &CLOCKWRLOCK,
];

/// Whether a deadline is one that the C library accepts. It may refuse another even for a lock that is free.
///
/// # Safety
/// `until` is null or readable.
unsafe fn is_valid(clock: clockid_t, until: *const timespec) -> bool {
    // SAFETY: the caller's promise.
    let until = unsafe { until.as_ref() };
    matches!(clock, libc::CLOCK_REALTIME | libc::CLOCK_MONOTONIC)
        && until.is_some_and(|until| until.tv_sec >= 0 && (0..1_000_000_000).contains(&until.tv_nsec))
}
