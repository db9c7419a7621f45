//! Sends a foreground recording to its launcher as it grows. A launcher that stalls loses samples, which are counted,
//! and never holds the application up.

use std::time::{Duration, Instant};

use jprof_profile::options::Rolling;
use jprof_profile::wire::{Ending, Record};
use jprof_sampler::sample_header::EventIndex;

use super::connection::Connection;
use super::jvm_chunks;
use crate::collector::{Renumbering, SendCursor};
use crate::recording::Recording;

const SEND_EVERY: Duration = Duration::from_millis(100);
/// Each sending has the whole header, with every event's notes.
const FRUGAL_SEND_EVERY: Duration = Duration::from_millis(500);
/// Samples are dropped while more than this many bytes wait for the launcher.
const MAX_BACKLOG: usize = 8 << 20;
/// The tables only spare the launcher repeats, so they start again when their definitions take half of this.
const MAX_TABLE_BYTES: usize = 8 << 20;
/// A slice of `--last` ends early, so that the launcher has room for this many.
const SLICES_AT_LEAST: usize = 2;

/// The agent's end of a foreground recording.
pub struct Foreground {
    /// The launcher.
    pub connection: Connection,
    cursor: SendCursor,
    numbers: Renumbering,
    /// `None` before the first batch of samples, which goes at once.
    last_sent: Option<Instant>,
    send_every: Duration,
    max_backlog: usize,
    /// About how many bytes the window has taken so far.
    window_bytes: usize,
}

impl Foreground {
    /// Announces the recording.
    pub fn new(mut connection: Connection, recording: &mut Recording, memory_limit: usize) -> Foreground {
        connection.send(&Record::Header(recording.header()));
        connection.pump();
        recording.collector.tables.set_limit(MAX_TABLE_BYTES.min(memory_limit / 4), true);
        let (cursor, numbers, max_backlog) =
            (SendCursor::default(), Renumbering::default(), memory_limit / 4);
        let send_every = if recording.is_frugal { FRUGAL_SEND_EVERY } else { SEND_EVERY };
        Foreground {
            connection,
            cursor,
            numbers,
            last_sent: None,
            send_every,
            max_backlog: max_backlog.min(MAX_BACKLOG),
            window_bytes: 0,
        }
    }

    /// Whether the launcher keeps up.
    pub fn has_room(&mut self) -> bool {
        self.connection.pump() <= self.max_backlog
    }

    /// Sends what is due.
    pub fn tick(&mut self, recording: &mut Recording) {
        let tables = &recording.collector.tables;
        let needs_reset = tables.needs_reset();
        let is_due = match self.last_sent {
            Some(last) => last.elapsed() >= self.send_every,
            None => !tables.samples().is_empty() || recording.began.elapsed() >= SEND_EVERY,
        };
        if !self.has_room() {
            let lost: Vec<_> = tables.samples().iter().map(|sample| (sample.event, sample.count)).collect();
            for (event, count) in lost {
                recording.collector.count_dropped(EventIndex(event.0 as u8), count);
            }
            recording.collector.tables.clear_samples();
        } else if is_due || needs_reset {
            self.send(recording);
            self.cursor.forget_sent(&mut recording.collector.tables);
        }
        if needs_reset {
            // The timeline waits for a launcher that is behind, so that the totals of stalls stay true.
            let unsent = recording.collector.tables.take_timeline();
            recording.reset_tables();
            recording.collector.tables.append_timeline(unsent);
            self.cursor = SendCursor::default();
            self.numbers.next_tables();
        }
    }

    fn send(&mut self, recording: &Recording) {
        self.connection.send(&Record::Header(recording.header()));
        let send = |batch| self.connection.send(&Record::Batch(self.numbers.apply(batch)));
        self.window_bytes += self.cursor.advance(&recording.collector.tables, send);
        self.connection.pump();
        self.last_sent = Some(Instant::now());
    }

    /// Completes the window, which has been flushed, and begins the next.
    pub fn next_window(&mut self, recording: &mut Recording) {
        let chunks = recording.jvm_chunks();
        recording.next_window(|complete| self.send(complete));
        jvm_chunks::send(&mut self.connection, &chunks);
        (self.cursor, self.numbers, self.window_bytes) = Default::default();
        self.connection.send(&Record::WindowEnd);
        self.connection.send(&Record::Header(recording.header()));
    }

    /// Ends a slice of `--last`, and has an incident written, when that is due and the launcher keeps up.
    pub fn roll(&mut self, recording: &mut Recording, rolling: &Rolling) {
        if recording.is_incident_due() && self.has_room() {
            recording.report_incident(|complete| self.send(complete));
            self.cursor.forget_sent(&mut recording.collector.tables);
            self.connection.send(&Record::Incident);
            self.connection.pump();
        }
        let is_large = self.window_bytes > rolling.memory_limit / SLICES_AT_LEAST;
        if (is_large || recording.slice_length() >= rolling.slice()) && self.has_room() {
            recording.flush_slice();
            self.next_window(recording);
        }
    }

    /// Sends the rest of a recording that has stopped.
    pub fn finish(mut self, recording: &Recording, ending: Ending) {
        self.send(recording);
        jvm_chunks::send(&mut self.connection, &recording.jvm_chunks());
        self.connection.send(&Record::WindowEnd);
        self.connection.close_with(&recording.failure.clone().map_or(Record::End(ending), Record::Refused));
    }
}
