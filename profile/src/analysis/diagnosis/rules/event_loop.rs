//! `event-loop`: code blocks a thread that serves many connections, which all wait meanwhile.

use rustc_hash::FxHashSet;

use crate::analysis::diagnosis::case::{Case, Claim, Cost, MAX_FINDINGS, MILLISECOND, Verdict};
use crate::analysis::diagnosis::culprit::Culprit;
use crate::analysis::diagnosis::finding::Cause;
use crate::analysis::diagnosis::marks::Marks;
use crate::analysis::diagnosis::samples::Samples;
use crate::model::ThreadState;
use crate::model::blame::{DEADLOCK, HOLDER};

/// Blocking matters from this many loops on average, or from fewer if it is this long each time.
const LEAST_THREADS: f64 = 0.05;
const LONG_BLOCK: u64 = 100 * MILLISECOND;
const LEAST_THREADS_IN_LONG_BLOCKS: f64 = 0.01;
/// Reactor's scheduler for work that must not block.
const NON_BLOCKING_POOL: &str = "parallel-*";

pub fn check(case: &Case) -> Verdict {
    case.needs_waits()?;
    let (all, evidence) = (&case.work.all, case.evidence);
    let selects = all.filter(|it| {
        it.place.is_own && it.place.marks.has(Marks::SELECTS) && !it.place.marks.has(Marks::IN_LIBRARY)
    });
    let own_loops: FxHashSet<_> =
        selects.traces.iter().filter(|it| case.work.is_resting(it)).map(|it| it.pool).collect();
    let busy = all.filter(|it| {
        let is_loop = it.place.marks.has(Marks::EVENT_LOOP)
            || own_loops.contains(&it.pool)
            || evidence.pools[it.pool].name == NON_BLOCKING_POOL;
        is_loop && !it.place.marks.has(Marks::SELECTS) && !case.work.is_resting(it)
    });
    let blocked = busy
        .in_states(&[ThreadState::Io, ThreadState::Sleep, ThreadState::Wait, ThreadState::Lock])
        .filter(|it| {
            // A lock's holder comes before its waiters.
            let has_holder = it.state == ThreadState::Lock && evidence.label(it, HOLDER).is_some();
            it.place.is_own && !has_holder && evidence.label(it, DEADLOCK).is_none()
        });
    Ok(blocked.culprits(MAX_FINDINGS).iter().filter_map(|it| claim(case, &busy, it)).collect())
}

fn claim(case: &Case, busy: &Samples, culprit: &Culprit) -> Option<Claim> {
    let samples = &culprit.samples;
    let is_long = samples.threads() >= LEAST_THREADS_IN_LONG_BLOCKS
        && samples.each().0 >= LONG_BLOCK + samples.interval();
    if !((samples.threads() >= LEAST_THREADS || is_long) && samples.outlast_warm_up()) {
        return None;
    }
    let cost = Cost::from(samples.share_of(&busy.on_pools_of(samples)));
    let text = format!(
        "{} {} on the event loop{}, for {cost} of its busy time. Every other connection of that loop waits meanwhile. \
         Hand the call to a pool for blocking work, or use an asynchronous client.",
        case.code.short_name(culprit.method),
        case.activity(culprit),
        samples.pool_name().map(|name| format!(" {name}")).unwrap_or_default(),
    );
    Some(case.claim(Cause::EventLoop, Some(culprit), cost, text, case.inspect("wall", culprit)))
}
