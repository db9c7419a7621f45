//! A diagnosis on one screen.

use std::io;

use super::describe_origin;
use super::sheet::{Emphasis, Sheet};
use super::tables::without_package;
use crate::analysis::diagnosis::{Diagnosis, Finding};
use crate::analysis::figure::time;
use crate::model::Nanos;

/// The findings that are told in full. The others get a line each, up to the second number in all.
const MAX_TOLD: usize = 3;
const MAX_LISTED: usize = 6;
/// The most frames that a stack shows.
const MAX_FRAMES: usize = 5;
const INDENT: &str = "   ";

impl Sheet<'_> {
    /// What was profiled, the findings, and what was and was not checked.
    pub fn diagnosis(&mut self, diagnosis: &Diagnosis) -> io::Result<()> {
        let length = (diagnosis.origin.duration > Nanos(0)).then(|| time(diagnosis.origin.duration));
        let heading: Vec<String> = describe_origin(&diagnosis.origin).into_iter().chain(length).collect();
        if !heading.is_empty() {
            self.line(&heading.join(" · "), Emphasis::Plain)?;
            self.blank()?;
        }
        if diagnosis.findings.is_empty() {
            self.line("No findings.", Emphasis::Good)?;
        }
        for (position, finding) in diagnosis.findings.iter().enumerate().take(MAX_LISTED) {
            if (1..=MAX_TOLD).contains(&position) {
                self.blank()?;
            }
            self.finding(position, finding)?;
        }
        if let Some(more) = diagnosis.findings.len().checked_sub(MAX_TOLD).filter(|&more| more > 0) {
            self.line(&format!("{INDENT}--json has these last {more} in full."), Emphasis::Faint)?;
        }
        self.blank()?;
        self.coverage(diagnosis)
    }

    fn finding(&mut self, position: usize, finding: &Finding) -> io::Result<()> {
        let Finding { cause, method, percent, text, next, .. } = finding;
        let method = method.as_ref().map(|name| format!(" · {name}")).unwrap_or_default();
        let percent = if *percent < 1.0 { "<1".to_owned() } else { format!("{percent:.0}") };
        self.line(&format!("{}. {} · {percent}%{method}", position + 1, cause.name()), Emphasis::Strong)?;
        if position >= MAX_TOLD {
            return Ok(());
        }
        self.sentence(INDENT, text, Emphasis::Plain)?;
        if !finding.lines.is_empty() {
            self.wrapped(&format!("{INDENT}stack: "), brief_stack(finding), " → ", Emphasis::Faint)?;
        }
        self.line(&format!("{INDENT}next:  {next}"), Emphasis::Warm)
    }

    fn coverage(&mut self, diagnosis: &Diagnosis) -> io::Result<()> {
        if !diagnosis.checked.is_empty() {
            self.wrapped("checked: ", diagnosis.checked.iter().map(|it| it.name()), ", ", Emphasis::Faint)?;
        }
        let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
        for it in &diagnosis.unchecked {
            match reasons.iter_mut().find(|(reason, _)| *reason == it.reason) {
                Some((_, causes)) => causes.push(it.cause.name()),
                None => reasons.push((&it.reason, vec![it.cause.name()])),
            }
        }
        for (reason, causes) in reasons {
            self.sentence(
                "not checked: ",
                &format!("{}, since {reason}.", causes.join(", ")),
                Emphasis::Plain,
            )?;
        }
        diagnosis.notes.iter().try_for_each(|note| self.sentence("note: ", note, Emphasis::Faint))
    }
}

/// The application's frames around the method to change, from the root. With none, the stack's last frames.
fn brief_stack(finding: &Finding) -> Vec<&str> {
    let has_own = finding.own.contains(&true);
    let mut shown: Vec<usize> = (0..finding.lines.len()).filter(|&at| !has_own || finding.own[at]).collect();
    shown.dedup_by_key(|at| &finding.stack[*at]);
    let culprit = shown.iter().position(|&at| Some(&finding.stack[at]) == finding.method.as_ref());
    let first = culprit.unwrap_or(usize::MAX).saturating_sub(2).min(shown.len().saturating_sub(MAX_FRAMES));
    shown.iter().skip(first).take(MAX_FRAMES).map(|&at| without_package(&finding.lines[at])).collect()
}
