//! The JFR file of a window that has not ended, kept readable in case the process is killed.

use std::io;
use std::path::Path;

use super::draft::Draft;
use super::sink::ORDINARY;
use crate::jfr::Appender;
use crate::model::{EventKind, Profile};

/// A recording that is whole after each update.
#[derive(Default)]
pub(super) struct Interim(Option<Appender>);

impl Interim {
    /// Brings the file up to date. An older file of that name is replaced only by a readable one.
    pub(super) fn update(&mut self, path: &Path, profile: &Profile) -> io::Result<()> {
        // Live objects die, and their samples cannot be taken out of a file.
        let only_grows = profile.events.iter().all(|event| event.kind != EventKind::Live);
        if let Some(appender) = self.0.as_mut().filter(|_| only_grows) {
            return appender.append(profile);
        }
        let mut draft = Draft::begin(path, ORDINARY)?;
        let mut appender = Appender::new(draft.file.try_clone()?);
        appender.append(profile)?;
        draft.publish()?;
        self.0 = Some(appender);
        Ok(())
    }
}

impl std::fmt::Debug for Interim {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_tuple("Interim").field(&self.0.is_some()).finish()
    }
}
