//! One running JVM: its layouts, the places of its generated code, and the check that they are understood.

use super::code_heap::{Blob, CodeCache};
use super::continuation::Continuations;
use super::interpreter::Interpreter;
use super::layout::{DeoptimizationLayout, MethodLayout, NmethodLayout, ThreadLayout};
use super::tables::{LayoutError, Tables};
use super::{Method, Nmethod};
use crate::memory::{Address, Memory, Span};

/// The tables do not describe interpreted frames, so a later release could change them unseen.
const KNOWN_RELEASES: core::ops::RangeInclusive<u32> = 8..=25;
/// How many compiled methods the check decodes.
const CHECKED_NMETHODS: usize = 64;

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
    /// Reads and checks the layout of a JVM that has been initialised.
    pub fn read(tables: &Tables<impl Memory>) -> Result<Vm, LayoutError> {
        let release = tables.release()?;
        if !KNOWN_RELEASES.contains(&release) {
            return Err(LayoutError::UnknownRelease(release));
        }
        let code = CodeCache::read(tables)?;
        let vm = Vm {
            release,
            interpreter: Interpreter::read(tables)?,
            entry_return: tables.pointer("StubRoutines", "_call_stub_return_address")?,
            continuations: if release >= 19 { Continuations::read(tables, &code, release) } else { None },
            code,
            nmethods: NmethodLayout::read(tables)?,
            methods: MethodLayout::read(tables)?,
            threads: ThreadLayout::read(tables)?,
            deoptimizations: DeoptimizationLayout::read(tables)?,
        };
        vm.check(tables.memory)?;
        Ok(vm)
    }

    /// Whether the `JavaThread` is running a virtual thread, or any other continuation.
    pub fn is_in_continuation(&self, memory: &impl Memory, thread: Address) -> bool {
        self.continuations
            .is_some_and(|continuations| continuations.entry(memory, thread, Address::NULL).is_some())
    }

    /// Whether this `Method*` still leads to a class and to names.
    pub fn is_method(&self, memory: &impl Memory, method: Address) -> bool {
        Method::at(self, memory, method).and_then(|method| method.names()).is_some()
    }

    /// Every blob of generated code. No lock is taken, so those made or freed meanwhile may be missed.
    pub fn blobs<'a>(&'a self, memory: &'a impl Memory) -> impl Iterator<Item = Blob> + 'a {
        self.code.blobs(memory)
    }

    /// Whether the code heap that holds `blob` has `piece` free bytes in a row, and in all as many as `in_all` asks
    /// of a heap of its size.
    pub fn code_heap_has_room(
        &self,
        memory: &impl Memory,
        blob: Address,
        piece: u64,
        in_all: impl Fn(u64) -> u64,
    ) -> bool {
        self.code.has_room(memory, blob, piece, in_all) == Some(true)
    }

    /// For a compiled method, where its class name, name, signature and source file name are.
    pub fn names_of(&self, memory: &impl Memory, blob: Blob) -> Option<[Span; 4]> {
        Method::at(self, memory, Nmethod::of(self, memory, blob)?.method()?)?.names()
    }

    /// The number of the compilation that made the nmethod at this address, unless it has been freed.
    #[inline]
    pub fn compile_id(&self, memory: &impl Memory, nmethod: Address) -> Option<u32> {
        memory.u32(nmethod.plus(self.nmethods.compile_id)).filter(|_| self.code.is_in_use(memory, nmethod))
    }

    fn check(&self, memory: &impl Memory) -> Result<(), LayoutError> {
        let is_in = |pc, name| self.code.find(memory, pc).is_some_and(|blob| blob.is_named(memory, name));
        if !is_in(self.interpreter.code.start, b"Interpreter") || !is_in(self.entry_return, b"StubRoutines") {
            return Err(LayoutError::Implausible("code cache"));
        }
        // A few may be half made, or have lost their class, but a wrong layout fails nearly all.
        let nmethods = self.blobs(memory).filter_map(|blob| Nmethod::of(self, memory, blob));
        let described = nmethods.filter(|nmethod| !nmethod.is_wrapper() && nmethod.method().is_some());
        let (mut sound, mut unsound) = (0u32, 0u32);
        for nmethod in described.take(CHECKED_NMETHODS) {
            let count =
                if self.is_sound(memory, &nmethod).unwrap_or(false) { &mut sound } else { &mut unsound };
            *count = count.wrapping_add(1);
        }
        if unsound > sound.max(2) { Err(LayoutError::Implausible("compiled code")) } else { Ok(()) }
    }

    /// Whether the method has a name, and is the outermost scope of its own debug information.
    fn is_sound(&self, memory: &impl Memory, nmethod: &Nmethod<impl Memory>) -> Option<bool> {
        let compiled = nmethod.method()?;
        Method::at(self, memory, compiled)?.names()?;
        let Some(described) = nmethod.described_from(nmethod.blob.code.start) else { return Some(true) };
        let scopes = core::iter::successors(nmethod.scope(described.scope), |&(_, _, outer)| {
            Some(outer).filter(|&outer| outer != 0).and_then(|outer| nmethod.scope(outer))
        });
        Some(scopes.take(1024).last()?.0 == compiled)
    }
}
