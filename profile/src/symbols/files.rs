//! The files of the profiled process, from inside it or from outside.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode, OFlags};
use rustix::process::geteuid;

use super::root::{TargetRoot, open_regular};

/// Where the target's libraries and perf map are read from.
#[derive(Debug)]
pub struct TargetFiles {
    /// `None` inside the target, where every descriptor held is one that the application cannot have.
    other: Option<OtherProcess>,
    perf_map: Option<PathBuf>,
}

#[derive(Debug)]
struct OtherProcess {
    root: TargetRoot,
    /// `/proc/PID`, which stays this process's even if the pid is reused.
    proc: OwnedFd,
    uid: u32,
}

impl TargetFiles {
    /// The files of this process. No descriptor is held between two records.
    pub fn own() -> TargetFiles {
        TargetFiles { other: None, perf_map: None }
    }

    /// The files of another process, which stay readable after it has died.
    pub fn of_process(pid: u32) -> io::Result<TargetFiles> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let proc = fs::open(format!("/proc/{pid}"), flags, Mode::empty())?;
        Ok(TargetFiles {
            other: Some(OtherProcess {
                root: TargetRoot::of_process(pid)?,
                uid: fs::fstat(&proc)?.st_uid,
                proc,
            }),
            perf_map: None,
        })
    }

    /// The files of a process that has this root and has died.
    #[cfg(test)]
    pub(crate) fn under(root: &Path) -> TargetFiles {
        let (root, proc) = (TargetRoot::at(root).unwrap(), File::open(root).unwrap().into());
        TargetFiles { other: Some(OtherProcess { root, proc, uid: geteuid().as_raw() }), perf_map: None }
    }

    /// Names generated code from this map, a path of the caller's, in place of the target's own.
    pub fn with_perf_map(self, perf_map: Option<PathBuf>) -> TargetFiles {
        TargetFiles { perf_map, ..self }
    }

    /// Whether files may stay open between two records.
    pub(crate) fn may_hold_descriptors(&self) -> bool {
        self.other.is_some()
    }

    /// The map that was named in place of the target's own.
    pub(crate) fn chosen_perf_map(&self) -> Option<&Path> {
        self.perf_map.as_deref()
    }

    /// Opens a regular file by the target's name for it.
    pub(super) fn open(&self, path: &Path) -> io::Result<File> {
        match &self.other {
            Some(process) => process.root.open_file(path),
            None => open_regular(fs::CWD, path),
        }
    }

    /// Opens the perf map of a target that knows itself by this pid.
    pub(crate) fn open_perf_map(&self, own_pid: u32) -> io::Result<File> {
        if let Some(path) = &self.perf_map {
            return open_regular(fs::CWD, path);
        }
        let map = self.open(Path::new(&format!("/tmp/perf-{own_pid}.map")))?;
        // Anybody can leave a file by that name, and the target can make it a link to anybody's.
        let uid = self.other.as_ref().map_or_else(|| geteuid().as_raw(), |process| process.uid);
        match [0, uid].contains(&fs::fstat(&map)?.st_uid) {
            true => Ok(map),
            false => Err(io::Error::other("it belongs to another user")),
        }
    }

    /// Opens a file in the target's directory of `/proc`.
    pub(super) fn open_in_proc(&self, name: &str) -> io::Result<File> {
        match &self.other {
            Some(process) => open_regular(&process.proc, name),
            None => open_regular(fs::CWD, format!("/proc/self/{name}")),
        }
    }
}
