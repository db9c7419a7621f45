//! The one profile model, and everything that reads, writes or transforms it.

#![forbid(unsafe_code)]

pub mod analysis;
mod arch;
pub mod asprof;
pub mod assemble;
pub mod bounded;
pub mod cgroup;
pub mod encoding;
pub mod environ;
pub mod formats;
pub mod legs;
pub mod model;
pub mod options;
pub mod output;
pub mod proc_stat;
pub mod rolling;
pub mod seccomp;
pub mod symbols;
pub mod transform;
pub mod wire;

#[cfg(test)]
mod fixture;
