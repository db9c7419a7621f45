//! What a profile says, and how far it can be believed.

mod application;
mod difference;
pub mod figure;
mod focus;
mod idle;
mod lines;
mod methods;
mod rankings;
mod report;
mod samplers;
mod sites;
mod sources;
mod threads;
mod trust;

pub use application::is_application;
pub(crate) use application::{main_vendor, vendor};
pub use difference::{Change, Difference, DifferenceError, Presence, Run, Shift, Side};
pub use focus::Focus;
pub(crate) use idle::hidden_state;
pub use idle::{hides_idle, shown_samples};
pub use lines::Line;
pub use methods::{Method, Share};
pub(crate) use rankings::Rankings;
pub(crate) use report::MIN_CALLER;
pub use report::Report;
pub use samplers::{LeftOut, Samplers};
pub use sites::{Group, Site};
pub use sources::Sources;
pub use trust::Trust;
