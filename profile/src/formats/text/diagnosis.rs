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
/// The most frames of the application's that a stack shows, beside the call that leaves them.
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

/// The application's frames around the method to change, from the root, and the call that leaves them.
fn brief_stack(finding: &Finding) -> Vec<&str> {
    let culprit = finding.stack.iter().position(|name| Some(name) == finding.method.as_ref());
    let is_shown = |&at: &usize| finding.own.get(at) == Some(&true) || Some(at) == culprit;
    let mut shown: Vec<usize> = (0..finding.lines.len()).filter(is_shown).collect();
    shown.dedup_by_key(|at| finding.stack.get(*at));
    let before = shown.iter().position(|&at| Some(at) == culprit).unwrap_or(0);
    let first = before.saturating_sub(2).min(shown.len().saturating_sub(MAX_FRAMES));
    let mut names: Vec<&str> =
        shown.iter().skip(first).take(MAX_FRAMES).map(|&at| &*finding.lines[at]).collect();
    let last = shown.get(first + names.len().saturating_sub(1)).copied();
    let leaf = finding.lines.len() - 1;
    if last != Some(leaf) {
        names.extend(last.filter(|&at| at + 1 < leaf).map(|_| "…"));
        names.push(&finding.lines[leaf]);
    }
    names.into_iter().map(without_package).collect()
}
