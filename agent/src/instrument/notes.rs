//! The summary's sentences on instrumentation.

use jprof_profile::analysis::figure::{self, count, counted};

use super::ledger::{Finding, Ledger};
use super::near_names::dotted;
use super::plan::Plan;
use super::probes;
use super::rule::Rule;

/// What it has cost and missed.
pub fn of(plan: &Plan) -> Vec<String> {
    let ledger = plan.ledger();
    let mut notes = Vec::from_iter(cost(&ledger));
    for (reason, names) in &ledger.untraced {
        notes.extend(names.listed().map(|names| format!("Not traced, because {reason}: {names}.")));
    }
    let unrestored = ledger.unrestored.listed();
    notes.extend(
        unrestored.map(|names| format!("The JVM refused to restore {names}, whose probes now do nothing.")),
    );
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
        (Some(obstacle), ..) => format!("jprof cannot trace {obstacle}"),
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

fn cost(ledger: &Ledger) -> Option<String> {
    let classes = match ledger.rewritten.values().filter(|&&methods| methods > 0).count() as u64 {
        0 => return None,
        1 => "1 class".into(),
        classes => format!("{} classes", count(classes)),
    };
    let mut note = format!("Probes were put in {} of {classes}", counted(ledger.methods as u64, "method"));
    let costs = [("", &ledger.rewriting), (", and taken out", &ledger.restoring)];
    for (words, cost) in costs.iter().filter(|(_, cost)| !cost.time.is_zero() && cost.pauses > 0) {
        let [time, longest] = [cost.time, cost.longest_pause].map(|time| figure::time(time.into()));
        note += &format!("{words} in {time} ({} of up to {longest})", counted(cost.pauses, "pause"));
    }
    if costs.iter().any(|(_, cost)| cost.may_have_discarded_all) {
        note += ". The first time, this JDK may discard all compiled code, and runs slower until it has compiled that again";
    }
    Some(note + ".")
}
