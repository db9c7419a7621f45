//! Labels the waits of `wall` and `lock` with their holders.
//!
//! Those events take their samples at other moments than the observer looks. A sample gets the holder that a look during
//! its wait has found. If none fell in it, it gets the method of a recent holder of the same site, and no thread.

use std::collections::VecDeque;
use std::rc::Rc;

use jprof_profile::model::{EventId, LabelSet, Sample, StackId, ThreadState, blame};
use rustc_hash::FxHashMap;

use super::chain::Moment;
use super::look::JavaId;
use super::sites::{Site, Sites};
use crate::collector::Collector;
use crate::engine::held_samples::{Held, HeldSamples};

const SECOND: u64 = 1_000_000_000;
/// A sample of `wall` may come before any look at its wait has been settled, so it is held back for this long.
const HOLD: u64 = SECOND / 2;
/// The waits that are remembered of a thread, and for how long. `lock` reports a long wait every 5 s.
const REMEMBERED: usize = 8;
const REMEMBER_FOR: u64 = 7 * SECOND;

/// Whom a thread waited for.
#[derive(Clone, PartialEq)]
pub struct Blame {
    /// The holder's method.
    pub method: String,
    /// The holder's label.
    pub thread: Option<String>,
    /// The waiter's cycle, if it is deadlocked.
    pub cycle: Option<JavaId>,
}

/// The first and the last look at which a thread waited for one holder.
struct Run {
    from: u64,
    to: u64,
    /// See [`Site::kind`].
    kind: u64,
    blame: Rc<Blame>,
}

/// Labels waits.
#[derive(Default)]
pub struct WaitLabels {
    /// The events, each with whether its samples are exact spans of waits, as those of `lock` are.
    events: Vec<(EventId, bool)>,
    runs: FxHashMap<JavaId, VecDeque<Run>>,
    held: HeldSamples<()>,
    next_clearing: u64,
}

impl WaitLabels {
    /// For these events, each with whether it is `lock`.
    pub fn new(events: Vec<(EventId, bool)>) -> WaitLabels {
        WaitLabels { events, ..WaitLabels::default() }
    }

    /// These threads waited for this holder at a look.
    pub fn note(&mut self, moment: &Moment, waiters: &[JavaId], site: Site, blame: Blame) {
        let (shared, time) = (Rc::new(blame), moment.time);
        for &id in waiters.iter().filter(|_| !self.events.is_empty()) {
            let of_cycle = |cycle| Rc::new(Blame { cycle: Some(cycle), ..Blame::clone(&shared) });
            let (blame, runs) =
                (moment.cycle_of(id).map_or(shared.clone(), of_cycle), self.runs.entry(id).or_default());
            match runs.back_mut().filter(|run| run.kind == site.kind && run.blame == blame) {
                Some(run) => (run.from, run.to) = (run.from.min(time), run.to.max(time)),
                None => {
                    runs.drain(..(runs.len() + 1).saturating_sub(REMEMBERED));
                    runs.push_back(Run { from: time, to: time, kind: site.kind, blame });
                }
            }
        }
    }

    /// Labels the waits among the samples from position `first` on, and those that have been held back long enough.
    pub fn review(
        &mut self,
        first: usize,
        sites: &mut Sites,
        collector: &mut Collector,
        (now, is_last): (u64, bool),
    ) {
        let is_wait = |sample: &Sample| {
            matches!(sample.state, ThreadState::Lock | ThreadState::Wait)
                && self.events.iter().any(|&(event, _)| event == sample.event)
        };
        let mut waits = self.held.take();
        for sample in collector.tables.take_back(first, is_wait) {
            waits.push(Held::new(sample, (), now, collector));
        }
        for wait in waits {
            let Held { sample, ref thread, .. } = wait;
            let (site, time) = (sites.of(sample.stack, collector), collector.window_start + sample.time.0);
            let is_span = self.events.contains(&(sample.event, true));
            let found = self.during(JavaId::of(thread), site, time, &sample, is_span);
            if found.is_none() && !is_span && !is_last && self.held.can_hold(&wait, HOLD, now) {
                self.held.hold(wait);
                continue;
            }
            let usual = || sites.by_site.draw(site, time, |_| true).map(|precedent| precedent.method.clone());
            let Blame { method, thread: holder, cycle } = found.unwrap_or_else(|| Blame {
                method: { usual }().unwrap_or_default(),
                thread: None,
                cycle: None,
            });
            let (holder, cycle) =
                (holder.unwrap_or_default(), cycle.map(|id| id.0.to_string()).unwrap_or_default());
            let added =
                [(blame::HOLDER, &*method), (blame::HOLDER_THREAD, &holder), (blame::DEADLOCK, &cycle)];
            let labels = LabelSet::new(wait.labels().chain(added));
            wait.release(labels, now, collector);
        }
        if now >= self.next_clearing {
            self.next_clearing = now + SECOND;
            self.runs.retain(|_, runs| runs.iter().any(|run| now - run.to < REMEMBER_FOR));
        }
    }

    /// The holder that a thread waited for longest during a sample. A deadlock comes first.
    fn during(&self, id: JavaId, site: Site, time: u64, sample: &Sample, is_span: bool) -> Option<Blame> {
        let margin = if is_span { 0 } else { sample.weight / sample.count.max(1) };
        let (from, to) =
            (time.saturating_sub(margin), time + if is_span { sample.size } else { sample.weight });
        let runs = self
            .runs
            .get(&id)?
            .iter()
            .filter(|run| run.kind == site.kind && run.from <= to && from <= run.to);
        let best = runs.max_by_key(|run| (run.blame.cycle.is_some(), run.to.min(to) - run.from.max(from)));
        best.map(|run| Blame::clone(&run.blame))
    }

    /// The collector has new tables.
    pub fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.held.carry_over(carry);
    }
}
