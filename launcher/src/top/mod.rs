//! The live view of `jprof top`: what it holds, how keys change it, and how it is drawn.

mod draw;
mod state;

pub use draw::draw;
pub use state::{State, Step};
