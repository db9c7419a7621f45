//! The one profile model, and everything that reads, writes or transforms it.

#![forbid(unsafe_code)]

pub mod model;
pub mod options;
pub mod wire;
