//! Runs a function's call frame instructions up to one address, keeping only what a stack walk needs.

use super::eh_frame::{Cie, Fde};
use crate::arch::dwarf::{self, ReturnAddress};
use crate::memory::{Address, Memory, Reader, Span};

/// How to find the caller's stack pointer, which DWARF calls the CFA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Base {
    /// There is no rule, or it is of a kind that compilers do not make.
    #[default]
    Unknown = 0,
    /// `register + offset`
    Register,
    /// `[register + offset] + addend`, in functions that realign the stack.
    Stored,
    /// The frame is a thread's first.
    Root,
    /// The frame is the kernel's, under a signal handler.
    Signal,
}

/// Where the caller's frame pointer is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum SavedFp {
    /// Still in its register.
    #[default]
    Unchanged = 0,
    /// At `fp_offset` from the caller's stack pointer.
    FromBase,
    /// At `fp_offset` from the frame pointer.
    FromFp,
    /// Somewhere that is not followed.
    Lost,
}

/// How to get from a frame to its caller. All zeroes is the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rule {
    pub base: Base,
    /// By its DWARF number.
    pub register: u8,
    pub addend: u8,
    pub saved_fp: SavedFp,
    pub offset: i32,
    pub fp_offset: i32,
    pub return_address: ReturnAddress,
}

/// Where a register of the caller is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Saved {
    #[default]
    Unchanged,
    Undefined,
    FromBase(i32),
    FromFp(i32),
    Elsewhere,
}

/// A row of DWARF's table. The rule's fields for the frame pointer and the return address are filled in last.
#[derive(Clone, Copy, Default)]
struct Row {
    rule: Rule,
    fp: Saved,
    return_address: Saved,
}

struct Program<'a, M> {
    memory: &'a M,
    cie: &'a Cie,
    pc: Address,
    location: Address,
    row: Row,
    initial: Row,
    remembered: [Row; 4],
    remembered_count: usize,
}

/// The rule at `pc`, in the FDE's function.
pub(super) fn at(memory: &impl Memory, fde: &Fde, pc: Address) -> Option<Rule> {
    let mut program = Program {
        memory,
        cie: &fde.cie,
        pc,
        location: fde.function,
        row: Row::default(),
        initial: Row::default(),
        remembered: Default::default(),
        remembered_count: 0,
    };
    program.run(fde.cie.instructions)?;
    program.initial = program.row;
    program.run(fde.instructions)?;

    let Row { rule, fp, return_address } = program.row;
    let (saved_fp, fp_offset) = match fp {
        Saved::Unchanged => (SavedFp::Unchanged, 0),
        Saved::FromBase(offset) => (SavedFp::FromBase, offset),
        Saved::FromFp(offset) => (SavedFp::FromFp, offset),
        Saved::Undefined | Saved::Elsewhere => (SavedFp::Lost, 0),
    };
    let return_address = match return_address {
        Saved::FromBase(offset) => ReturnAddress::saved_at(offset),
        Saved::Unchanged => ReturnAddress::IN_ITS_REGISTER,
        Saved::Undefined => return Some(Rule { base: Base::Root, ..Rule::default() }),
        Saved::FromFp(_) | Saved::Elsewhere => None,
    }?;
    Some(Rule { saved_fp, fp_offset, return_address, ..rule })
}

impl<M: Memory> Program<'_, M> {
    fn run(&mut self, instructions: Span) -> Option<()> {
        let mut reader = Reader::new(self.memory, instructions.start);
        while instructions.contains(reader.at) && self.location <= self.pc {
            self.instruction(&mut reader)?;
        }
        Some(())
    }

    /// One `DW_CFA` instruction.
    fn instruction(&mut self, reader: &mut Reader<M>) -> Option<()> {
        let code = reader.u8()?;
        let low = u64::from(code & 0x3f);
        match code {
            0x00 => {}
            // advance_loc, in its four widths
            0x40..=0x7f => self.advance(low),
            0x02 => self.advance(reader.u8()?.into()),
            0x03 => self.advance(reader.u16()?.into()),
            0x04 => self.advance(reader.u32()?.into()),
            // offset, offset_extended, offset_extended_sf
            0x80..=0xbf => self.save(low, Saved::FromBase(self.scaled(reader.unsigned()? as i64))),
            0x05 => self.save(reader.unsigned()?, Saved::FromBase(self.scaled(reader.unsigned()? as i64))),
            0x11 => self.save(reader.unsigned()?, Saved::FromBase(self.scaled(reader.signed()?))),
            // restore, restore_extended
            0xc0..=0xff => self.restore(low),
            0x06 => self.restore(reader.unsigned()?),
            0x07 => self.save(reader.unsigned()?, Saved::Undefined),
            0x08 => self.save(reader.unsigned()?, Saved::Unchanged),
            // register, val_offset, val_offset_sf
            0x09 | 0x14 | 0x15 => self.save(reader.unsigned()?, reader.unsigned().map(|_| Saved::Elsewhere)?),
            // remember_state, restore_state
            0x0a => {
                *self.remembered.get_mut(self.remembered_count)? = self.row;
                self.remembered_count = self.remembered_count.wrapping_add(1);
            }
            0x0b => {
                self.remembered_count = self.remembered_count.checked_sub(1)?;
                self.row = *self.remembered.get(self.remembered_count)?;
            }
            // def_cfa, def_cfa_sf, def_cfa_register, def_cfa_offset, def_cfa_offset_sf, def_cfa_expression
            0x0c => self.define(reader.unsigned()?, reader.unsigned()? as i32),
            0x12 => self.define(reader.unsigned()?, self.scaled(reader.signed()?)),
            0x0d => self.define(reader.unsigned()?, self.row.rule.offset),
            0x0e => self.row.rule.offset = reader.unsigned()? as i32,
            0x13 => self.row.rule.offset = self.scaled(reader.signed()?),
            0x0f => self.row.rule = self.base_expression(block(reader)?).unwrap_or_default(),
            // expression, val_expression
            0x10 => self.save(reader.unsigned()?, self.saved_expression(block(reader)?)?),
            0x16 => self.save(reader.unsigned()?, block(reader).map(|_| Saved::Elsewhere)?),
            // GNU_args_size
            0x2e => _ = reader.unsigned()?,
            _ if dwarf::IGNORED_INSTRUCTIONS.contains(&code) => {}
            _ => return None,
        }
        Some(())
    }

    fn advance(&mut self, delta: u64) {
        self.location = self.location.element(delta, self.cie.code_alignment);
    }

    fn scaled(&self, factor: i64) -> i32 {
        factor.wrapping_mul(self.cie.data_alignment) as i32
    }

    fn define(&mut self, register: u64, offset: i32) {
        self.row.rule = Rule { base: Base::Register, register: register as u8, offset, ..Rule::default() };
    }

    fn save(&mut self, register: u64, saved: Saved) {
        if register == u64::from(dwarf::FP) {
            self.row.fp = saved;
        } else if register == self.cie.return_register {
            self.row.return_address = saved;
        }
    }

    fn restore(&mut self, register: u64) {
        let is_fp = register == u64::from(dwarf::FP);
        self.save(register, if is_fp { self.initial.fp } else { self.initial.return_address });
    }

    /// The two expressions that occur: a stored stack pointer, and the linker's for the PLT.
    fn base_expression(&self, expression: Span) -> Option<Rule> {
        const DEREF: u8 = 0x06;
        const PLUS_CONSTANT: u8 = 0x23;
        let mut reader = Reader::new(self.memory, expression.start);
        let (register, offset) = register_and_offset(&mut reader)?;
        if let Some(addend) = dwarf::plt_addend(self.memory, register, reader.at, self.pc) {
            let offset = offset.wrapping_add(addend);
            return Some(Rule { base: Base::Register, register, offset, ..Rule::default() });
        }
        reader.u8().filter(|&code| code == DEREF)?;
        let mut addend = 0;
        if reader.at != expression.end {
            reader.u8().filter(|&code| code == PLUS_CONSTANT)?;
            addend = u8::try_from(reader.unsigned()?).ok()?;
        }
        (reader.at == expression.end).then_some(Rule {
            base: Base::Stored,
            register,
            offset,
            addend,
            ..Rule::default()
        })
    }

    fn saved_expression(&self, expression: Span) -> Option<Saved> {
        let mut reader = Reader::new(self.memory, expression.start);
        Some(match register_and_offset(&mut reader) {
            Some((dwarf::FP, offset)) if reader.at == expression.end => Saved::FromFp(offset),
            _ => Saved::Elsewhere,
        })
    }
}

/// Skips a run of bytes that begins with its length.
fn block(reader: &mut Reader<impl Memory>) -> Option<Span> {
    let length = reader.unsigned().filter(|&length| length < 1 << 16)?;
    Some(Span { start: reader.skip(length), end: reader.at })
}

/// A `DW_OP_breg` operation.
fn register_and_offset(reader: &mut Reader<impl Memory>) -> Option<(u8, i32)> {
    const BREG_0: u8 = 0x70;
    let register = reader.u8()?.checked_sub(BREG_0).filter(|&register| register < dwarf::REGISTER_COUNT)?;
    Some((register, reader.signed()? as i32))
}
