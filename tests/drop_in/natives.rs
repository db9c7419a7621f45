//! async-profiler's natives and agent options.
