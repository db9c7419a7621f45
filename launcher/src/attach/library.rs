//! The embedded libraries, and putting one where a JVM can load it and no other user can swap it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use rustix::fs::{Mode, OFlags, StatVfsMountFlags};

use super::directory::{Directory, Sharing, Site, write_whole};
use crate::target::Process;

/// A library inside the launcher.
pub struct Embedded {
    /// A JVM runs the old code when it loads a path again, so each build has a name of its own.
    pub name: &'static str,
    bytes: &'static [u8],
}

/// The agent.
pub static AGENT: Embedded = Embedded {
    name: concat!("libjprof-", env!("JPROF_AGENT_HASH"), ".so"),
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/agent.so")),
};
/// What `jprof run` preloads. Its name must not pass for an agent's.
pub static PRELOAD: Embedded = Embedded {
    name: concat!("libjprofrun-", env!("JPROF_PRELOAD_HASH"), ".so"),
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/preload.so")),
};

/// An embedded library, in a file under some process's root.
pub struct Library {
    /// The path, as that process sees it.
    pub path: PathBuf,
    /// A directory that is not meant for temporary files, and so is left as it was found.
    borrowed: Option<(Directory, &'static str)>,
}

impl Library {
    /// Unpacks the agent for the launcher's own user, to stay.
    pub fn for_own_use(chosen: Option<&Path>) -> anyhow::Result<Library> {
        Library::to_stay(&AGENT, chosen)
    }

    /// Unpacks any embedded library in that way.
    pub(super) fn to_stay(file: &Embedded, chosen: Option<&Path>) -> anyhow::Result<Library> {
        let process = Process::own()?;
        let mut library = Library::place(file, &Site::of(&process)?, chosen, None)?;
        library.borrowed = None;
        Ok(library)
    }

    /// Unpacks it into `chosen`, else the first place that will do, unless it is already there.
    ///
    /// `loaded` is where the JVM has this same build from: loading that path again adds no second copy.
    pub(super) fn place(
        file: &Embedded,
        site: &Site,
        chosen: Option<&Path>,
        loaded: Option<&Path>,
    ) -> anyhow::Result<Library> {
        if let Some(chosen) = chosen {
            return in_chosen(file, site, chosen).map_err(|cause| {
                anyhow!("the agent cannot go in {}: {cause}; give another --agent-dir", chosen.display())
            });
        }
        let reused = loaded.and_then(|path| site.directory(path.parent()?, Sharing::Never).ok());
        if let Some(directory) = reused.filter(|directory| holds(file, site, directory)) {
            return Ok(Library { path: directory.path.join(file.name), borrowed: None });
        }
        let mut causes = Vec::new();
        for parent in site.temporary_directories() {
            match executable(site, &parent)
                .and_then(|()| site.per_user(&parent))
                .and_then(|own| unpack(file, site, &own))
            {
                Ok(path) => return Ok(Library { path, borrowed: None }),
                Err(cause) => causes.push(format!("{}: {cause}", parent.display())),
            }
        }
        for sharing in [Sharing::Never, Sharing::IfAlone] {
            for path in site.temporary_directories().into_iter().chain(site.other_directories()) {
                let Ok(directory) = site.directory(&path, sharing) else { continue };
                let was_there = holds(file, site, &directory);
                if let Ok(path) = executable(site, &path).and_then(|()| unpack(file, site, &directory)) {
                    return Ok(Library { path, borrowed: (!was_there).then_some((directory, file.name)) });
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

impl Drop for Library {
    fn drop(&mut self) {
        if let Some((directory, name)) = &self.borrowed {
            directory.remove(name);
        }
    }
}

fn in_chosen(file: &Embedded, site: &Site, chosen: &Path) -> io::Result<Library> {
    let chosen = std::path::absolute(chosen)?;
    site.create_directories(&chosen)?;
    executable(site, &chosen)?;
    let directory = site.directory(&chosen, Sharing::Never)?;
    let path = match unpack(file, site, &directory) {
        // Root may name a directory that the JVM's user can only read.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            write(file, &directory.handle).map(|()| directory.path.join(file.name))
        }
        result => result,
    };
    Ok(Library { path: path?, borrowed: None })
}

fn executable(site: &Site, path: &Path) -> io::Result<()> {
    match rustix::fs::fstatvfs(site.open(path)?)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        true => Err(io::Error::other("it is mounted noexec")),
        false => Ok(()),
    }
}

fn unpack(file: &Embedded, site: &Site, directory: &Directory) -> io::Result<PathBuf> {
    if !holds(file, site, directory) {
        site.process.user.act(|| write(file, &directory.handle))?;
    }
    Ok(directory.path.join(file.name))
}

fn holds(file: &Embedded, site: &Site, directory: &Directory) -> bool {
    let check = || -> io::Result<bool> {
        // Opened as a path first, since opening a device or a pipe can block or have effects.
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = rustix::fs::openat(&directory.handle, file.name, flags, Mode::empty())?;
        let stat = rustix::fs::fstat(&handle)?;
        let is_sealed = stat.st_mode & (libc::S_IFMT | 0o022) == libc::S_IFREG && site.trusts(stat.st_uid);
        if !is_sealed || stat.st_size as usize != file.bytes.len() {
            return Ok(false);
        }
        let mut bytes = vec![0; file.bytes.len()];
        File::open(crate::target::path_of(&handle))?.read_exact(&mut bytes)?;
        Ok(bytes == file.bytes)
    };
    check().unwrap_or(false)
}

fn write(file: &Embedded, directory: &OwnedFd) -> io::Result<()> {
    write_whole(directory, file.name, file.bytes, Mode::from_raw_mode(0o555))
}
