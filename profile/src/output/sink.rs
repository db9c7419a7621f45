//! The places that bytes can go: a regular file, a device or a pipe, or standard output.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{self, Access, Mode, OFlags};
use rustix::io::Errno;

use super::OutputError;
use super::atomic_file::{
    AtomicFile, ORDINARY, check_owner, directory_of, follow_links, shared_directory_owner,
};

const BUFFER_SIZE: usize = 64 << 10;
const READER_POLL: Duration = Duration::from_millis(50);
const READER_POLLS: usize = 200;

/// Writes an output's whole content.
pub(super) type Content<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

/// One output, checked when it is opened and written later.
#[derive(Debug)]
pub struct Sink {
    path: PathBuf,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Regular,
    Stdout,
    /// Written in place. A named pipe that has no reader yet cannot be opened yet.
    Stream(Option<File>),
}

impl Sink {
    /// Checks that the path can be written, and changes nothing on disk. `-` is standard output.
    pub fn open(path: impl AsRef<Path>) -> Result<Sink, OutputError> {
        let path = path.as_ref();
        let kind = Kind::of(path).map_err(|error| OutputError::of(path, &error))?;
        Ok(Sink { path: path.to_owned(), kind })
    }

    /// Replaces a regular file atomically with what `content` writes, or writes anything else in place.
    pub fn write(&mut self, content: impl Fn(&mut dyn Write) -> io::Result<()>) -> Result<(), OutputError> {
        let result = match &mut self.kind {
            Kind::Regular => AtomicFile::of_output(&self.path).and_then(|mut atomic| {
                atomic.clear()?;
                buffered(&atomic.file, &content).and_then(|()| atomic.publish())
            }),
            Kind::Stdout => buffered(io::stdout().lock(), &content),
            Kind::Stream(Some(file)) => buffered(file, &content),
            Kind::Stream(waiting) => {
                await_reader(&self.path).and_then(|file| buffered(waiting.insert(file), &content))
            }
        };
        result.map_err(|error| OutputError::of(&self.path, &error))
    }

    /// The path; `None` for standard output.
    pub fn path(&self) -> Option<&Path> {
        (!matches!(self.kind, Kind::Stdout)).then_some(&self.path)
    }

    /// An empty write, which fails on a device that refuses every write.
    pub(super) fn probe(&mut self) -> Result<(), OutputError> {
        let Kind::Stream(Some(file)) = &mut self.kind else { return Ok(()) };
        file.write(&[]).map(drop).map_err(|error| OutputError::of(&self.path, &error))
    }

    pub(super) fn is_regular(&self) -> bool {
        matches!(self.kind, Kind::Regular)
    }

    pub(super) fn has_colour(&self) -> bool {
        self.is_terminal() && is_colour_allowed()
    }

    pub(super) fn is_terminal(&self) -> bool {
        match &self.kind {
            Kind::Stdout => io::stdout().is_terminal(),
            Kind::Stream(Some(file)) => file.is_terminal(),
            _ => false,
        }
    }
}

impl Kind {
    fn of(path: &Path) -> io::Result<Kind> {
        if path == Path::new("-") || path == Path::new("/dev/stdout") {
            return Ok(Kind::Stdout);
        }
        match path.metadata() {
            Ok(found) if found.is_dir() => return Err(Errno::ISDIR.into()),
            Ok(found) if is_descriptor(path) || !found.is_file() => {
                return match open_stream(path) {
                    Err(error) if has_no_reader(&error) && found.file_type().is_fifo() => {
                        Ok(Kind::Stream(None))
                    }
                    result => Ok(Kind::Stream(Some(result?))),
                };
            }
            Ok(_) => fs::access(path, Access::WRITE_OK)?,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            Err(_) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => return Err(Errno::ISDIR.into()),
            Err(_) => {}
        }
        AtomicFile::of_output(path).map(|_| Kind::Regular)
    }
}

/// Whether a terminal may have colour: `NO_COLOR` is not set.
pub fn is_colour_allowed() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Checks that new files can be made beside this path.
pub(super) fn check_directory(path: &Path) -> Result<(), OutputError> {
    let probe = directory_of(path).join(".jprof");
    AtomicFile::begin(&probe, ORDINARY).map(drop).map_err(|error| OutputError::of(path, &error))
}

/// A complete file that has no name yet.
pub(super) fn write_unpublished(path: &Path, mode: Mode, content: Content) -> io::Result<AtomicFile> {
    let atomic = AtomicFile::begin(path, mode)?;
    buffered(&atomic.file, content).map(|()| atomic)
}

pub(super) fn buffered(out: impl Write, content: Content) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_SIZE, out);
    content(&mut out)?;
    out.flush()
}

/// These name an open file, which the shell may be appending to.
fn is_descriptor(path: &Path) -> bool {
    ["/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|name| path.starts_with(name))
}

fn open_stream(path: &Path) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::NOCTTY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let target = if is_descriptor(path) { path.to_owned() } else { follow_links(path)? };
    let file = if shared_directory_owner(&target).is_some() {
        // Something may have been planted since the links were followed.
        let file = File::from(fs::open(&target, flags | OFlags::NOFOLLOW, Mode::empty())?);
        check_owner(&target, &file.metadata()?).map(|()| file)?
    } else {
        fs::open(path, flags, Mode::empty())?.into()
    };
    fs::fcntl_setfl(&file, OFlags::APPEND)?;
    Ok(file)
}

fn has_no_reader(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::NXIO)
}

fn await_reader(path: &Path) -> io::Result<File> {
    for _ in 0..READER_POLLS {
        match open_stream(path) {
            Err(error) if has_no_reader(&error) => std::thread::sleep(READER_POLL),
            result => return result,
        }
    }
    Err(Errno::PIPE.into())
}
