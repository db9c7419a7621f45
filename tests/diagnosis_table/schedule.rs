//! Runs several rows at once, as far as they do not disturb one another, and stops them on a signal.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::manifest::{Row, Setting};

/// The part of the machine that the rows may use together. The rest is for a JVM that starts, and the tools.
const USABLE_SHARE: f64 = 0.6;
/// Even an idle JVM has a compiler, a collector and a profiler.
const LEAST_CORES: f64 = 0.1;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Children have process groups of their own, so a signal must unwind the threads that own them.
pub fn catch_signals() {
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED)).unwrap();
    }
}

pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// Sleeps for `limit`, or until `is_done`. After a signal it unwinds instead.
pub fn wait(limit: Duration, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    loop {
        if is_interrupted() {
            std::panic::resume_unwind(Box::new("interrupted"));
        }
        if start.elapsed() >= limit || is_done() {
            return;
        }
        thread::sleep(POLL_INTERVAL);
    }
}

fn usable_cores() -> f64 {
    thread::available_parallelism().map_or(1, usize::from) as f64 * USABLE_SHARE
}

/// Whether it needs the machine to itself.
pub fn runs_alone(row: &Row) -> bool {
    row.setting != Setting::Plain || row.cores > usable_cores() * 0.75
}

fn claim(row: &Row) -> f64 {
    if runs_alone(row) { usable_cores() } else { row.cores.max(LEAST_CORES) }
}

/// Calls `work` for each row on a thread of its own, the lightest rows first. `work` must not panic.
pub fn run<T: Sync>(jobs: &[(&Row, T)], work: impl Fn(&Row, &T) + Sync) {
    let mut queue: Vec<_> = jobs.iter().collect();
    queue.sort_by(|(a, _), (b, _)| claim(a).total_cmp(&claim(b)).then(a.is_service().cmp(&b.is_service())));
    let (sender, released) = mpsc::channel();
    let mut free = usable_cores();
    thread::scope(|scope| {
        for (row, job) in queue {
            // The margin is for rounding.
            while free + 1e-6 < claim(row) {
                free += released.recv().unwrap_or(0.0);
            }
            if is_interrupted() {
                return;
            }
            free -= claim(row);
            let (sender, work) = (sender.clone(), &work);
            let thread = thread::Builder::new().name(row.name.clone());
            let body = move || {
                work(row, job);
                sender.send(claim(row)).unwrap();
            };
            thread.spawn_scoped(scope, body).unwrap();
        }
    });
}
