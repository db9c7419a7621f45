//! The file that makes SIGQUIT start the JVM's attach listener. Without it, the signal prints a thread dump.
//!
//! HotSpot looks for `.attach_pid<pid>` in its working directory, and in `/tmp` only if there is none. It takes
//! the first that it finds, and ignores the signal's purpose if that belongs to another user.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{anyhow, bail};
use rustix::fs::{Access, AtFlags, Mode, OFlags, Stat};

use super::directory::TargetFs;
use crate::target::Jvm;

/// One of the two directories in which the JVM looks.
struct Location<'a> {
    jvm: &'a Jvm,
    directory: OwnedFd,
    /// The file, as the JVM would write its path.
    path: String,
}

/// What a location holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Nothing,
    /// A file that the JVM accepts.
    Trigger,
    /// Anything else by that name.
    Obstacle,
}

/// A trigger that the JVM will find and accept.
pub struct Trigger<'a> {
    location: Location<'a>,
    /// The file, unless another tool made it.
    own: Option<File>,
    is_awaited: bool,
}

impl<'a> Trigger<'a> {
    /// Makes the file, or takes over one that is there. A stale file of another user's is removed or got around.
    pub fn create(jvm: &'a Jvm, target_fs: &TargetFs) -> anyhow::Result<Trigger<'a>> {
        let location = choose(jvm, target_fs)?;
        if location.content() == Content::Obstacle {
            location.remove();
        }
        let own = match location.create() {
            Ok(file) => Some(file),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => None,
            Err(error) => bail!("cannot create {} ({error}); make room there, and try again", location.path),
        };
        let trigger = Trigger { location, own, is_awaited: false };
        // A file system may give a new file to another user, as NFS does with root's.
        match trigger.location.content() {
            Content::Obstacle => Err(trigger.location.obstacle_error()),
            _ => Ok(trigger),
        }
    }

    /// Whether [`Trigger::create`] would find a way. It touches nothing.
    pub fn check(jvm: &Jvm, target_fs: &TargetFs) -> anyhow::Result<()> {
        choose(jvm, target_fs).map(drop)
    }

    /// The file, as the JVM would write its path.
    pub fn path(&self) -> &str {
        &self.location.path
    }

    /// Whether another tool made the file, and so may be about to signal.
    pub fn was_there(&self) -> bool {
        self.own.is_none()
    }

    /// Whether another jprof has signalled this JVM, which has not acted on that yet.
    pub fn is_pending(&self) -> bool {
        let mut text = String::new();
        let file = self.location.open(OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW);
        let read = file.and_then(|file| file.take(64).read_to_string(&mut text));
        read.is_ok() && text == self.signalled_marker()
    }

    /// Notes that the signal is about to be sent. A JVM in a pause acts on it only afterwards, so from now on
    /// the file stays until [`Trigger::remove`], and tells the next jprof to send no second signal.
    pub fn arm(&mut self) -> anyhow::Result<()> {
        if self.own.is_none() {
            // The tool that made the file may remove it at any time, but only a file of this user's can be written.
            self.location.remove();
            self.own = self.location.create().ok();
        }
        let signalled_marker = self.signalled_marker();
        if let Some(file) = &mut self.own {
            // On a full disk, the empty file still does its main job.
            let _ = file.write_all(signalled_marker.as_bytes());
        }
        self.is_awaited = self.location.content() == Content::Trigger;
        if self.is_awaited { Ok(()) } else { Err(self.location.obstacle_error()) }
    }

    /// Removes the file, once the JVM has acted on the signal or will never do so.
    pub fn remove(mut self) {
        self.location.remove();
        self.own = None;
    }

    /// The start time tells this JVM from an earlier owner of its pid.
    fn signalled_marker(&self) -> String {
        format!("jprof signalled {}\n", self.location.jvm.process.start_ticks())
    }
}

impl Drop for Trigger<'_> {
    fn drop(&mut self) {
        if self.own.is_some() && (!self.is_awaited || self.location.jvm.process.has_exited()) {
            self.location.remove();
        }
    }
}

/// The location whose file the JVM will go by.
fn choose<'a>(jvm: &'a Jvm, target_fs: &TargetFs) -> anyhow::Result<Location<'a>> {
    let tmp = Location::new(jvm, target_fs.open(Path::new("/tmp"))?, Path::new("/tmp"));
    let current = jvm.process.entry("cwd", OFlags::PATH | OFlags::DIRECTORY)?;
    let current = Location::new(jvm, current, &jvm.absolute(Path::new("")));
    match current.content() {
        Content::Nothing if tmp.is_usable() => Ok(tmp),
        _ if current.is_usable() => Ok(current),
        Content::Nothing => Err(tmp.obstacle_error()),
        _ => Err(current.obstacle_error()),
    }
}

impl<'a> Location<'a> {
    fn new(jvm: &'a Jvm, directory: OwnedFd, path: &Path) -> Location<'a> {
        Location { jvm, directory, path: path.join(file_name(jvm)).display().to_string() }
    }

    fn run_as<T: Send>(
        &self,
        work: impl FnOnce(&OwnedFd, &str) -> rustix::io::Result<T> + Send,
    ) -> io::Result<T> {
        self.jvm.process.user.run_as(|| Ok(work(&self.directory, &file_name(self.jvm))?))
    }

    fn stat(&self) -> io::Result<Stat> {
        self.run_as(|directory, name| rustix::fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW))
    }

    fn content(&self) -> Content {
        let Ok(stat) = self.stat() else { return Content::Nothing };
        let process = &self.jvm.process;
        // Since JDK 11, root may attach to any JVM.
        let accepts_root = || process.shares_namespace("user") && self.jvm.release() >= Some(11);
        let is_accepted = stat.st_uid == process.user.uid || stat.st_uid == 0 && accepts_root();
        match is_accepted && stat.st_mode & libc::S_IFMT == libc::S_IFREG {
            true => Content::Trigger,
            false => Content::Obstacle,
        }
    }

    /// Whether it holds a trigger, or the JVM's user can put one there.
    fn is_usable(&self) -> bool {
        let uid = self.jvm.process.user.uid;
        let is_writable = || {
            self.run_as(|directory, _| {
                rustix::fs::accessat(directory, ".", Access::WRITE_OK, AtFlags::EACCESS)
            })
            .is_ok()
        };
        match (self.content(), self.stat(), rustix::fs::fstat(&self.directory)) {
            (Content::Trigger, ..) => true,
            (Content::Obstacle, Ok(file), Ok(directory)) => {
                let is_guarded = directory.st_mode & libc::S_ISVTX != 0
                    && ![0, file.st_uid, directory.st_uid].contains(&uid);
                file.st_mode & libc::S_IFMT != libc::S_IFDIR && !is_guarded && is_writable()
            }
            _ => is_writable(),
        }
    }

    fn open(&self, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::CLOEXEC;
        self.run_as(|directory, name| rustix::fs::openat(directory, name, flags, Mode::RUSR)).map(File::from)
    }

    fn create(&self) -> io::Result<File> {
        self.open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)
    }

    fn remove(&self) {
        let _ = self.run_as(|directory, name| rustix::fs::unlinkat(directory, name, AtFlags::empty()));
    }

    fn obstacle_error(&self) -> anyhow::Error {
        match self.stat() {
            Ok(stat) => anyhow!(
                "{}, which belongs to user {}, would make the JVM print a thread dump and not listen; remove it",
                self.path,
                stat.st_uid
            ),
            Err(_) => anyhow!("the JVM's user cannot create {}; make that directory writable", self.path),
        }
    }
}

fn file_name(jvm: &Jvm) -> String {
    format!(".attach_pid{}", jvm.inner_pid())
}
