//! Moves the offsets in a method's line numbers, local variable tables and type annotations.

use crate::annotations;
use crate::bytes::{Cursor, Put};
use crate::code::{Code, CodeAttribute};
use crate::refusal::{Refusal, Result};

/// How a method's code has moved.
pub struct Moves<'m> {
    pub code: &'m Code<'m>,
    /// Each instruction's new offset, and the end of the last.
    pub starts: &'m [usize],
    /// The entries that now precede the method's own in the exception table.
    pub earlier_handlers: usize,
}

impl Moves<'_> {
    /// An attribute's new content. One that the format does not define stays as it is, and the JVM ignores it.
    pub fn apply(&self, attribute: &CodeAttribute) -> Result<Vec<u8>> {
        let entry: fn(&Self, &mut Cursor, &mut Vec<u8>) -> Result<()> = match attribute.name {
            b"LineNumberTable" => Self::line,
            b"LocalVariableTable" | b"LocalVariableTypeTable" => Self::variable,
            b"RuntimeVisibleTypeAnnotations" | b"RuntimeInvisibleTypeAnnotations" => Self::type_annotation,
            _ => return Ok(attribute.content.to_vec()),
        };
        let mut out = Vec::with_capacity(attribute.content.len());
        let mut cursor = Cursor(attribute.content);
        for _ in 0..count(&mut cursor, &mut out)? {
            entry(self, &mut cursor, &mut out)?;
        }
        out.extend(cursor.0);
        Ok(out)
    }

    fn instruction(&self, offset: usize) -> usize {
        self.starts[self.code.index_around(offset)]
    }

    /// Offset 0 stays, so that the enter probes have the first line, and parameters keep their names in them.
    fn boundary(&self, offset: usize) -> usize {
        if offset == 0 { 0 } else { self.instruction(offset) }
    }

    fn line(&self, cursor: &mut Cursor, out: &mut Vec<u8>) -> Result<()> {
        out.put_usize(self.boundary(cursor.u16()?.into()))?;
        copy(cursor, out, 2)
    }

    fn range(&self, cursor: &mut Cursor, out: &mut Vec<u8>) -> Result<()> {
        let (start, length) = (usize::from(cursor.u16()?), usize::from(cursor.u16()?));
        out.put_usize(self.boundary(start))?;
        out.put_usize(self.boundary(start + length) - self.boundary(start))
    }

    fn variable(&self, cursor: &mut Cursor, out: &mut Vec<u8>) -> Result<()> {
        self.range(cursor, out)?;
        copy(cursor, out, 6)
    }

    /// JVMS 4.7.20. Only the targets from 0x40 belong in code, but some compilers have put others there.
    fn type_annotation(&self, cursor: &mut Cursor, out: &mut Vec<u8>) -> Result<()> {
        let target = cursor.u8()?;
        out.push(target);
        match target {
            0x13..=0x15 => {}
            0x00 | 0x01 | 0x16 => copy(cursor, out, 1)?,
            0x10..=0x12 | 0x17 => copy(cursor, out, 2)?,
            0x40 | 0x41 => {
                for _ in 0..count(cursor, out)? {
                    self.range(cursor, out)?;
                    copy(cursor, out, 2)?;
                }
            }
            0x42 => out.put_u16(cursor.u16()?.saturating_add(self.earlier_handlers as u16)),
            0x43..=0x4b => {
                out.put_usize(self.instruction(cursor.u16()?.into()))?;
                copy(cursor, out, (target >= 0x47).into())?;
            }
            _ => return Err(Refusal::Malformed),
        }
        let mut after = *cursor;
        let path = after.u8()?;
        after.take(2 * usize::from(path))?;
        annotations::skip(&mut after)?;
        copy(cursor, out, cursor.0.len() - after.0.len())
    }
}

fn copy(cursor: &mut Cursor, out: &mut Vec<u8>, length: usize) -> Result<()> {
    cursor.take(length).map(|bytes| out.extend(bytes))
}

/// Copies the count that begins a table, and returns it.
fn count(cursor: &mut Cursor, out: &mut Vec<u8>) -> Result<u16> {
    cursor.u16().inspect(|&count| out.put_u16(count))
}
