//! End-to-end tests: the built binary against real JVMs.

#[macro_use]
pub mod harness;

mod fixtures;
mod launcher;
mod live_views;
mod reading;
mod sampling;
