//! Writers of the formats that people and other tools read.

pub mod collapsed;
pub mod flamegraph;
pub mod otlp;
pub mod pprof;
pub mod speedscope;
pub mod svg;
mod tables;
pub mod text;
