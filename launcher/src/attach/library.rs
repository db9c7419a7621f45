//! The embedded agent, and putting it where a JVM can load it and no other user can swap it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use rustix::fs::{Mode, OFlags, StatVfsMountFlags};

use super::directory::{Directory, Sharing, Site, write_whole};
use crate::target::Process;

const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));
/// A JVM runs the old code when it loads a path again, so each build has a name of its own.
pub const FILE_NAME: &str = concat!("libjprof-", env!("JPROF_AGENT_HASH"), ".so");

/// The agent, in a file under some process's root.
pub struct Library {
    /// The path, as that process sees it.
    pub path: PathBuf,
    /// A directory that is not meant for temporary files, and so is left as it was found.
    borrowed: Option<Directory>,
}

impl Library {
    /// Unpacks the agent for the launcher's own user, to stay.
    pub fn for_own_use(chosen: Option<&Path>) -> anyhow::Result<Library> {
        let process = Process::own()?;
        let mut library = Library::place(&Site::of(&process)?, chosen, None)?;
        library.borrowed = None;
        Ok(library)
    }

    /// Unpacks the agent into `chosen`, else the first place that will do, unless it is already there.
    ///
    /// `loaded` is where the JVM has this same build from: loading that path again adds no second copy.
    pub fn place(site: &Site, chosen: Option<&Path>, loaded: Option<&Path>) -> anyhow::Result<Library> {
        if let Some(chosen) = chosen {
            return in_chosen(site, chosen).map_err(|cause| {
                anyhow!("the agent cannot go in {}: {cause}; give another --agent-dir", chosen.display())
            });
        }
        let reused = loaded.and_then(|path| site.directory(path.parent()?, Sharing::Never).ok());
        if let Some(directory) = reused.filter(|directory| holds_agent(site, directory)) {
            return Ok(Library { path: directory.path.join(FILE_NAME), borrowed: None });
        }
        let mut causes = Vec::new();
        for parent in site.temporary_directories() {
            match executable(site, &parent)
                .and_then(|()| site.per_user(&parent))
                .and_then(|own| unpack(site, &own))
            {
                Ok(path) => return Ok(Library { path, borrowed: None }),
                Err(cause) => causes.push(format!("{}: {cause}", parent.display())),
            }
        }
        for sharing in [Sharing::Never, Sharing::IfAlone] {
            for path in site.temporary_directories().into_iter().chain(site.other_directories()) {
                let Ok(directory) = site.directory(&path, sharing) else { continue };
                let was_there = holds_agent(site, &directory);
                if let Ok(path) = executable(site, &path).and_then(|()| unpack(site, &directory)) {
                    return Ok(Library { path, borrowed: (!was_there).then_some(directory) });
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
        if let Some(directory) = &self.borrowed {
            directory.remove(FILE_NAME);
        }
    }
}

fn in_chosen(site: &Site, chosen: &Path) -> io::Result<Library> {
    let chosen = std::path::absolute(chosen)?;
    site.create_directories(&chosen)?;
    executable(site, &chosen)?;
    let directory = site.directory(&chosen, Sharing::Never)?;
    let path = match unpack(site, &directory) {
        // Root may name a directory that the JVM's user can only read.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            write(&directory.handle).map(|()| directory.path.join(FILE_NAME))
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

fn unpack(site: &Site, directory: &Directory) -> io::Result<PathBuf> {
    if !holds_agent(site, directory) {
        site.process.user.act(|| write(&directory.handle))?;
    }
    Ok(directory.path.join(FILE_NAME))
}

fn holds_agent(site: &Site, directory: &Directory) -> bool {
    let check = || -> io::Result<bool> {
        // Opened as a path first, since opening a device or a pipe can block or have effects.
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = rustix::fs::openat(&directory.handle, FILE_NAME, flags, Mode::empty())?;
        let stat = rustix::fs::fstat(&handle)?;
        let is_sealed = stat.st_mode & (libc::S_IFMT | 0o022) == libc::S_IFREG && site.trusts(stat.st_uid);
        if !is_sealed || stat.st_size as usize != AGENT.len() {
            return Ok(false);
        }
        let mut bytes = vec![0; AGENT.len()];
        File::open(crate::target::path_of(&handle))?.read_exact(&mut bytes)?;
        Ok(bytes == AGENT)
    };
    check().unwrap_or(false)
}

fn write(directory: &OwnedFd) -> io::Result<()> {
    write_whole(directory, FILE_NAME, AGENT, Mode::from_raw_mode(0o555))
}
