//! HotSpot's own structures: where their fields are, and how to read them.

mod bytecodes;
mod callees;
mod code_heap;
mod continuation;
mod fields;
mod interpreter;
mod layout;
mod method;
mod monitors;
mod nmethod;
mod objects;
mod oop_maps;
mod references;
mod stream;
mod stub_code_descs;
mod tables;
mod thread;
mod thread_names;
mod thread_status;
mod validation;
mod vm;

pub(crate) use bytecodes::{calls_nothing, loop_ends_with_call};
pub use bytecodes::{instruction_length, is_call};
pub use callees::Callees;
pub use code_heap::Blob;
pub(crate) use method::Method;
pub use monitors::{MonitorOwner, Monitors};
pub(crate) use nmethod::{Nmethod, PcDesc};
pub use objects::{ClassWord, ObjectClasses, ParkBlockers};
pub use oop_maps::OopMaps;
pub use stub_code_descs::StubCodeDescs;
pub use tables::{LayoutError, Tables};
pub(crate) use thread::Anchor;
pub use thread_names::ThreadNames;
pub use thread_status::ThreadStatuses;
pub use vm::Vm;
