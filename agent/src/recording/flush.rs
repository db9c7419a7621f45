//! Brings a recording's tables up to date, for someone to read them or for new ones.

use super::Recording;
use crate::activity::Activity;

/// What the engines are flushed for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flush {
    /// New tables of the same window.
    Snapshots,
    /// The end of a slice: nothing slow is done, and what a later slice can tell better is held back.
    Slice,
    /// An incident that cannot wait: nothing slow is done, and nothing is held back.
    Urgent,
    /// A dump, the end of a window or the stop.
    Result,
}

impl Recording {
    /// Brings the tables up to this moment, for a dump or the end of a window.
    pub fn flush(&mut self) {
        if let Some(mut sync) = self.jfr_sync.take() {
            sync.catch_up(&mut || _ = self.collect());
            self.jfr_sync = Some(sync);
        }
        self.read_resident_size(false);
        self.flush_engines(Flush::Result);
    }

    /// The same for someone who waits for the result.
    pub fn flush_for_dump(&mut self) {
        if self.is_running() {
            self.collect();
            self.engines.iter_mut().for_each(|engine| engine.before_dump());
        }
        self.flush();
    }

    /// Goes on draining the rings while another thread reads it.
    pub(super) fn read_resident_size(&mut self, is_last: bool) {
        if self.window.closed.is_some() {
            return;
        }
        let jni = self.collector.jni;
        self.activity.iter_mut().for_each(|activity| activity.want_resident_size(is_last));
        while self.activity.as_mut().is_some_and(|activity| activity.waits_for_resident_size(jni)) {
            self.collect();
        }
        if let Some(note) = self.activity.as_ref().and_then(Activity::note_on_resident_size)
            && !self.window.notes.iter().any(|known| known == note)
        {
            self.note_on_window(note.into());
        }
    }

    /// Has the engines take their snapshots anew, for new tables of the same window.
    pub fn renew_snapshots(&mut self) {
        self.flush_engines(Flush::Snapshots);
    }

    pub(super) fn flush_engines(&mut self, flush: Flush) {
        let is_last = flush != Flush::Snapshots;
        if self.is_running() {
            self.engines.iter_mut().for_each(|engine| engine.before_flush());
            self.collect();
            if flush == Flush::Result {
                self.engines.iter_mut().for_each(|engine| engine.before_result());
            }
            let first = self.collector.tables.samples().len();
            let engines =
                self.engines.iter_mut().filter(|engine| flush != Flush::Slice || !engine.spans_slices());
            engines.for_each(|engine| engine.flush(&mut self.collector));
            self.engines.iter_mut().for_each(|engine| engine.review(first, is_last, &mut self.collector));
        }
        if let (Some(activity), None) = (&mut self.activity, self.window.closed) {
            activity.flush(&mut self.collector);
        }
    }
}
