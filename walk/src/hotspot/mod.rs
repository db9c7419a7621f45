//! HotSpot's own structures: where their fields are, and how to read them.

mod bytecodes;
mod code_heap;
mod continuation;
mod fields;
mod interpreter;
mod layout;
mod method;
mod nmethod;
mod oop_maps;
mod references;
mod routines;
mod stream;
mod tables;
mod thread;
mod thread_names;
mod validation;
mod vm;

pub(crate) use bytecodes::{calls_nothing, loop_ends_with_call};
pub use code_heap::Blob;
pub(crate) use method::Method;
pub(crate) use nmethod::{Described, Nmethod};
pub use oop_maps::OopMaps;
pub use routines::Routines;
pub use tables::{LayoutError, Tables};
pub(crate) use thread::Anchor;
pub use thread_names::ThreadNames;
pub use vm::Vm;
