//! Fails the build if the sampler can allocate, wait for a lock or panic. `launcher/build.rs` runs it.
//!
//! The crate and its dependencies are compiled alone and optimised, with `std` and `alloc` out of reach, and with every
//! function kept. Whatever can still panic then calls a function of `core` that does not return, and whatever allocates or
//! sleeps on a lock calls one of libc. So the compiler's output may import only a short list of functions, and may have no
//! loop that reads one atomic again, which is what a spin lock is.
//!
//! It cannot see into assembly or behind a function pointer from outside, such as AsyncGetCallTrace. It misses a spin lock
//! whose loop and atomic are in different functions after inlining, and a generic or `#[inline(always)]` function, or a
//! method of one of core's traits, that nothing in the crate calls. No handler can run the latter. It also
//! misses a loop that retries over several atomics, and an overflow inside core, which wraps in a release build and
//! which `clippy.toml` forbids.

mod ir;
mod rules;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The flags for the sampler and each of its dependencies. rustc's error for `extern crate` quotes the path.
const FLAGS: [&str; 3] = [
    "--emit=llvm-ir",
    "--extern=std=/a signal handler may not use std, which allocates and locks",
    "--extern=alloc=/a signal handler may not allocate",
];

/// Checks the sampler of the workspace that `cargo` runs in. Cargo compiles again only what has changed.
pub fn run(mut cargo: Command, target: &str, directory: &Path) -> Result<(), String> {
    // With `--target`, the flags do not reach build scripts.
    cargo.args([
        "rustc",
        "--package",
        "jprof-sampler",
        "--lib",
        "--profile",
        "sampler-check",
        "--target",
        target,
    ]);
    cargo.arg("--target-dir").arg(directory).args([
        "--message-format=json-render-diagnostics",
        "--",
        "-Clink-dead-code",
    ]);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", FLAGS.join("\x1f")).env("CARGO_INCREMENTAL", "0");
    let output = cargo.output().map_err(|error| format!("cannot run cargo to check the sampler: {error}"))?;
    if !output.status.success() {
        return Err(format!(
            "the sampler does not build alone:\n{}",
            String::from_utf8_lossy(&output.stderr)
        ));
    }
    let read = |path: PathBuf| {
        fs::read_to_string(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    let messages = String::from_utf8_lossy(&output.stdout);
    let texts: Vec<String> = messages.split('"').filter_map(ir_beside).map(read).collect::<Result<_, _>>()?;
    let breaches = rules::breaches(&ir::Program::parse(&texts))?;
    if breaches.is_empty() {
        return Ok(());
    }
    Err(format!(
        "code in sampler/ runs in signal handlers, and may not allocate, lock or panic:\n{}",
        breaches.join("\n")
    ))
}

/// Cargo names each crate's `deps/libNAME.rmeta`, and rustc writes `deps/NAME.ll`.
fn ir_beside(metadata: &str) -> Option<PathBuf> {
    let (directory, name) = metadata.strip_suffix(".rmeta")?.rsplit_once("/lib")?;
    Some(Path::new(directory).join(format!("{name}.ll")))
}
