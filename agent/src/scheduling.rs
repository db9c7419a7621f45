//! Gets a sampling thread a processor when it wakes, ahead of threads that are busy.
//!
//! One that waits its turn looks when the others have gone to sleep, and so misses their bursts of work. From Linux 6.12,
//! a thread preempts those with a longer slice than its own. That needs no privilege, and gives it no more CPU time.

use jprof_profile::seccomp;

/// The kernel's default is 0.7 ms or more.
const SLICE_NANOS: u64 = 300_000;

/// Shortens the calling thread's slice, and says whether it will now preempt others.
pub fn shorten_slice() -> bool {
    if seccomp::may_kill() {
        return false;
    }
    let size = size_of::<libc::sched_attr>();
    // SAFETY: the structure has only integers, and the kernel is given its size, which it stores in it.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let has_slice = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
            && attributes.sched_runtime > SLICE_NANOS;
        attributes.sched_runtime = SLICE_NANOS;
        has_slice && libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) == 0
    }
}
