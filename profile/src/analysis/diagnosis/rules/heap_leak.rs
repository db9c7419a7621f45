//! `heap-leak`: a method's objects stay reachable, and keep piling up.

use crate::analysis::diagnosis::case::{Case, Verdict};
use crate::analysis::diagnosis::culprit::Culprit;
use crate::analysis::diagnosis::evidence::Source;
use crate::analysis::diagnosis::finding::Cause;
use crate::analysis::diagnosis::leaks::{leaker_by_heap, leakers, outlook, pace, with_growing_proof};
use crate::analysis::figure::bytes;

pub fn check(case: &Case) -> Verdict {
    if !case.has(Source::Live) {
        return Err("the recording has no live objects");
    }
    let claim = |culprit: Culprit, rate: u64, pace: String| {
        let (cost, outlook) = outlook(rate, case.heap_size(), "a heap");
        let text = format!(
            "Objects from {} stay reachable, and grow by {pace} all through the recording. {outlook} The next step finds the \
             field that holds them, and pauses the JVM for up to 1 s.",
            case.code.short_name(culprit.method),
        );
        with_growing_proof(case.claim(
            Cause::HeapLeak,
            Some(&culprit),
            cost,
            text,
            case.record("--live --roots"),
        ))
    };
    let lows = case.evidence.heap_lows;
    if let [Some(first), Some(middle), Some(last)] = lows {
        let found = leaker_by_heap(case, [first, middle, last]);
        return Ok(Vec::from_iter(
            found.map(|(it, rate)| claim(it, rate, format!("about {}/s", bytes(rate)))),
        ));
    }
    let of_samples = |it: Culprit| claim(it.clone(), it.samples.rate(), pace(&it));
    let claims: Vec<_> = leakers(case, Source::Live).into_iter().map(of_samples).collect();
    match claims.is_empty() && lows.iter().any(Option::is_some) {
        true => Err("the recording has too few collections"),
        false => Ok(claims),
    }
}
