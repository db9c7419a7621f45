//! Thread ids and the kernel's clocks.

use crate::arch::{self, Call};

/// The kernel's id of a thread, in the process's own pid namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tid(pub u32);

impl Tid {
    /// The calling thread.
    pub fn current() -> Tid {
        // SAFETY: the call takes no argument.
        Tid(unsafe { arch::system_call(Call::Gettid, [0; 4]) } as u32)
    }

    /// The calling thread as the C library remembers it, which takes no system call.
    pub fn remembered() -> Tid {
        let mut cpu_clock = 0;
        // SAFETY: the calling thread is alive, and the pointer is writable.
        match unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut cpu_clock) } {
            0 => Tid::of_cpu_clock(cpu_clock),
            _ => Tid::current(),
        }
    }

    /// The thread's CPU clock, in the kernel's encoding: the inverted id, "per thread", "scheduler time".
    pub fn cpu_clock(self) -> libc::clockid_t {
        (!self.0).wrapping_shl(3) as libc::clockid_t | 6
    }

    /// The clock of its user and system time, which most kernels advance by a whole tick when one finds the thread.
    pub fn ticking_clock(self) -> libc::clockid_t {
        self.cpu_clock() & !3
    }

    /// The thread that has this CPU clock.
    pub fn of_cpu_clock(clock: libc::clockid_t) -> Tid {
        Tid(!clock.wrapping_shr(3) as u32)
    }

    /// The nanoseconds that the thread has run; `None` once it is gone.
    pub fn cpu_time(self) -> Option<u64> {
        read(self.cpu_clock())
    }

    /// The nanoseconds on [`Tid::ticking_clock`].
    pub fn ticked_time(self) -> Option<u64> {
        read(self.ticking_clock())
    }

    /// Those of them in user code.
    pub fn ticked_user_time(self) -> Option<u64> {
        read(self.ticking_clock() | 1)
    }
}

fn read(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: writes only `time`.
    (unsafe { libc::clock_gettime(clock, &mut time) } == 0)
        .then(|| (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64))
}

/// The one clock of every timestamp: `CLOCK_MONOTONIC`, in nanoseconds. It needs no system call.
pub fn now() -> u64 {
    read(libc::CLOCK_MONOTONIC).unwrap_or(0)
}

/// The nanoseconds that the calling thread has run.
pub fn thread_cpu_time() -> u64 {
    read(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0)
}

/// The nanoseconds that all threads of the process have run.
pub fn process_cpu_time() -> u64 {
    read(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0)
}

/// The nanoseconds between two ticks of the scheduler, which is when CPU timers are checked.
pub fn tick_length() -> u64 {
    let mut resolution = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let arguments = [libc::CLOCK_MONOTONIC_COARSE as usize, &raw mut resolution as usize, 0, 0];
    // SAFETY: writes only `resolution`.
    unsafe { arch::system_call(Call::ClockGetres, arguments) };
    // gVisor says 1 ns, and checks its timers every 10 ms.
    if resolution.tv_nsec < 100_000 { 10_000_000 } else { resolution.tv_nsec as u64 }
}
