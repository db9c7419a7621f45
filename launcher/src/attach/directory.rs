//! Directories under a process's root: which there are, and which no other user can change.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use jprof_profile::environ;
use jprof_profile::symbols::TargetRoot;
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::target::{Process, User, path_of};

/// File systems that hold no ordinary files.
const KERNEL_MOUNTS: [&str; 3] = ["/proc", "/sys", "/dev"];

/// A process's view of the file system. No link leads out of it.
pub struct TargetFs<'a> {
    /// The process.
    pub process: &'a Process,
    root: TargetRoot,
    trusted: Vec<u32>,
}

/// Whether a directory that anybody may write to will do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// Only with the sticky bit, which keeps each user to their own files.
    Never,
    /// Also a volume, if no other user runs beside the process. Kubernetes gives an `emptyDir` mode 0777.
    IfAlone,
}

/// An open directory under a process's root.
pub struct Directory {
    /// The directory itself.
    pub handle: OwnedFd,
    /// Its path without links, as the process sees it.
    pub path: PathBuf,
    user: User,
}

impl Directory {
    /// Removes a file that was made here. If that fails there is nothing better to do.
    pub fn remove(&self, name: &str) {
        let _ = self.user.run_as(|| Ok(rustix::fs::unlinkat(&self.handle, name, AtFlags::empty())?));
    }
}

impl<'a> TargetFs<'a> {
    /// The process's view.
    pub fn of(process: &'a Process) -> io::Result<TargetFs<'a>> {
        let handle = process.entry("root", OFlags::PATH | OFlags::DIRECTORY)?;
        // In a user namespace, root has another number, or none; whoever owns `/` can change anything anyway.
        let mut trusted = vec![0, process.user.uid, rustix::fs::fstat(&handle)?.st_uid];
        if !process.shares_namespace("user") {
            let map = process.read("uid_map").unwrap_or_default();
            let inner_root = map.lines().find_map(|line| line.trim_start().strip_prefix("0 "));
            trusted.extend(inner_root.and_then(|rest| rest.split_whitespace().next()?.parse::<u32>().ok()));
        }
        Ok(TargetFs { process, root: TargetRoot::at(path_of(&handle))?, trusted })
    }

    /// Whether this user could already do as they like with the process.
    pub fn trusts(&self, uid: u32) -> bool {
        self.trusted.contains(&uid)
    }

    /// A directory, as a handle that only names it.
    pub fn open(&self, path: &Path) -> io::Result<OwnedFd> {
        self.root.open_directory(path)
    }

    /// A directory, whoever can change it.
    pub fn any_directory(&self, path: &Path) -> io::Result<Directory> {
        let handle = self.open(path)?;
        let path = self.process.inner_path(&std::fs::read_link(path_of(&handle))?).ok_or(Errno::NOENT)?;
        Ok(Directory { handle, path, user: self.process.user.clone() })
    }

    /// A directory in which no other user can replace a file, by way of it or of any above it.
    pub fn directory(&self, path: &Path, sharing: Sharing) -> io::Result<Directory> {
        let directory = self.any_directory(path)?;
        for path in directory.path.ancestors() {
            let stat = rustix::fs::fstat(self.open(path)?)?;
            let is_shared = stat.st_mode & 0o022 != 0 && stat.st_mode & libc::S_ISVTX == 0;
            let is_private_volume = || {
                sharing == Sharing::IfAlone
                    && self.volumes().iter().any(|volume| volume == path)
                    && self.is_alone()
            };
            if !self.trusts(stat.st_uid) {
                return Err(io::Error::other(format!("{} belongs to another user", path.display())));
            } else if is_shared && !is_private_volume() {
                return Err(io::Error::other(format!("other users can write to {}", path.display())));
            }
        }
        Ok(directory)
    }

    /// The process's user's own `jprof-UID` in a directory for temporary files; made if need be.
    pub fn per_user(&self, parent: &Path) -> io::Result<Directory> {
        let name = format!("jprof-{}", self.process.user.uid);
        let parent = self.directory(parent, Sharing::Never)?;
        if rustix::fs::statat(&parent.handle, &name, AtFlags::SYMLINK_NOFOLLOW).is_err() {
            self.process.user.run_as(|| create_directory(&parent.handle, Path::new(&name)))?;
        }
        let path = parent.path.join(name);
        let directory = self.directory(&path, Sharing::Never)?;
        // Anybody can leave a link by that name, and choose where it leads.
        match directory.path == path {
            true => Ok(directory),
            false => Err(io::Error::other(format!("{} is a link", path.display()))),
        }
    }

    /// Makes a directory and those above it, if they are missing.
    pub fn create_directories(&self, path: &Path) -> io::Result<()> {
        match (self.open(path), path.parent().zip(path.file_name())) {
            (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
                self.create_directories(parent)?;
                let parent = self.open(parent)?;
                let create = || create_directory(&parent, Path::new(name));
                self.process.user.run_as(create).or_else(|_| create())
            }
            (result, _) => result.map(drop),
        }
    }

    /// The places that are meant for temporary files, best first.
    pub fn temporary_directories(&self) -> Vec<PathBuf> {
        let session = format!("/run/user/{}", self.process.user.uid);
        let places = ["/tmp", "/var/tmp", "/dev/shm", &session, "/run"].map(PathBuf::from);
        places.into_iter().filter(|path| self.open(path).is_ok()).collect()
    }

    /// Other places that the process may be able to write to: its home, its working directory, its volumes.
    pub fn other_directories(&self) -> Vec<PathBuf> {
        let environment = self.process.read("environ").unwrap_or_default();
        let home = environ::variable(&environment, "HOME").map(PathBuf::from);
        let current = self.process.link("cwd").ok().and_then(|path| self.process.inner_path(&path));
        home.into_iter().chain(current).chain(self.volumes()).collect()
    }

    fn volumes(&self) -> Vec<PathBuf> {
        let mounts = self.process.read("mounts").unwrap_or_default();
        // A network file system can hang whoever looks at it.
        let is_local = |kind: &str| {
            !["nfs", "cifs", "smb", "fuse", "autofs", "ceph"].iter().any(|remote| kind.starts_with(remote))
        };
        let writable = mounts.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, path, kind, options, ..] if options.starts_with("rw") && is_local(kind) => {
                Some(PathBuf::from(path.replace("\\040", " ")))
            }
            _ => None,
        });
        writable.filter(|path| !KERNEL_MOUNTS.iter().any(|kernel| path.starts_with(kernel))).collect()
    }

    /// Whether no other user has a process that sees the same mounts.
    fn is_alone(&self) -> bool {
        let mounts = self.process.namespace("mnt");
        let is_apart = |other: Process| other.namespace("mnt").is_some_and(|theirs| Some(theirs) != mounts);
        Process::all().is_ok_and(|mut all| all.all(|other| self.trusts(other.user.uid) || is_apart(other)))
    }
}

/// Others may read it whatever the umask, since a command under `jprof run` can change its user.
fn create_directory(parent: &OwnedFd, name: &Path) -> io::Result<()> {
    match rustix::fs::mkdirat(parent, name, Mode::RWXU) {
        Err(Errno::EXIST) => return Ok(()),
        result => result?,
    }
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let made = rustix::fs::openat(parent, name, flags, Mode::empty())?;
    Ok(rustix::fs::fchmod(made, Mode::from_raw_mode(0o755))?)
}

/// Replaces a file in one step, and never through a link. Whoever has the old one open or mapped keeps it.
pub fn write_atomically(directory: &OwnedFd, name: &str, content: &[u8], mode: Mode) -> io::Result<()> {
    let temporary = unique_name();
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(directory, &temporary, flags, Mode::RUSR)?);
    let result = file.write_all(content).and_then(|()| {
        rustix::fs::fchmod(&file, mode)?;
        Ok(rustix::fs::renameat(directory, &temporary, directory, name)?)
    });
    result.inspect_err(|_| _ = rustix::fs::unlinkat(directory, &temporary, AtFlags::empty()))
}

/// A name for a short-lived file or socket that nobody can foresee.
pub fn unique_name() -> String {
    format!(".jprof-{:016x}", RandomState::new().hash_one(std::process::id()))
}
