//! Links the agent so that one file loads on glibc 2.17 and on musl, and is never unloaded.
//!
//! The linker is given empty stand-ins for the C libraries. The agent's imports then carry no version of
//! the build machine's glibc, and the target's loader finds them in whichever libc it has.
//! `src/portability.rs` supplies the few that some libc lacks.

#[path = "build/classes.rs"]
mod classes;
#[path = "build/probes.rs"]
mod probes;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// The libraries that glibc before 2.34 spreads its functions over. musl's loader takes each for itself.
const NEEDED: [(&str, &str); 5] = [
    ("c", "libc.so.6"),
    ("pthread", "libpthread.so.0"),
    ("dl", "libdl.so.2"),
    ("rt", "librt.so.1"),
    ("m", "libm.so.6"),
];
/// Libraries that std asks for and that a small image does not have, each with the linker script that stands for it.
/// The unwinder is linked in, so that a panic can be caught.
const REPLACED: [(&str, &str); 2] = [("gcc_s", "INPUT(-lgcc_eh)"), ("util", "/* Nothing. */")];
/// The functions that would end the process, or whose failure would. `src/portability.rs` has wrappers for all but the
/// last, which std then finds missing and does without.
const WRAPPED: [&str; 7] =
    ["abort", "malloc", "calloc", "realloc", "posix_memalign", "free", "__cxa_thread_atexit_impl"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let stand_ins = PathBuf::from(env::var("OUT_DIR")?);
    classes::write(&stand_ins)?;
    probes::write(&stand_ins)?;
    let link_with = |argument: String| println!("cargo::rustc-link-arg-cdylib={argument}");
    link_with(format!("-L{}", stand_ins.display()));
    // JDK 17 and later unload an agent whose attach failed, even while its signal handlers are installed.
    link_with("-Wl,-z,nodelete,--no-as-needed".into());
    for name in WRAPPED {
        link_with(format!("-Wl,--wrap={name}"));
    }
    let compiler = env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
    for (name, soname) in NEEDED {
        let mut compile = Command::new(&compiler);
        compile.args(["-shared", "-nostdlib", "-x", "c", "/dev/null"]).arg(format!("-Wl,-soname,{soname}"));
        if !compile.arg("-o").arg(stand_ins.join(format!("lib{name}.so"))).status()?.success() {
            return Err(format!("{compiler} could not make an empty {soname}").into());
        }
        link_with(format!("-l{name}"));
    }
    for (name, script) in REPLACED {
        fs::write(stand_ins.join(format!("lib{name}.so")), script)?;
    }
    Ok(())
}
