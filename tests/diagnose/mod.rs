//! `jprof diagnose`.

mod command;
mod verdicts;
