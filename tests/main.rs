//! End-to-end tests: the built binary against real JVMs.

#[macro_use]
pub mod harness;

mod allocation;
mod continuous;
mod diagnose;
mod drop_in;
mod fixtures;
mod formats;
mod frameworks;
mod harm;
mod holder;
mod java_api;
mod jvmti_slots;
mod launcher;
mod live_objects;
mod live_views;
mod locks;
mod native_locks;
mod native_memory;
mod page;
mod reading;
mod requests;
mod resident;
mod rewriting;
mod roots;
mod sample_points;
mod sampling;
mod spans;
mod stacks;
mod stalls;
mod tasks;
mod tracing;
