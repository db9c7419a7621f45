//! The `jprof` command.

fn main() {}
