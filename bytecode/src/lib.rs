//! Reads class files, and adds probes to their methods.
//!
//! A probed method behaves as `token = enter(id); try { body } finally { exit(token, id) }`. The constant pool
//! only grows at its end, no member is added, and all other bytes stay, as JVMTI's retransformation requires.
//! This runs in class-load hooks, on the application's threads: no input makes it panic or recurse.

#![forbid(unsafe_code)]

mod annotations;
mod assembler;
mod bytes;
mod class;
mod code;
mod descriptor;
mod flow;
mod frames;
mod layers;
mod opcodes;
mod parameters;
mod pool;
mod probes;
mod refusal;
mod rewrite;
mod tables;

pub use class::{ClassFile, Method};
pub use noak::AccessFlags;
pub use parameters::Parameter;
pub use probes::{HookProbe, Operand, ProbeMethod, Probes};
pub use refusal::Refusal;
pub use rewrite::Rewritten;
