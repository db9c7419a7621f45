//! Puts probes into the application's bytecode, and takes them out again.

mod hook;

pub use self::hook::{Call, Classes, Hook, HookTable, Operand};
