//! Tries the layouts on the running JVM, so that a release is accepted for how it behaves and not for its number.

use super::tables::{LayoutError, Tables};
use super::{Anchor, Method, Nmethod, Vm};
use crate::arch::{return_address, slot};
use crate::memory::{Address, Memory};

/// How many compiled methods are decoded.
const CHECKED_NMETHODS: usize = 64;
/// How many threads' interpreted frames are decoded, and how many frames of each.
const CHECKED_THREADS: usize = 32;
const CHECKED_FRAMES: usize = 32;

/// How many of these verdicts are true, and how many false.
fn tally(verdicts: impl Iterator<Item = bool>) -> (u32, u32) {
    verdicts.fold((0u32, 0u32), |(sound, unsound), is_sound| {
        (sound.wrapping_add(is_sound.into()), unsound.wrapping_add((!is_sound).into()))
    })
}

impl Vm {
    /// Reads and checks the layout of a JVM that has been initialised.
    pub fn read(tables: &Tables<impl Memory>) -> Result<Vm, LayoutError> {
        let vm = Vm::read_unchecked(tables)?;
        vm.validate(tables)?;
        Ok(vm)
    }

    fn validate(&self, tables: &Tables<impl Memory>) -> Result<(), LayoutError> {
        let memory = tables.memory;
        let is_in = |pc, name| self.code.find(memory, pc).is_some_and(|blob| blob.is_named(memory, name));
        if !is_in(self.interpreter.code.start, b"Interpreter") || !is_in(self.entry_return, b"StubRoutines") {
            return Err(LayoutError::Implausible("code cache"));
        }
        // A few may be half made, or have lost their class, but a wrong layout fails nearly all.
        let nmethods = self.blobs(memory).filter_map(|blob| Nmethod::of(self, memory, blob));
        let compiled = nmethods.filter(|nmethod| !nmethod.is_wrapper() && nmethod.method().is_some());
        let (sound, unsound) = tally(
            compiled.take(CHECKED_NMETHODS).map(|nmethod| self.is_sound(memory, &nmethod) == Some(true)),
        );
        if unsound > sound.max(2) {
            return Err(LayoutError::Implausible("compiled code"));
        }
        // The tables say little of interpreted frames. The finalizer and the reference handler wait in some.
        // Another thread may move on while it is read, so one failure is allowed.
        let threads = java_threads(tables).into_iter().flatten();
        let verdicts = threads.filter_map(|thread| self.has_sound_frames(memory, thread));
        let (sound, unsound) = tally(verdicts.take(CHECKED_THREADS));
        if unsound > sound.max(1) { Err(LayoutError::Implausible("interpreted frame")) } else { Ok(()) }
    }

    /// Whether the method has a name, and is the outermost scope of its own debug information.
    fn is_sound(&self, memory: &impl Memory, nmethod: &Nmethod<impl Memory>) -> Option<bool> {
        let compiled = nmethod.method()?;
        Method::at(self, memory, compiled)?.names()?;
        let Some(pc_desc) = nmethod.pc_desc_from(nmethod.blob.code.start) else { return Some(true) };
        let scopes = core::iter::successors(nmethod.scope(pc_desc.scope), |&(_, _, outer)| {
            Some(outer).filter(|&outer| outer != 0).and_then(|outer| nmethod.scope(outer))
        });
        Some(scopes.take(1024).last()?.0 == compiled)
    }

    /// Whether the interpreted frames that a thread waits in lead to other code; `None` if it waits in none.
    fn has_sound_frames(&self, memory: &impl Memory, thread: Address) -> Option<bool> {
        let anchor = self.anchor_of(memory, thread).filter(|top| self.interpreter.code.contains(top.pc))?;
        let mut at = Some(anchor);
        for _ in 0..CHECKED_FRAMES {
            let Some(frame) = at.filter(|frame| self.interpreter.code.contains(frame.pc)) else { break };
            at = self.caller_of_sound_frame(memory, frame.fp);
        }
        let is_sound = at.is_some_and(|caller| self.code.bounds.contains(caller.pc));
        let later = self.anchor_of(memory, thread)?;
        (later.sp == anchor.sp && later.fp == anchor.fp).then_some(is_sound)
    }

    /// The caller of the interpreted frame at `fp`, if that has a named method and stands at one of its bytecodes.
    fn caller_of_sound_frame(&self, memory: &impl Memory, fp: Address) -> Option<Anchor> {
        let word = |slot| memory.address(fp.words(slot));
        let method = Method::at(self, memory, word(slot::METHOD)?)?;
        method.names()?;
        let bytecode = word(slot::bytecode(self.release))?;
        // During a collection, JDK 8 keeps the index in place of the pointer.
        let is_index = self.release == 8 && method.code.contains(method.code.start.plus(bytecode.0));
        let caller = Anchor {
            pc: return_address(word(slot::RETURN_ADDRESS)?),
            sp: word(slot::SENDER_SP)?,
            fp: word(slot::SAVED_FP)?,
        };
        ((method.is_native() || method.code.contains(bytecode) || is_index) && caller.sp > fp)
            .then_some(caller)
    }
}

/// Each `JavaThread`, if the tables lead to them. No lock is taken, so some may be gone.
fn java_threads<'a>(tables: &Tables<'a, impl Memory>) -> Option<impl Iterator<Item = Address> + 'a> {
    /// Ends the walk of a list that has been freed meanwhile.
    const MAX_THREADS: usize = 1 << 16;
    let memory = tables.memory;
    let (mut linked, mut array, mut length) = (None, Address::NULL, 0);
    // In JDK 8 and 11 they are linked to each other.
    let link = tables.offset("JavaThread", "_next").ok();
    if link.is_some() {
        linked = tables.pointer("Threads", "_thread_list").ok()?.plausible();
    } else {
        let list = tables.pointer("ThreadsSMRSupport", "_java_thread_list").ok()?;
        array = memory.structure(list.plus(tables.offset("ThreadsList", "_threads").ok()?))?;
        length = memory.int(list.plus(tables.offset("ThreadsList", "_length").ok()?))?;
    }
    let linked = core::iter::successors(linked, move |thread| memory.structure(thread.plus(link?)));
    let listed = (0..length).map_while(move |index| memory.structure(array.words(index)));
    Some(linked.chain(listed).take(MAX_THREADS))
}
