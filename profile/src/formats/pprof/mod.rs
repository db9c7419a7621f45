//! pprof: one event as gzipped protobuf.

pub(super) mod message;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub(super) use read::{is_pprof, read, span};
pub use write::{Column, Layout, encode, gzip, write};

pub use super::tables::{sample_key, sample_type};
