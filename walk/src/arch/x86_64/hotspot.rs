//! HotSpot on x86-64: the shapes of its frames, and the code that it generates.

use super::decode::{Operation, decode};
use crate::arch::FrameState;
use crate::memory::{Address, Memory, Span};

/// Places in a frame, in words from its frame pointer unless they say otherwise.
pub(crate) mod slot {
    pub const SAVED_FP: i64 = 0;
    pub const RETURN_ADDRESS: i64 = 1;
    /// Where the caller's stack pointer points.
    pub const CALLER_SP: i64 = 2;
    /// The words at the end of a complete frame that link it to its caller.
    pub const LINK_WORDS: i64 = 2;
    /// The return address, from the caller's stack pointer.
    pub const RETURN_ADDRESS_FROM_CALLER: i64 = -1;
    /// The saved frame pointer, from the caller's stack pointer.
    pub const SAVED_FP_FROM_CALLER: i64 = -2;
    /// In an interpreted frame, the caller's stack pointer before it was moved to make room for locals.
    pub const SENDER_SP: i64 = -1;
    /// In an interpreted frame, the `Method*`.
    pub const METHOD: i64 = -3;

    /// In an interpreted frame, the pointer to the locals. JDK 9 put the class's mirror before it.
    pub fn locals(release: u32) -> i64 {
        if release > 8 { -7 } else { -6 }
    }

    /// In an interpreted frame, the pointer to the current bytecode.
    pub fn bytecode(release: u32) -> i64 {
        locals(release).wrapping_sub(1)
    }
}

/// Machine code that HotSpot generates.
pub(crate) mod pattern {
    /// `push rax; push rbp; mov rbp, rsp`: the interpreter puts the return address back and begins a frame.
    pub const INTERPRETER_FRAME: &[u8] = &[0x50, 0x55, 0x48, 0x8b, 0xec];
    /// How far into that the return address is on top of the stack.
    pub(in crate::arch) const RETURN_ADDRESS_PUSHED: u64 = 1;
    /// More bytes of code than it then takes to push the rest of the frame.
    pub const FIXED_FRAME_CODE: u64 = 256;
}

/// The name of the stub at `pc` in a blob of "vtable chunks", which HotSpot fills with stubs of two kinds.
pub fn dispatch_stub_name(memory: &impl Memory, mut pc: Address) -> &'static str {
    /// `mov rbx, [rax + offset]`, less the offset: how a vtable stub fetches the method, just before its jump.
    const LOAD_FROM_VTABLE: &[u8] = &[0x48, 0x8b, 0x98];
    const LONGEST_STUB: usize = 64;
    for _ in 0..LONGEST_STUB {
        match decode(memory, pc) {
            Some((Operation::JumpIndirect(None), _)) if memory.holds(pc.offset(-7), LOAD_FROM_VTABLE) => {
                return "vtable stub";
            }
            None | Some((Operation::JumpIndirect(None), _)) => break,
            Some((_, next)) => pc = next,
        }
    }
    "itable stub"
}

/// Whether the instruction is a safepoint poll: a `test` of eax against memory.
pub(crate) fn is_poll(memory: &impl Memory, pc: Address) -> bool {
    let opcode = if memory.u8(pc) == Some(0x41) { pc.plus(1) } else { pc };
    memory.u8(opcode) == Some(0x85)
        && memory.u8(opcode.plus(1)).is_some_and(|operands| operands & 0x38 == 0 && operands < 0x80)
}

/// The offset of `JavaThread::_cont_entry`, from the code of the stubs that thaw a continuation's frames.
pub(crate) fn continuation_entry_offset(memory: &impl Memory, stubs: Span) -> Option<u64> {
    /// `mov rsp, [r15 + offset]`, less the offset: a return barrier drops to the thread's continuation entry.
    const LOAD: &[u8] = &[0x49, 0x8b, 0xa7];
    memory.u32(memory.find(stubs, LOAD)?.plus(LOAD.len() as u64)).map(u64::from)
}

/// Reads an object of HotSpot's class `frame`. It has its pc second, and ends with its frame pointer and its unextended
/// stack pointer.
pub(crate) fn frame_object(memory: &impl Memory, object: Span) -> Option<FrameState> {
    Some(FrameState {
        pc: memory.address(object.start.words(1))?,
        fp: memory.address(object.end.words(-2))?,
        sp: memory.structure(object.end.words(-1))?,
    })
}

/// The address in a pointer of generational ZGC. It begins just above whichever of the four remapped bits is set.
pub(crate) fn uncoloured(pointer: u64) -> Address {
    let remapped = (pointer >> 12 & 0xf).checked_ilog2().unwrap_or(3);
    Address(pointer.wrapping_shr(remapped.wrapping_add(13)))
}
