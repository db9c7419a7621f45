//! x86-64's relocations of imports, the code that compares one, and calls whose caller the loader must not mistake.

use std::arch::naked_asm;

use crate::arch::SlotKind;

/// The instruction `ret`.
pub const RETURN: u8 = 0xc3;

/// What a relocation of this type fills, if that is a symbol's address.
pub fn slot_kind(relocation_type: u32) -> Option<SlotKind> {
    match relocation_type {
        1 => Some(SlotKind::Variable), // R_X86_64_64
        6 => Some(SlotKind::Address),  // R_X86_64_GLOB_DAT
        7 => Some(SlotKind::Call),     // R_X86_64_JUMP_SLOT
        _ => None,
    }
}

/// Calls `function(a, b, c)` so that its return address is `instruction`.
///
/// # Safety
/// The function takes those arguments, and `instruction` is an executable [`RETURN`] until this returns.
#[unsafe(naked)]
pub unsafe extern "C" fn call_from(a: u64, b: u64, c: u64, function: u64, instruction: u64) -> u64 {
    naked_asm!("lea rax, [rip + 2f]", "push rax", "push r8", "jmp rcx", "2: ret")
}

/// The body of a naked function with up to three integer arguments. It passes them to `$first`, and goes on at the
/// address that this gives, with the arguments and the return address as they came.
macro_rules! call_then_jump {
    ($first:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "push rdi; .cfi_adjust_cfa_offset 8",
            "push rsi; .cfi_adjust_cfa_offset 8",
            "push rdx; .cfi_adjust_cfa_offset 8",
            "call {first}",
            "pop rdx; .cfi_adjust_cfa_offset -8",
            "pop rsi; .cfi_adjust_cfa_offset -8",
            "pop rdi; .cfi_adjust_cfa_offset -8",
            "jmp rax",
            ".cfi_endproc",
            first = sym $first,
        )
    };
}
pub(crate) use call_then_jump;

const COMPARE: [u8; 2] = [0x39, 0x3b];
const STORE: u8 = 0x89;
const LOAD: u8 = 0x8b;
const LOAD_ADDRESS: u8 = 0x8d;

/// An instruction of 64-bit operands that has a one-byte opcode, a ModRM byte and no immediate.
struct Instruction {
    opcode: u8,
    register: u8,
    /// The other operand, if that is a register.
    other: Option<u8>,
    /// The other operand's distance from the next instruction, if it is given so.
    relative: Option<i32>,
    length: usize,
}

impl Instruction {
    fn decode(code: &[u8]) -> Option<Instruction> {
        let &[prefix @ 0x48..=0x4f, opcode, operands, ref rest @ ..] = code else { return None };
        let (mode, base) = (operands >> 6, operands & 7);
        let has_index = mode != 3 && base == 4;
        let displacement = match mode {
            0 if base == 5 || has_index && rest.first()? & 7 == 5 => 4,
            1 => 1,
            2 => 4,
            _ => 0,
        };
        let is_relative = mode == 0 && base == 5;
        Some(Instruction {
            opcode,
            register: operands >> 3 & 7 | (prefix & 4) << 1,
            other: (mode == 3).then_some(base | (prefix & 1) << 3),
            relative: rest.first_chunk().filter(|_| is_relative).map(|bytes| i32::from_le_bytes(*bytes)),
            length: 3 + usize::from(has_index) + displacement,
        })
    }
}

/// Whether the code compares a register, after at most three moves that leave it alone.
fn soon_compares(mut code: &[u8], register: u8) -> bool {
    for _ in 0..4 {
        let Some(next) = Instruction::decode(code) else { break };
        match next.opcode {
            LOAD | LOAD_ADDRESS if next.register != register => {}
            STORE if next.other != Some(register) => {}
            opcode => {
                return COMPARE.contains(&opcode)
                    && (next.register == register || next.other == Some(register));
            }
        }
        code = code.get(next.length..).unwrap_or_default();
    }
    false
}

/// The addresses of the words that some code seems to compare with another value, as compilers write `pointer == free`.
pub fn compared_slots(code: &[u8], start: u64) -> impl Iterator<Item = u64> {
    let is_relative = |bytes: &[u8]| bytes[2] & 0xc7 == 5 && bytes[0] & 0xf8 == 0x48;
    code.windows(3).enumerate().filter(move |(_, bytes)| is_relative(bytes)).filter_map(move |(offset, _)| {
        let Instruction { opcode, register, relative, length, .. } = Instruction::decode(&code[offset..])?;
        let slot = (start + (offset + length) as u64).wrapping_add_signed(relative?.into());
        let is_compared =
            COMPARE.contains(&opcode) || opcode == LOAD && soon_compares(&code[offset + length..], register);
        is_compared.then_some(slot)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_that_is_compared_is_told_from_one_that_is_called_or_passed_on() {
        let load_r14 = [0x4c, 0x8b, 0x35, 0x10, 0, 0, 0];
        let compared = |rest: &[u8]| Vec::from_iter(compared_slots(&[&load_r14, rest].concat(), 0x1000));
        // cmp [rdi + 8], r14
        assert_eq!(compared(&[0x4c, 0x39, 0x77, 8]), [0x1017]);
        // mov rax, [rsp + 8]; cmp rax, r14
        assert_eq!(compared(&[0x48, 0x8b, 0x44, 0x24, 8, 0x49, 0x3b, 0xc6]), [0x1017]);
        // call r14; cmp rax, [rip + 0x20]
        assert_eq!(compared(&[0x41, 0xff, 0xd6, 0x48, 0x3b, 0x05, 0x20, 0, 0, 0]), [0x1031]);
        // mov [rdi], r14; cmp rsi, rax
        assert_eq!(compared(&[0x4c, 0x89, 0x37, 0x48, 0x39, 0xc6]), [0; 0]);
    }
}
