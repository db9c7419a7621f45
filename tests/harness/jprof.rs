//! Runs the binary under test.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Collapsed, Process, Run};

/// The binary that cargo built, or the one that `JPROF_BIN` names.
pub fn jprof_binary() -> PathBuf {
    match env::var_os("JPROF_BIN") {
        Some(named) => Path::new(&named).canonicalize().expect("JPROF_BIN names no file"),
        None => env!("CARGO_BIN_EXE_jprof").into(),
    }
}

/// A command for jprof with these space-separated arguments. Add more with `arg`, then [`Run::run`] it.
pub fn jprof(arguments: &str) -> Command {
    let mut command = Command::new(jprof_binary());
    command.args(arguments.split_whitespace());
    command.env_remove("JAVA_TOOL_OPTIONS").env_remove("_JAVA_OPTIONS");
    command
}

/// The agent library, as `jprof agent-path` unpacks it.
pub fn agent_library() -> &'static Path {
    static PATH: LazyLock<PathBuf> =
        LazyLock::new(|| jprof("agent-path").run().success().stdout.trim_end().into());
    &PATH
}

/// Runs `jprof ARGUMENTS -o collapsed PID`, which must succeed, and parses what it prints.
#[track_caller]
pub fn record(target: &Process, arguments: &str) -> Collapsed {
    let output = jprof(arguments).args(["-o", "collapsed", &target.pid()]).run().success();
    eprint!("{}", output.stderr);
    Collapsed::parse(&output.stdout)
}

/// A directory with `bin/asprof` and `lib/libasyncProfiler.so`, as `jprof asprof-layout` writes them for this build.
pub fn asprof_layout() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("asprof-layout");
        jprof("asprof-layout").arg(&directory).run().success();
        directory
    });
    &PATH
}
