//! Events: what was sampled, how, and what the sampler knows that it missed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{EventKind, Nanos, Unit};

/// One source of samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    /// The name that `-e` takes. `cpu-clock`, `ctimer` and `itimer` are engines of the event `cpu`.
    pub name: String,
    /// The question that it answers.
    pub kind: EventKind,
    /// The unit of its interval and weights.
    pub unit: Unit,
    /// The mean weight between two samples; 1 if unknown.
    pub interval: u64,
    /// Whether the interval is only the mean of weights that the samples came with, so that some are far lighter.
    #[serde(skip_serializing_if = "is_default")]
    pub has_mean_interval: bool,
    /// For counts that came with fractions, how many decimal places of them the weights hold: with 2, `1.5` weighs 150.
    #[serde(skip_serializing_if = "is_default")]
    pub decimals: u8,
    /// What the sampler says of its own work.
    pub coverage: Coverage,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Event {
    /// An event with its kind's name, unit and default interval.
    pub fn of_kind(kind: EventKind) -> Event {
        let spec = kind.spec();
        Event {
            name: spec.name.to_owned(),
            kind,
            unit: spec.unit,
            interval: spec.interval,
            ..Event::default()
        }
    }

    /// Says that the weights of plain counts hold this many decimal places.
    pub fn set_decimals(&mut self, decimals: u8) {
        const NOTE: &str = "The counts have fractions, so weights are the counts times ";
        (self.decimals, self.interval) = (decimals, 10u64.saturating_pow(decimals.into()));
        self.coverage.notes.retain(|note| !note.starts_with(NOTE));
        self.coverage.notes.extend((decimals > 0).then(|| format!("{NOTE}{}.", self.interval)));
    }

    /// Whether the other's samples can be added to its own.
    pub fn measures_same(&self, other: &Event) -> bool {
        (&self.name, self.kind, self.unit) == (&other.name, other.kind, other.unit)
    }

    /// Whether it is there only for a later `--leak`, so that formats which hold one event leave it out.
    pub fn is_spare(&self, all: &[Event]) -> bool {
        self.kind == EventKind::Unfreed && all.iter().any(|other| other.kind == EventKind::NativeMem)
    }

    /// A weight in mean intervals: the COUNT of collapsed text.
    pub fn intervals(&self, weight: u64) -> f64 {
        weight as f64 / self.interval.max(1) as f64
    }
}

/// The facts about an event's trustworthiness that cannot be derived from its samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// What took the samples: `perf`, `ctimer`, `itimer`, `signal`, `jvmti`; empty if unknown.
    pub engine: String,
    /// What walked the stacks: `vm`, `agct`, `jvmti`; empty if unknown.
    pub walker: String,
    /// The processor time that the process used in the window, by the kernel's count, without `agent_cpu`.
    pub used_cpu: Option<Nanos>,
    /// The processor time of jprof's own threads in the JVM, which are not sampled.
    pub agent_cpu: Option<Nanos>,
    /// Samples that were taken but lost, because a buffer was full.
    pub dropped: u64,
    /// Whether kernel frames were visible, where the event can have them.
    pub kernel_frames: Option<bool>,
    /// Whether `Sample::inexact` was determined.
    pub inexact_known: bool,
    /// The pauses that the safepoint sampler or the heap walk of `--roots` caused.
    pub pauses: Option<Pauses>,
    /// What the sampler could not see, a sentence each.
    pub notes: Vec<String>,
    /// The time recorded, where merging left gaps and so it is less than `Origin::duration`.
    pub recorded: Option<Nanos>,
    /// The longest span over which samples were added up to save memory, so that their times are only that exact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Nanos>,
    /// The samples that selections have removed.
    pub unselected: Tally,
}

impl Coverage {
    /// The engine of an optional event that could not start.
    pub const NO_ENGINE: &str = "none";
    /// How a note begins that says what a recording for a diagnosis lacks, and why.
    pub const NOT_RECORDED: &str = "Not recorded: ";

    /// Such a note.
    pub fn not_recorded(what: &str, reason: &str) -> String {
        format!("{}{what} ({reason}).", Coverage::NOT_RECORDED)
    }
}

/// Samples counted by what is wrong with them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// All of them.
    pub samples: u64,
    /// Their weight.
    pub weight: u64,
    /// Those whose walk failed, by reason.
    pub broken: BTreeMap<String, u64>,
    /// Those cut at the depth limit.
    pub truncated: u64,
    /// Those in compiled code that lacks exact debug information.
    pub inexact: u64,
    /// Those whose labels passed a bound.
    pub label_overflow: u64,
}

impl Tally {
    /// Counts the other's samples too.
    pub fn add(&mut self, other: &Tally) {
        self.samples = self.samples.saturating_add(other.samples);
        self.weight = self.weight.saturating_add(other.weight);
        self.truncated = self.truncated.saturating_add(other.truncated);
        self.inexact = self.inexact.saturating_add(other.inexact);
        self.label_overflow = self.label_overflow.saturating_add(other.label_overflow);
        for (reason, &samples) in &other.broken {
            let sum = self.broken.entry(reason.clone()).or_default();
            *sum = sum.saturating_add(samples);
        }
    }
}

/// The times that a sampler stopped the application.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pauses {
    /// How many.
    pub count: u64,
    /// Their sum.
    pub total: Nanos,
    /// The longest.
    pub longest: Nanos,
}
