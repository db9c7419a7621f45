//! Tells the application's work from the rest of its threads' time: idling, pacing, and jobs in the background.

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Chain, Code};
use super::evidence::{Evidence, PoolId, Source, Trace};
use super::marks::Marks;
use super::samples::Samples;
use super::vocabulary::{Meaning, is_for_waiting};
use crate::model::blame::HOLDER;
use crate::model::{StackId, ThreadState};

/// Spans define the work once this many samples are in them.
const FEWEST_IN_SPANS: u64 = 10;
/// A pool has shown that it works by this many samples.
const FEWEST_AT_WORK: u64 = 3;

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
        let (busy, background) = (work.busy(), work.background());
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

    /// The pools that run a job by the clock beside the real work. Nobody waits for those, however slow they are.
    fn background(&self) -> FxHashSet<PoolId> {
        let evidence = self.all.evidence;
        let at_work = Samples::of(evidence, &[Source::Wall, Source::Waits, Source::Cpu])
            .filter(|it| it.place.is_own && !self.is_resting(it));
        let mut pools = at_work.split_by(|it| Some(it.pool));
        pools.retain(|(_, work)| work.count() >= FEWEST_AT_WORK);
        let sleepers: FxHashSet<PoolId> = (self.all.traces.iter())
            .filter(|it| it.place.is_own && self.is_resting(it) && it.state == ThreadState::Sleep)
            .map(|it| it.pool)
            .collect();
        let is_paced = |pool: PoolId, work: &Samples| {
            evidence.pools[pool].name != "main"
                && (sleepers.contains(&pool) || work.marked(Marks::PERIODIC).part_of(work) > 0.5)
        };
        let waiters = self.all.filter(|it| evidence.label(it, HOLDER).is_some());
        let holders = Samples::of(evidence, &[Source::Holder]);
        let only_holds = |pool| {
            holders.filter(|it| it.pool == pool).weight() / 4 > waiters.filter(|it| it.pool == pool).weight()
        };
        let (mut jobs, others): (Vec<_>, Vec<_>) = pools.into_iter().partition(|(pool, work)| {
            is_paced(*pool, work) && (evidence.pools[*pool].size() == 1 || only_holds(*pool))
        });
        let is_working = |(_, work): &(PoolId, Samples)| work.visits() > 1.0 || work.traces.len() > 3;
        if !self.has_spans && !others.iter().any(is_working) {
            // All that there is goes by the clock, so the real work is what comes round most often.
            let rounds =
                |work: &Samples| work.visits() + work.filter(|it| it.source == Source::Cpu).count() as f64;
            let most = jobs.iter().map(|(_, work)| rounds(work)).fold(0.0, f64::max);
            jobs.retain(|(pool, work)| rounds(work) < most / 2.0 || only_holds(*pool));
        }
        jobs.into_iter().map(|(pool, _)| pool).collect()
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

/// The waits that a thread's own loop makes, directly or through helpers: for the clock, for input, or for other threads to end.
fn between_rounds(all: &Samples) -> FxHashSet<(PoolId, StackId)> {
    let (evidence, code) = (all.evidence, &all.evidence.code);
    // A thread is outside its loop while it starts.
    let mut chains = FxHashMap::<PoolId, FxHashSet<Chain>>::default();
    for trace in evidence
        .traces
        .iter()
        .filter(|it| (it.third > 0 || !evidence.has_times) && it.place.stack != StackId::EMPTY)
    {
        if !trace.place.marks.has(Marks::INCOMPLETE)
            && (trace.place.is_own || trace.state == ThreadState::Idle)
        {
            chains.entry(trace.pool).or_default().insert(if trace.place.is_own {
                trace.place.chain
            } else {
                Chain::default()
            });
        }
    }
    // For each pool, the calls that it never returns from, and whether those have more than one callee.
    let trunks: FxHashMap<PoolId, (Chain, bool)> = (chains.into_iter())
        .map(|(pool, chains)| {
            let waiters: FxHashSet<Chain> = chains.iter().map(|&it| without_helpers(code, it)).collect();
            let trunk = waiters.iter().copied().reduce(|first, second| code.common_start(first, second));
            (pool, (trunk.unwrap_or_default(), waiters.len() > 1))
        })
        .collect();
    let is_between = |trace: &Trace| {
        let waiter = without_helpers(code, trace.place.chain);
        let (trunk, has_callees) = trunks.get(&trace.pool).copied().unwrap_or((waiter, false));
        let is_blamed =
            evidence.label(trace, HOLDER).is_some() && !trace.place.marks.has(Marks::AWAITS_RESULT);
        (waiter.is_empty() || code.common_start(waiter, trunk) == waiter)
            && !is_blamed
            && (has_callees || !is_called_for_a_purpose(code, waiter))
    };
    let waits = all.in_states(&[ThreadState::Sleep, ThreadState::Wait, ThreadState::Io, ThreadState::Idle]);
    let waits = waits.filter(|it| {
        it.request.is_none() && it.place.is_own && !it.place.marks.has(Marks::EVENT_LOOP | Marks::PINNED)
    });
    waits.traces.into_iter().filter(|it| is_between(it)).map(|it| (it.pool, it.place.stack)).collect()
}

/// A chain up to the method that has decided to wait.
fn without_helpers(code: &Code, mut chain: Chain) -> Chain {
    while let Some((callers, method)) = code.pop(chain)
        && !callers.is_empty()
        && (code.meaning(method) == Meaning::Mechanism || is_for_waiting(code.function(method)))
    {
        chain = callers;
    }
    chain
}

/// Whether a method that a thread was never seen to leave is a call that a loop above it repeats, and not that loop.
fn is_called_for_a_purpose(code: &Code, chain: Chain) -> bool {
    code.pop(chain).is_some_and(|(callers, method)| {
        code.meaning(method) == Meaning::Purpose
            && code.callers(callers).any(|it| code.function(it).name != "main")
    })
}
