//! What changed between two sets of recordings, beyond sampling noise.

use serde::Serialize;

use crate::model::{Nanos, Unit};
use crate::options::NameStyle;

/// Two sides compared method by method. Shares are percentages, and changes are percentage points.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Difference {
    /// The event's name.
    pub event: String,
    /// The unit of the weights.
    pub unit: Unit,
    /// The style in which `frame_name` gives the names of `methods`.
    #[serde(skip)]
    pub names: NameStyle,
    /// What is compared against.
    pub base: Side,
    /// What is judged.
    pub new: Side,
    /// The percentage of self weight that would have to move to another method to make the sides agree.
    pub disagreement: f64,
    /// Every method of either side: significant changes first, then by the size of the change.
    pub methods: Vec<Change>,
    /// What limits the comparison, a sentence each.
    pub warnings: Vec<String>,
}

/// One side of a comparison.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Side {
    /// What to call it: file names, or a sampler.
    pub label: String,
    /// The number of recordings.
    pub runs: usize,
    /// Their samples.
    pub samples: u64,
    /// Their weight.
    pub weight: u64,
    /// Their length; 0 if unknown.
    pub duration_ns: Nanos,
}

/// One method on both sides.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Change {
    /// Its name.
    pub name: String,
    /// The share of stacks that end in it.
    #[serde(rename = "self")]
    pub own: Shift,
    /// The share of stacks that hold it.
    pub total: Shift,
    /// Which sides have it.
    pub presence: Presence,
}

/// One share on both sides.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Shift {
    /// The base's share.
    pub base: f64,
    /// Half the width of its 95% interval.
    pub base_error: f64,
    /// The new share.
    pub new: f64,
    /// Half the width of its 95% interval.
    pub new_error: f64,
    /// `new - base`.
    pub change: f64,
    /// Half the width of the change's 95% interval.
    pub error: f64,
    /// Whether the change is beyond noise, after correction for the number of methods.
    pub significant: bool,
}

/// Which sides of a comparison have a method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    /// Both.
    #[default]
    Both,
    /// Only the new side.
    Appeared,
    /// Only the base.
    Vanished,
}
