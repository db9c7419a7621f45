//! The length of an x86-64 instruction, and what it does to the stack and to the flow of control.

use super::Register;
use crate::memory::{Address, Memory, Reader};

/// What an instruction does, as far as finding a return address depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation {
    /// Pushes a register, or some other value.
    Push(Option<Register>),
    /// Pops into a register, or to some other place.
    Pop(Option<Register>),
    /// `to = from + plus`
    Move {
        to: Register,
        from: Register,
        plus: i64,
    },
    /// `to = [base + plus]`
    Load {
        to: Register,
        base: Register,
        plus: i64,
    },
    /// `[base + plus] = from`
    Store {
        from: Register,
        base: Register,
        plus: i64,
    },
    /// `to &= mask`
    And {
        to: Register,
        mask: i64,
    },
    /// Gives the register a value that cannot be followed.
    Clobber(Register),
    Leave,
    Return,
    Call,
    Jump(Address),
    /// A conditional jump.
    Branch(Address),
    /// A jump through a register, or through memory.
    JumpIndirect(Option<Register>),
    /// Execution does not go on.
    Trap,
    Other,
}

/// The operand that a ModRM byte names beside its register.
#[derive(Clone, Copy)]
enum Operand {
    Register(Register),
    Based(Register, i64),
    /// Memory that is indexed, absolute or relative to the instruction; or no operand at all.
    Elsewhere,
}

/// The bytes up to and with the opcode.
struct Opcode {
    /// 0 for one-byte opcodes; 1, 2 and 3 for those after `0F`, `0F 38` and `0F 3A`.
    map: u8,
    code: u8,
    rex: u8,
    /// Whether the operand-size prefix is present.
    narrow: bool,
}

impl Opcode {
    fn read(bytes: &mut Reader<impl Memory>) -> Option<Opcode> {
        let (mut rex, mut narrow) = (0, false);
        for _ in 0..15 {
            let (map, code) = match bytes.u8()? {
                0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0x67 | 0xf0 | 0xf2 | 0xf3 => continue,
                0x66 => {
                    narrow = true;
                    continue;
                }
                prefix @ 0x40..=0x4f => {
                    rex = prefix;
                    continue;
                }
                0x0f => match bytes.u8()? {
                    0x38 => (2, bytes.u8()?),
                    0x3a => (3, bytes.u8()?),
                    code => (1, code),
                },
                // The two VEX prefixes and EVEX.
                0xc5 => (1, (bytes.u16()? >> 8) as u8),
                0xc4 => (bytes.u16()? as u8 & 0x1f, bytes.u8()?),
                0x62 => {
                    let [map, _, _, code] = bytes.u32()?.to_le_bytes();
                    (map & 7, code)
                }
                code => (0, code),
            };
            return Some(Opcode { map, code, rex, narrow });
        }
        None
    }

    fn is_wide(&self) -> bool {
        self.rex & 8 != 0
    }

    /// The register whose low three bits are given, and whose fourth is this bit of the REX prefix.
    fn register(&self, low: u8, rex_bit: u8) -> Register {
        Register(low & 7 | if self.rex & rex_bit != 0 { 8 } else { 0 })
    }

    fn has_modrm(&self) -> bool {
        match (self.map, self.code) {
            (0, code @ 0..=0x3f) => code & 7 < 4,
            (0, 0x63 | 0x69 | 0x6b | 0x80..=0x8f | 0xc0 | 0xc1 | 0xc6 | 0xc7) => true,
            (0, 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff) => true,
            (0, _) => false,
            (1, 0x05..=0x09 | 0x0b | 0x30..=0x37 | 0x77 | 0x80..=0x8f) => false,
            (1, 0xa0..=0xa2 | 0xa8..=0xaa | 0xc8..=0xcf) => false,
            _ => true,
        }
    }

    /// `group` is the middle field of the ModRM byte.
    fn immediate_size(&self, group: u8) -> u64 {
        let full = if self.narrow && !self.is_wide() { 2 } else { 4 };
        match (self.map, self.code) {
            (0, code @ 0..=0x3f) if code & 7 == 4 => 1,
            (0, code @ 0..=0x3f) if code & 7 == 5 => full,
            (0, 0x6a | 0x6b | 0x70..=0x80 | 0x83 | 0xa8 | 0xb0..=0xb7 | 0xc0 | 0xc1 | 0xc6 | 0xcd) => 1,
            (0, 0xe0..=0xe7 | 0xeb) => 1,
            (0, 0xb8..=0xbf) if self.is_wide() => 8,
            (0, 0x68 | 0x69 | 0x81 | 0xa9 | 0xb8..=0xbf | 0xc7) => full,
            (0, 0xa0..=0xa3) => 8,
            (0, 0xc2 | 0xca) => 2,
            (0, 0xc8) => 3,
            (0, 0xe8 | 0xe9) | (1, 0x80..=0x8f) => 4,
            (0, 0xf6) if group < 2 => 1,
            (0, 0xf7) if group < 2 => full,
            (1, 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6) | (3, _) => 1,
            _ => 0,
        }
    }

    fn operand(&self, modrm: u8, bytes: &mut Reader<impl Memory>) -> Option<Operand> {
        let mode = modrm >> 6;
        if mode == 3 {
            return Some(Operand::Register(self.register(modrm, 1)));
        }
        let (base, indexed) = if modrm & 7 == 4 {
            let sib = bytes.u8()?;
            (sib & 7, self.register(sib >> 3, 2) != Register::SP)
        } else {
            (modrm & 7, false)
        };
        let baseless = mode == 0 && base == 5;
        let plus = match mode {
            1 => bytes.i8()?,
            0 if !baseless => 0,
            _ => bytes.i32()?,
        };
        Some(if indexed || baseless {
            Operand::Elsewhere
        } else {
            Operand::Based(self.register(base, 1), plus)
        })
    }
}

/// The instruction at `pc`, and the address of the next.
pub(super) fn decode(memory: &impl Memory, pc: Address) -> Option<(Operation, Address)> {
    let mut bytes = Reader::new(memory, pc);
    let opcode = Opcode::read(&mut bytes)?;
    let (group, operand) = if opcode.has_modrm() {
        let modrm = bytes.u8()?;
        (modrm >> 3 & 7, opcode.operand(modrm, &mut bytes)?)
    } else {
        (0, Operand::Elsewhere)
    };
    let immediate = match opcode.immediate_size(group) {
        1 => bytes.i8()?,
        4 => bytes.i32()?,
        size => {
            bytes.skip(size);
            0
        }
    };
    let target = bytes.at.offset(immediate);
    let operation = match (opcode.map, opcode.code, group) {
        (0, 0x50..=0x57, _) => Operation::Push(Some(opcode.register(opcode.code, 1))),
        (0, 0x58..=0x5f, _) => Operation::Pop(Some(opcode.register(opcode.code, 1))),
        (0, 0x68 | 0x6a | 0x9c, _) | (0, 0xff, 6) => Operation::Push(None),
        (0, 0x8f | 0x9d, _) => Operation::Pop(None),
        (0, 0x70..=0x7f | 0xe0..=0xe3, _) | (1, 0x80..=0x8f, _) => Operation::Branch(target),
        (0, 0xe9 | 0xeb, _) => Operation::Jump(target),
        (0, 0xe8, _) | (0, 0xff, 2) => Operation::Call,
        (0, 0xff, 4) => match operand {
            Operand::Register(register) => Operation::JumpIndirect(Some(register)),
            _ => Operation::JumpIndirect(None),
        },
        (0, 0xc2 | 0xc3, _) => Operation::Return,
        (0, 0xc9, _) => Operation::Leave,
        (0, 0xcc | 0xf4, _) | (1, 0x0b, _) => Operation::Trap,
        (0, 0xb8..=0xbf, _) => Operation::Clobber(opcode.register(opcode.code, 1)),
        (0, ..) if opcode.is_wide() => word_operation(&opcode, group, operand, immediate),
        _ => Operation::Other,
    };
    Some((operation, bytes.at))
}

/// The instructions that move or adjust a whole register.
fn word_operation(opcode: &Opcode, group: u8, operand: Operand, immediate: i64) -> Operation {
    let named = opcode.register(group, 4);
    match (opcode.code, operand) {
        (0x89, Operand::Register(to)) => Operation::Move { to, from: named, plus: 0 },
        (0x89, Operand::Based(base, plus)) => Operation::Store { from: named, base, plus },
        (0x8b, Operand::Register(from)) => Operation::Move { to: named, from, plus: 0 },
        (0x8b, Operand::Based(base, plus)) => Operation::Load { to: named, base, plus },
        (0x8d, Operand::Based(from, plus)) => Operation::Move { to: named, from, plus },
        (0x8b | 0x8d, _) => Operation::Clobber(named),
        (0x81 | 0x83, Operand::Register(to)) => match group {
            0 => Operation::Move { to, from: to, plus: immediate },
            4 => Operation::And { to, mask: immediate },
            5 => Operation::Move { to, from: to, plus: immediate.wrapping_neg() },
            _ => Operation::Other,
        },
        _ => Operation::Other,
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::testing::{Image, system_library};

    #[test]
    fn every_instruction_of_libc_has_the_length_that_objdump_gives() {
        let listing = Command::new("objdump")
            .args(["--disassemble", "--section=.text", "--insn-width=15"])
            .arg(system_library("libc.so"))
            .output()
            .expect("objdump is installed");
        let mut checked = 0;
        for line in String::from_utf8_lossy(&listing.stdout).lines() {
            let [_, hex, text] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
            let bytes: Vec<u8> = hex.split_whitespace().map(|b| u8::from_str_radix(b, 16).unwrap()).collect();
            // objdump shows `fwait` and the x87 instruction after it as one.
            if bytes[0] == 0x9b {
                continue;
            }
            let (start, length) = (Address(0x10000), bytes.len() as u64);
            let (operation, next) = decode(&Image::of(start, bytes), start).expect(line);
            assert_eq!(next.since(start), length, "{line}");
            assert_eq!(
                operation == Operation::Call,
                text.contains("call ") && !text.contains("syscall"),
                "{line}"
            );
            checked += 1;
        }
        assert!(checked > 50_000, "only {checked} instructions");
    }
}
