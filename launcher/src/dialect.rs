//! Whose command line this copy of the launcher takes.

use jprof_profile::asprof::mark::{self, Mark};

static MARK: Mark = mark::LAUNCHER;

/// The mark, as the launcher's file has it.
pub fn own_mark() -> Mark {
    // SAFETY: a static can always be read.
    unsafe { std::ptr::read_volatile(&MARK) }
}

/// Whether it is async-profiler's, as in the `bin/asprof` that `jprof asprof-layout` writes.
pub fn is_async_profilers() -> bool {
    mark::is_async_profilers(&own_mark())
}
