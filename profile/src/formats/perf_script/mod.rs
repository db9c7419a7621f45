//! The text that `perf script` prints. jprof only reads it.

mod read;

pub(super) use read::{is_perf_script, read};
