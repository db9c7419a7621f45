//! What a recording does for `--last` and `--when`: it ends slices, and reports incidents.

use std::time::Duration;

use jprof_sampler::clock;

use super::flush::Flush;
use super::{Recording, calendar_time_at};
use crate::activity::Activity;
use crate::watcher::Watcher;

impl Recording {
    /// Checks the conditions.
    pub(super) fn watch(&mut self) {
        let quota = self.activity.as_ref().and_then(Activity::cpu_quota);
        self.watcher.iter_mut().for_each(|it| it.check(&mut self.collector, quota, calendar_time_at));
    }

    /// How long the current slice has lasted.
    pub fn slice_length(&self) -> Duration {
        Duration::from_nanos(clock::now() - self.collector.window_start - self.window.offset)
    }

    /// Brings the tables up to this moment, without waiting for a heap walk or for the resident size.
    pub fn flush_slice(&mut self) {
        self.flush_engines(Flush::Slice);
    }

    /// Whether an incident is to be written now.
    pub fn is_incident_due(&self) -> bool {
        self.watcher.as_ref().is_some_and(Watcher::is_due)
    }

    /// Hands the slice so far to `send`, with the incidents in its header, which then count as written.
    pub fn report_incident(&mut self, send: impl FnOnce(&Recording)) {
        match self.watcher.as_ref().is_some_and(Watcher::is_urgent) {
            true => self.flush_engines(Flush::Urgent),
            false => self.flush_for_dump(),
        }
        send(self);
        self.watcher.iter_mut().for_each(Watcher::forget_pending);
    }
}
