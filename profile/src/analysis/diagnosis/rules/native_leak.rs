//! `native-leak`: memory outside the heap keeps growing, by blocks that are not freed, by threads or by classes.

use crate::analysis::diagnosis::case::{Case, Claim, Cost, Verdict};
use crate::analysis::diagnosis::culprit::Culprit;
use crate::analysis::diagnosis::evidence::Source;
use crate::analysis::diagnosis::finding::{Cause, Proof};
use crate::analysis::diagnosis::leaks::{leakers, outlook, pace, with_growing_proof};
use crate::analysis::diagnosis::marks::Marks;
use crate::analysis::diagnosis::samples::Samples;
use crate::analysis::figure::bytes;
use crate::model::{Area, MemoryCounter};

/// An area that has no blocks to follow leaks if it gains this much in each third, and no less at the end than a third of its most.
const LEAST_GAIN: i128 = 1 << 20;

pub fn check(case: &Case) -> Verdict {
    if !case.has(Source::Unfreed) {
        return Err("native memory was not followed");
    }
    let mut claims: Vec<Claim> =
        leakers(case, Source::Unfreed).iter().map(|it| of_blocks(case, it)).collect();
    claims.extend(of_area(case, Area::ThreadStacks, Marks::STARTS_THREAD, "starts threads that do not end"));
    claims.extend(of_area(
        case,
        Area::Metaspace,
        Marks::DEFINES_CLASS,
        "defines classes that are not unloaded",
    ));
    Ok(claims)
}

fn cost(case: &Case, rate: u64) -> (Cost, String) {
    match case.resident.as_ref().map(|it| (it.limit_bytes, it.end_bytes)) {
        Some((Some(limit), _)) => outlook(rate, Some(limit), "a memory limit"),
        size => outlook(rate, size.map(|it| it.1), "a resident size"),
    }
}

fn of_blocks(case: &Case, culprit: &Culprit) -> Claim {
    let (cost, outlook) = cost(case, culprit.samples.rate());
    let calls = case.calls_beneath(culprit.method, &culprit.samples);
    let text = format!(
        "Native memory from {}{} is not freed, and grows by {} all through the recording. {outlook} Close, end or release \
         what it makes.",
        case.code.short_name(culprit.method),
        if calls.is_empty() { calls } else { format!(", in {calls},") },
        pace(culprit)
    );
    with_growing_proof(case.claim(
        Cause::NativeLeak,
        Some(culprit),
        cost,
        text,
        case.record("--leak -d 2m --lines"),
    ))
}

fn of_area(case: &Case, area: Area, marks: Marks, deed: &str) -> Option<Claim> {
    let gains = case.evidence.memory.get(&MemoryCounter::Area(area))?;
    let (least, most) = (*gains.iter().min()?, *gains.iter().max()?);
    if least < LEAST_GAIN || gains[2] < most / 3 {
        return None;
    }
    let rate = (gains.iter().sum::<i128>() as f64 * 1e9 / case.evidence.duration.0 as f64) as u64;
    let seen = [Source::Cpu, Source::Unfreed, Source::Wall]
        .map(|it| Samples::of(case.evidence, &[it]).marked(marks));
    let (culprit, (cost, outlook)) = (seen.iter().find_map(Samples::culprit), cost(case, rate));
    let text = format!(
        "{} {deed}: the area '{}' grows by {}/s all through the recording. {outlook}",
        culprit.as_ref().map_or("The application".to_owned(), |it| case.code.short_name(it.method)),
        area.name(),
        bytes(rate)
    );
    Some(
        case.claim(Cause::NativeLeak, culprit.as_ref(), cost, text, case.record("--leak -d 2m"))
            .proved_by(Proof::Memory),
    )
}
