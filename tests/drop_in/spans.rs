//! The spans of async-profiler's Java API.
