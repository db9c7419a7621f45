//! The environment that gets the agent into each JVM of a command, and changes none of their options.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use anyhow::bail;

use jprof_profile::environ;

use super::library::{AGENT, PRELOAD, UnpackedLibrary};
use crate::target::Jvm;

const LIBRARIES: &str = "LD_PRELOAD";
/// The preloaded library reads the first, and the agent the second.
const AGENT_PATH: &str = "JPROF_RUN_AGENT";
const SOCKET: &str = "JPROF_RUN_SOCKET";

/// The agent and the library that starts it, unpacked to stay: a JVM may start after the launcher has ended.
pub struct Preload {
    agent: UnpackedLibrary,
    library: UnpackedLibrary,
}

impl Preload {
    /// Unpacks both. The library goes to a default place if `LD_PRELOAD` cannot name it in `agent_dir`.
    pub fn unpack(agent_dir: Option<&Path>) -> anyhow::Result<Preload> {
        let agent = UnpackedLibrary::for_own_use(agent_dir)?;
        let library = UnpackedLibrary::unpack_permanently(
            &PRELOAD,
            agent_dir.filter(|_| can_be_preloaded(&agent.path)),
        )?;
        if !can_be_preloaded(&library.path) {
            bail!(
                "LD_PRELOAD cannot name {}; give an --agent-dir without a space, : or $",
                library.path.display()
            );
        }
        Ok(Preload { agent, library })
    }

    /// Has the command's JVMs call this socket. The user's own libraries stay, and come first.
    pub fn apply(&self, command: &mut Command, socket: &str) {
        let mut libraries = std::env::var_os(LIBRARIES).unwrap_or_default();
        if !libraries.is_empty() {
            libraries.push(":");
        }
        libraries.push(OsString::from(&self.library.path));
        command.env(LIBRARIES, libraries).env(AGENT_PATH, &self.agent.path).env(SOCKET, socket);
    }

    /// Whether a process's `environ` still has all that [`Preload::apply`] set.
    pub fn is_in(&self, environ: &str) -> bool {
        let value = |name| environ::variable(environ, name);
        value(LIBRARIES).is_some_and(|libraries| libraries.contains(PRELOAD.name))
            && value(AGENT_PATH).and(value(SOCKET)).is_some()
    }

    /// Whether the JVM has got as far as loading the agent.
    pub fn is_loaded_in(&self, jvm: &Jvm) -> bool {
        jvm.mapped_files().any(|path| path.ends_with(AGENT.name))
    }
}

/// The loader splits the variable at spaces and colons, and expands `$LIB` and the like.
fn can_be_preloaded(path: &Path) -> bool {
    !path.as_os_str().as_bytes().iter().any(|byte| byte.is_ascii_whitespace() || b":$".contains(byte))
}
