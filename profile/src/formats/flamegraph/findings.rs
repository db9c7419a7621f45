//! A diagnosis as the page leads with it: its words, and each finding's proof in the page's own names.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::write::Encoder;
use crate::analysis::Stalls;
use crate::analysis::diagnosis::{Cause, Diagnosis, Finding, Proof, Unchecked};
use crate::model::{FrameId, Id, Profile, Stall};
use crate::options::NameStyle;
use crate::transform::{frame_name, name_key, printable};

/// The `Diagnosis` of `page/recording.js`.
#[derive(Serialize)]
pub(super) struct ShownDiagnosis {
    findings: Vec<ShownFinding>,
    checked: Vec<Cause>,
    /// Each reason, after the causes that it kept from being checked.
    unchecked: Vec<(Vec<Cause>, String)>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct ShownFinding {
    cause: Cause,
    method: Option<String>,
    percent: f64,
    error: Option<f64>,
    text: String,
    next: String,
    /// From the root.
    stack: Vec<ShownFrame>,
    /// What this part calls the method's frames. With lines or tiers in the names, there are several.
    names: BTreeSet<String>,
    proof: ShownProof,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ShownFrame {
    /// With its line.
    frame: String,
    is_method: bool,
    is_own: bool,
}

/// A label and a span's name are keys into the stored profile, so they are not escaped.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum ShownProof {
    Graph { event: usize, states: Vec<&'static str>, label: Option<(String, String)> },
    Timeline,
    Spans { name: String },
    Memory,
}

impl ShownDiagnosis {
    /// For one part, whose frames are named in `style`.
    pub fn of(diagnosis: &Diagnosis, encoder: &Encoder, style: NameStyle) -> ShownDiagnosis {
        let methods: Vec<&str> = diagnosis.findings.iter().filter_map(|it| it.method.as_deref()).collect();
        let names = names_of(&methods, encoder, style);
        let shown = |finding: &Finding| {
            let names = finding.method.as_deref().and_then(|method| names.get(method));
            ShownFinding::of(finding, names.cloned().unwrap_or_default())
        };
        ShownDiagnosis {
            findings: diagnosis.findings.iter().map(shown).collect(),
            checked: diagnosis.checked.clone(),
            unchecked: by_reason(&diagnosis.unchecked),
            notes: diagnosis.notes.iter().map(|note| escaped(note)).collect(),
        }
    }
}

impl ShownFinding {
    fn of(finding: &Finding, names: BTreeSet<String>) -> ShownFinding {
        let Finding { cause, method, stack, percent, error, text, next, lines, own, proof } = finding;
        let frames = if lines.len() == stack.len() { lines } else { stack };
        let marked = |(at, frame): (usize, &String)| ShownFrame {
            frame: escaped(frame),
            is_method: stack.get(at) == method.as_ref(),
            is_own: own.get(at) == Some(&true),
        };
        ShownFinding {
            cause: *cause,
            method: method.as_deref().map(escaped),
            percent: *percent,
            error: *error,
            text: escaped(text),
            next: escaped(next),
            stack: frames.iter().enumerate().map(marked).collect(),
            names,
            proof: match proof {
                Proof::Graph { event, states, label } => ShownProof::Graph {
                    event: event.index(),
                    states: states.iter().map(|state| state.name()).collect(),
                    label: label.clone(),
                },
                Proof::Timeline => ShownProof::Timeline,
                Proof::Spans(name) => ShownProof::Spans { name: name.clone() },
                Proof::Memory => ShownProof::Memory,
            },
        }
    }
}

/// The JVM's warnings, without those that a finding tells better.
pub(super) fn warnings_beside<'a>(stalls: &'a Stalls, diagnosis: Option<&Diagnosis>) -> Vec<&'a String> {
    let is_found = |stall: &Option<Stall>| {
        let cause = match stall {
            Some(Stall::Gc | Stall::Allocation) => Cause::Gc,
            Some(Stall::Safepoint | Stall::TimeToSafepoint) => Cause::Safepoint,
            Some(Stall::Throttled) => Cause::Throttled,
            Some(Stall::RunQueue) => Cause::Starved,
            None => Cause::Jit,
        };
        diagnosis.is_some_and(|it| it.findings.iter().any(|finding| finding.cause == cause))
    };
    let warnings = stalls.warnings.iter().zip(&stalls.warned_of);
    warnings.filter(|(_, stall)| !is_found(stall)).map(|(text, _)| text).collect()
}

/// For each method, the names that its frames have in `style`.
fn names_of<'a>(
    methods: &[&'a str],
    encoder: &Encoder,
    style: NameStyle,
) -> FxHashMap<&'a str, BTreeSet<String>> {
    let (profile, mut names) = (encoder.profile(), FxHashMap::<_, BTreeSet<_>>::default());
    let distinct: FxHashMap<_, _> =
        encoder.frames().iter().map(|&frame| (name_key(profile, frame, style), frame)).collect();
    for frame in distinct.into_values() {
        let spellings = spellings(profile, frame, style);
        for &method in methods.iter().filter(|method| spellings.iter().any(|it| it == *method)) {
            names.entry(method).or_default().insert(escaped(&frame_name(profile, frame, style)));
        }
    }
    names
}

/// What a finding may call a frame: the flags name it, or the agent did, which knows of none.
fn spellings(profile: &Profile, frame: FrameId, style: NameStyle) -> [String; 4] {
    let plain = NameStyle { dots: true, ..NameStyle::default() };
    let whole_method = NameStyle { lines: false, annotate: false, ..style };
    [style, whole_method, plain, NameStyle { normalize: true, ..plain }]
        .map(|style| frame_name(profile, frame, style))
}

fn by_reason(unchecked: &[Unchecked]) -> Vec<(Vec<Cause>, String)> {
    let mut groups: Vec<(Vec<Cause>, String)> = Vec::new();
    for Unchecked { cause, reason } in unchecked {
        let reason = escaped(reason);
        match groups.iter_mut().find(|(_, known)| *known == reason) {
            Some((causes, _)) => causes.push(*cause),
            None => groups.push((vec![*cause], reason)),
        }
    }
    groups
}

fn escaped(text: &str) -> String {
    printable(text).into_owned()
}
