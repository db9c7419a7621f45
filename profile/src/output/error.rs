//! Why an output was not written, and what became of the profile.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::atomic_file::directory_of;

/// An output that cannot be written. Its text names the output, the cause, the fix and what was saved.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct OutputError {
    message: String,
    /// Whether the options or the machine are at fault.
    pub cause: Cause,
    /// The system's number for it.
    pub os_error: Option<i32>,
    /// The window's other outputs, which were written.
    pub written: Vec<PathBuf>,
    /// The JFR file in which the window was saved instead.
    pub rescued: Option<PathBuf>,
}

/// The two kinds of [`OutputError`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The options are wrong, as with an unknown extension or a bad pattern.
    Mistyped,
    /// The machine refuses, as with a missing directory, a permission or a full disk.
    Refused,
}

impl fmt::Display for OutputError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)?;
        self.written.iter().try_for_each(|path| write!(out, "; {} was written", path.display()))?;
        self.rescued.iter().try_for_each(|path| {
            write!(out, "; the recording is saved in {}, which `jprof convert` reads", path.display())
        })
    }
}

impl OutputError {
    pub(super) fn mistyped(name: &str, reason: &str) -> OutputError {
        OutputError::new(Cause::Mistyped, name, reason)
    }

    /// A part of the window could not be loaded.
    pub fn unreadable(error: &io::Error) -> OutputError {
        OutputError::new(Cause::Refused, "the profile", &format!("its samples cannot be read back: {error}"))
    }

    pub(super) fn new(cause: Cause, name: &str, reason: &str) -> OutputError {
        let message = format!("cannot write {name}: {reason}");
        OutputError { message, cause, os_error: None, written: Vec::new(), rescued: None }
    }

    /// Names the path, the cause and the fix.
    pub(super) fn of(path: &Path, error: &io::Error) -> OutputError {
        let directory = directory_of(path).display();
        let reason = match error.kind() {
            ErrorKind::NotFound if !directory_of(path).exists() => {
                format!("the directory {directory} does not exist; create it, or choose another with -f")
            }
            ErrorKind::IsADirectory => "it is a directory; name a file in it".into(),
            ErrorKind::PermissionDenied => {
                format!(
                    "permission denied; make it and the directory {directory} writable, or choose another with -f"
                )
            }
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                "no space left on the device; free some, or choose another with -f".into()
            }
            ErrorKind::FileTooLarge => {
                "the file is too large; raise `ulimit -f`, or choose another file system with -f".into()
            }
            ErrorKind::BrokenPipe => {
                "nothing reads the pipe; keep its reader running, or write to a file".into()
            }
            ErrorKind::OutOfMemory if error.raw_os_error().is_none() => error.to_string(),
            _ => format!("{error}; choose another file with -f"),
        };
        let name = if path == Path::new("-") { "to standard output".into() } else { path.to_string_lossy() };
        OutputError { os_error: error.raw_os_error(), ..OutputError::new(Cause::Refused, &name, &reason) }
    }
}
