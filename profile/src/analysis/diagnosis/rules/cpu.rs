//! `cpu`: a method keeps a processor busy, or takes long in each request.

use crate::analysis::diagnosis::case::{Case, Claim, Cost, MAX_FINDINGS, MILLISECOND, Nature, Verdict};
use crate::analysis::diagnosis::culprit::Culprit;
use crate::analysis::diagnosis::finding::Cause;
use crate::analysis::diagnosis::marks::Marks;
use crate::analysis::diagnosis::samples::Samples;
use crate::analysis::figure::time;

/// A method is hot from this many processors, in each of the last two thirds, and this part of all Java code's time.
const LEAST_CORES: f64 = 0.25;
const LEAST_PART: f64 = 0.2;
/// Less is enough if each request takes this long in it.
const LONG_COMPUTATION: u64 = 20 * MILLISECOND;
const LEAST_CORES_IN_REQUESTS: f64 = 0.1;
/// From this many processors the heaviest method is named, however small its part.
const BUSY_CORES: f64 = 0.8;

pub fn check(case: &Case) -> Verdict {
    let running = case.running()?.in_java();
    let is_hot = |(position, Culprit { samples, .. }): &(usize, Culprit)| {
        let is_long = case.time_per_request(samples).is_some_and(|each| each.0 >= LONG_COMPUTATION);
        let least = if is_long { LEAST_CORES_IN_REQUESTS } else { LEAST_CORES };
        (samples.lasting_threads() >= least && samples.part_of(&running) >= LEAST_PART)
            || (*position == 0 && running.lasting_threads() >= BUSY_CORES)
    };
    let hot = running.culprits(MAX_FINDINGS).into_iter().enumerate().filter(is_hot);
    Ok(hot.map(|(_, culprit)| claim(case, &running, &culprit)).collect())
}

fn claim(case: &Case, running: &Samples, culprit: &Culprit) -> Claim {
    let (samples, work) = (&culprit.samples, &case.work);
    let (name, share) = (case.code.short_name(culprit.method), Cost::from(samples.share_of(running)));
    let mut text = match case.evidence.is_timed {
        true => format!(
            "{name} uses {:.2} cores{}, {share} of the Java threads' CPU time",
            samples.threads(),
            case.on_pool(samples)
        ),
        false => format!("{name} has {share} of the samples in Java code"),
    };
    text += &case
        .time_per_request(samples)
        .map(|each| format!(", and {} in each request", time(each)))
        .unwrap_or_default();
    text += &match case.calls_beneath(culprit.method, samples) {
        calls if calls.is_empty() => ".".to_owned(),
        calls => format!(". Its heaviest call is {calls}."),
    };
    if samples.marked(Marks::LOADS_LAZILY).part_of(samples) >= 0.3 {
        text += " Much of it loads entities lazily, with a query for each (N+1): fetch them with a join.";
    }
    let in_work = work.main.through(culprit.method).on_processors();
    let is_work = in_work.weight() >= work.all.through(culprit.method).on_processors().weight() / 2;
    // Where threads mostly wait, the processors' time is a small part of theirs.
    let cost = if is_work && work.main.on_processors().part_of(&work.main) < 0.5 && !in_work.is_empty() {
        let cost = Cost::from(in_work.share_of(&work.main));
        text += &format!(" That is {cost} of {}.", work.describe(&work.main));
        cost
    } else {
        share
    };
    let nature = if is_work { Nature::Effort } else { Nature::Background };
    case.claim(Cause::Cpu, Some(culprit), cost, text, case.inspect("cpu", culprit)).of_nature(nature)
}
