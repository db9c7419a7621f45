//! All that depends on the processor: registers, instructions, and the shapes of frames.

mod x86_64;

pub(crate) use x86_64::*;
pub use x86_64::{Registers, dispatch_stub_name};
