//! HotSpot's own structures: where their fields are, and how to read them.

mod code_heap;
mod continuation;
mod fields;
mod interpreter;
mod layout;
mod method;
mod nmethod;
mod references;
mod routines;
mod stream;
mod tables;
mod thread;
mod thread_names;
mod validation;
mod vm;

pub use code_heap::Blob;
pub(crate) use method::Method;
pub(crate) use nmethod::Nmethod;
pub use routines::Routines;
pub use tables::{LayoutError, Tables};
pub(crate) use thread::Anchor;
pub use thread_names::ThreadNames;
pub use vm::Vm;
