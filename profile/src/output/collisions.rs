//! Keeps JVMs that were given the same file name from replacing each other's profiles.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{self, FlockOperation, Mode, OFlags};
use rustix::io::Errno;

use super::atomic_file::AtomicFile;

/// A file server's clock may be this far ahead. A later time says nothing of when a file was written.
const CLOCK_SKEW: Duration = Duration::from_secs(300);

/// A file's device and inode.
fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// What has happened to an open file, in a word, if the path no longer leads to it.
pub(super) fn loss_of_name(path: &Path, file: &File) -> Option<&'static str> {
    match (path.metadata(), file.metadata()) {
        (Ok(named), Ok(open)) if identity(&named) == identity(&open) => None,
        (Ok(_), _) => Some("replaced"),
        (Err(_), _) => Some("removed"),
    }
}

/// Tells a file that an earlier run left from one that another process has written since this one began.
#[derive(Debug)]
pub(super) struct CollisionGuard {
    /// When the recording began; `None` if any file may be replaced.
    since: Option<SystemTime>,
    /// The files that were written under these names.
    own: HashMap<PathBuf, (u64, u64)>,
}

/// A path that this process may write.
enum Slot {
    /// It had no file.
    Free,
    /// Its file may be replaced. While that is locked, no other JVM replaces it.
    Replace(#[expect(dead_code, reason = "dropping it releases the lock")] Option<File>),
}

impl CollisionGuard {
    pub fn new(is_shared: bool) -> CollisionGuard {
        CollisionGuard { since: is_shared.then(SystemTime::now), own: HashMap::new() }
    }

    /// Has `fill` write the file and gives it its name, unless another process has that.
    pub fn write(
        &mut self,
        path: &Path,
        may_replace: bool,
        fill: &mut dyn FnMut(&AtomicFile) -> io::Result<()>,
    ) -> io::Result<Option<File>> {
        let Some(slot) = self.slot(path, may_replace) else { return Ok(None) };
        let mut atomic = AtomicFile::of_output(path)?;
        atomic.clear()?;
        fill(&atomic)?;
        match if matches!(slot, Slot::Free) { atomic.publish_new() } else { atomic.publish() } {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            result => result?,
        }
        self.own.insert(path.to_owned(), identity(&atomic.file.metadata()?));
        atomic.file.try_clone().map(Some)
    }

    /// Forgets names that will not be written again.
    pub fn forget(&mut self) {
        self.own.clear();
    }

    fn slot(&self, path: &Path, may_replace: bool) -> Option<Slot> {
        let Some(since) = self.since else { return Some(Slot::Replace(None)) };
        let Ok(found) = path.metadata() else { return Some(Slot::Free) };
        if self.own.get(path) == Some(&identity(&found)) {
            return Some(Slot::Replace(None));
        }
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let file = fs::open(path, flags, Mode::empty()).ok().map(File::from);
        let is_free = file.as_ref().is_none_or(lock);
        let recent = since..SystemTime::now() + CLOCK_SKEW;
        // Log rotation leaves an empty file.
        let is_stale =
            |found: Metadata| found.len() == 0 || found.modified().is_ok_and(|time| !recent.contains(&time));
        (may_replace && is_free && path.metadata().is_ok_and(is_stale)).then_some(Slot::Replace(file))
    }
}

/// Marks a file as in use until it is closed. Fails only if another process has done so.
pub(super) fn lock(file: &File) -> bool {
    fs::flock(file, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK)
}
