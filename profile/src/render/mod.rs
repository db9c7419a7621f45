//! Writers of the formats that people and other tools read.

pub mod collapsed;
pub mod svg;
pub mod text;
