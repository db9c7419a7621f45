//! Whose grammar this copy of the library takes its agent options in.

/// Whether it is async-profiler's, as in the library that `jprof asprof-layout` writes.
pub fn is_async_profilers() -> bool {
    false
}
