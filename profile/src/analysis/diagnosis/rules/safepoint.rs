//! `safepoint`: a thread is late for safepoints and keeps the others stopped, or code keeps asking for them.

use crate::analysis::diagnosis::case::{Case, Claim, Cost, MILLISECOND, Verdict};
use crate::analysis::diagnosis::evidence::Source;
use crate::analysis::diagnosis::finding::Cause;
use crate::analysis::diagnosis::marks::Marks;
use crate::analysis::diagnosis::samples::Samples;
use crate::analysis::figure::{counted, percent, time};
use crate::model::ThreadState;

/// Lateness matters from this percentage of the time, or if it is once this long.
const LEAST_PERCENT_LATE: f64 = 2.0;
const LONG_DELAY: u64 = 100 * MILLISECOND;
/// The same for the operations themselves.
const LEAST_PERCENT_IN_OPERATIONS: f64 = 2.0;

pub fn check(case: &Case) -> Verdict {
    case.stalls.safepoints.or(case.stalls.time_to_safepoint).ok_or("the recording has no safepoints")?;
    Ok(lateness(case).into_iter().chain(operations(case)).collect())
}

fn lateness(case: &Case) -> Option<Claim> {
    let (delays, seen) = (case.stalls.time_to_safepoint?, case.samples(Source::Ttsp));
    // A thread that is late for want of a processor is no fault of its code.
    let late = seen.in_java().in_states(&[ThreadState::Running]);
    let part = if case.has(Source::Ttsp) { late.part_of(&seen) } else { 1.0 };
    let lost = case.percent_of_time(delays.total);
    if lost * part < LEAST_PERCENT_LATE && (delays.longest.0 as f64) * part < LONG_DELAY as f64 {
        return None;
    }
    let (cost, of_work) = case.cost_of_stall(lost, ThreadState::Safepoint);
    let stopped =
        format!("{} of the time, up to {} at once.{of_work}", percent(lost.min(100.0)), time(delays.longest));
    let Some(culprit) = late.culprit() else {
        let text = format!(
            "Threads that were late for safepoints kept the others stopped for {stopped} The recording does not show where."
        );
        return Some(case.claim(Cause::Safepoint, None, cost, text, case.record("-e ttsp")));
    };
    let text = format!(
        "{}{} runs long without a safepoint poll, and has {} of the time to safepoint. The other threads stood still \
         for {stopped} Split its loop or its copy, or add -XX:+UseCountedLoopSafepoints.",
        case.code.short_name(culprit.method),
        case.on_pool(&culprit.samples),
        Cost::from(culprit.samples.share_of(&seen)),
    );
    Some(case.claim(Cause::Safepoint, Some(&culprit), cost, text, case.record("-e ttsp --lines")))
}

fn operations(case: &Case) -> Option<Claim> {
    let others = case.stalls.other_safepoints()?;
    let lost = Some(case.percent_of_time(others.total)).filter(|&it| it >= LEAST_PERCENT_IN_OPERATIONS)?;
    let callers =
        Samples::of(case.evidence, &[Source::Wall, Source::Waits]).marked(Marks::ASKS_FOR_SAFEPOINT);
    let culprit = callers.culprit().filter(|it| it.samples.weight() >= others.total.0 / 4);
    // With no caller, a busy collector's own bookkeeping at its pauses would look the same.
    if culprit.is_none() && case.stalls.gc.is_some_and(|gc| gc.total > others.total) {
        return None;
    }
    let (cost, of_work) = case.cost_of_stall(lost, ThreadState::Safepoint);
    let stopped = format!("stopped every thread for {} of the time.{of_work}", percent(lost.min(100.0)));
    let safepoints = counted(others.count, "safepoint");
    let text = match (&culprit, case.stalls.safepoint_causes.first()) {
        (Some(it), _) => format!(
            "{}{} keeps calling {}, and {safepoints} {stopped} Call it less often.",
            case.code.short_name(it.method),
            case.on_pool(&it.samples),
            case.calls_beneath(it.method, &it.samples)
        ),
        (_, Some(cause)) => format!(
            "{safepoints}, mainly for {}, {stopped} A tool outside the JVM may ask for them.",
            cause.name
        ),
        _ => format!("{safepoints} beyond the collector's {stopped}"),
    };
    let next = culprit.as_ref().map_or("-Xlog:safepoint".to_owned(), |it| case.inspect("wall", it));
    Some(case.claim(Cause::Safepoint, culprit.as_ref(), cost, text, next))
}
