//! Sends a foreground recording to its launcher as it grows. A launcher that stalls loses samples, and
//! never holds the application up.

use std::time::{Duration, Instant};

use jprof_profile::wire::{Ending, Header, Record};

use super::connection::Connection;
use crate::collector::{Mark, Tables};
use crate::recording::Recording;
use crate::signal::stamp::EventIndex;

const SEND_EVERY: Duration = Duration::from_millis(100);
/// Samples are dropped while more than this many bytes wait for the launcher.
const MOST_BACKLOG: usize = 8 << 20;
/// The tables only spare the launcher repeats, so they start again when they have grown this large.
const MOST_TABLE_BYTES: usize = 4 << 20;

/// The agent's end of a foreground recording.
pub struct Stream {
    /// The launcher.
    pub connection: Connection,
    mark: Mark,
    /// `None` before the first batch of samples, which goes at once.
    last_sent: Option<Instant>,
    most_backlog: usize,
    most_table_bytes: usize,
}

impl Stream {
    /// Announces the recording.
    pub fn new(mut connection: Connection, recording: &Recording, memory_limit: usize) -> Stream {
        connection.send(&Record::Header(recording.header()));
        connection.pump();
        let (most_backlog, most_table_bytes) =
            (MOST_BACKLOG.min(memory_limit / 2), MOST_TABLE_BYTES.min(memory_limit / 16));
        Stream { connection, mark: Mark::default(), last_sent: None, most_backlog, most_table_bytes }
    }

    /// Whether the launcher keeps up.
    pub fn has_room(&mut self) -> bool {
        self.connection.pump() <= self.most_backlog
    }

    /// Sends what is due.
    pub fn tick(&mut self, recording: &mut Recording) {
        if !self.has_room() {
            let collector = &mut recording.collector;
            let lost: Vec<_> =
                collector.tables.samples().iter().map(|sample| (sample.event, sample.count)).collect();
            lost.into_iter()
                .for_each(|(event, count)| collector.count_dropped(EventIndex(event.0 as u8), count.into()));
            collector.tables.clear_samples();
            return;
        }
        let tables = &recording.collector.tables;
        let outgrown = tables.bytes() > self.most_table_bytes;
        let is_due = match self.last_sent {
            Some(last) => last.elapsed() >= SEND_EVERY,
            None => !tables.samples().is_empty() || recording.began.elapsed() >= SEND_EVERY,
        };
        if is_due || outgrown {
            self.send(recording.header(), &mut recording.collector.tables);
        }
        if outgrown {
            recording.renew_tables();
            self.mark.continue_in_new_tables();
        }
    }

    fn send(&mut self, header: Header, tables: &mut Tables) {
        self.connection.send(&Record::Header(header));
        self.mark.advance(tables, |batch| self.connection.send(&Record::Batch(batch)));
        tables.clear_samples();
        self.mark.skip_samples(tables);
        self.connection.pump();
        self.last_sent = Some(Instant::now());
    }

    /// Completes the window, which has been flushed, and begins the next.
    pub fn next_window(&mut self, recording: &mut Recording) {
        let (header, mut tables) = recording.next_window();
        self.send(header, &mut tables);
        self.mark = Mark::default();
        self.connection.send(&Record::WindowEnd);
        self.connection.send(&Record::Header(recording.header()));
    }

    /// Sends the rest of a recording that has stopped.
    pub fn finish(mut self, recording: &mut Recording, ending: Ending) {
        self.send(recording.header(), &mut recording.collector.tables);
        self.connection.send(&Record::WindowEnd);
        self.connection.end(ending);
    }
}
