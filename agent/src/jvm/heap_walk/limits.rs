//! What a walk may take, and what it gives.

use super::paths::{PathId, Paths};

/// What a walk may take.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The nanoseconds of pause, in all.
    pub pause: u64,
    /// The bytes, in the agent and in the JVM's table of tags.
    pub memory: usize,
    /// The bytes that the JVM may take beside those, for its own marks.
    pub spare: u64,
}

impl Limits {
    /// The part of the pause that is for following references. The rest is for ending the pause.
    pub fn working_time(self) -> u64 {
        self.pause / 10 * 9
    }
}

/// Why a walk has not seen every reachable object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortfall {
    Time,
    Memory,
    /// It met objects of a class that was loaded after the classes were read.
    NewClass,
}

/// What one pause has found.
pub struct Outcome<'a> {
    pub paths: Paths<'a>,
    /// For each object that was looked for.
    pub found: Vec<Option<PathId>>,
    pub shortfall: Option<Shortfall>,
}
