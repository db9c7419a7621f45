//! Puts findings in order, and leaves out those that are only symptoms of another.

use super::case::{Claim, Nature};
use super::finding::{Cause, Finding};

/// Effort counts for this part of its cost, since the work could not be done without some of it.
const EFFORT_PART: f64 = 0.2;
/// A doubtful finding counts for this part of that.
const DOUBT: f64 = 0.8;

/// Code that is busy may also allocate or leak a little. Under this cost, that does not explain why it is busy.
const TELLING_PERCENT: f64 = 10.0;

/// The most costly first, and each cause before what it may bring about.
pub fn rank(mut claims: Vec<Claim>) -> Vec<Finding> {
    let loss = |claim: &Claim| match claim.nature {
        Nature::Fatal => claim.finding.percent + 400.0,
        Nature::Overriding => claim.finding.percent + 200.0,
        Nature::Loss => claim.finding.percent,
        Nature::Effort if claim.doubt => claim.finding.percent * EFFORT_PART * DOUBT,
        Nature::Effort => claim.finding.percent * EFFORT_PART,
        Nature::Background => claim.finding.percent - 200.0,
    };
    claims.sort_by(|first, second| loss(second).total_cmp(&loss(first)));
    let mut ranked: Vec<Claim> = Vec::new();
    for claim in claims {
        if ranked.iter().any(|cause| explains(cause, &claim)) {
            continue;
        }
        let is_after = |other: &Claim| explains(&claim, other) || brings_about(&claim, other.finding.cause);
        let position = ranked.iter().position(is_after).unwrap_or(ranked.len());
        ranked.retain(|symptom| !explains(&claim, symptom));
        ranked.insert(position, claim);
    }
    ranked.into_iter().map(|claim| claim.finding).collect()
}

/// Whether the second finding is the same code as the first, seen by its effects.
fn explains(cause: &Claim, symptom: &Claim) -> bool {
    let (first, second) = (&cause.finding, &symptom.finding);
    let is_same_code = first.method.iter().chain(&cause.waiter).any(|method| second.stack.contains(method));
    is_same_code
        && match (first.cause, second.cause) {
            (own, other) if own == other => first.method == second.method,
            (Cause::Cpu, _) => false,
            (Cause::Io | Cause::Starved, other) => other == Cause::Cpu && cause.nature == Nature::Loss,
            (_, Cause::Cpu) => first.percent >= TELLING_PERCENT || symptom.nature == Nature::Background,
            (Cause::SlowPath, other) => other == Cause::Io && symptom.nature == Nature::Effort,
            (Cause::Lock | Cause::Pool | Cause::Pinning | Cause::EventLoop, Cause::Io | Cause::SlowPath) => {
                true
            }
            (Cause::Gc | Cause::Safepoint | Cause::Exceptions | Cause::Jit, Cause::SlowPath) => true,
            (Cause::Pinning, Cause::Lock | Cause::Pool) | (Cause::HeapLeak, Cause::Gc) => true,
            (Cause::NativeLeak, Cause::HeapLeak) => true,
            _ => false,
        }
}

/// Whether one cause can bring about another, wherever the code of each is.
fn brings_about(cause: &Claim, symptom: Cause) -> bool {
    match cause.finding.cause {
        _ if cause.nature != Nature::Loss => false,
        Cause::HeapLeak => symptom == Cause::Gc,
        Cause::Starved | Cause::Jit => symptom == Cause::Cpu,
        Cause::Lock => symptom == Cause::Pool,
        _ => false,
    }
}
