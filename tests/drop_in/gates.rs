//! `--begin`, `--end` and the thread filters.
