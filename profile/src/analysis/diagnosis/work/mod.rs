//! Tells the application's work from the rest of its threads' time: idling, pacing, and jobs in the background.

mod background;
mod rounds;

use rustc_hash::FxHashSet;

use self::background::background;
use self::rounds::between_rounds;
use super::evidence::{Evidence, PoolId, Source, Trace};
use super::samples::Samples;
use crate::model::{StackId, ThreadState};

/// Spans define the work once this many samples are in them.
const FEWEST_IN_SPANS: u64 = 10;

/// What costs are measured against.
pub struct Work<'a> {
    /// Every thread's time, as far as the recording has it.
    pub all: Samples<'a>,
    /// The time in requests, or without spans, that of the pools that do the application's work.
    pub main: Samples<'a>,
    /// With spans, those pools' time outside them.
    pub beside: Samples<'a>,
    /// Whether `main` is the time in spans.
    pub has_spans: bool,
    /// The stacks at which a thread's own loop waits for its next round.
    between_rounds: FxHashSet<(PoolId, StackId)>,
}

impl<'a> Work<'a> {
    pub fn of(evidence: &'a Evidence) -> Work<'a> {
        let has_wall = evidence.event(Source::Wall).is_some();
        let all =
            Samples::of(evidence, if has_wall { &[Source::Wall] } else { &[Source::Cpu, Source::Waits] });
        let (in_spans, none) = (all.filter(|it| it.request.is_some()), all.filter(|_| false));
        let mut work = Work {
            between_rounds: between_rounds(&all),
            has_spans: in_spans.count() >= FEWEST_IN_SPANS,
            main: in_spans,
            beside: none,
            all,
        };
        let (busy, background) = (work.busy(), background(&work));
        let pools = busy.filter(|it| !background.contains(&it.pool));
        match work.has_spans {
            true => work.beside = pools.filter(|it| it.request.is_none()),
            false => work.main = pools,
        }
        work
    }

    /// Whether a thread is between two rounds of its work.
    pub fn is_resting(&self, trace: &Trace) -> bool {
        trace.request.is_none()
            && (trace.state == ThreadState::Idle
                || self.between_rounds.contains(&(trace.pool, trace.place.stack)))
    }

    /// The time of all threads that have something to do. One that is held up as it wakes has.
    pub fn busy(&self) -> Samples<'a> {
        let is_held_up =
            |state| matches!(state, ThreadState::Runnable | ThreadState::Gc | ThreadState::Safepoint);
        self.all.filter(|it| {
            it.request.is_some()
                || (!it.place.chain.is_empty() && (!self.is_resting(it) || is_held_up(it.state)))
        })
    }

    /// What a part of the work is a share of, in words.
    pub fn describe(&self, whole: &Samples) -> String {
        let pools = whole.split_by(|it| Some(&whole.evidence.pools[it.pool].name));
        match pools.first() {
            _ if whole.traces.iter().all(|it| it.request.is_some()) => "the time in requests".to_owned(),
            Some((name, most)) if !name.is_empty() && most.part_of(whole) > 0.95 => {
                format!("the working time of {name}")
            }
            _ => "the threads' working time".to_owned(),
        }
    }
}
