//! `heap-leak`: a method's objects stay reachable, and keep piling up.

use crate::analysis::diagnosis::case::{Case, Verdict};
use crate::analysis::diagnosis::culprit::Culprit;
use crate::analysis::diagnosis::evidence::Source;
use crate::analysis::diagnosis::finding::Cause;
use crate::analysis::diagnosis::leaks::{leakers, outlook, pace, with_growing_proof};

pub fn check(case: &Case) -> Verdict {
    if !case.has(Source::Live) {
        return Err("the recording has no live objects");
    }
    let claim = |culprit: Culprit| {
        let (cost, outlook) = outlook(culprit.samples.rate(), case.heap_size(), "a heap");
        let text = format!(
            "Objects from {} stay reachable, and grow by {} all through the recording. {outlook} The next step finds the \
             field that holds them, and pauses the JVM for up to 1 s.",
            case.code.short_name(culprit.method),
            pace(&culprit)
        );
        with_growing_proof(case.claim(
            Cause::HeapLeak,
            Some(&culprit),
            cost,
            text,
            case.record("--live --roots"),
        ))
    };
    Ok(leakers(case, Source::Live).into_iter().map(claim).collect())
}
