//! What a profile says, and how far it can be believed.

pub mod application;
mod batches;
mod by_total;
mod difference;
pub mod figure;
mod focus;
mod idle;
mod lines;
mod methods;
mod pools;
mod rankings;
mod report;
mod samplers;
mod sites;
mod sources;
mod split;
mod stalls;
mod threads;
mod trust;

pub(crate) use by_total::MIN_TOTAL;
pub use difference::{Change, Comparison, Difference, DifferenceError, Drawn, Presence, Run, Shift, Side};
pub use focus::Focus;
pub(crate) use idle::hidden_state;
pub use lines::Line;
pub use methods::{Method, Share};
pub use pools::pool_of;
pub(crate) use rankings::Rankings;
pub use report::Report;
pub use samplers::{LeftOut, Samplers};
pub use sites::{Group, Site};
pub use sources::Sources;
pub use split::{Consumer, is_jvm_code};
pub use stalls::{Cause, Heap, Jit, Stalls};
pub(crate) use trust::ENOUGH_SAMPLES;
pub use trust::Trust;
