//! The embedded libraries, and putting one where a JVM can load it and no other user can swap it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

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
/// The agent as it is there.
static LAYOUT: LazyLock<Option<EmbeddedLibrary>> = LazyLock::new(|| {
    Some(EmbeddedLibrary { name: LAYOUT_NAME, bytes: mark::set(AGENT.bytes.to_vec(), &mark::AGENT)?.leak() })
});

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

    /// The library of `asprof-layout` that the JVM has loaded, or else the one beside `bin/asprof`, if it is this build's
    /// and no other user can swap it. The application's own calls then reach the copy that the launcher's do.
    pub(super) fn of_layout(jvm: &Jvm, target_fs: &TargetFs) -> Option<UnpackedLibrary> {
        let loaded = jvm.mapped_files().filter(|path| path.ends_with(LAYOUT_NAME));
        let has_any = jvm.mapped_files().any(|path| path.to_string_lossy().contains(LAYOUT_NAME));
        let own_file = std::env::current_exe().ok().filter(|_| dialect::is_async_profilers() && !has_any);
        let beside = own_file.and_then(|file| Some(file.parent()?.parent()?.join("lib").join(LAYOUT_NAME)));
        let mut paths = loaded.filter_map(|path| jvm.process.inner_path(path)).chain(beside);
        let usable = paths.find_map(|path| {
            let directory = target_fs.directory(path.parent()?, Sharing::Never).ok()?;
            let path = directory.path.join(LAYOUT_NAME);
            check_executable(target_fs, &directory.path).ok()?;
            has_copy(LAYOUT.as_ref()?, target_fs, &directory).then_some(())?;
            let root = jvm.root().ok()?;
            jvm.process.user.run_as(|| root.open_file(&path)).is_ok().then_some(path)
        })?;
        // A JVM runs the old code when it loads a path again, and that may be async-profiler itself.
        (!jvm.has_outlived(LAYOUT_NAME)).then(|| UnpackedLibrary { path: usable, remove_on_drop: None })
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
    let check = || -> io::Result<bool> {
        // Opened as a path first, since opening a device or a pipe can block or have effects.
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = rustix::fs::openat(&directory.handle, file.name, flags, Mode::empty())?;
        let stat = rustix::fs::fstat(&handle)?;
        let is_sealed =
            stat.st_mode & (libc::S_IFMT | 0o022) == libc::S_IFREG && target_fs.trusts(stat.st_uid);
        if !is_sealed || stat.st_size as usize != file.bytes.len() {
            return Ok(false);
        }
        // A buffer for the whole file would cost each attach a page fault for every page.
        let (mut copy, mut buffer) = (File::open(crate::target::path_of(&handle))?, vec![0; 64 << 10]);
        for expected in file.bytes.chunks(buffer.len()) {
            copy.read_exact(&mut buffer[..expected.len()])?;
            if buffer[..expected.len()] != *expected {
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
