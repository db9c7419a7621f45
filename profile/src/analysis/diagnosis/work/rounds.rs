//! Finds the waits between two rounds of a thread's work, which the agent's rule for idle threads leaves in doubt.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::diagnosis::code::{Chain, Code};
use crate::analysis::diagnosis::evidence::{PoolId, Source, Trace};
use crate::analysis::diagnosis::marks::Marks;
use crate::analysis::diagnosis::samples::Samples;
use crate::analysis::diagnosis::vocabulary::{Meaning, is_for_waiting};
use crate::model::blame::HOLDER;
use crate::model::{StackId, ThreadState};

type Waits = FxHashSet<(PoolId, StackId)>;

pub fn between_rounds(all: &Samples) -> Waits {
    let mut waits = of_own_loops(all);
    waits.extend(for_producers(all, &waits));
    waits
}

/// The waits for a queue whose producer is itself between two rounds.
fn for_producers(all: &Samples, resting: &Waits) -> Waits {
    let evidence = all.evidence;
    let holders = Samples::of(evidence, &[Source::Holder]).split_by(|it| evidence.label(it, HOLDER));
    let is_resting =
        |it: &Trace| it.state == ThreadState::Idle || resting.contains(&(it.pool, it.place.stack));
    let producers: FxHashSet<&str> = holders
        .into_iter()
        .filter(|(_, held)| held.filter(is_resting).part_of(held) > 0.5)
        .map(|it| it.0)
        .collect();
    let waits = all.in_states(&[ThreadState::Wait]).filter(|it| {
        it.request.is_none()
            && !it.place.marks.has(Marks::BORROWS | Marks::AWAITS_RESULT)
            && evidence.label(it, HOLDER).is_some_and(|name| producers.contains(name))
    });
    waits.traces.iter().map(|it| (it.pool, it.place.stack)).collect()
}

/// The waits that a thread's own loop makes, directly or through helpers: for the clock, for input, or for other threads to end.
fn of_own_loops(all: &Samples) -> Waits {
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
            && code
                .callers(callers)
                .any(|it| code.meaning(it) != Meaning::Nameless && code.function(it).name != "main")
    })
}
