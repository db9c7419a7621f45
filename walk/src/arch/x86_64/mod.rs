//! x86-64: its registers, and the conventions that Linux and HotSpot follow on it.

mod decode;
mod emulate;

use decode::{Operation, decode};
pub(crate) use emulate::{Course, Exit, Machine};

use crate::memory::{Address, Memory};

/// A general register, by its number in machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Register(u8);

impl Register {
    pub const SP: Register = Register(4);
    pub const FP: Register = Register(5);
    /// rdx: while HotSpot passes an exception to a caller, the address that the call would have returned to.
    pub const THROWING_PC: Register = Register(2);
    /// rbx: the `Method*` that is being entered.
    pub const METHOD: Register = Register(3);
    /// r13: the caller's stack pointer, on entry to the interpreter.
    pub const SENDER_SP: Register = Register(13);
    /// r13: the current bytecode, once the interpreter has built its frame.
    pub const BYTECODE: Register = Register(13);

    /// The register with this number in DWARF.
    pub fn from_dwarf(number: u8) -> Option<Register> {
        const ORDER: [u8; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];
        ORDER.get(usize::from(number)).copied().map(Register)
    }
}

/// DWARF's number for the frame pointer.
pub(crate) const DWARF_FP: u8 = 6;
/// DWARF's number for the stack pointer.
pub(crate) const DWARF_SP: u8 = 7;
/// The bytes below the stack pointer that a signal leaves alone.
pub(crate) const RED_ZONE: i64 = 128;

/// The registers of an interrupted thread. One that is not known is null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    pc: Address,
    general: [Address; 16],
}

impl Registers {
    /// Only the three registers that every frame has.
    pub fn new(pc: Address, sp: Address, fp: Address) -> Registers {
        let mut registers = Registers { pc, ..Registers::default() };
        registers.set(Register::SP, sp);
        registers.set(Register::FP, fp);
        registers
    }

    /// The registers in the `ucontext_t` that Linux gave to a signal handler.
    pub fn of_signal(memory: &impl Memory, context: Address) -> Option<Registers> {
        const SAVED_ORDER: [u8; 16] = [8, 9, 10, 11, 12, 13, 14, 15, 7, 6, 5, 3, 2, 0, 1, 4];
        let saved = context.plus(40);
        let mut registers = Registers { pc: memory.address(saved.words(16))?, ..Registers::default() };
        for (index, &number) in SAVED_ORDER.iter().enumerate() {
            registers.set(Register(number), memory.address(saved.words(index as i64))?);
        }
        Some(registers)
    }

    /// The instruction that runs next.
    pub fn pc(&self) -> Address {
        self.pc
    }

    pub(crate) fn get(&self, register: Register) -> Address {
        self.general.get(usize::from(register.0)).copied().unwrap_or_default()
    }

    fn set(&mut self, register: Register, value: Address) {
        if let Some(slot) = self.general.get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }
}

/// Places in a frame, in words from its frame pointer.
pub(crate) mod slot {
    pub const SAVED_FP: i64 = 0;
    pub const RETURN_ADDRESS: i64 = 1;
    /// Where the caller's stack pointer points.
    pub const CALLER_SP: i64 = 2;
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
    pub const RETURN_ADDRESS_PUSHED: u64 = 1;
    /// More bytes of code than it then takes to push the rest of the frame.
    pub const FIXED_FRAME_CODE: u64 = 256;
    /// `mov rsp, [r15 + offset]`, less the offset: a return barrier drops to the thread's continuation entry.
    pub const LOAD_CONTINUATION_ENTRY: &[u8] = &[0x49, 0x8b, 0xa7];
}

/// Whether this is the code that a signal handler returns to: `mov rax, SYS_rt_sigreturn; syscall`.
pub(crate) fn is_signal_return(memory: &impl Memory, pc: Address) -> bool {
    memory.holds(pc, &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05])
}

/// Whether a call instruction ends at `pc`, as one does at every return address of native code.
pub(crate) fn follows_call(memory: &impl Memory, pc: Address) -> bool {
    [-5, -2, -3, -6, -7, -4].into_iter().any(|back| {
        decode(memory, pc.offset(back))
            .is_some_and(|(operation, next)| operation == Operation::Call && next == pc)
    })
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
