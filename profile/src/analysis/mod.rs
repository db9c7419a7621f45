//! What a profile says, and how far it can be believed.

mod application;
mod defects;
mod difference;
pub mod figure;
mod focus;
mod lines;
mod methods;
mod report;
mod sites;
mod trust;

pub use application::is_application;
pub(crate) use defects::Defects;
pub use difference::{Change, Difference, Presence, Shift, Side};
pub use focus::Focus;
pub use lines::Line;
pub use methods::{Method, Share};
pub use report::{Report, hides_idle, shown_samples};
pub use sites::{Group, Site};
pub use trust::Trust;
