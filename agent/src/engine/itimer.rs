//! The process's one profiling timer, for kernels and sandboxes that have nothing better.

use std::sync::atomic::Ordering;

use jprof_profile::model::Coverage;

use super::{Engine, Setup};
use crate::signal::clock;
use crate::signal::handler::{ITIMER_ACCOUNTED, ITIMER_EVENT, ITIMER_INTERVAL, set_itimer};
use crate::signal::sampler::Sampler;
use crate::sync::wait_until;

/// The engine.
pub struct Itimer(());

fn is_running() -> bool {
    // SAFETY: all zeros is a valid `itimerval`, which the kernel fills.
    let left = unsafe {
        let mut setting: libc::itimerval = std::mem::zeroed();
        libc::syscall(libc::SYS_getitimer, libc::ITIMER_PROF, &raw mut setting);
        setting.it_value
    };
    left.tv_sec != 0 || left.tv_usec != 0
}

impl Itimer {
    /// Starts the timer, unless the application uses it.
    pub fn start(setup: Setup) -> Result<Itimer, String> {
        if is_running() {
            return Err(
                "something else in the JVM is using the profiling timer; use -e cpu or -e ctimer".into()
            );
        }
        setup.signals.claim_exactly(libc::SIGPROF)?;
        ITIMER_EVENT.store(setup.event.0, Ordering::Relaxed);
        ITIMER_ACCOUNTED.store(clock::process_cpu_time(), Ordering::Relaxed);
        ITIMER_INTERVAL.store(setup.interval, Ordering::Release);
        set_itimer(setup.interval, setup.interval);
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
        ITIMER_INTERVAL.store(0, Ordering::Release);
        // A handler that is still running may set the timer once more.
        wait_until(Sampler::is_quiet);
        set_itimer(0, 0);
    }
}
