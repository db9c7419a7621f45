//! Ctrl-C, SIGTERM and SIGHUP as a request to finish, so that what was collected is still written.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::inherited;

/// A closing terminal and `timeout` both send their signal twice, so a repeat within this time is ignored.
const REPEAT_GRACE: Duration = Duration::from_secs(2);

static WATCHING_SINCE: OnceLock<Instant> = OnceLock::new();
/// Milliseconds from `WATCHING_SINCE` to the first signal, plus one; 0 before it.
static FIRST_SIGNAL_MS: AtomicU64 = AtomicU64::new(0);

/// From now on a signal only asks to finish. Another one, some seconds later, ends the launcher at once.
pub fn watch() -> anyhow::Result<()> {
    if WATCHING_SINCE.get().is_some() {
        return Ok(());
    }
    let since = *WATCHING_SINCE.get_or_init(Instant::now);
    // Under nohup, a recording is meant to outlive its terminal.
    let hangup = (!inherited::is_ignored(SIGHUP)).then_some(SIGHUP);
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
        let handler = move || {
            let now = since.elapsed().as_millis() as u64 + 1;
            let earlier =
                FIRST_SIGNAL_MS.compare_exchange(0, now, Ordering::Relaxed, Ordering::Relaxed).err();
            if earlier.is_some_and(|first| Duration::from_millis(now.saturating_sub(first)) > REPEAT_GRACE) {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        };
        // SAFETY: the handler reads a clock, uses an atomic and re-raises the signal, all async-signal-safe.
        unsafe { signal_hook::low_level::register(signal, handler) }.context("cannot handle signals")?;
    }
    survive_file_size_limit()
}

/// Makes a write beyond `ulimit -f` fail like one to a full disk, where it would end the launcher.
pub fn survive_file_size_limit() -> anyhow::Result<()> {
    signal_hook::flag::register(SIGXFSZ, Default::default()).map(drop).context("cannot handle signals")
}

/// Whether the user has asked to finish.
pub fn is_requested() -> bool {
    FIRST_SIGNAL_MS.load(Ordering::Relaxed) != 0
}
