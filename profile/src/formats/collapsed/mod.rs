//! Collapsed text: a line `root;...;leaf COUNT` for each stack.

mod read;
mod write;

pub(super) use read::{read, thread_of_root};
pub use write::write;
