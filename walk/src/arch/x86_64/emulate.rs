//! Emulates the instructions up to where a routine returns or jumps away, for frames that nothing describes.
//!
//! Only the moves that can carry a return address or a stack pointer are followed. Every other
//! instruction is taken to leave those alone, which holds because the code must itself still return.
//! Conditions are not evaluated: every path out of a routine unwinds the same frame.

use super::decode::{Operation, decode};
use super::hotspot::pattern;
use super::{Register, Registers};
use crate::arch::{Bounds, Exit, FrameState};
use crate::memory::{Address, Memory, Span};

/// Registers, and the stack as the instructions run so far would have left it.
pub(crate) struct Emulator<'m, M> {
    memory: &'m M,
    stack: Span,
    registers: Registers,
    stores: [(Address, Address); 24],
    store_count: usize,
    /// Whether a `leave` was among the instructions.
    pub left_frame: bool,
}

impl<'m, M: Memory> Emulator<'m, M> {
    pub fn new(memory: &'m M, stack: Span, registers: Registers) -> Self {
        Emulator { memory, stack, registers, stores: Default::default(), store_count: 0, left_frame: false }
    }

    pub fn get(&self, register: Register) -> Address {
        self.registers.get(register)
    }

    /// The word on the stack; null if it is not known.
    pub fn load(&self, at: Address) -> Address {
        match self.stores.iter().take(self.store_count).find(|(place, _)| *place == at) {
            Some(&(_, value)) => value,
            None if self.stack.contains(at) => self.memory.address(at).unwrap_or_default(),
            None => Address::NULL,
        }
    }

    /// The earliest stores are the ones kept, as they hold the frame pointer and the return address.
    fn store(&mut self, at: Address, value: Address) {
        let known = self.stores.iter().take(self.store_count).position(|(place, _)| *place == at);
        let index = known.unwrap_or(self.store_count);
        if let Some(slot) = self.stores.get_mut(index) {
            *slot = (at, value);
            self.store_count = self.store_count.max(index.wrapping_add(1));
        }
    }

    /// Runs until the code leaves; `None` if it does not within the budget.
    pub fn run(&mut self, bounds: Bounds) -> Option<Exit> {
        let start = self.registers;
        // A branch is passed the first time and taken the next, which gets out of loops and dead ends.
        let mut passed = [0u64; 8];
        for _ in 0..bounds.budget {
            let pc = self.registers.pc;
            if pc == bounds.goal {
                return Some(Exit::Goal);
            }
            let (operation, next) = decode(self.memory, pc)?;
            self.registers.pc = next;
            match operation {
                Operation::Return => return Some(Exit::Return),
                Operation::JumpIndirect(Some(register)) => return Some(Exit::JumpTo(self.get(register))),
                Operation::JumpIndirect(None) => return Some(Exit::Jump),
                Operation::Jump(target) if !bounds.code.contains(target) => return Some(Exit::Jump),
                Operation::Jump(target) => self.registers.pc = target,
                Operation::Branch(target) => {
                    let (word, bit) =
                        (passed.get_mut((pc.0 >> 6 & 7) as usize)?, 1u64.wrapping_shl(pc.0 as u32));
                    if *word & bit != 0 && target > pc && bounds.code.contains(target) {
                        self.registers.pc = target;
                    }
                    *word ^= bit;
                }
                Operation::Trap => (self.registers, self.store_count, self.left_frame) = (start, 0, false),
                _ => self.apply(operation),
            }
        }
        None
    }

    /// The frame that a return would lead to from here, where the routine has no frame of its own.
    pub fn returned_to(&self) -> FrameState {
        let sp = self.get(Register::SP);
        FrameState { pc: self.load(sp), sp: sp.words(1), fp: self.get(Register::FP) }
    }

    /// From anywhere in an interpreter's method entry before the end of the [`pattern::INTERPRETER_FRAME`] at `start`,
    /// goes to the state in which [`Self::returned_to`] gives the caller.
    pub fn settle_before_interpreter_frame(&mut self, code: Span, start: Address, budget: u32) -> Option<()> {
        let goal = start.plus(pattern::RETURN_ADDRESS_PUSHED);
        if self.registers.pc > goal {
            self.apply(Operation::Pop(None));
        } else {
            self.run(Bounds { code, goal, budget })?;
        }
        Some(())
    }

    fn apply(&mut self, operation: Operation) {
        let sp = self.get(Register::SP);
        match operation {
            Operation::Push(from) => {
                self.store(sp.words(-1), from.map(|from| self.get(from)).unwrap_or_default());
                self.registers.set(Register::SP, sp.words(-1));
            }
            Operation::Pop(to) => {
                self.registers.set(Register::SP, sp.words(1));
                if let Some(to) = to {
                    self.registers.set(to, self.load(sp));
                }
            }
            Operation::Move { to, from, plus } => self.registers.set(to, self.get(from).offset(plus)),
            Operation::Load { to, base, plus } => {
                self.registers.set(to, self.load(self.get(base).offset(plus)))
            }
            Operation::Store { from, base: base @ (Register::SP | Register::FP), plus } => {
                self.store(self.get(base).offset(plus), self.get(from));
            }
            Operation::And { to, mask } => self.registers.set(to, Address(self.get(to).0 & mask as u64)),
            Operation::Clobber(register) => self.registers.set(register, Address::NULL),
            Operation::Leave => {
                let fp = self.get(Register::FP);
                self.registers.set(Register::FP, self.load(fp));
                self.registers.set(Register::SP, fp.words(1));
                self.left_frame = true;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Image;

    const CODE: Address = Address(0x10_0000);
    const SP: Address = Address(0x20_0100);

    /// Runs the code on a stack whose word `n` holds `1000 + n`; gives the exit, the top word and the frame pointer.
    fn run(code: &[u8]) -> Option<(Exit, u64, u64)> {
        let mut image = Image::of(CODE, code.to_vec());
        image.add(SP, (1000..1032u64).flat_map(u64::to_le_bytes).collect());
        let mut emulator = Emulator::new(&image, Span::ALL, Registers::new(CODE, SP, SP.words(6)));
        let code = Span { start: CODE, end: CODE.plus(code.len() as u64) };
        let exit = emulator.run(Bounds { code, goal: Address::NULL, budget: 50 })?;
        Some((exit, emulator.load(emulator.get(Register::SP)).0, emulator.get(Register::FP).0))
    }

    #[test]
    fn an_epilogue_leads_to_the_return_address() {
        // add rsp, 16; pop rbp; ret
        assert_eq!(run(&[0x48, 0x83, 0xc4, 0x10, 0x5d, 0xc3]), Some((Exit::Return, 1003, 1002)));
        // leave; vzeroupper; ret
        assert_eq!(run(&[0xc9, 0xc5, 0xf8, 0x77, 0xc3]), Some((Exit::Return, 1007, 1006)));
    }

    #[test]
    fn a_frame_that_is_not_built_yet_is_built_and_removed_by_emulation() {
        // push rbp; mov rbp, rsp; and rsp, -32; leave; ret
        let code = [0x55, 0x48, 0x8b, 0xec, 0x48, 0x83, 0xe4, 0xe0, 0xc9, 0xc3];
        assert_eq!(run(&code), Some((Exit::Return, 1000, SP.words(6).0)));
    }

    #[test]
    fn a_return_address_is_followed_through_a_register() {
        // pop rax; sub rsp, 32; mov [rsp], rax; jmp [rbx]
        let code = [0x58, 0x48, 0x83, 0xec, 0x20, 0x48, 0x89, 0x04, 0x24, 0xff, 0x23];
        assert_eq!(run(&code), Some((Exit::Jump, 1000, SP.words(6).0)));
    }

    #[test]
    fn loops_and_dead_ends_are_left_by_their_branch() {
        // top: je out; jmp top; out: ret
        assert_eq!(run(&[0x74, 0x02, 0xeb, 0xfc, 0xc3]).map(|end| end.1), Some(1000));
        // je out; push rax; hlt; out: ret
        assert_eq!(run(&[0x74, 0x02, 0x50, 0xf4, 0xc3]).map(|end| end.1), Some(1000));
        // top: jmp top
        assert_eq!(run(&[0xeb, 0xfe]), None);
    }
}
