//! Reads and writes a `StackMapTable`: the types of the locals and the stack at each branch target (JVMS 4.7.4).

use std::rc::Rc;

use crate::bytes::{Cursor, Put};
use crate::code::Code;
use crate::descriptor::ValueType;
use crate::pool::Pool;
use crate::refusal::{Refusal, Result};

/// Bounds the types in a method's frames. A frame of three bytes can stand for 65,535 of them.
const MOST_TYPES: usize = 1 << 21;
const SAME_WITH_STACK: u8 = 64;
const SAME_WITH_STACK_EXTENDED: u8 = 247;
const SAME_EXTENDED: u8 = 251;
const FULL: u8 = 255;
const OBJECT: u8 = 7;
const UNINITIALIZED: u8 = 8;

/// A verification type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type<'a> {
    /// One that is only its tag.
    Plain(u8),
    /// A class, by its pool index.
    Class(u16),
    /// A class that gets a pool entry if a frame is written with it.
    Named(&'a [u8]),
    /// The result of the `new` instruction with this index.
    Uninitialized(usize),
}

impl<'a> Type<'a> {
    pub const TOP: Self = Self::Plain(0);
    const INTEGER: Self = Self::Plain(1);
    const FLOAT: Self = Self::Plain(2);
    const DOUBLE: Self = Self::Plain(3);
    pub const LONG: Self = Self::Plain(4);
    pub const UNINITIALIZED_THIS: Self = Self::Plain(6);

    pub fn of(value: ValueType<'a>) -> Option<Self> {
        Some(match value.0 {
            b"V" => return None,
            b"F" => Self::FLOAT,
            b"D" => Self::DOUBLE,
            b"J" => Self::LONG,
            [b'L', name @ .., b';'] => Self::Named(name),
            [b'[', ..] => Self::Named(value.0),
            _ => Self::INTEGER,
        })
    }

    pub fn slots(self) -> usize {
        1 + usize::from(self == Self::LONG || self == Self::DOUBLE)
    }

    pub fn is_uninitialized(self) -> bool {
        matches!(self, Self::Uninitialized(_)) || self == Self::UNINITIALIZED_THIS
    }

    fn read(cursor: &mut Cursor, code: &Code) -> Result<Self> {
        Ok(match cursor.u8()? {
            tag @ ..OBJECT => Self::Plain(tag),
            OBJECT => Self::Class(cursor.u16()?),
            UNINITIALIZED => Self::Uninitialized(code.index_at(cursor.u16()?.into())?),
            _ => return Err(Refusal::Malformed),
        })
    }

    fn write(self, out: &mut Vec<u8>, pool: &mut Pool, starts: &[usize]) -> Result<()> {
        let (tag, operand) = match self {
            Self::Plain(tag) => (tag, None),
            Self::Class(index) => (OBJECT, Some(index.into())),
            Self::Named(name) => (OBJECT, Some(pool.class(name)?.into())),
            Self::Uninitialized(index) => (UNINITIALIZED, Some(starts[index])),
        };
        out.push(tag);
        operand.map_or(Ok(()), |operand| out.put_usize(operand))
    }
}

/// The types at one instruction.
#[derive(Clone)]
pub struct Frame<'a> {
    /// The method's own locals.
    pub locals: Rc<[Type<'a>]>,
    /// How many of the probes' locals are set.
    pub added: usize,
    pub stack: Vec<Type<'a>>,
}

/// Expands a table. Returns its frames in order, each with its instruction's index.
pub fn read<'a>(table: &[u8], first: &Frame<'a>, code: &Code) -> Result<Vec<(usize, Frame<'a>)>> {
    let cursor = &mut Cursor(table);
    let types = |cursor: &mut Cursor, count: u16| -> Result<Vec<_>> {
        (0..count).map(|_| Type::read(cursor, code)).collect()
    };
    let mut frames = Vec::new();
    let mut locals = first.locals.clone();
    let (mut earliest, mut total) = (0, 0);
    for _ in 0..cursor.u16()? {
        let kind = cursor.u8()?;
        let delta = match kind {
            ..128 => u16::from(kind % SAME_WITH_STACK),
            128..SAME_WITH_STACK_EXTENDED => return Err(Refusal::Malformed),
            _ => cursor.u16()?,
        };
        let mut stack = Vec::new();
        match kind {
            ..SAME_WITH_STACK | SAME_EXTENDED => {}
            SAME_WITH_STACK..=SAME_WITH_STACK_EXTENDED => stack = types(cursor, 1)?,
            248..SAME_EXTENDED => {
                let kept =
                    locals.len().checked_sub((SAME_EXTENDED - kind).into()).ok_or(Refusal::Malformed)?;
                locals = locals[..kept].into();
            }
            252..FULL => {
                locals = [&locals, &types(cursor, (kind - SAME_EXTENDED).into())?[..]].concat().into()
            }
            FULL => {
                locals = cursor.u16().and_then(|count| types(cursor, count))?.into();
                stack = cursor.u16().and_then(|count| types(cursor, count))?;
            }
        }
        total += locals.len();
        if total > MOST_TYPES {
            return Err(Refusal::TooLarge);
        }
        let offset = earliest + usize::from(delta);
        earliest = offset + 1;
        frames.push((code.index_at(offset)?, Frame { locals: locals.clone(), added: first.added, stack }));
    }
    Ok(frames)
}

/// Writes frames, each at its new offset. The probes' locals, `added`, follow the method's `max_locals`.
/// `starts` has the new offset of each instruction.
pub fn write(
    frames: &[(usize, Frame)],
    max_locals: usize,
    added: &[Type],
    starts: &[usize],
    pool: &mut Pool,
) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    out.put_usize(frames.len())?;
    let mut previous: Option<&Frame> = None;
    let (mut earliest, mut total) = (0, 0);
    for (offset, frame) in frames {
        let delta = offset.checked_sub(earliest).ok_or(Refusal::Malformed)?;
        earliest = offset + 1;
        let is_same = previous.replace(frame).is_some_and(|previous| {
            frame.stack.len() <= 1 && previous.added == frame.added && previous.locals == frame.locals
        });
        if is_same && delta < SAME_WITH_STACK.into() {
            out.push(delta as u8 + if frame.stack.is_empty() { 0 } else { SAME_WITH_STACK });
        } else if is_same {
            out.push(if frame.stack.is_empty() { SAME_EXTENDED } else { SAME_WITH_STACK_EXTENDED });
            out.put_usize(delta)?;
        } else {
            let used = frame.locals.iter().map(|local| local.slots()).sum();
            let unused = max_locals.checked_sub(used).ok_or(Refusal::Malformed)?;
            total += max_locals;
            if total > MOST_TYPES {
                return Err(Refusal::TooLarge);
            }
            out.push(FULL);
            out.put_usize(delta)?;
            out.put_usize(frame.locals.len() + unused + frame.added)?;
            let padding = std::iter::repeat_n(&Type::TOP, unused);
            for local in frame.locals.iter().chain(padding).chain(&added[..frame.added]) {
                local.write(&mut out, pool, starts)?;
            }
            out.put_usize(frame.stack.len())?;
        }
        frame.stack.iter().try_for_each(|value| value.write(&mut out, pool, starts))?;
    }
    Ok(out)
}
