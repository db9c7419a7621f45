//! Decides when, and on which threads, samples are taken.

mod choices;
mod threads;

pub use choices::choose_thread;
pub use threads::ThreadGate;
