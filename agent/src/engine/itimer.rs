//! The process's one profiling timer, for kernels and sandboxes that have nothing better.

use std::sync::atomic::Ordering;

use jprof_profile::model::Coverage;

use super::{Engine, Setup};
use crate::signal::clock;
use crate::signal::handler::{ITIMER_ACCOUNTED, ITIMER_EVENT, ITIMER_INTERVAL};

/// The engine.
pub struct Itimer(());

/// Sets the timer's period, and gives the former one in microseconds.
fn exchange(nanos: Option<u64>) -> i64 {
    let span = |nanos: u64| libc::timeval {
        tv_sec: (nanos / 1_000_000_000) as i64,
        tv_usec: (nanos / 1000 % 1_000_000) as i64,
    };
    let setting = |nanos: u64| libc::itimerval { it_interval: span(nanos), it_value: span(nanos) };
    let mut former = setting(0);
    // SAFETY: the kernel reads the one struct and writes the other.
    unsafe {
        libc::syscall(libc::SYS_getitimer, libc::ITIMER_PROF, &raw mut former);
        nanos.map(|nanos| libc::syscall(libc::SYS_setitimer, libc::ITIMER_PROF, &setting(nanos), 0usize));
    }
    former.it_value.tv_sec * 1_000_000 + former.it_value.tv_usec
}

impl Itimer {
    /// Starts the timer, unless the application uses it.
    pub fn start(setup: Setup) -> Result<Itimer, String> {
        if exchange(None) != 0 {
            return Err(
                "something else in the JVM is using the profiling timer; use -e cpu or -e ctimer".into()
            );
        }
        setup.signals.claim_exactly(libc::SIGPROF);
        ITIMER_EVENT.store(setup.event.0, Ordering::Relaxed);
        ITIMER_ACCOUNTED.store(clock::process_cpu_time(), Ordering::Relaxed);
        ITIMER_INTERVAL.store(setup.interval, Ordering::Release);
        exchange(Some(setup.interval));
        Ok(Itimer(()))
    }
}

impl Engine for Itimer {
    fn describe(&self, coverage: &mut Coverage) {
        coverage.engine = "itimer".into();
        coverage.kernel_frames = Some(false);
        coverage.notes.push(
            "itimer sees no kernel frames, fires only at the scheduler's tick, and may favour some threads over others.".into(),
        );
    }

    fn stop(&mut self) {
        exchange(Some(0));
        ITIMER_INTERVAL.store(0, Ordering::Release);
    }
}
