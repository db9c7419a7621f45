//! `flat=N`, `traces=N`, `tree` and async-profiler's text.
