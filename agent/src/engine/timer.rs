//! A POSIX timer on one thread's CPU clock. It needs neither a descriptor nor a privilege.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering};

use jprof_sampler::clock::{self, Tid};
use jprof_sampler::handler::signal_value;
use jprof_sampler::pacing::Pacing;
use jprof_sampler::random::Random;
use jprof_sampler::sample_header::EventIndex;
use jprof_sampler::thread_timer::{Driver, Slot, TIMERS_PER_KIND, ThreadTimer, set_timer};

use super::quota::Permit;
use crate::sync::wait_until;

/// Where the search for a free slot begins.
static NEXT_NUMBER: AtomicU32 = AtomicU32::new(0);

/// One thread's running timer.
pub struct CpuTimer {
    /// The kernel's id. libc's wrappers are avoided: before glibc 2.34 they are in another library.
    id: i32,
    slot: Option<&'static Slot>,
    interval: u64,
    /// The signal that was late when the timer was last revived, by the time that it was due.
    revived_for: u64,
    _permit: Permit,
}

impl CpuTimer {
    /// Starts sampling a thread.
    pub fn start(
        tid: Tid,
        signal: c_int,
        event: EventIndex,
        interval: u64,
        permit: Permit,
    ) -> Option<CpuTimer> {
        let next = || NEXT_NUMBER.fetch_add(1, Ordering::Relaxed) % TIMERS_PER_KIND as u32;
        let mut candidates = std::iter::repeat_with(next).take(TIMERS_PER_KIND);
        let (number, slot) = candidates
            .find_map(|number| Some((number, Slot::of_timer(number).filter(|slot| slot.is_free())?)))?;
        let mut id = 0;
        // SAFETY: all zeros is a valid `sigevent`, and the kernel writes only `id`.
        let created = unsafe {
            let mut notification: libc::sigevent = std::mem::zeroed();
            notification.sigev_notify = libc::SIGEV_THREAD_ID;
            notification.sigev_notify_thread_id = tid.0 as c_int;
            notification.sigev_signo = signal;
            notification.sigev_value.sival_ptr = signal_value(number) as *mut _;
            libc::syscall(libc::SYS_timer_create, tid.cpu_clock(), &raw const notification, &raw mut id) == 0
        };
        // Each tick that finds the thread stands for a whole one, or brief threads would get too little.
        let interval = interval.max(clock::tick_length());
        let mut timer =
            created.then(|| CpuTimer { id, slot: None, interval, revived_for: 0, _permit: permit })?;
        let (pacing, first) =
            Pacing::start(interval, clock::tick_length(), tid.cpu_time()?, Random::seeded(tid.0.into()));
        let thread_timer = ThreadTimer {
            event,
            interval,
            tid,
            thread_pointer: 0,
            driver: Driver::Timer(id, pacing),
            ring: None,
        };
        // SAFETY: it has no descriptor and no buffer. Setting a timer that has been deleted only fails.
        timer.slot = Some(unsafe { slot.fill(thread_timer) }.then_some(slot)?);
        set_timer(id, first, interval);
        Some(timer)
    }

    /// The thread's CPU time at which the next signal should come.
    pub fn due(&self) -> u64 {
        self.slot.map_or(u64::MAX, Slot::due)
    }

    /// Sets the timer again if its signal is very late. The kernel does that when the signal is delivered, and so never
    /// for one that was discarded.
    pub fn revive(&mut self, cpu_time: u64) {
        let due = self.due();
        if cpu_time.saturating_sub(due) > 2 * self.interval
            && std::mem::replace(&mut self.revived_for, due) != due
        {
            set_timer(self.id, clock::tick_length(), self.interval);
        }
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        wait_until(|| self.slot.is_none_or(Slot::try_empty));
        // SAFETY: the timer is this one's own.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.id) };
    }
}
