//! Whose grammar this copy of the library takes its agent options in.

use jprof_profile::asprof::mark::{self, Mark};

static MARK: Mark = mark::AGENT;

/// Whether it is async-profiler's, as in the library that `jprof asprof-layout` writes.
pub fn is_async_profilers() -> bool {
    // SAFETY: a static can always be read.
    mark::is_async_profilers(&unsafe { std::ptr::read_volatile(&MARK) })
}
