//! Reads a process's environment, as `/proc/PID/environ` has it.

/// The value of the first variable with this name.
pub fn variable<'a>(environ: &'a str, name: &str) -> Option<&'a str> {
    environ.split('\0').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
}
