//! The JFR file of a window that has not ended, kept readable in case the process is killed.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::collisions::{lock, loss_of_name};
use crate::formats::jfr::Appender;
use crate::model::Parts;
use crate::options::{Moment, Selection};

/// A file that is whole at every moment, and is locked while it grows.
pub(super) struct GrowingJfr {
    path: PathBuf,
    file: File,
    /// `None` once the file's samples are out of date.
    appender: Option<Appender>,
    /// The updates since the file was written from its start.
    updates: usize,
}

/// What an update needs to do.
pub(super) enum Update {
    Nothing,
    Append,
    /// A new file would be much smaller.
    Compact,
    Rewrite,
    /// The file is gone, in the way that the word says.
    Restore(&'static str),
}

impl GrowingJfr {
    /// Takes a file that the appender has just written.
    pub fn new(path: PathBuf, file: File, appender: Appender) -> GrowingJfr {
        lock(&file);
        GrowingJfr { path, file, appender: Some(appender), updates: 0 }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Has the next update write the file from its start.
    pub fn invalidate(&mut self) {
        self.appender = None;
    }

    pub fn next_update(&mut self, parts: usize, selection: &Selection) -> Update {
        self.updates += 1;
        if let Some(how) = loss_of_name(&self.path, &self.file) {
            return Update::Restore(how);
        }
        let Some(appender) = self.appender.as_mut().filter(|appender| !appender.is_torn()) else {
            return Update::Rewrite;
        };
        if !appender.is_intact(&self.file) {
            Update::Restore("truncated")
        } else if selection.goes_by_spans()
            || [selection.from, selection.to]
                .iter()
                .any(|moment| matches!(moment, Some(Moment::BeforeEnd(_))))
        {
            // The selection moves with the end, or with the spans that end. Each update pays for one part of the next rewrite.
            if self.updates >= parts { Update::Rewrite } else { Update::Nothing }
        } else if appender.take_wastefulness() {
            Update::Compact
        } else {
            Update::Append
        }
    }

    pub fn append(&mut self, parts: &mut dyn Parts) -> io::Result<()> {
        let appender = self.appender.as_mut().filter(|appender| appender.is_intact(&self.file));
        appender.ok_or_else(|| io::Error::other("it changed while it was written"))?.append(&self.file, parts)
    }
}

impl std::fmt::Debug for GrowingJfr {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_tuple("GrowingJfr").field(&self.path).finish()
    }
}
