//! Collections whose memory does not grow with the length of a recording.

mod interner;
mod scratch;
mod sorter;

pub(crate) use interner::{Fingerprint, Interner, fingerprint};
pub use scratch::Scratch;
pub(crate) use sorter::{Combine, Entries, Run, Sorted, Sorter};
