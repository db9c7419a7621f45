//! The last background recording after its stop, kept without a thread until the next recording begins.

mod room;
mod transfer;

use std::sync::{Arc, Mutex};

use jprof_profile::legs::Legs;
use jprof_profile::options::Options;
use jprof_profile::wire::{Activity, Record, RecordingId, Resumption, Status};

pub use self::room::Room;
use super::connection::Connection;
use super::files::Writer;
use super::spool::Part;
use super::writer::Job;
use crate::collector::Renumbering;
use crate::sync::lock;

static LAST: Mutex<Option<Arc<Stopped>>> = Mutex::new(None);

/// A recording that has stopped.
#[derive(Clone)]
pub struct Stopped {
    /// As it was at the stop. It is `Finished` while this is the only copy of the recording, and else `None`.
    pub status: Status,
    /// Its samples, or why they could not be kept.
    pub legs: Result<Legs, String>,
}

/// The one that the JVM has, whichever copy of the agent stopped it.
pub fn last() -> Option<Arc<Stopped>> {
    let own = lock(&LAST).clone();
    own.or_else(|| {
        let taken = transfer::take_from_other_copy()?;
        Some(lock(&LAST).get_or_insert(taken.into()).clone())
    })
}

/// Lets go of it, since another recording has begun.
pub fn forget() {
    last();
    *lock(&LAST) = None;
}

/// It, if it has been written nowhere, and is the one that is meant.
pub fn uncollected(meant: Option<RecordingId>) -> Option<Arc<Stopped>> {
    last().filter(|it| !it.is_written() && (meant.is_none() || meant == it.status.recording))
}

impl Stopped {
    /// Whether its samples are somewhere else too.
    pub fn is_written(&self) -> bool {
        self.status.activity == Activity::None
    }

    /// Its options.
    pub fn options(&self) -> Option<Options> {
        Options::from_settings(&self.status.settings).ok()
    }

    /// Makes it small enough, and keeps it.
    pub fn keep(mut self) {
        let limit = self.options().map_or(0, |options| options.sampling.memory_limit);
        let room = Room::new(limit, self.is_written());
        // One set of tables has been within the limit all along, and is now smaller.
        let is_whole = !self.is_written() && self.legs.as_ref().is_ok_and(|legs| legs.parts.len() == 1);
        if let Ok(legs) = &mut self.legs
            && !is_whole
            && let Err(cause) = room.fit(legs)
        {
            self.legs = Err(cause.to_string());
        }
        self.status.table_bytes = self.legs.as_ref().map_or(0, Legs::bytes) as u64;
        *lock(&LAST) = Some(self.into());
    }

    /// It has been written, and from now on takes less room.
    pub fn collect(&self) {
        let mut stopped = self.clone();
        stopped.status.activity = Activity::None;
        stopped.keep();
    }

    fn samples(&self) -> Result<&Legs, String> {
        self.legs.as_ref().map_err(|cause| format!("the stopped recording could not be kept: {cause}"))
    }

    /// What a recording with these options goes on from, and what it is told of that.
    pub fn resume_with(&self, options: &Options) -> (Option<&Legs>, Resumption) {
        let was_in_windows = self.options().is_some_and(|it| it.sampling.window.is_some());
        let Status { samples, surplus, overflowed, elapsed, .. } = self.status;
        let counts = Resumption { samples, surplus, overflowed, elapsed, notes: Vec::new() };
        let reason = match self.samples() {
            Ok(_) if options.sampling.rolling.is_some() => {
                "--last and --when keep nothing across a pause".into()
            }
            // Its last window is in a file of its own.
            Ok(_) if was_in_windows && options.sampling.window.is_some() => return (None, counts),
            Ok(legs) => return (Some(legs), Resumption { notes: legs.losses.notes(), ..counts }),
            Err(cause) => cause,
        };
        let note = format!("The samples from before the resume are left out: {reason}.");
        (None, Resumption { notes: vec![note], ..Resumption::default() })
    }

    /// Sends its status and all of it, waiting for the launcher to take it.
    pub fn dump(&self, connection: &mut Connection) -> Result<(), String> {
        let (legs, mut numbers) = (self.samples()?, Renumbering::default());
        connection.send(&Record::Status(self.status.clone()));
        connection.send(&Record::Header(legs.header()));
        for part in &legs.parts {
            Part::Kept(part.clone()).send(connection, &mut numbers)?;
        }
        connection.send(&Record::WindowEnd);
        Ok(())
    }

    /// Sends all of it to a writer that has had nothing yet.
    pub fn copy_to(&self, writer: &Writer) -> Result<(), String> {
        let legs = self.samples()?;
        writer.apply(vec![Record::Header(legs.header())], 0);
        legs.parts.iter().for_each(|part| writer.send(Job::EndPart(Part::Kept(part.clone()))));
        Ok(())
    }
}
