//! Opens files under another process's root directory, which that process may have booby-trapped.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

/// The kernel's own limit on the symbolic links in one path.
const MAX_LINKS: usize = 40;
const PATH_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A root directory that no `..` or symbolic link leads out of.
///
/// It is held open, so it outlives the process and cannot be confused with a reused pid's.
#[derive(Debug)]
pub struct TargetRoot(OwnedFd);

impl TargetRoot {
    /// The root of a process, as that process sees it.
    pub fn of_process(pid: u32) -> io::Result<TargetRoot> {
        TargetRoot::at(format!("/proc/{pid}/root"))
    }

    /// Any directory, taken as a root.
    pub fn at(directory: impl AsRef<Path>) -> io::Result<TargetRoot> {
        Ok(TargetRoot(fs::open(directory.as_ref(), PATH_ONLY | OFlags::DIRECTORY, Mode::empty())?))
    }

    /// An `O_PATH` descriptor of whatever the path names: good for `fstat` and for `/proc/self/fd`.
    pub fn resolve(&self, path: impl AsRef<Path>) -> io::Result<OwnedFd> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        match fs::openat2(&self.0, path.as_ref(), PATH_ONLY, Mode::empty(), confined) {
            // Linux before 5.6 lacks the call, seccomp profiles refuse it, and a rename can race with it.
            Err(Errno::NOSYS | Errno::PERM | Errno::INVAL | Errno::AGAIN) => self.walk(path.as_ref()),
            result => Ok(result?),
        }
    }

    /// An `O_PATH` descriptor of a directory, for the `*at` calls.
    pub fn open_directory(&self, path: impl AsRef<Path>) -> io::Result<OwnedFd> {
        let found = self.resolve(path)?;
        match file_type(&found)? {
            FileType::Directory => Ok(found),
            _ => Err(Errno::NOTDIR.into()),
        }
    }

    /// Opens a regular file for reading. A pipe or a device is refused without being opened.
    pub fn open_file(&self, path: impl AsRef<Path>) -> io::Result<File> {
        reopen_regular(self.resolve(path)?)
    }

    /// Resolves one component at a time, never letting the kernel follow a link or `..`.
    fn walk(&self, path: &Path) -> io::Result<OwnedFd> {
        let mut remaining: Vec<OsString> = steps_backwards(path).collect();
        let mut ancestors: Vec<OwnedFd> = Vec::new();
        let mut links = 0;
        while let Some(step) = remaining.pop() {
            if step == ".." {
                ancestors.pop();
                continue;
            }
            let directory = ancestors.last().unwrap_or(&self.0);
            let next = fs::openat(directory, &step, PATH_ONLY | OFlags::NOFOLLOW, Mode::empty())?;
            if file_type(&next)? != FileType::Symlink {
                ancestors.push(next);
                continue;
            }
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::LOOP.into());
            }
            let target = PathBuf::from(OsString::from_vec(fs::readlinkat(&next, "", [])?.into_bytes()));
            if target.is_absolute() {
                ancestors.clear();
            }
            remaining.extend(steps_backwards(&target));
        }
        ancestors.pop().map_or_else(|| self.0.try_clone(), Ok)
    }
}

fn steps_backwards(path: &Path) -> impl Iterator<Item = OsString> {
    let steps = path.components().filter(|step| matches!(step, Component::Normal(_) | Component::ParentDir));
    steps.rev().map(|step| step.as_os_str().to_owned())
}

fn file_type(found: &OwnedFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(fs::fstat(found)?.st_mode))
}

/// Opens a regular file for reading, following links as the kernel does.
pub(super) fn open_regular(directory: impl AsFd, path: impl AsRef<Path>) -> io::Result<File> {
    reopen_regular(fs::openat(directory, path.as_ref(), PATH_ONLY, Mode::empty())?)
}

fn reopen_regular(found: OwnedFd) -> io::Result<File> {
    if file_type(&found)? != FileType::RegularFile {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    // Without O_NONBLOCK, a lease on the file would hold up the open.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    Ok(fs::open(format!("/proc/self/fd/{}", found.as_raw_fd()), flags, Mode::empty())?.into())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_or_parent_leads_out_of_the_root_with_or_without_openat2() {
        let outside = tempfile::tempdir().unwrap();
        let inside = outside.path().join("root");
        std::fs::create_dir_all(inside.join("lib")).unwrap();
        std::fs::write(outside.path().join("name"), "outside").unwrap();
        std::fs::write(inside.join("name"), "inside").unwrap();
        symlink("/name", inside.join("lib/absolute")).unwrap();
        symlink("../../name", inside.join("lib/relative")).unwrap();
        symlink("/lib", inside.join("lib64")).unwrap();
        symlink(outside.path().join("name"), inside.join("host")).unwrap();
        symlink("loop", inside.join("loop")).unwrap();
        let root = TargetRoot::at(&inside).unwrap();
        for resolve in [|root: &TargetRoot, path: &Path| root.resolve(path), TargetRoot::walk] {
            let read = |path: &str| io::read_to_string(reopen_regular(resolve(&root, Path::new(path))?)?);
            for path in ["/name", "../name", "/lib/absolute", "/lib/relative", "/lib64/../../lib64/relative"]
            {
                assert_eq!(read(path).unwrap(), "inside", "{path}");
            }
            assert_eq!(read("/host").unwrap_err().kind(), io::ErrorKind::NotFound);
            assert_eq!(read("/loop").unwrap_err().raw_os_error(), Some(Errno::LOOP.raw_os_error()));
        }
    }

    #[test]
    fn a_pipe_and_a_directory_are_refused_without_waiting() {
        let directory = tempfile::tempdir().unwrap();
        let root = TargetRoot::at(directory.path()).unwrap();
        fs::mkfifoat(&root.0, "pipe", Mode::RWXU).unwrap();
        for path in ["/pipe", "/"] {
            assert_eq!(root.open_file(path).unwrap_err().to_string(), "not a regular file");
        }
        assert!(root.open_directory("/pipe").is_err());
    }
}
