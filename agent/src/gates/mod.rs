//! Decides when, and on which threads, samples are taken.

mod choices;
mod threads;
mod windows;

pub use choices::choose_thread;
pub use threads::ThreadGate;
pub use windows::{Edge, Windows};
