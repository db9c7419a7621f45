//! The `jprof` command.

// The printing macros panic on a closed pipe; `console` does not.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod attach;
mod command;
mod comparison_page;
mod console;
mod dialect;
mod exit;
mod export;
mod flags;
mod inherited;
mod input;
mod interrupt;
mod per_cpu;
mod perf_access;
mod session;
mod target;
mod top;

use std::process::ExitCode;

fn main() -> ExitCode {
    command::run(std::env::args_os().collect()).unwrap_or_else(|error| exit::report(&error)).into()
}
