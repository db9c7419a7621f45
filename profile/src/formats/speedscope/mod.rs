//! speedscope's JSON. jprof only writes it.

mod write;

pub use write::write;
