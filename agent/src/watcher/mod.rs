//! Checks the conditions of `--when`, and says when an incident is to be written.

mod levels;

use std::time::Duration;

use jprof_profile::model::{Incident, Nanos};
use jprof_profile::options::{Measure, Rolling};
use jprof_profile::rolling::Limiter;
use jprof_profile::wire::Firings;
use jprof_sampler::clock;

use self::levels::{CpuLevel, MemoryLevel};
use crate::collector::{Collector, Outlier};

/// The conditions of one recording. Its times are by `clock::now()`.
pub struct Watcher {
    limiters: Vec<Limiter>,
    cpu: CpuLevel,
    memory: Option<MemoryLevel>,
    follow_up: u64,
    firings: Firings,
    /// When the pending incidents are to be written.
    due: Option<u64>,
    /// Whether the process may be about to be killed.
    is_urgent: bool,
}

impl Watcher {
    /// Nothing has fired yet.
    pub fn new(rolling: &Rolling) -> Watcher {
        let quiet_time = Nanos::from(rolling.quiet_time()).0;
        Watcher {
            limiters: rolling.conditions.iter().map(|&it| Limiter::new(it, quiet_time)).collect(),
            cpu: CpuLevel::default(),
            memory: rolling.threshold(Measure::Memory).map(MemoryLevel::new),
            follow_up: Nanos::from(rolling.follow_up()).0,
            firings: Firings::default(),
            due: None,
            is_urgent: false,
        }
    }

    /// How long the next check can wait.
    pub fn tick_length(&self) -> Duration {
        self.memory.as_ref().map_or(Duration::MAX, |memory| Duration::from_nanos(memory.interval))
    }

    /// Checks each condition. `calendar` gives the time since the Unix epoch of a past moment.
    pub fn check(&mut self, collector: &mut Collector, cpu_quota: Option<u64>, calendar: fn(u64) -> Nanos) {
        let now = clock::now();
        for limiter in &mut self.limiters {
            let measure = limiter.condition.measure;
            let of_level = |(length, observed)| Outlier { length, time: now, observed, count: 1 };
            let found = match measure {
                Measure::Span => collector.outliers.span.take(),
                Measure::Pause => collector.outliers.pause.take(),
                Measure::Cpu => self.cpu.read(now, cpu_quota).map(of_level),
                Measure::Memory => self.memory.as_mut().and_then(|memory| memory.read(now)).map(of_level),
            };
            let Some(Outlier { length, time, observed, count }) = found else { continue };
            limiter.suppressed += count - 1;
            if !limiter.fires(now, length) {
                continue;
            }
            let (condition, time) = (limiter.condition.to_string(), time.min(now));
            let incident = Incident { condition, time: collector.time_in_window(time), observed };
            // While the writer is held up, a later firing takes the place of an earlier one.
            self.firings.pending.retain(|earlier| earlier.condition != incident.condition);
            self.firings.pending.push(incident.clone());
            self.firings.latest = Some((incident, calendar(time)));
            self.firings.fired += 1;
            self.is_urgent |= measure == Measure::Memory;
            self.due = Some(if self.is_urgent { now } else { self.due.unwrap_or(time + self.follow_up) });
        }
    }

    /// Whether the pending incidents are to be written now.
    pub fn is_due(&self) -> bool {
        self.due.is_some_and(|due| clock::now() >= due)
    }

    /// Whether that must not wait for anything.
    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    /// They are on their way to the writer.
    pub fn forget_pending(&mut self) {
        (self.firings.pending, self.due, self.is_urgent) = Default::default();
    }

    /// What has fired so far.
    pub fn firings(&self) -> Firings {
        Firings { suppressed: self.limiters.iter().map(|it| it.suppressed).sum(), ..self.firings.clone() }
    }
}
