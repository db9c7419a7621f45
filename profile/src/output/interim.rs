//! The JFR file of a window that has not ended, kept readable in case the process is killed.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::claims::{identity, lock};
use crate::formats::jfr::Appender;
use crate::model::Parts;
use crate::options::{Moment, Selection};

/// A file that is whole at every moment, and is locked while it grows.
pub(super) struct Interim {
    path: PathBuf,
    file: File,
    /// `None` once the file's samples are out of date.
    appender: Option<Appender>,
    /// The updates since the file was written from its start.
    updates: usize,
}

/// What an update needs to do.
pub(super) enum Need {
    Nothing,
    Append,
    /// A new file would be much smaller.
    Compact,
    Rewrite,
    /// The file is gone, in the way that the word says.
    Restore(&'static str),
}

impl Interim {
    /// Takes a file that the appender has just written.
    pub fn new(path: PathBuf, file: File, appender: Appender) -> Interim {
        lock(&file);
        Interim { path, file, appender: Some(appender), updates: 0 }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Has the next update write the file from its start.
    pub fn void(&mut self) {
        self.appender = None;
    }

    pub fn need(&mut self, parts: usize, selection: &Selection) -> Need {
        self.updates += 1;
        match (self.path.metadata(), self.file.metadata()) {
            (Ok(named), Ok(open)) if identity(&named) == identity(&open) => {}
            (Ok(_), _) => return Need::Restore("replaced"),
            (Err(_), _) => return Need::Restore("removed"),
        }
        let Some(appender) = self.appender.as_mut().filter(|appender| !appender.is_torn()) else {
            return Need::Rewrite;
        };
        if !appender.is_intact(&self.file) {
            Need::Restore("truncated")
        } else if [selection.from, selection.to]
            .iter()
            .any(|moment| matches!(moment, Some(Moment::BeforeEnd(_))))
        {
            // The selection moves with the end. Each update pays for one part of the next rewrite.
            if self.updates >= parts { Need::Rewrite } else { Need::Nothing }
        } else if appender.take_wastefulness() {
            Need::Compact
        } else {
            Need::Append
        }
    }

    pub fn append(&mut self, parts: &mut dyn Parts) -> io::Result<()> {
        let appender = self.appender.as_mut().filter(|appender| appender.is_intact(&self.file));
        appender.ok_or_else(|| io::Error::other("it changed while it was written"))?.append(&self.file, parts)
    }
}

impl std::fmt::Debug for Interim {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_tuple("Interim").field(&self.path).finish()
    }
}
