//! A background recording with `--last` or `--when`: keeps its slices in a ring, which the writer shares.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use jprof_profile::legs::{Legs, PartWriter};
use jprof_profile::options::{Measure, Rolling};
use jprof_profile::rolling::{Ring, describe_firings};
use jprof_profile::wire::{Record, Status};

use super::background::{SEND_EVERY, STEP_BYTES};
use super::connection::Connection;
use super::files::{Files, Writer};
use super::keeper::Keeper;
use super::stopped::Room;
use super::writer::Job;
use crate::collector::{Renumbering, SendCursor};
use crate::headroom;
use crate::recording::Recording;
use crate::sync::lock;

/// The ring may have one part in this many of what the process has left to grow into.
const HEADROOM_PARTS: usize = 8;
/// The tables may take one part in this many of the ring's share.
const TABLE_PARTS: usize = 2;

/// The ring, and the way to its writer.
pub struct RollingBackground {
    rolling: Rolling,
    /// The writer reads it by itself at the JVM's exit, when the control thread may be stuck.
    ring: Arc<Mutex<Ring>>,
    files: Option<Files>,
    /// How much of the tables the ring has had.
    cursor: SendCursor,
    /// Whether it gets what each drain has found, since the control thread may never come back from the next.
    sends_at_once: bool,
    last_sent: Instant,
    /// Whether the writer has loaded any symbols ahead.
    is_prepared: bool,
    /// The most bytes that the ring has held.
    peak: usize,
}

impl RollingBackground {
    /// Takes charge of a recording that has just begun.
    pub fn new(
        rolling: Rolling,
        files: Option<Files>,
        sends_at_once: bool,
        recording: &mut Recording,
    ) -> Self {
        let (ring, cursor) = (Arc::new(Mutex::new(Ring::new(&rolling))), SendCursor::default());
        let last_sent = recording.began;
        let mut kept = RollingBackground {
            rolling,
            ring,
            files,
            cursor,
            sends_at_once,
            last_sent,
            is_prepared: false,
            peak: 0,
        };
        kept.limit_memory(recording);
        kept.send(recording);
        kept.files.iter().for_each(|files| files.writer.send(Job::Roll(kept.ring.clone())));
        kept
    }

    /// The ring does not shrink when the process runs short, which is when its past is wanted most.
    fn limit_memory(&mut self, recording: &mut Recording) {
        let (left, mut ring) = (headroom::memory(), lock(&self.ring));
        let affordable = left.map_or(usize::MAX, |left| (left as usize + ring.bytes()) / HEADROOM_PARTS);
        self.peak = self.peak.max(ring.bytes());
        let limit = self.rolling.memory_limit.min(affordable.max(self.peak));
        ring.set_limit(limit);
        recording.collector.tables.set_limit((limit / TABLE_PARTS).max(STEP_BYTES), true);
    }

    /// The files, unless the writer is behind.
    fn ready_files(&self) -> Option<&Files> {
        self.files.as_ref().filter(|files| files.has_no_queue())
    }

    fn prepare_writer(&mut self) {
        self.is_prepared = true;
        let files = self.ready_files().filter(|_| self.rolling.threshold(Measure::Memory).is_some());
        files.inspect(|files| files.writer.send(Job::Prepare));
    }

    /// A copy of the ring with all that the tables hold.
    fn up_to_date(&self, recording: &Recording) -> Ring {
        let mut ring = lock(&self.ring).clone();
        feed(&mut ring, &mut self.cursor.clone(), recording);
        ring
    }
}

fn feed(ring: &mut Ring, cursor: &mut SendCursor, recording: &Recording) {
    ring.apply(Record::Header(recording.header()));
    cursor.advance(&recording.collector.tables, |batch| ring.apply(Record::Batch(batch)));
}

impl Keeper for RollingBackground {
    fn tick(&mut self, recording: &mut Recording) {
        if recording.is_incident_due() && self.ready_files().is_some() {
            recording.report_incident(|complete| self.send(complete));
            // Under the lock, so that an exit finds the incident either in the ring or ahead of it in the queue.
            let mut ring = lock(&self.ring);
            if let Some((files, recent)) = self.files.as_ref().zip(ring.take_unwritten()) {
                files.writer.send(Job::Incident(recent.into()));
            }
        }
        let tables = &recording.collector.tables;
        let is_full = tables.needs_reset() || tables.needs_compaction() || tables.has_long_timeline();
        if is_full || recording.slice_length() >= self.rolling.slice() {
            recording.flush_slice();
            self.next_window(recording);
        } else if self.last_sent.elapsed() >= SEND_EVERY {
            self.send(recording);
            if !self.is_prepared {
                self.prepare_writer();
            }
        } else if self.sends_at_once {
            self.send(recording);
        }
    }

    fn send(&mut self, recording: &Recording) {
        feed(&mut lock(&self.ring), &mut self.cursor, recording);
        self.last_sent = Instant::now();
    }

    fn next_window(&mut self, recording: &mut Recording) {
        recording.next_window(|complete| self.send(complete));
        self.cursor = SendCursor::default();
        lock(&self.ring).apply(Record::WindowEnd);
        self.limit_memory(recording);
        self.prepare_writer();
    }

    fn write(&mut self, recording: &Recording) -> Option<Vec<PathBuf>> {
        self.send(recording);
        self.files.as_ref()?.finish()
    }

    fn closing_remark(&self) -> Option<String> {
        let firings = lock(&self.ring).header()?.firings.clone();
        let outcome = if firings.fired == 0 { ", so nothing is written" } else { "" };
        Some(describe_firings(&self.rolling, &firings)? + outcome)
    }

    fn follow(&mut self, connection: Connection, _: Status, _: &mut Recording) {
        connection.refuse("the JVM writes a recording with --last itself".into());
    }

    fn send_window(&self, connection: &mut Connection, recording: &Recording) -> Result<(), String> {
        let Some(recent) = self.up_to_date(recording).recent(Vec::new()) else { return Ok(()) };
        connection.send(&Record::Header(recent.header().clone()));
        let mut numbers = Renumbering::default();
        for index in 0..recent.count() {
            let sent = recent.read(index, |batch| {
                connection.send_now(&Record::Batch(numbers.apply(batch)));
                if connection.is_broken() { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
            });
            sent.map_err(|error| format!("cannot send the recording: {error}"))?;
            numbers.next_tables();
        }
        connection.send(&Record::WindowEnd);
        Ok(())
    }

    fn copy_window(&self, writer: &Writer, recording: &Recording) {
        writer.send(Job::Roll(Arc::new(Mutex::new(self.up_to_date(recording)))));
    }

    fn pack(&self, recording: &Recording, room: Room) -> io::Result<Legs> {
        let Some(recent) = self.up_to_date(recording).recent(Vec::new()) else { return Ok(Legs::default()) };
        let mut legs = Legs::new(recent.header().clone());
        for index in 0..recent.count() {
            room.fit(&mut legs)?;
            legs.parts.push(PartWriter::of(|visit| recent.read(index, visit))?);
        }
        Ok(legs)
    }

    fn files(&self) -> Option<&Files> {
        self.files.as_ref()
    }
}
