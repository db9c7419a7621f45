//! One running JVM: its layouts, and the places of its generated code.

use super::code_heap::{Blob, CodeCache};
use super::continuation::Continuations;
use super::interpreter::Interpreter;
use super::layout::{DeoptimizationLayout, MethodLayout, NmethodLayout, ThreadLayout};
use super::tables::{LayoutError, Tables};
use crate::memory::{Address, Memory};

/// All that a walk needs to know of a JVM. It does not change while the JVM runs.
#[derive(Clone, Debug)]
pub struct Vm {
    pub(crate) release: u32,
    pub(crate) code: CodeCache,
    pub(crate) interpreter: Interpreter,
    /// Where Java methods that native code called return to.
    pub(crate) entry_return: Address,
    pub(crate) continuations: Option<Continuations>,
    pub(super) nmethods: NmethodLayout,
    pub(super) methods: MethodLayout,
    pub(super) threads: ThreadLayout,
    pub(super) deoptimizations: DeoptimizationLayout,
}

impl Vm {
    /// Reads the layout, which has yet to be tried on the JVM.
    pub(super) fn read_unchecked(tables: &Tables<impl Memory>) -> Result<Vm, LayoutError> {
        let release = tables.release()?;
        let code = CodeCache::read(tables)?;
        Ok(Vm {
            release,
            interpreter: Interpreter::read(tables)?,
            entry_return: tables.pointer("StubRoutines", "_call_stub_return_address")?,
            continuations: Continuations::read(tables, &code),
            code,
            nmethods: NmethodLayout::read(tables)?,
            methods: MethodLayout::read(tables)?,
            threads: ThreadLayout::read(tables)?,
            deoptimizations: DeoptimizationLayout::read(tables)?,
        })
    }

    /// Whether the `JavaThread` is running a virtual thread, or any other continuation.
    pub fn is_in_continuation(&self, memory: &impl Memory, thread: Address) -> bool {
        self.continuations
            .is_some_and(|continuations| continuations.entry(memory, thread, Address::NULL).is_some())
    }

    /// Every blob of generated code. No lock is taken, so those made or freed meanwhile may be missed.
    pub fn blobs<'a>(&'a self, memory: &'a impl Memory) -> impl Iterator<Item = Blob> + 'a {
        self.code.blobs(memory)
    }

    /// Whether the code heap that holds `blob` has as many free bytes in a row as `wanted` asks of a heap of its size.
    pub fn code_heap_has_room(
        &self,
        memory: &impl Memory,
        blob: Address,
        wanted: impl Fn(u64) -> u64,
    ) -> bool {
        self.code.has_room(memory, blob, wanted) == Some(true)
    }

    /// The number of the compilation that made the nmethod at this address, unless it has been freed.
    #[inline]
    pub fn compile_id(&self, memory: &impl Memory, nmethod: Address) -> Option<u32> {
        memory.u32(nmethod.plus(self.nmethods.compile_id)).filter(|_| self.code.is_in_use(memory, nmethod))
    }
}
