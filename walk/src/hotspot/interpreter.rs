//! The template interpreter's code, and the parts of it that run before a method has a frame.

use super::tables::{LayoutError, Tables};
use crate::arch::pattern;
use crate::memory::{Address, Memory, Span};

/// The code that enters one kind of method.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MethodEntry {
    pub code: Span,
    /// Where it begins to build a frame; `None` for an intrinsic that needs none.
    pub builds_frame: Option<Address>,
}

/// Where the interpreter is.
#[derive(Clone, Debug)]
pub(crate) struct Interpreter {
    pub code: Span,
    entries: [MethodEntry; 64],
}

impl Interpreter {
    pub(super) fn read(tables: &Tables<impl Memory>) -> Result<Interpreter, LayoutError> {
        const IMPLAUSIBLE: LayoutError = LayoutError::Implausible("interpreter");
        let memory = tables.memory;
        let queue = tables.pointer("AbstractInterpreter", "_code")?.plausible().ok_or(IMPLAUSIBLE)?;
        let start =
            memory.address(queue.plus(tables.offset("StubQueue", "_stub_buffer")?)).ok_or(IMPLAUSIBLE)?;
        let used = memory.int(queue.plus(tables.offset("StubQueue", "_queue_end")?)).ok_or(IMPLAUSIBLE)?;
        let size = tables.offset("InterpreterCodelet", "_size")?;
        let description = tables.offset("InterpreterCodelet", "_description")?;

        let code = Span { start, end: start.offset(used) };
        let mut entries = [MethodEntry::default(); 64];
        let mut unused = entries.iter_mut();
        let mut codelet = start;
        while code.contains(codelet) {
            let end =
                codelet.offset(memory.int(codelet.plus(size)).filter(|&size| size > 0).ok_or(IMPLAUSIBLE)?);
            if memory
                .address(codelet.plus(description))
                .is_some_and(|text| memory.holds(text, b"method entry point"))
            {
                let code = Span { start: codelet, end };
                let builds_frame = memory.find(code, pattern::INTERPRETER_FRAME);
                *unused.next().ok_or(IMPLAUSIBLE)? = MethodEntry { code, builds_frame };
            }
            codelet = end;
        }
        if !entries.iter().any(|entry| entry.builds_frame.is_some()) {
            return Err(IMPLAUSIBLE);
        }
        Ok(Interpreter { code, entries })
    }

    /// The method entry that holds `pc`.
    pub fn method_entry(&self, pc: Address) -> Option<MethodEntry> {
        self.entries.iter().find(|entry| entry.code.contains(pc)).copied()
    }
}
