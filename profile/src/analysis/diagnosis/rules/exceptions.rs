//! `exceptions`: making and throwing them takes a real part of the processors' time.

use crate::analysis::diagnosis::case::{Case, Claim, Cost, Verdict};
use crate::analysis::diagnosis::evidence::Source;
use crate::analysis::diagnosis::finding::Cause;
use crate::analysis::diagnosis::marks::Marks;
use crate::analysis::diagnosis::samples::Samples;
use crate::analysis::figure::share;

/// They matter from this many processors, and this part of all Java code's time.
const LEAST_CORES: f64 = 0.03;
const LEAST_PART: f64 = 0.2;
/// About how many nanoseconds HotSpot takes to fill in a short stack trace.
const LEAST_COST: u64 = 3_000;

pub fn check(case: &Case) -> Verdict {
    let running = case.running()?.in_java();
    // Class loaders throw one for each place in which a class is not.
    let spent = running
        .marked(Marks::MAKES_EXCEPTION | Marks::UNWINDS)
        .filter(|it| !it.place.marks.has(Marks::LOADS_CLASS));
    if spent.lasting_threads() < LEAST_CORES || spent.part_of(&running) < LEAST_PART {
        return Ok(Vec::from_iter(by_number(case, &running, &spent)));
    }
    let made = spent.marked(Marks::MAKES_EXCEPTION);
    let Some(culprit) = if made.part_of(&spent) >= 0.1 { made } else { spent.clone() }.culprit() else {
        return Ok(Vec::new());
    };
    let (cost, calls) =
        (Cost::from(spent.share_of(&running)), case.calls_beneath(culprit.method, &culprit.samples));
    let text = format!(
        "Making and throwing exceptions takes {cost} of the Java threads' CPU time. Most come from {}{}. Test for that \
         case first, or return it as a value.",
        case.code.short_name(culprit.method),
        if calls.is_empty() { calls } else { format!(", in {calls}") }
    );
    Ok(vec![case.claim(
        Cause::Exceptions,
        Some(&culprit),
        cost,
        text,
        case.record("-e 'java.lang.Throwable.<init>'"),
    )])
}

/// The JDK's recorder does not sample the JVM's own code, which fills in stack traces, but it counts exceptions.
fn by_number(case: &Case, running: &Samples, spent: &Samples) -> Option<Claim> {
    let (count, duration) = (case.exceptions?, case.evidence.duration.0 as f64);
    let time = count.saturating_mul(LEAST_COST);
    let cost = Cost::measured(share(time, time.saturating_add(running.weight())));
    if !case.evidence.is_timed || (time as f64) < LEAST_CORES * duration || cost.percent < 100.0 * LEAST_PART
    {
        return None;
    }
    let listed = case.samples(Source::Throws).filter(|it| !it.place.marks.has(Marks::LOADS_CLASS));
    let culprit = listed.culprit().or_else(|| spent.culprit());
    let from = culprit.as_ref().map(|it| format!(" Most come from {}.", case.code.short_name(it.method)));
    let text = format!(
        "The application makes {:.0} exceptions a second. At an estimated {} µs each, that is {cost} of the Java threads' \
         CPU time.{} Test for that case first, or return it as a value.",
        count as f64 * 1e9 / duration,
        LEAST_COST / 1000,
        from.unwrap_or_default()
    );
    Some(case.claim(
        Cause::Exceptions,
        culprit.as_ref(),
        cost,
        text,
        case.record("-e 'java.lang.Throwable.<init>'"),
    ))
}
