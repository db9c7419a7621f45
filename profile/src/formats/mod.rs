//! The file formats: a folder for each, with its reader beside its writer.

pub mod collapsed;
mod descriptor;
mod detect;
pub mod flamegraph;
pub(crate) mod input;
pub mod jfr;
pub mod otlp;
mod perf_script;
pub mod pprof;
pub mod speedscope;
pub mod svg;
mod tables;
#[cfg(test)]
pub(crate) mod tests;
pub mod text;

#[cfg(test)]
pub(crate) use detect::from_stream;
pub use detect::{ReadError, read, read_with_perf_map};
pub use input::Loaded;
