//! `exceptions`: making and throwing them takes a real part of the processors' time.

use crate::analysis::diagnosis::case::{Case, Cost, Verdict};
use crate::analysis::diagnosis::finding::Cause;
use crate::analysis::diagnosis::marks::Marks;

/// They matter from this many processors, and this part of all Java code's time.
const LEAST_CORES: f64 = 0.03;
const LEAST_PART: f64 = 0.2;

pub fn check(case: &Case) -> Verdict {
    let running = case.running()?.in_java();
    // Class loaders throw one for each place in which a class is not.
    let spent = running
        .marked(Marks::MAKES_EXCEPTION | Marks::UNWINDS)
        .filter(|it| !it.place.marks.has(Marks::LOADS_CLASS));
    if spent.lasting_threads() < LEAST_CORES || spent.part_of(&running) < LEAST_PART {
        return Ok(Vec::new());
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
