//! The summary's sentences on instrumentation.

use std::time::Duration;

use jprof_profile::analysis::figure::{self, count, counted};

use super::ledger::{Finding, Ledger};
use super::near_names::dotted;
use super::plan::Plan;
use super::probes;
use super::rule::Rule;

/// Up to this release, a JVM that no agent has warned at its start does not know what its compiled code has inlined
/// (JDK-8324241).
const LAST_TO_DISCARD_ALL: u32 = 22;

/// What it has cost and missed.
pub fn of(plan: &Plan, release: u32) -> Vec<String> {
    let ledger = plan.ledger();
    let mut notes = Vec::from_iter(cost(&ledger, release));
    for (reason, names) in &ledger.untraced {
        let more = names.all.len() - names.first.len();
        let more = if more > 0 { format!(" and {} more", count(more as u64)) } else { String::new() };
        notes.push(format!("Not traced, because {reason}: {}{more}.", names.first.join(", ")));
    }
    for (rule, finding) in plan.rules.iter().zip(&ledger.findings) {
        if finding.ids.is_empty() {
            notes.push(format!("Nothing is traced for {}.", why_unmatched(rule, finding)));
        } else if plan.is_over() && !finding.ids.iter().any(|&id| probes::was_called(id)) {
            notes.push(format!(
                "No call of '{}' began during the recording. One that was running already keeps its old code, and is \
                 not seen.",
                rule.pattern
            ));
        }
    }
    notes
}

/// For each pattern that has no traced method, why not.
pub fn unmatched(plan: &Plan) -> Vec<String> {
    let ledger = plan.ledger();
    let unmatched = plan.rules.iter().zip(&ledger.findings).filter(|(_, finding)| finding.ids.is_empty());
    unmatched
        .map(|(rule, finding)| format!("nothing is traced for {}", why_unmatched(rule, finding)))
        .collect()
}

/// The pattern, and why it has no traced method.
pub fn why_unmatched(rule: &Rule, finding: &Finding) -> String {
    let cause = match (&finding.obstacle, finding.abstract_methods.first(), &finding.bare_class) {
        (Some(obstacle), ..) => format!("it matches {obstacle}"),
        (_, Some(method), _) => format!("no class that implements it for {} has been loaded", dotted(&method.class)),
        (.., Some(class)) => format!("{class} has no such method{}", finding.near_methods.hint()),
        _ if rule.name().is_none() => {
            "no loaded class or method has that annotation; in classes that were loaded before the recording, the JVM \
             keeps only annotations of RUNTIME retention"
                .into()
        }
        _ => format!("it matches no method of a loaded class{}", finding.near_classes.hint()),
    };
    format!("'{}': {cause}", rule.pattern)
}

fn cost(ledger: &Ledger, release: u32) -> Option<String> {
    let time = |duration: Duration| figure::time(duration.into());
    let classes = match ledger.rewritten.len() as u64 {
        0 => return None,
        1 => "1 class".into(),
        classes => format!("{} classes", count(classes)),
    };
    let (cost, mut note) = (
        &ledger.rewriting,
        format!("Probes were put in {} of {classes}", counted(ledger.methods as u64, "method")),
    );
    if cost.pauses > 0 {
        let pauses = counted(cost.pauses, "pause");
        note += &format!(", in {} with {pauses} of up to {}", time(cost.time), time(cost.longest_pause));
    }
    if let Some(restoring) = ledger.restoring {
        note += &format!(", and taken out in {}", time(restoring));
    }
    note += match (cost.pauses, cost.was_first && release <= LAST_TO_DISCARD_ALL) {
        (0, _) => ".",
        (_, false) => ". Those classes run slower until they are compiled again.",
        (_, true) => {
            ". The first time, this JDK may discard all compiled code, and the application runs slower until it is compiled again."
        }
    };
    Some(note)
}
