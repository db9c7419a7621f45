//! Finds the pools that nobody waits for, however slow they are.

use rustc_hash::FxHashSet;

use super::Work;
use crate::analysis::diagnosis::culprit::site;
use crate::analysis::diagnosis::evidence::{PoolId, Source};
use crate::analysis::diagnosis::marks::Marks;
use crate::analysis::diagnosis::samples::Samples;
use crate::model::ThreadState;
use crate::model::blame::HOLDER;

/// A pool has shown that it works by this many samples.
const FEWEST_AT_WORK: u64 = 3;
/// A holder keeps at least this many threads waiting on average.
const LEAST_HELD: f64 = 0.05;
/// Each question about a pool is a pass over all traces, so only the heaviest are asked.
const MAX_POOLS: usize = 64;

/// A pool, and its samples that are in the application's code and not between rounds.
type AtWork<'a> = (PoolId, Samples<'a>);

pub fn background(work: &Work) -> FxHashSet<PoolId> {
    let at_work = Samples::of(work.all.evidence, &[Source::Wall, Source::Waits, Source::Cpu])
        .filter(|it| it.place.is_own && !work.is_resting(it));
    let mut pools = at_work.split_by(|it| Some(it.pool));
    pools.retain(|(_, samples)| samples.count() >= FEWEST_AT_WORK);
    pools.truncate(MAX_POOLS);
    let (aside, pools): (Vec<_>, Vec<_>) =
        pools.into_iter().partition(|it| only_sleeps(&it.1) || stands_in(work, it));
    let (mut jobs, others): (Vec<_>, Vec<_>) = pools.iter().partition(|it| is_job(work, it, &pools));
    let is_working = |(_, samples): &&AtWork| samples.visits() > 1.0 || samples.traces.len() > 3;
    if !work.has_spans && !others.iter().any(is_working) {
        // All that there is goes by the clock, so the real work is what comes round most often.
        let rounds = |samples: &Samples| {
            samples.visits() + samples.filter(|it| it.source == Source::Cpu).count() as f64
        };
        let most = jobs.iter().map(|(_, samples)| rounds(samples)).fold(0.0, f64::max);
        jobs.retain(|(pool, samples)| rounds(samples) < most / 2.0 || only_holds(work, *pool));
    }
    jobs.into_iter().chain(&aside).map(|(pool, _)| *pool).collect()
}

/// Whether its threads were never seen to wake.
fn only_sleeps(samples: &Samples) -> bool {
    let Some(first) = samples.traces.first() else { return false };
    let pool = &samples.evidence.pools[first.pool];
    samples.traces.iter().all(|it| it.source == Source::Wall && it.state == ThreadState::Sleep)
        && samples.visits() <= pool.size() as f64
}

/// Whether it only answers sockets after a sleep, for other threads of this JVM that do more: a stand-in for a remote service.
fn stands_in(work: &Work, (pool, samples): &AtWork) -> bool {
    let own = work.all.filter(|it| it.pool == *pool);
    let reads = own.traces.iter().any(|it| it.state == ThreadState::Io && work.is_resting(it));
    let waits =
        samples.in_states(&[ThreadState::Sleep, ThreadState::Io, ThreadState::Wait, ThreadState::Lock]);
    let asleep = waits.in_states(&[ThreadState::Sleep]);
    let clients =
        work.all.filter(|it| it.pool != *pool && it.state == ThreadState::Io && !work.is_resting(it));
    let allocated = Samples::of(work.all.evidence, &[Source::Alloc]);
    let [by_itself, by_clients] = [&own, &clients].map(|it| allocated.on_pools_of(it).count());
    let is_saturated = asleep.part_of(&own) > 0.9;
    (reads || is_saturated)
        && asleep.part_of(&waits) > 0.9
        && clients.weight() >= asleep.weight() / 10 * 9
        && by_itself <= 2 * by_clients + FEWEST_AT_WORK
        && (reads || by_itself < by_clients)
}

/// Whether it runs by the clock, and is too small to be the real work or keeps others from it.
fn is_job(work: &Work, (id, samples): &AtWork, all: &[AtWork]) -> bool {
    let evidence = work.all.evidence;
    let pool = &evidence.pools[*id];
    let sleeps = (work.all.traces.iter())
        .any(|it| it.pool == *id && it.place.is_own && it.state == ThreadState::Sleep && work.is_resting(it));
    let job = |samples: &Samples| samples.mainly(|it| site(&evidence.code, it.place.chain));
    // Unnamed threads are a pool each.
    let has_twin = || {
        all.iter().any(|(other, its)| {
            other != id && evidence.pools[*other].name == pool.name && job(its) == job(samples)
        })
    };
    !pool.is_foremost()
        && (samples.marked(Marks::PERIODIC).part_of(samples) > 0.5
            || (sleeps && ((pool.size() == 1 && !has_twin()) || only_holds(work, *id))))
}

/// Whether others wait for it far more than it does for them.
fn only_holds(work: &Work, pool: PoolId) -> bool {
    let evidence = work.all.evidence;
    let held = Samples::of(evidence, &[Source::Holder]).filter(|it| it.pool == pool);
    held.threads() >= LEAST_HELD
        && held.weight() / 4
            > work.all.filter(|it| it.pool == pool && evidence.label(it, HOLDER).is_some()).weight()
}
