//! Names what is wrong with a JVM, and the code to change: plain rules over a recording.

mod case;
mod code;
mod culprit;
mod evidence;
mod finding;
mod holding;
mod incident;
mod leaks;
mod marks;
mod moves;
mod ranking;
mod rules;
mod samples;
#[cfg(test)]
mod tests;
mod vocabulary;
mod work;

use std::io;

use serde::Serialize;

use self::case::Case;
use self::evidence::{Evidence, Source};
pub use self::finding::{Cause, Finding, Proof, Subject, Unchecked};
use self::incident::Focus;
use self::work::Work;
use super::figure::percent;
use super::{Deadlock, Resident, Spans, Stalls, Trust};
use crate::model::{JvmCounter, Nanos, Origin, ThreadState};
use crate::options::{Selection, View};
use crate::transform::Selected;

/// From this percentage of broken or inexact stacks, a finding may name the wrong method.
const MANY_BAD_STACKS: f64 = 20.0;

/// The verdict on a recording, which is `diagnose --json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Diagnosis {
    /// What was profiled, and when.
    pub origin: Origin,
    /// What is wrong, the most costly first.
    pub findings: Vec<Finding>,
    /// The causes that the recording would have shown.
    pub checked: Vec<Cause>,
    /// The others.
    pub unchecked: Vec<Unchecked>,
    /// What else limits the verdict, a sentence each.
    pub notes: Vec<String>,
}

impl Diagnosis {
    /// Applies every rule to the selected part of a window.
    pub fn of(window: &Selected, view: &View, subject: &Subject) -> io::Result<Diagnosis> {
        let mut whole = Diagnosis::judge(window, view, subject, Spans::of(window, view)?, None)?;
        let Some(Focus { incident, selection, least_span }) = Focus::of(window)? else { return Ok(whole) };
        let during = window.with_parts(|parts, _| {
            let slow = Selection { latency: least_span.or(selection.latency), ..selection.clone() };
            let spans = Spans::of(&Selected::new(&mut *parts, &slow)?, view)?;
            Diagnosis::judge(&Selected::new(parts, &selection)?, view, subject, spans, least_span)
        })?;
        // A leak shows only over time.
        let mut findings = during.findings;
        findings.retain(|it| ![Cause::HeapLeak, Cause::NativeLeak].contains(&it.cause));
        for own in &mut findings {
            own.text.insert_str(0, "During the incident: ");
            let same = whole.findings.extract_if(.., |it| it.method == own.method);
            // Only the whole shows that the path is rare.
            if let Some(rare) = same.filter(|it| it.cause == Cause::SlowPath).last()
                && [Cause::Cpu, Cause::Io].contains(&own.cause)
            {
                *own = rare;
            }
        }
        let verdict = if findings.is_empty() { " No rule explains it." } else { "" };
        whole.notes.insert(0, format!("The incident was {}.{verdict}", incident.describe()));
        whole.findings.splice(0..0, findings);
        Ok(whole)
    }

    /// With `least_span`, only the spans that are so long are the work.
    fn judge(
        window: &Selected,
        view: &View,
        subject: &Subject,
        spans: Option<Spans>,
        least_span: Option<Nanos>,
    ) -> io::Result<Diagnosis> {
        let evidence = Evidence::of(window, view, least_span)?;
        let counters = &window.stalls.counters;
        let others = counters.growth(JvmCounter::OthersCpu, true).map(Nanos);
        let is_jprof = window.events.iter().any(|event| !event.coverage.walker.is_empty());
        let is_from_jdk = window.events.iter().any(|event| event.coverage.engine == "jfr");
        let has_states =
            evidence.traces.iter().any(|it| it.source == Source::Wall && it.state == ThreadState::Idle);
        let case = Case {
            evidence: &evidence,
            code: &evidence.code,
            work: Work::of(&evidence),
            stalls: Stalls::of_window(window).unwrap_or_default(),
            spans,
            deadlocks: Deadlock::in_window(window, view)?,
            resident: Resident::of_window(window),
            neighbours: counters.least(JvmCounter::Processors).zip(others),
            sees_deadlocks: counters.least(JvmCounter::DeadlockedThreads).is_some()
                || (is_jprof
                    && [Source::Wall, Source::Waits, Source::Holder]
                        .iter()
                        .any(|&it| evidence.event(it).is_some())),
            sees_pinning: is_jprof || is_from_jdk || has_states,
            exceptions: counters.growth(JvmCounter::Exceptions, true).filter(|_| is_from_jdk),
            subject,
        };
        let (mut diagnosis, mut claims) =
            (Diagnosis { origin: window.origin.clone(), ..Diagnosis::default() }, Vec::new());
        for cause in Cause::ALL {
            match rules::check(cause, &case) {
                Ok(found) => {
                    claims.extend(found);
                    diagnosis.checked.push(cause);
                }
                Err(reason) => diagnosis.unchecked.push(Unchecked { cause, reason: reason.to_owned() }),
            }
        }
        Ok(Diagnosis { findings: ranking::rank(claims), notes: notes(window, &case), ..diagnosis })
    }
}

fn notes(window: &Selected, case: &Case) -> Vec<String> {
    let mut notes = Vec::new();
    if !case.work.has_spans && case.needs_waits().is_ok() {
        notes.push("There were no requests to go by, so N+1 queries were not counted, and slow paths are inferred from samples.".to_owned());
    }
    if case.has(Source::Waits) && window.events.iter().any(|event| event.coverage.engine == "jfr") {
        notes.push(
            "The JDK's recorder leaves out short waits and those that never end, and samples only Java code."
                .to_owned(),
        );
    }
    if !case.evidence.is_timed && case.has(Source::Cpu) {
        notes.push(
            "The file does not say how busy the JVM was, so its hottest method is named in any case."
                .to_owned(),
        );
    }
    if let Some(trust) = case.evidence.event(Source::Cpu).map(|id| Trust::of_window(window, id)) {
        let is_busy = case.samples(Source::Cpu).threads() >= 0.1;
        let broken = super::figure::share(trust.broken, trust.samples);
        if is_busy && broken >= MANY_BAD_STACKS {
            notes.push(format!(
                "{} of the cpu stacks are broken, and no finding can name their code.",
                percent(broken)
            ));
        }
        if let Some(inexact) = trust.inexact_percent.filter(|&it| is_busy && it >= MANY_BAD_STACKS) {
            notes.push(format!(
                "{} of the cpu samples are in code that does not say which inlined method runs, so a finding may name \
                 that method's caller; `jprof --recompile` tells them apart.",
                percent(inexact)
            ));
        }
    }
    notes
}
