//! What a session asks of whatever holds a background recording: all of it, or only its recent past.

use std::io;
use std::path::PathBuf;

use jprof_profile::legs::Legs;
use jprof_profile::wire::{Ending, Status};

use super::connection::Connection;
use super::files::{Files, Writer};
use super::stopped::Room;
use crate::recording::Recording;

/// All that goes with the tables of a background recording.
pub trait Keeper {
    /// Makes room in the tables, and sends what is due.
    fn tick(&mut self, recording: &mut Recording);

    /// Brings the writer's copy up to date. This calls nothing of the JVM's, which could wait for a safepoint.
    fn send(&mut self, recording: &Recording);

    /// Completes the window, which has been flushed, and begins the next.
    fn next_window(&mut self, recording: &mut Recording);

    /// Sends the rest of a recording that has stopped, and gives its files if it has any and they are written.
    fn write(&mut self, recording: &Recording) -> Option<Vec<PathBuf>>;

    /// What to say at an end that no launcher sees.
    fn closing_remark(&self) -> Option<String> {
        None
    }

    /// Tells a follower how the recording has ended.
    fn close(self: Box<Self>, _: Ending) {}

    /// Keeps a launcher's copy current from now on, unless something else is to write the recording.
    fn follow(&mut self, connection: Connection, status: Status, recording: &mut Recording);

    /// Sends the whole window, waiting for the launcher to take it.
    fn send_window(&self, connection: &mut Connection, recording: &Recording) -> Result<(), String>;

    /// Sends the whole window to another writer.
    fn copy_window(&self, writer: &Writer, recording: &Recording);

    /// The whole window of a recording that has stopped. Only the last tables may take it beyond its room.
    fn pack(&self, recording: &Recording, room: Room) -> io::Result<Legs>;

    /// The files that the JVM writes.
    fn files(&self) -> Option<&Files>;
}
