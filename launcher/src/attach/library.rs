//! The embedded libraries, and putting one where a JVM can load it and no other user can swap it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use jprof_profile::asprof::mark;
use rustix::fs::{Mode, OFlags, StatVfsMountFlags};

use super::directory::{Directory, Sharing, TargetFs, write_atomically};
use crate::dialect;
use crate::target::{Jvm, Process};

/// A library inside the launcher.
pub struct EmbeddedLibrary {
    /// A JVM runs the old code when it loads a path again, so each build has a name of its own.
    pub name: &'static str,
    /// Its file.
    pub bytes: &'static [u8],
}

/// The agent.
pub static AGENT: EmbeddedLibrary = EmbeddedLibrary {
    name: concat!("libjprof-", env!("JPROF_AGENT_HASH"), ".so"),
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/agent.so")),
};
/// What `jprof run` preloads. Its name must not pass for an agent's.
pub static PRELOAD: EmbeddedLibrary = EmbeddedLibrary {
    name: concat!("libjprofrun-", env!("JPROF_PRELOAD_HASH"), ".so"),
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/preload.so")),
};

/// The agent's name in the directory of `asprof-layout`.
pub const LAYOUT_NAME: &str = "libasyncProfiler.so";

/// An embedded library, in a file under some process's root.
pub struct UnpackedLibrary {
    /// The path, as that process sees it.
    pub path: PathBuf,
    /// A directory that is not meant for temporary files, and so is left as it was found.
    remove_on_drop: Option<(Directory, &'static str)>,
}

impl UnpackedLibrary {
    /// Unpacks the agent for the launcher's own user. The file is never removed.
    pub fn for_own_use(agent_dir: Option<&Path>) -> anyhow::Result<UnpackedLibrary> {
        UnpackedLibrary::unpack_permanently(&AGENT, agent_dir)
    }

    /// Unpacks any embedded library in that way.
    pub(super) fn unpack_permanently(
        file: &EmbeddedLibrary,
        agent_dir: Option<&Path>,
    ) -> anyhow::Result<UnpackedLibrary> {
        let process = Process::own()?;
        let mut library = UnpackedLibrary::place(file, &TargetFs::of(&process)?, agent_dir, None)?;
        library.remove_on_drop = None;
        Ok(library)
    }

    /// A copy of this build's agent that the application has loaded or is likely to, if no other user can swap it.
    /// Its own calls then reach the recordings that the launcher begins.
    pub(super) fn of_application(jvm: &Jvm, target_fs: &TargetFs) -> Option<UnpackedLibrary> {
        let is_asprof = dialect::is_async_profilers();
        let has_layouts = jvm.mapped_files().any(|path| path.to_string_lossy().contains(LAYOUT_NAME));
        let mut loaded = if is_asprof || has_layouts { jvm.agent_files() } else { Vec::new() };
        // One under jprof's own name may be only an earlier launcher's.
        loaded.sort_by_key(|path| path.ends_with(AGENT.name));
        let own_file = std::env::current_exe().ok().filter(|_| is_asprof && !has_layouts);
        let beside = own_file.and_then(|file| Some(file.parent()?.parent()?.join("lib").join(LAYOUT_NAME)));
        loaded.into_iter().chain(beside).find_map(|path| {
            let (name, root) = (path.file_name()?.to_str()?, jvm.root().ok()?);
            let directory = target_fs.directory(path.parent()?, Sharing::Never).ok()?;
            let path = directory.path.join(name);
            let is_dialect = |at: usize| AGENT.bytes[..=at].ends_with(&mark::AGENT);
            // A JVM runs the old code when it loads a path again, and that may be async-profiler itself.
            let is_usable = !jvm.has_outlived(name)
                && check_executable(target_fs, &directory.path).is_ok()
                && has_file(name, AGENT.bytes, target_fs, &directory, is_dialect)
                && jvm.process.user.run_as(|| root.open_file(&path)).is_ok();
            is_usable.then(|| UnpackedLibrary { path, remove_on_drop: None })
        })
    }

    /// Unpacks it into `agent_dir`, else the first place that will do, unless it is already there.
    ///
    /// `loaded` is where the JVM has this same build from: loading that path again adds no second copy.
    pub(super) fn place(
        file: &EmbeddedLibrary,
        target_fs: &TargetFs,
        agent_dir: Option<&Path>,
        loaded: Option<&Path>,
    ) -> anyhow::Result<UnpackedLibrary> {
        if let Some(agent_dir) = agent_dir {
            return unpack_in_agent_dir(file, target_fs, agent_dir).map_err(|cause| {
                anyhow!("the agent cannot go in {}: {cause}; give another --agent-dir", agent_dir.display())
            });
        }
        let reused = loaded.and_then(|path| target_fs.directory(path.parent()?, Sharing::Never).ok());
        if let Some(directory) = reused.filter(|directory| has_copy(file, target_fs, directory)) {
            return Ok(UnpackedLibrary { path: directory.path.join(file.name), remove_on_drop: None });
        }
        let mut causes = Vec::new();
        for parent in target_fs.temporary_directories() {
            match check_executable(target_fs, &parent)
                .and_then(|()| target_fs.per_user(&parent))
                .and_then(|own| unpack(file, target_fs, &own))
            {
                Ok(path) => return Ok(UnpackedLibrary { path, remove_on_drop: None }),
                Err(cause) => causes.push(format!("{}: {cause}", parent.display())),
            }
        }
        for sharing in [Sharing::Never, Sharing::IfAlone] {
            for path in target_fs.temporary_directories().into_iter().chain(target_fs.other_directories()) {
                let Ok(directory) = target_fs.directory(&path, sharing) else { continue };
                let was_there = has_copy(file, target_fs, &directory);
                if let Ok(path) =
                    check_executable(target_fs, &path).and_then(|()| unpack(file, target_fs, &directory))
                {
                    return Ok(UnpackedLibrary {
                        path,
                        remove_on_drop: (!was_there).then_some((directory, file.name)),
                    });
                }
            }
        }
        bail!(
            "there is no place for the agent ({}); give --agent-dir a directory that is writable, allows execution, \
             and no other user can change",
            causes.join(", ")
        )
    }
}

impl Drop for UnpackedLibrary {
    fn drop(&mut self) {
        if let Some((directory, name)) = &self.remove_on_drop {
            directory.remove(name);
        }
    }
}

fn unpack_in_agent_dir(
    file: &EmbeddedLibrary,
    target_fs: &TargetFs,
    agent_dir: &Path,
) -> io::Result<UnpackedLibrary> {
    let agent_dir = std::path::absolute(agent_dir)?;
    target_fs.create_directories(&agent_dir)?;
    check_executable(target_fs, &agent_dir)?;
    let directory = target_fs.directory(&agent_dir, Sharing::Never)?;
    let path = match unpack(file, target_fs, &directory) {
        // Root may name a directory that the JVM's user can only read.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            write(file, &directory.handle).map(|()| directory.path.join(file.name))
        }
        result => result,
    };
    Ok(UnpackedLibrary { path: path?, remove_on_drop: None })
}

fn check_executable(target_fs: &TargetFs, path: &Path) -> io::Result<()> {
    match rustix::fs::fstatvfs(target_fs.open(path)?)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        true => Err(io::Error::other("it is mounted noexec")),
        false => Ok(()),
    }
}

fn unpack(file: &EmbeddedLibrary, target_fs: &TargetFs, directory: &Directory) -> io::Result<PathBuf> {
    if !has_copy(file, target_fs, directory) {
        target_fs.process.user.run_as(|| write(file, &directory.handle))?;
    }
    Ok(directory.path.join(file.name))
}

fn has_copy(file: &EmbeddedLibrary, target_fs: &TargetFs, directory: &Directory) -> bool {
    has_file(file.name, file.bytes, target_fs, directory, |_| false)
}

/// Whether a file that no other user can change has these bytes, but for those at the offsets that may differ.
fn has_file(
    name: &str,
    bytes: &[u8],
    target_fs: &TargetFs,
    directory: &Directory,
    may_differ: impl Fn(usize) -> bool,
) -> bool {
    let check = || -> io::Result<bool> {
        // Opened as a path first, since opening a device or a pipe can block or have effects.
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = rustix::fs::openat(&directory.handle, name, flags, Mode::empty())?;
        let stat = rustix::fs::fstat(&handle)?;
        let is_sealed =
            stat.st_mode & (libc::S_IFMT | 0o022) == libc::S_IFREG && target_fs.trusts(stat.st_uid);
        if !is_sealed || stat.st_size as usize != bytes.len() {
            return Ok(false);
        }
        // A buffer for the whole file would cost each attach a page fault for every page.
        let (mut copy, mut buffer) = (File::open(crate::target::path_of(&handle))?, vec![0; 64 << 10]);
        for (start, expected) in (0..).step_by(buffer.len()).zip(bytes.chunks(buffer.len())) {
            copy.read_exact(&mut buffer[..expected.len()])?;
            let is_wrong = |at: usize| buffer[at] != expected[at] && !may_differ(start + at);
            if buffer[..expected.len()] != *expected && (0..expected.len()).any(is_wrong) {
                return Ok(false);
            }
        }
        Ok(true)
    };
    check().unwrap_or(false)
}

fn write(file: &EmbeddedLibrary, directory: &OwnedFd) -> io::Result<()> {
    write_atomically(directory, file.name, file.bytes, Mode::from_raw_mode(0o555))
}
