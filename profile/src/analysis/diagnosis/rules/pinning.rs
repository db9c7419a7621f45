//! `pinning`: virtual threads block while they hold on to their carriers, so that others cannot run.

use crate::analysis::diagnosis::case::{Case, Claim, Cost, MAX_FINDINGS, Verdict};
use crate::analysis::diagnosis::culprit::Culprit;
use crate::analysis::diagnosis::finding::Cause;

use crate::analysis::diagnosis::marks::Marks;
use crate::analysis::diagnosis::samples::Samples;
use crate::model::ThreadState;

/// It matters from this many carriers on average.
const LEAST_CARRIERS: f64 = 0.1;

pub fn check(case: &Case) -> Verdict {
    case.needs_waits()?;
    if !case.sees_pinning {
        return Err("the recording does not tell pinned threads from others");
    }
    let pinned = case.work.all.marked(Marks::PINNED);
    let pinned =
        pinned.in_states(&[ThreadState::Io, ThreadState::Sleep, ThreadState::Wait, ThreadState::Lock]);
    // Those that wait for a monitor are pinned because its owner is.
    let calls = pinned.filter(|it| it.state != ThreadState::Lock);
    let causes = if calls.part_of(&pinned) >= 0.02 { calls } else { pinned.clone() };
    let culprits = causes.culprits(MAX_FINDINGS).into_iter().map(|it| synchronized(case, it));
    Ok(culprits.filter_map(|it| claim(case, &pinned, &it)).collect())
}

fn synchronized<'a>(case: &Case, culprit: Culprit<'a>) -> Culprit<'a> {
    let is_synchronized = |&method: &_| case.code.is_synchronized(method);
    let method = culprit.samples.mainly(|it| case.code.callers(it.place.chain).find(is_synchronized));
    method.map_or(culprit.clone(), |method| Culprit { method, samples: culprit.samples.through(method) })
}

fn claim(case: &Case, pinned: &Samples, culprit: &Culprit) -> Option<Claim> {
    let mut kept = pinned.in_states(&[ThreadState::Lock]).through(culprit.method).without(&culprit.samples);
    kept.traces.extend(&culprit.samples.traces);
    if kept.threads() < LEAST_CARRIERS || !kept.outlast_warm_up() {
        return None;
    }
    let busy = case.work.all.on_pools_of(&kept);
    let cost =
        Cost::from(kept.share_of(
            &busy.filter(|it| it.place.marks.has(Marks::PINNED) || it.state == ThreadState::Running),
        ));
    let text = format!(
        "{} {} on a virtual thread that cannot unmount. That blocks {:.1} carrier threads on average, {cost} of their \
         busy time. Replace synchronized with a ReentrantLock there, or use JDK 24 or later; a native frame pins on any JDK.",
        case.code.short_name(culprit.method),
        case.activity(culprit),
        kept.threads()
    );
    Some(case.claim(Cause::Pinning, Some(culprit), cost, text, case.record("-e wall -I '[pinned]' --lines")))
}
