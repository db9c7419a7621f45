//! Builds the agent and the preloaded library with a nested cargo, for the launcher to embed.

#[path = "../sampler/check/mod.rs"]
mod sampler_check;

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

/// What the agent is built from, relative to the workspace.
const INPUTS: [&str; 8] =
    ["agent", "bytecode", "preload", "profile", "sampler", "walk", "Cargo.toml", "Cargo.lock"];
/// The outer build's flags would undo the agent's own link options, and its wrapper may be clippy.
const NOT_INHERITED: [&str; 4] =
    ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_BUILD_DIR"];
const SKIP_CHECK: &str = "JPROF_SKIP_SAMPLER_CHECK";

fn main() -> ExitCode {
    // An error that `main` returned would be printed in quotes, on one line.
    embed_libraries()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn embed_libraries() -> Result<(), String> {
    let out = PathBuf::from(variable("OUT_DIR")?);
    println!("cargo::rerun-if-env-changed=JPROF_AGENT_SO");
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    println!("cargo::rerun-if-env-changed={SKIP_CHECK}");
    // Clippy links nothing, so nothing would ever load them.
    let is_linting = env::var_os("CLIPPY_ARGS").is_some();
    let built = |package| if is_linting { Ok(Vec::new()) } else { read(&build(package, &out)?) };
    let agent = match env::var_os("JPROF_AGENT_SO") {
        Some(prebuilt) => {
            println!("cargo::rerun-if-changed={}", prebuilt.display());
            read(Path::new(&prebuilt))?
        }
        None => {
            if !is_linting && env::var_os(SKIP_CHECK).is_none() {
                sampler_check::run(nested_cargo()?, &library_target()?, &shared_directory(&out)).map_err(|error| {
                    format!("{error}\nIf you have not changed the source, this compiler is new to the check; set {SKIP_CHECK}=1")
                })?;
            }
            built("agent")?
        }
    };
    embed("agent", &agent, &out)?;
    embed("preload", &built("preload")?, &out)
}

/// A JVM runs the old code when it loads a path again, so a hash of the content goes into the file's name.
fn embed(name: &str, bytes: &[u8], out: &Path) -> Result<(), String> {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    println!("cargo::rustc-env=JPROF_{}_HASH={:016x}", name.to_uppercase(), hasher.finish());
    fs::write(out.join(format!("{name}.so")), bytes)
        .map_err(|error| format!("cannot write to {out:?}: {error}"))
}

/// Cargo, in the workspace. It has this script run again when the libraries' sources change.
fn nested_cargo() -> Result<Command, String> {
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")?).join("..");
    for input in INPUTS {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    let mut cargo = Command::new(variable("CARGO")?);
    cargo.current_dir(workspace).arg("--locked");
    for name in NOT_INHERITED {
        cargo.env_remove(name);
    }
    Ok(cargo)
}

/// The launcher may be a static musl binary, but a cdylib needs the gnu target; it loads on musl too.
fn library_target() -> Result<String, String> {
    Ok(variable("TARGET")?.replace("-musl", "-gnu"))
}

/// Builds the package `jprof-NAME`, which has a profile of that name.
fn build(name: &str, out: &Path) -> Result<PathBuf, String> {
    let profile = if name == "agent" && variable("PROFILE")? != "release" { "agent-dev" } else { name };
    let mut directory = shared_directory(out);
    let mut cargo = nested_cargo()?;
    cargo.args(["build", "--package", &format!("jprof-{name}"), "--profile", profile]);
    cargo.arg("--target-dir").arg(&directory).stdout(std::io::stderr());
    let target = library_target()?;
    if target != variable("HOST")? || env::var_os("CARGO_BUILD_TARGET").is_some() {
        cargo.args(["--target", &target]);
        directory.push(target);
    }
    match cargo.status() {
        Ok(status) if status.success() => Ok(directory.join(profile).join(format!("libjprof_{name}.so"))),
        Ok(status) => Err(format!("building jprof-{name} failed ({status}); its errors are above")),
        Err(error) => Err(format!("cannot run cargo to build jprof-{name}: {error}")),
    }
}

/// One directory beside `debug` and `release`, since `OUT_DIR` differs with each set of features.
/// The outer cargo holds the lock on its own directory, so the nested one cannot share that.
fn shared_directory(out: &Path) -> PathBuf {
    let scripts = out.ancestors().find(|directory| directory.ends_with("build"));
    scripts.and_then(|scripts| scripts.ancestors().nth(2)).unwrap_or(out).join("embedded")
}

fn variable(name: &str) -> Result<String, String> {
    env::var(name).map_err(|error| format!("{name}: {error}"))
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}
