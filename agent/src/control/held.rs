//! The background recording that `dump` and `stop` act on: the session's, or a stopped one that is written nowhere.

use std::sync::Arc;

use jprof_profile::wire::{RecordingId, Status};

use super::Control;
use super::connection::Connection;
use super::files::Writer;
use super::session::Session;
use super::stopped::{self, Stopped};

/// Such a recording.
pub enum Held<'a> {
    Session(&'a mut Session),
    Stopped(Arc<Stopped>),
}

impl Control {
    /// The recording, if it is the one that is meant.
    pub(super) fn held(&mut self, meant: Option<RecordingId>) -> Result<Held<'_>, String> {
        match self.session.is_none().then(|| stopped::uncollected(meant)).flatten() {
            Some(stopped) => Ok(Held::Stopped(stopped)),
            None => self.kept_session(meant).map(Held::Session),
        }
    }
}

impl Held<'_> {
    /// The answer to `status`.
    pub fn status(&self) -> Status {
        match self {
            Held::Session(session) => session.status(),
            Held::Stopped(stopped) => stopped.status.clone(),
        }
    }

    /// Stops it and writes its files, unless that has been done.
    pub fn halt(&mut self) {
        if let Held::Session(session) = self {
            session.halt();
        }
    }

    /// Sends its status and its current window.
    pub fn dump(&mut self, connection: &mut Connection) -> Result<(), String> {
        match self {
            Held::Session(session) => session.dump(connection),
            Held::Stopped(stopped) => stopped.dump(connection),
        }
    }

    /// Sends its current window to a writer that has had nothing yet.
    pub fn copy_to(&mut self, writer: &Writer) -> Result<(), String> {
        match self {
            Held::Session(session) => session.copy_to(writer),
            Held::Stopped(stopped) => stopped.copy_to(writer)?,
        }
        Ok(())
    }

    /// It has been written, so only what `resume` needs is kept.
    pub fn collect(self) {
        match self {
            Held::Session(session) => session.set_aside(true),
            Held::Stopped(stopped) => stopped.collect(),
        }
    }
}
