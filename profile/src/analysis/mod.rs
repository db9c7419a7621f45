//! What a profile says, and how far it can be believed.

mod application;
mod defects;
mod difference;
pub mod figure;
mod trust;

pub use application::is_application;
pub(crate) use defects::Defects;
pub use difference::{Change, Difference, Presence, Shift, Side};
pub use trust::Trust;
