//! `jit`: hot code stays in the interpreter, or keeps losing its compiled form.

use crate::analysis::diagnosis::case::{Case, Claim, Cost, Verdict};
use crate::analysis::diagnosis::culprit::Culprit;
use crate::analysis::diagnosis::finding::Cause;
use crate::analysis::diagnosis::marks::Marks;
use crate::analysis::diagnosis::samples::Samples;
use crate::analysis::figure::bytes;

/// A method that runs for this many processors' time is compiled within moments, unless it cannot be.
const HOT_CORES: f64 = 0.05;
/// Of a method's own time at the end, this much is interpreted if it is never compiled.
const MOSTLY: f64 = 0.8;
/// It matters from this part of all Java code's time, as does deoptimisation.
const LEAST_PART: f64 = 0.2;
const LEAST_CORES_DEOPTIMIZING: f64 = 0.02;

pub fn check(case: &Case) -> Verdict {
    let is_full = case.stalls.jit.is_some_and(|jit| jit.code_cache_full > 0);
    let running = match case.running() {
        Err(_) if is_full => case.work.all.filter(|_| false),
        running => running?.in_java(),
    };
    if is_full {
        return Ok(vec![full_cache(case, &running)]);
    }
    if !case.evidence.is_timed {
        return Err("the recording has no times");
    }
    Ok(never_compiled(case, &running).into_iter().chain(deoptimized(case, &running)).collect())
}

fn full_cache(case: &Case, running: &Samples) -> Claim {
    let interpreted = running.marked(Marks::INTERPRETED);
    let (culprit, cost) = (interpreted.culprit(), Cost::from(interpreted.share_of(running)));
    let limit = case.stalls.jit.and_then(|jit| jit.code_cache_limit_bytes);
    let text = format!(
        "The code cache{} is full, so the JIT compilers stop. {cost} of the Java threads' CPU time is in the interpreter{}.",
        limit.map(|limit| format!(" of {}", bytes(limit))).unwrap_or_default(),
        culprit
            .as_ref()
            .map(|it| format!(", most of it under {}", case.code.short_name(it.method)))
            .unwrap_or_default()
    );
    // 240 MB is the default.
    let megabytes = (limit.unwrap_or(0) >> 19).max(240);
    case.claim(Cause::Jit, culprit.as_ref(), cost, text, format!("-XX:ReservedCodeCacheSize={megabytes}m"))
}

fn never_compiled(case: &Case, running: &Samples) -> Option<Claim> {
    // Time in the JVM's own code is not the interpreter's, whoever has called it.
    let plain = running.filter(|it| !it.place.marks.has(Marks::IN_NATIVE_CODE));
    let late = plain.filter(|it| it.third == 2);
    let by_leaf = late.marked(Marks::INTERPRETED).split_by(|it| case.code.leaf(it.place.stack));
    let is_stuck = |(leaf, samples): &(_, Samples)| {
        let own = late.filter(|it| case.code.leaf(it.place.stack) == Some(*leaf));
        3.0 * samples.threads() >= HOT_CORES && samples.part_of(&own) >= MOSTLY
    };
    let stuck: Vec<_> = by_leaf.into_iter().take(16).filter(is_stuck).map(|(leaf, _)| leaf).collect();
    let (&leaf, interpreted) = (stuck.first()?, plain.marked(Marks::INTERPRETED));
    let is_everything = interpreted.part_of(&plain) >= 0.95
        && case.stalls.jit.is_none_or(|it| it.compilations.unwrap_or(0) == 0);
    let samples =
        interpreted.filter(|it| case.code.leaf(it.place.stack).is_some_and(|it| stuck.contains(&it)));
    if samples.part_of(running) < LEAST_PART {
        return None;
    }
    let at_leaf = samples.filter(|it| case.code.leaf(it.place.stack) == Some(leaf));
    let culprit = if case.code.is_own(leaf) {
        Some(Culprit { method: leaf, samples: at_leaf })
    } else {
        at_leaf.culprit()
    };
    let cost = Cost::from(samples.share_of(running));
    let (why, next) = match is_everything {
        true => (
            "So does all other code, as under -Xint: remove that flag.",
            format!("jcmd {} VM.command_line", case.pid()),
        ),
        false => (
            "HotSpot does not compile a method of over 8,000 bytes, so split it. A CompileCommand can exclude one too.",
            "-XX:-DontCompileHugeMethods".to_owned(),
        ),
    };
    let name = case.code.short_name(leaf);
    let text = format!(
        "{name} is hot, and still runs in the interpreter, for {cost} of the Java threads' CPU time. {why}"
    );
    Some(case.claim(Cause::Jit, culprit.as_ref(), cost, text, next))
}

fn deoptimized(case: &Case, running: &Samples) -> Option<Claim> {
    let samples = running.marked(Marks::DEOPTIMIZES);
    if samples.lasting_threads() < LEAST_CORES_DEOPTIMIZING || samples.part_of(running) < LEAST_PART {
        return None;
    }
    let (culprit, cost) = (samples.culprit()?, Cost::from(samples.share_of(running)));
    let text = format!(
        "{} keeps falling out of its compiled code. Deoptimising takes {cost} of the Java threads' CPU time. Look for \
         a branch, a type or a call site there that keeps changing.",
        case.code.short_name(culprit.method)
    );
    Some(case.claim(Cause::Jit, Some(&culprit), cost, text, case.inspect("cpu", &culprit)))
}
