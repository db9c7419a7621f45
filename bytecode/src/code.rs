//! A method's `Code` attribute, split into instructions, exception handlers and tables.

use std::ops::Range;

use noak::reader::AttributeContent;

use crate::bytes::Cursor;
use crate::class::{ClassFile, Method};
use crate::descriptor::{self, ValueType};
use crate::opcodes::*;
use crate::refusal::{Refusal, Result};

/// A method's code as the class file has it.
pub struct Code<'a> {
    pub max_stack: usize,
    pub max_locals: usize,
    pub instructions: Vec<Instruction<'a>>,
    pub handlers: Vec<Handler>,
    pub attributes: Vec<CodeAttribute<'a>>,
    /// For each byte of the code, the index of its instruction.
    indexes: Vec<u16>,
}

#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    pub offset: usize,
    /// Never empty.
    pub bytes: &'a [u8],
}

/// An entry of the exception table, with the indexes of instructions in place of offsets.
pub struct Handler {
    pub covers: Range<usize>,
    pub target: usize,
    pub catch_type: u16,
}

pub struct CodeAttribute<'a> {
    pub name_index: u16,
    pub name: &'a [u8],
    pub content: &'a [u8],
}

impl<'a> Code<'a> {
    pub fn read(class: &ClassFile<'a>, method: &Method<'a>) -> Result<Self> {
        let attribute = method.code.as_ref().ok_or(Refusal::NoCode)?;
        let AttributeContent::Code(parsed) = attribute.read_content(class.reader.pool())? else {
            return Err(Refusal::Malformed);
        };
        let mut cursor = Cursor(attribute.content());
        cursor.take(4)?;
        let bytes = cursor.sized()?;
        if !(1..=usize::from(u16::MAX)).contains(&bytes.len()) {
            return Err(Refusal::Malformed);
        }
        let mut code = Self {
            max_stack: parsed.max_stack().into(),
            max_locals: parsed.max_locals().into(),
            instructions: Vec::new(),
            handlers: Vec::new(),
            attributes: Vec::new(),
            indexes: Vec::with_capacity(bytes.len()),
        };
        let ends = parsed.raw_instructions().map(|next| next.map(|(offset, _)| offset.as_u32() as usize));
        for end in ends.chain([Ok(bytes.len())]) {
            let (offset, end) = (code.indexes.len(), end?);
            if end > offset {
                code.indexes.resize(end, code.instructions.len() as u16);
                code.instructions.push(Instruction { offset, bytes: &bytes[offset..end] });
            }
        }
        for handler in parsed.exception_handlers() {
            let [start, end, target] =
                [handler.start(), handler.end(), handler.handler()].map(|offset| offset.as_u32() as usize);
            if start >= end {
                return Err(Refusal::Malformed);
            }
            let end = if end == bytes.len() { code.instructions.len() } else { code.index_at(end)? };
            let catch_type = handler.catch_type().map_or(0, |class| class.as_u16());
            code.handlers.push(Handler {
                covers: code.index_at(start)?..end,
                target: code.index_at(target)?,
                catch_type,
            });
        }
        for attribute in parsed.attributes() {
            let (name_index, content) = attribute.map(|each| (each.name().as_u16(), each.content()))?;
            code.attributes.push(CodeAttribute { name_index, name: class.text(name_index)?, content });
        }
        Ok(code)
    }

    pub fn length(&self) -> usize {
        self.indexes.len()
    }

    /// The instruction that has the byte at an offset. Past the end, it is the count of instructions.
    pub fn index_around(&self, offset: usize) -> usize {
        self.indexes.get(offset).map_or(self.instructions.len(), |&index| index.into())
    }

    /// The instruction that begins at an offset.
    pub fn index_at(&self, offset: usize) -> Result<usize> {
        let index = self.index_around(offset);
        self.instructions
            .get(index)
            .filter(|found| found.offset == offset)
            .map(|_| index)
            .ok_or(Refusal::Malformed)
    }

    /// Passes `visit` each branch offset of an instruction: where in its bytes it is, and where it leads.
    pub fn branches(&self, instruction: Instruction, mut visit: impl FnMut(usize, usize)) -> Result<()> {
        let bytes = instruction.bytes;
        let mut branch = |at: usize, distance: i32| -> Result<()> {
            let offset =
                instruction.offset.checked_add_signed(distance as isize).ok_or(Refusal::Malformed)?;
            self.index_at(offset).map(|target| visit(at, target))
        };
        let wide = |at: usize| Cursor(bytes.get(at..).unwrap_or_default()).i32();
        match instruction.opcode() {
            IFEQ..=JSR | IFNULL | IFNONNULL => branch(1, (instruction.operand()? as i16).into()),
            GOTO_W | JSR_W => branch(1, wide(1)?),
            opcode @ (TABLESWITCH | LOOKUPSWITCH) => {
                // The default, then either two bounds and offsets, or a count and pairs of a key and an offset.
                let default = instruction.switch_table();
                let cases = (default + 12..bytes.len()).step_by(if opcode == TABLESWITCH { 4 } else { 8 });
                [default].into_iter().chain(cases).try_for_each(|at| branch(at, wide(at)?))
            }
            _ => Ok(()),
        }
    }

    /// For each instruction, whether one of the method's handlers covers it.
    pub fn covered(&self) -> Vec<bool> {
        let mut farthest_end = vec![0; self.instructions.len()];
        for Handler { covers, .. } in &self.handlers {
            farthest_end[covers.start] = covers.end.max(farthest_end[covers.start]);
        }
        let mut end = 0;
        let is_covered = |(index, from_here): (usize, usize)| {
            end = from_here.max(end);
            index < end
        };
        farthest_end.into_iter().enumerate().map(is_covered).collect()
    }
}

impl Instruction<'_> {
    /// For `wide`, the opcode that it modifies.
    pub fn opcode(self) -> u8 {
        match *self.bytes {
            [WIDE, opcode, ..] | [opcode, ..] => opcode,
            [] => NOP,
        }
    }

    /// The two bytes after the opcode.
    pub fn operand(self) -> Result<u16> {
        Cursor(&self.bytes[1..]).u16()
    }

    /// Where in a switch's bytes the table begins, after the padding that aligns it in the code.
    pub fn switch_table(self) -> usize {
        4 - self.offset % 4
    }

    pub fn is_return(self) -> bool {
        (IRETURN..=RETURN).contains(&self.opcode())
    }

    /// Whether the next instruction may follow it.
    pub fn continues(self) -> bool {
        !matches!(self.opcode(), GOTO | GOTO_W | RET..=RETURN | ATHROW)
    }

    /// If it loads or stores a local: the opcode's general form, and the local.
    pub fn local(self) -> Option<(u8, usize)> {
        let short = |general: u8, rank: u8| Some((general + rank / 4, usize::from(rank % 4)));
        match (self.opcode(), self.bytes) {
            (opcode @ (ILOAD..=ALOAD | ISTORE..=ASTORE), &[_, local]) => Some((opcode, local.into())),
            (opcode @ (ILOAD..=ALOAD | ISTORE..=ASTORE), &[_, _, high, low]) => {
                Some((opcode, u16::from_be_bytes([high, low]).into()))
            }
            (opcode @ ILOAD_0..=ALOAD_3, _) => short(ILOAD, opcode - ILOAD_0),
            (opcode @ ISTORE_0..=ASTORE_3, _) => short(ISTORE, opcode - ISTORE_0),
            _ => None,
        }
    }

    /// The slots that it pops and pushes.
    pub fn stack_effect(self, class: &ClassFile) -> Result<(usize, usize)> {
        let descriptor = || class.member(self.operand()?).map(|(_, descriptor)| descriptor);
        let field = || descriptor().map(|descriptor| ValueType(descriptor).slots());
        Ok(match (self.opcode(), self.bytes) {
            (GETSTATIC, _) => (0, field()?),
            (PUTSTATIC, _) => (field()?, 0),
            (GETFIELD, _) => (1, field()?),
            (PUTFIELD, _) => (1 + field()?, 0),
            (opcode @ INVOKEVIRTUAL..=INVOKEDYNAMIC, _) => {
                let mut pops = usize::from(!matches!(opcode, INVOKESTATIC | INVOKEDYNAMIC));
                let result = descriptor::split(descriptor()?, |parameter| pops += parameter.slots())?;
                (pops, result.slots())
            }
            (MULTIANEWARRAY, &[.., dimensions]) => (dimensions.into(), 1),
            (opcode, _) => stack_effect(opcode),
        })
    }
}
