//! A background recording: holds it within its memory, and sends what is new to whoever is to write it.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jprof_profile::legs::{Legs, PartWriter, Resumed};
use jprof_profile::model::Nanos;
use jprof_profile::options::Options;
use jprof_profile::wire::{Ending, Header, Record, Status};

use super::connection::Connection;
use super::files::{Files, Writer};
use super::jvm_chunks;
use super::keeper::Keeper;
use super::spool::{Part, Spool};
use super::stopped::Room;
use super::writer::{Job, SHARES_WITH_FILES};
use crate::collector::{Renumbering, SendCursor};
use crate::headroom;
use crate::recording::Recording;

/// A follower, or a writer that the control thread cannot reach at the end, lacks at most this much.
pub const SEND_EVERY: Duration = Duration::from_secs(1);
/// A JFR file is readable up to this long before the JVM was killed.
const APPEND_EVERY: Duration = Duration::from_secs(2);
/// About what a header takes while it waits for the writer.
const HEADER_BYTES: usize = 4 << 10;
/// With a follower: the tables, and the records on their way.
const SHARES_WITH_FOLLOWER: usize = 2;
/// The process's headroom is looked at each time that the tables have grown by this much, and they may always have it.
pub const STEP_BYTES: usize = 1 << 20;

/// Who gets the window as it grows, in order to write it.
enum Receiver {
    Files(Files),
    /// A launcher that waits for the JVM to exit.
    Follower(Connection),
}

/// All that goes with the tables of a background recording.
pub struct Background {
    receiver: Option<Receiver>,
    /// What the window had before a `resume`.
    earlier: Option<Resumed>,
    /// Whether the receiver's file has that already, so that it gets the new leg as a recording of its own.
    is_continued: bool,
    /// How much of the tables the receiver has had.
    cursor: SendCursor,
    /// Whether the samples have been added up since it had them.
    was_compacted: bool,
    /// Whether the receiver gets what each drain has found, since the control thread may never come back from the next.
    sends_at_once: bool,
    /// Whether a follower has had the chunks of `jfrsync`, which it gets at the end.
    has_sent_jvm_chunks: bool,
    /// Whether samples have been added up before a file in place could get them.
    has_skipped: bool,
    last_sent: Instant,
    last_append: Instant,
    spool: Spool,
    /// Whether the spool has refused tables in this window.
    is_spool_full: bool,
    /// `--memlimit`, or less where the process has less to spare.
    memory_limit: usize,
    /// The size of the tables at which the headroom is looked at next.
    next_look: usize,
}

impl Background {
    /// Takes charge of a recording that has just begun.
    pub fn new(
        options: &Options,
        files: Option<Files>,
        earlier: Option<&Legs>,
        sends_at_once: bool,
        recording: &mut Recording,
    ) -> Background {
        let mut background = Background {
            receiver: files.map(Receiver::Files),
            earlier: earlier.map(|legs| legs.resume(&recording.header())),
            is_continued: options.destination.jfr.is_continued,
            cursor: SendCursor::default(),
            was_compacted: false,
            sends_at_once,
            has_sent_jvm_chunks: false,
            has_skipped: false,
            last_sent: recording.began,
            last_append: recording.began,
            spool: Spool::new(&options.destination.files),
            is_spool_full: false,
            memory_limit: options.sampling.memory_limit as usize,
            next_look: STEP_BYTES,
        };
        background.limit_tables(recording);
        background.send_earlier(recording);
        background.send(recording);
        background
    }

    /// The earlier legs that the receiver gets.
    fn received_legs(&self) -> Option<&Resumed> {
        self.earlier.as_ref().filter(|_| !self.is_continued)
    }

    /// Gives those to a receiver that has had nothing yet.
    fn send_earlier(&mut self, recording: &Recording) {
        let Some(legs) = self.earlier.as_ref().filter(|_| !self.is_continued) else { return };
        let header = Record::Header(legs.header(recording.header()));
        match &mut self.receiver {
            Some(Receiver::Files(files)) => {
                files.writer.apply(vec![header], HEADER_BYTES);
                legs.parts()
                    .iter()
                    .for_each(|part| files.writer.send(Job::EndPart(Part::Kept(part.clone()))));
            }
            Some(Receiver::Follower(connection)) => {
                connection.send(&header);
                for part in legs.parts() {
                    // The follower has hung up if this fails, which the next tick finds.
                    let _ = Part::Kept(part.clone()).send(connection, &mut Renumbering::default());
                    connection.send(&Record::PartEnd);
                }
            }
            None => {}
        }
    }

    /// What is added to the times of this leg in the whole window.
    fn offset(&self) -> Nanos {
        offset_after(self.earlier.as_ref())
    }

    /// The parts of the whole window that come before the tables.
    fn parts(&self) -> impl Iterator<Item = Part> {
        let kept = self.earlier.iter().flat_map(Resumed::parts).cloned().map(Part::Kept);
        kept.chain(self.spool.parts.iter().map(|part| part.shifted(self.offset())))
    }

    fn shares(&self) -> usize {
        match self.receiver {
            Some(Receiver::Files(_)) => SHARES_WITH_FILES,
            Some(Receiver::Follower(_)) => SHARES_WITH_FOLLOWER,
            None => 1,
        }
    }

    fn table_limit(&self) -> usize {
        (self.memory_limit.saturating_sub(self.earlier.as_ref().map_or(0, Resumed::bytes)) / self.shares())
            .max(STEP_BYTES)
    }

    fn can_spill(&self) -> bool {
        self.receiver.is_some() && !self.is_spool_full
    }

    fn limit_tables(&self, recording: &mut Recording) {
        recording.collector.tables.set_limit(self.table_limit(), self.can_spill());
    }

    /// Takes at most half of what the application has left to grow into.
    fn spare_the_process(&mut self, recording: &mut Recording) {
        let bytes = recording.collector.tables.bytes();
        if bytes >= self.next_look {
            self.next_look = bytes + STEP_BYTES;
            let affordable = headroom::memory().map_or(usize::MAX, |left| (left as usize + bytes) / 2);
            self.memory_limit = self.memory_limit.min(affordable);
            self.limit_tables(recording);
        }
    }

    /// Whether the receiver keeps up.
    fn has_room(&mut self) -> bool {
        self.has_backlog_within(self.table_limit() / 4)
    }

    fn has_backlog_within(&mut self, most: usize) -> bool {
        match &mut self.receiver {
            Some(Receiver::Files(files)) => files.has_room(most),
            Some(Receiver::Follower(connection)) => connection.pump() <= most,
            None => false,
        }
    }

    /// Moves the tables to disk, and goes on with empty ones.
    fn spill(&mut self, recording: &mut Recording) {
        // The writer reads the part from disk, but a follower has to be sent the rest of it.
        if matches!(self.receiver, Some(Receiver::Follower(_))) && !self.has_room() {
            return;
        }
        recording.collector.tables.retract_snapshots();
        match self.spool.store(&recording.collector.tables) {
            Ok(part) => {
                if let Some(Receiver::Files(files)) = &self.receiver {
                    files.writer.send(Job::EndPart(part.shifted(offset_after(self.received_legs()))));
                    if std::mem::take(&mut self.was_compacted) {
                        files.writer.send(Job::Restart);
                    }
                } else {
                    self.send(recording);
                }
                if let Some(Receiver::Follower(connection)) = &mut self.receiver {
                    connection.send(&Record::PartEnd);
                }
                recording.reset_tables();
                self.cursor = SendCursor::default();
            }
            Err(reason) => {
                recording.note_on_window(format!("No more stacks can be moved out of memory: {reason}."));
                self.is_spool_full = true;
                self.limit_tables(recording);
            }
        }
        recording.renew_snapshots();
    }

    /// Adds up the samples. A file in place cannot take them anew, so it gets them before, and skips them after.
    fn compact(&mut self, recording: &mut Recording) {
        let in_place = self.files().filter(|files| files.is_in_place).map(|files| files.writer.clone());
        let keeps_up = in_place.is_some() && !self.was_compacted && self.has_room();
        if keeps_up {
            self.send(recording);
        } else if in_place.is_some() && !std::mem::replace(&mut self.has_skipped, true) {
            recording
                .note("The JFR file lacks samples, because its disk was too slow for --memlimit.".into());
        }
        in_place.filter(|_| !self.was_compacted).inspect(|writer| writer.send(Job::Append));
        recording.collector.tables.compact();
        self.cursor.resend_samples(recording.event_count());
        self.was_compacted = true;
        if keeps_up {
            self.send(recording);
        }
    }
}

fn offset_after(earlier: Option<&Resumed>) -> Nanos {
    earlier.map_or(Nanos(0), Resumed::offset)
}

fn header_after(earlier: Option<&Resumed>, recording: &Recording) -> Header {
    earlier.into_iter().fold(recording.header(), |leg, earlier| earlier.header(leg))
}

impl Keeper for Background {
    fn tick(&mut self, recording: &mut Recording) {
        if let Some(Receiver::Follower(connection)) = &mut self.receiver
            && connection.has_hung_up()
        {
            self.receiver = None;
            self.limit_tables(recording);
        }
        self.spare_the_process(recording);
        let tables = &recording.collector.tables;
        // Samples keep their own times, and markers are kept, until they would fill half of the limit.
        let keeps_times = self.spool.timed_bytes < self.memory_limit / 2;
        let is_long = tables.needs_compaction() || tables.has_long_timeline();
        if self.can_spill() && (tables.needs_reset() || is_long && keeps_times) {
            self.spill(recording);
        }
        if recording.collector.tables.needs_compaction() {
            self.compact(recording);
        }
        // What is sent early leaves half of the room, so that it cannot put off the end of a window.
        if self.last_sent.elapsed() >= SEND_EVERY && self.has_room()
            || self.sends_at_once && self.has_backlog_within(self.table_limit() / 8)
        {
            self.send(recording);
            if let Some(Receiver::Files(Files { writer, can_append: true, .. })) = &self.receiver
                && self.last_append.elapsed() >= APPEND_EVERY - SEND_EVERY / 2
            {
                writer.send(Job::Append);
                self.last_append = self.last_sent;
            }
        }
    }

    fn send(&mut self, recording: &Recording) {
        let (tables, earlier) =
            (&recording.collector.tables, self.earlier.as_ref().filter(|_| !self.is_continued));
        let (header, offset) = (|| Record::Header(header_after(earlier, recording)), offset_after(earlier));
        match &mut self.receiver {
            Some(Receiver::Files(files)) => {
                let mut records = vec![header()];
                let bytes =
                    self.cursor.advance(tables, |batch| records.push(Record::Batch(batch.shifted(offset))));
                files.writer.apply(records, HEADER_BYTES + bytes);
                files.writer.send(Job::JvmChunks(recording.jvm_chunks()));
                if std::mem::take(&mut self.was_compacted) {
                    files.writer.send(Job::Restart);
                }
            }
            Some(Receiver::Follower(connection)) => {
                connection.send(&header());
                self.cursor.advance(tables, |batch| connection.send(&Record::Batch(batch.shifted(offset))));
                if !recording.is_running() && !std::mem::replace(&mut self.has_sent_jvm_chunks, true) {
                    jvm_chunks::send(connection, &recording.jvm_chunks());
                }
                connection.pump();
            }
            None => {}
        }
        self.last_sent = Instant::now();
    }

    fn next_window(&mut self, recording: &mut Recording) {
        // While the writer is behind, the window just goes on.
        if self.has_room() {
            self.is_spool_full = false;
            self.limit_tables(recording);
            recording.next_window(|complete| self.send(complete));
            (self.cursor, self.earlier) = (SendCursor::default(), None);
            self.spool.clear();
            self.files().inspect(|files| files.writer.send(Job::EndWindow));
        }
    }

    fn write(&mut self, recording: &Recording) -> Option<Vec<PathBuf>> {
        self.send(recording);
        self.files()?.finish()
    }

    fn close(self: Box<Self>, ending: Ending) {
        if let Some(Receiver::Follower(connection)) = self.receiver {
            connection.close_with(&Record::End(ending));
        }
    }

    fn follow(&mut self, mut connection: Connection, status: Status, recording: &mut Recording) {
        if self.receiver.is_some() || !self.spool.parts.is_empty() {
            return connection.refuse("this recording has another place to go".into());
        }
        connection.send(&Record::Status(status));
        (self.receiver, self.cursor) = (Some(Receiver::Follower(connection)), SendCursor::default());
        self.limit_tables(recording);
        self.send_earlier(recording);
        self.send(recording);
    }

    fn send_window(&self, connection: &mut Connection, recording: &Recording) -> Result<(), String> {
        connection.send(&Record::Header(header_after(self.earlier.as_ref(), recording)));
        let mut numbers = Renumbering::default();
        self.parts().try_for_each(|part| part.send(connection, &mut numbers))?;
        SendCursor::default().advance(&recording.collector.tables, |batch| {
            connection.send_now(&Record::Batch(numbers.apply(batch.shifted(self.offset()))))
        });
        jvm_chunks::send(connection, &recording.jvm_chunks());
        connection.send(&Record::WindowEnd);
        Ok(())
    }

    fn copy_window(&self, writer: &Writer, recording: &Recording) {
        let header = || vec![Record::Header(header_after(self.earlier.as_ref(), recording))];
        writer.apply(header(), HEADER_BYTES);
        self.parts().for_each(|part| writer.send(Job::EndPart(part)));
        writer.apply(header(), HEADER_BYTES);
        writer.send(Job::JvmChunks(recording.jvm_chunks()));
        SendCursor::default().advance(&recording.collector.tables, |batch| {
            writer.apply(vec![Record::Batch(batch.shifted(self.offset()))], 0)
        });
    }

    fn pack(&self, recording: &Recording, room: Room) -> io::Result<Legs> {
        let mut legs = match &self.earlier {
            Some(earlier) => earlier.stop(recording.header()),
            None => Legs::new(recording.header()),
        };
        for part in &self.spool.parts {
            legs.parts.push(PartWriter::of(|visit| part.shifted(self.offset()).read(visit))?);
            room.fit(&mut legs)?;
        }
        let mut last = PartWriter::default();
        SendCursor::default()
            .advance(&recording.collector.tables, |batch| last.add(batch.shifted(self.offset())));
        legs.parts.push(last.finish());
        legs.losses.jvm_events |= !recording.jvm_chunks().is_empty();
        Ok(legs)
    }

    fn files(&self) -> Option<&Files> {
        if let Some(Receiver::Files(files)) = &self.receiver { Some(files) } else { None }
    }
}
