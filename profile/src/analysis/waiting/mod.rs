//! What a blocked thread's stack says: its state, whether it only waits for work, and whose method is to blame.
//!
//! The agent applies these rules as it samples, and the JFR reader applies them to other recorders' files.

pub mod blame;
mod call_site;
pub mod frames;
mod idleness;
pub mod signature;
mod wait;

pub use call_site::{CallSite, Fetched};
pub use idleness::{Frame, QUIET, Verdict, judge};
pub use wait::{Wait, wait_of};
