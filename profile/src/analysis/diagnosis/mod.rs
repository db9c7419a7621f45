//! Names what is wrong with a JVM, and the code to change: plain rules over a recording.

mod finding;

use std::io;

use serde::Serialize;

pub use finding::{Cause, Finding, Proof, Unchecked};

use crate::model::Origin;
use crate::options::View;
use crate::transform::Selected;

/// What a next step is to be run on.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// A JVM that is still running.
    Running(u32),
    /// Recordings, by their paths.
    Files(Vec<String>),
    /// A JVM that has ended. Next steps say `PID`.
    Past,
}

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
    pub fn of(window: &Selected, _view: &View, _subject: &Subject) -> io::Result<Diagnosis> {
        let unchecked = Cause::ALL.map(|cause| Unchecked { cause, reason: "it has no rule".into() });
        Ok(Diagnosis { origin: window.origin.clone(), unchecked: unchecked.into(), ..Diagnosis::default() })
    }
}
