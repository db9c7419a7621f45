//! The names of the single stubs in blobs that hold many, from HotSpot's list of `StubCodeDesc`s.
//!
//! The tables do not describe that list, and asking JVMTI for it can abort JDK 8 and 11 (JDK-8212155). It is found
//! by its shape, among the variables that the linker put near those of `StubRoutines`.

use super::{Tables, Vm};
use crate::memory::{Address, Memory, Span};

/// How many words to each side are searched.
const REACH: i64 = 8192;
/// More stubs than any JVM has.
const MAX_STUBS: usize = 4096;
/// A `StubCodeDesc` begins with the next one, the name of its group, and its own name.
const NAME_SLOT: i64 = 2;
const CALL_STUB: &[u8] = b"call_stub";

/// Where the list is.
#[derive(Clone, Copy, Debug)]
pub struct StubCodeDescs {
    head: Address,
    /// Where a `StubCodeDesc` has the start of its code, and then the end.
    code_slot: i64,
}

impl StubCodeDescs {
    /// The list, if there is one that has the JVM's call stub in its right place.
    pub fn find(tables: &Tables<impl Memory>, vm: &Vm) -> Option<StubCodeDescs> {
        let (memory, near) =
            (tables.memory, tables.address("StubRoutines", "_call_stub_return_address").ok()?);
        // JDK 8 has an index before the code.
        let code_slot = if vm.release == 8 { 4 } else { 3 };
        let places =
            (1..REACH).flat_map(|distance| [near.words(distance), near.words(distance.wrapping_neg())]);
        places.map(|head| StubCodeDescs { head, code_slot }).find(|list| {
            let mut sound = list.all(memory).take_while(|(code, _)| vm.code.bounds.contains(code.start));
            // From JDK 26 on, there are more words around the name.
            let is_call_stub = |name| {
                memory.c_string(name, &mut [0; 64]).windows(CALL_STUB.len()).any(|part| part == CALL_STUB)
            };
            sound.any(|(code, name)| code.contains(vm.entry_return) && is_call_stub(name))
        })
    }

    /// Each stub that exists now: its code, and its name as a C string.
    pub fn all(self, memory: &impl Memory) -> impl Iterator<Item = (Span, Address)> {
        let descriptions = core::iter::successors(memory.structure(self.head), |&at| memory.structure(at));
        descriptions.take(MAX_STUBS).map_while(move |at| {
            let code = at.words(self.code_slot);
            Some((
                Span { start: memory.address(code)?, end: memory.address(code.words(1))? },
                memory.address(at.words(NAME_SLOT))?,
            ))
        })
    }
}
