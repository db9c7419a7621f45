//! `jprof diagnose`.

mod command;
