//! A regular file that appears under its name only when it is complete, wherever the name can be replaced.

use std::fs::{File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;

/// The kernel's own limit on the symbolic links in one path.
const MAX_LINKS: usize = 40;
const COPY_SIZE: usize = 64 << 10;
/// Read and write for all, less the umask.
pub(super) const ORDINARY: Mode = Mode::from_raw_mode(0o666);

/// A file that is being written. If it is dropped, or the process is killed, the directory is as it was.
pub(super) struct AtomicFile {
    pub(super) file: File,
    target: PathBuf,
    /// Its name for now, on a file system that cannot make a file without one.
    temporary: Option<PathBuf>,
    /// Whether `file` is the old file itself.
    is_in_place: bool,
}

impl AtomicFile {
    /// Begins a file that is to have this path, or the path that it links to.
    pub(super) fn begin(path: &Path, mode: Mode) -> io::Result<AtomicFile> {
        let target = follow_links(path)?;
        let flags = OFlags::RDWR | OFlags::CLOEXEC;
        // A nameless file is given its name through /proc.
        if Path::new("/proc/self/fd").is_dir()
            && let Ok(file) = fs::open(directory_of(&target), flags | OFlags::TMPFILE, mode)
        {
            return Ok(AtomicFile { file: file.into(), target, temporary: None, is_in_place: false });
        }
        let temporary = temporary_name(&target);
        let file = fs::open(&temporary, flags | OFlags::CREATE | OFlags::EXCL, mode)?.into();
        Ok(AtomicFile { file, target, temporary: Some(temporary), is_in_place: false })
    }

    /// Begins an output. A file that can be written but not replaced is taken as it is, until [`Self::clear`].
    pub(super) fn of_output(path: &Path) -> io::Result<AtomicFile> {
        let target = follow_links(path)?;
        let has = |path: &Path, attribute| {
            fs::statx(CWD, path, AtFlags::empty(), StatxFlags::empty())
                .is_ok_and(|it| it.stx_attributes.contains(attribute))
        };
        let is_fixed = has(&target, StatxAttributes::MOUNT_ROOT)
            || has(&target, StatxAttributes::APPEND)
            || has(directory_of(&target), StatxAttributes::APPEND) && target.exists();
        if !is_fixed {
            match AtomicFile::begin(&target, ORDINARY) {
                Err(error) if is_refusal(&error) && target.is_file() => {}
                result => return result,
            }
        }
        Ok(AtomicFile { file: open_in_place(&target)?, target, temporary: None, is_in_place: true })
    }

    pub(super) fn is_in_place(&self) -> bool {
        self.is_in_place
    }

    /// Makes the file ready for its content.
    pub(super) fn clear(&self) -> io::Result<()> {
        if self.is_in_place { self.file.set_len(0) } else { Ok(()) }
    }

    /// Gives the file its name, which must be free.
    pub(super) fn publish_new(&mut self) -> io::Result<()> {
        match &self.temporary {
            None if self.is_in_place => self.file.sync_data(),
            None => self.link_as(&self.target),
            Some(_) if self.target.exists() => Err(Errno::EXIST.into()),
            // Network file systems report a full disk only on a sync.
            Some(temporary) => self.file.sync_data().and_then(|()| std::fs::rename(temporary, &self.target)),
        }
    }

    /// Gives the file its name, and the owner and mode of any file that it replaces.
    pub(super) fn publish(&mut self) -> io::Result<()> {
        match self.publish_new() {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            result => return result,
        }
        let old = self.target.symlink_metadata()?;
        check_owner(&self.target, &old)?;
        // Only root can give a file away, and some file systems have no owners or modes.
        let _ = fchown(&self.file, Some(old.uid()), Some(old.gid()));
        let _ = fs::fchmod(&self.file, Mode::from_raw_mode(old.mode() & 0o777));
        // Network file systems report a full disk only now, and the old file must outlast that.
        self.file.sync_data()?;
        let temporary = self.temporary.clone().unwrap_or_else(|| temporary_name(&self.target));
        if self.temporary.is_none() {
            self.link_as(&temporary)?;
            self.temporary = Some(temporary.clone());
        }
        match std::fs::rename(temporary, &self.target) {
            // A sticky directory, or a mount point that the kernel is too old to report.
            Err(error) if is_refusal(&error) => self.copy_into_place(),
            result => result,
        }
    }

    fn copy_into_place(&mut self) -> io::Result<()> {
        let old = open_in_place(&self.target)?;
        old.set_len(0)?;
        // `io::copy` would have the agent import `sendfile64`, which not every libc has.
        let (mut block, mut offset) = (vec![0; COPY_SIZE], 0);
        while let length @ 1.. = self.file.read_at(&mut block, offset)? {
            old.write_all_at(&block[..length], offset)?;
            offset += length as u64;
        }
        (self.file, self.is_in_place) = (old, true);
        self.file.sync_data()
    }

    fn link_as(&self, name: &Path) -> io::Result<()> {
        let nameless = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        Ok(fs::linkat(CWD, nameless, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            // After a rename it is already gone.
            let _ = std::fs::remove_file(temporary);
        }
    }
}

/// Whether the directory's entries may not be changed, which says nothing of the files that it has.
fn is_refusal(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::ResourceBusy
    )
}

/// Opens the file itself, as it is, or makes it.
pub(super) fn create_in_place(path: &Path) -> io::Result<File> {
    open_with(&follow_links(path)?, OFlags::CREATE)
}

fn open_in_place(target: &Path) -> io::Result<File> {
    open_with(target, OFlags::empty())
}

fn open_with(target: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    let open = |access| fs::open(target, access | flags, ORDINARY);
    let file = File::from(open(OFlags::RDWR).or_else(|_| open(OFlags::WRONLY))?);
    // Something may have been planted since the links were followed.
    check_owner(target, &file.metadata()?).map(|()| file)
}

pub(super) fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn temporary_name(target: &Path) -> PathBuf {
    directory_of(target).join(format!(".jprof-{:016x}.tmp", RandomState::new().hash_one(target)))
}

/// The file at the end of a chain of links; it need not exist. Nothing on the way may have been planted.
pub(super) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(found) = path.symlink_metadata() else { return Ok(path) };
        check_owner(&path, &found)?;
        if !found.is_symlink() {
            return Ok(path);
        }
        path = directory_of(&path).join(path.read_link()?);
    }
    Err(Errno::LOOP.into())
}

/// The owner of the path's directory, if that is one such as `/tmp`, where anyone can plant a file.
pub(super) fn shared_directory_owner(path: &Path) -> Option<u32> {
    let directory = directory_of(path).metadata().ok()?;
    (directory.mode() & 0o1002 == 0o1002).then(|| directory.uid())
}

/// The kernel's rule for shared directories, widened to whoever ran `sudo`. Only root can make a device.
pub(super) fn check_owner(path: &Path, found: &Metadata) -> io::Result<()> {
    let Some(directory_owner) = shared_directory_owner(path) else { return Ok(()) };
    let own = rustix::process::geteuid().as_raw();
    let invoker = || std::env::var("SUDO_UID").ok().filter(|_| own == 0)?.parse().ok();
    if [directory_owner, own].contains(&found.uid())
        || invoker() == Some(found.uid())
        || found.file_type().is_char_device()
    {
        return Ok(());
    }
    let kind = if found.is_symlink() { "link" } else { "file" };
    Err(io::Error::other(format!("it is another user's {kind} in a shared directory")))
}
