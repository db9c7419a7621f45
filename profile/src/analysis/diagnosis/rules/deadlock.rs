//! `deadlock`: threads wait for one another in a cycle.

use crate::analysis::Deadlock;
use crate::analysis::diagnosis::case::{Case, Claim, Cost, MAX_FINDINGS, Nature, Verdict};
use crate::analysis::diagnosis::code::{Chain, Code};
use crate::analysis::diagnosis::culprit::{Culprit, site};
use crate::analysis::diagnosis::evidence::Source;
use crate::analysis::diagnosis::finding::{Cause, Proof};
use crate::analysis::diagnosis::samples::Samples;
use crate::model::blame::DEADLOCK;

pub fn check(case: &Case) -> Verdict {
    if case.deadlocks.is_empty() && !case.sees_deadlocks {
        return Err("the recording does not say who holds locks");
    }
    let stuck = Samples::of(case.evidence, &[Source::Wall, Source::Waits, Source::Holder]);
    let stuck = stuck.filter(|it| case.evidence.label(it, DEADLOCK).is_some());
    let mut claims: Vec<Claim> = Vec::new();
    for claim in case.deadlocks.iter().map(|it| claim(case, &stuck, it)) {
        if claims.len() < MAX_FINDINGS
            && claims.iter().all(|known| known.finding.method != claim.finding.method)
        {
            claims.push(claim);
        }
    }
    Ok(claims)
}

/// A thread that waits to enter a synchronized method has run none of it, so its caller has chosen the order.
fn with_both_locks(code: &Code, chain: Chain) -> Chain {
    let is_entering = |&(callers, method): &(Chain, _)| !callers.is_empty() && code.is_synchronized(method);
    code.pop(chain).filter(is_entering).map_or(chain, |(callers, _)| callers)
}

fn claim(case: &Case, stuck: &Samples, deadlock: &Deadlock) -> Claim {
    let sites = stuck.split_by(|it| site(case.code, with_both_locks(case.code, it.place.chain)));
    let mut culprits: Vec<Culprit> = Vec::new();
    for thread in &deadlock.threads {
        let is_at = |name: &String| sites.iter().find(|(method, _)| case.code.name(*method) == *name);
        let found = thread
            .stack
            .iter()
            .rev()
            .find_map(is_at)
            .filter(|it| culprits.iter().all(|known| known.method != it.0));
        culprits.extend(found.map(|(method, samples)| Culprit { method: *method, samples: samples.clone() }));
    }
    let names: Vec<String> = culprits.iter().take(4).map(|it| case.code.short_name(it.method)).collect();
    let text = format!(
        "{} They will never go on{}. Take the locks in one order everywhere.",
        deadlock.describe(),
        if names.is_empty() { String::new() } else { format!(" from {}", names.join(" and ")) }
    );
    let claim = case.claim(
        Cause::Deadlock,
        culprits.first(),
        Cost::measured(100.0),
        text,
        case.record("-d 3 -e holder"),
    );
    claim.of_nature(Nature::Fatal).proved_by(Proof::Timeline)
}
