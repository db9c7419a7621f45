//! The tables in which this JVM describes its structures, and the layout that the own walker reads from them.

use std::sync::OnceLock;

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, LayoutError, Tables, Vm};

use super::Jvm;

/// The JVM's memory, once a recording or a command has installed the fault handler.
pub fn memory() -> Result<SafeMemory, LayoutError> {
    SafeMemory::get().ok_or(LayoutError::NoFaultHandler)
}

/// Looks up fields, sizes and flags by name.
pub fn tables(jvm: &Jvm) -> Result<Tables<'static, SafeMemory>, LayoutError> {
    Tables::new(memory()?.as_static(), |name| jvm.symbol(name).map(|symbol| Address(symbol as u64)))
}

/// The checked layout. The JVM must have been initialised.
pub fn vm(jvm: &Jvm) -> Result<&'static Vm, LayoutError> {
    static VM: OnceLock<Result<Vm, LayoutError>> = OnceLock::new();
    // That error may pass, so it is not remembered.
    memory()?;
    VM.get_or_init(|| Vm::read(&tables(jvm)?)).as_ref().map_err(|error| *error)
}

/// The offset of a field of `JavaThread`, which some releases declare in its base class.
pub fn thread_field(jvm: &Jvm, name: &'static str) -> Option<u64> {
    let tables = tables(jvm).ok()?;
    tables.offset("JavaThread", name).or_else(|_| tables.offset("Thread", name)).ok()
}
