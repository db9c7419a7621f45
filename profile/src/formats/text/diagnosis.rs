//! A diagnosis on one screen.

use std::io;

use super::describe_origin;
use super::sheet::{Emphasis, Sheet};
use crate::analysis::diagnosis::Diagnosis;

impl Sheet<'_> {
    /// What was profiled, the findings, and what was and was not checked.
    pub fn diagnosis(&mut self, diagnosis: &Diagnosis) -> io::Result<()> {
        describe_origin(&diagnosis.origin).into_iter().try_for_each(|it| self.line(&it, Emphasis::Plain))?;
        diagnosis.findings.iter().try_for_each(|it| self.sentence("", &it.text, Emphasis::Plain))
    }
}
