//! Splits a method's descriptor into the descriptors of its parameters and result.

use crate::refusal::{Refusal, Result};

/// The descriptor of one value, such as `I` or `[Ljava/lang/String;`, or `V` for none.
#[derive(Clone, Copy)]
pub struct ValueType<'a>(pub &'a [u8]);

impl ValueType<'_> {
    /// The slots that it takes among the locals, or on the operand stack.
    pub fn slots(self) -> usize {
        match self.0 {
            b"V" => 0,
            b"J" | b"D" => 2,
            _ => 1,
        }
    }

    pub fn is_reference(self) -> bool {
        self.0.len() > 1
    }
}

/// Passes each parameter to `visit`, and returns the result's type.
pub fn split<'a>(descriptor: &'a [u8], mut visit: impl FnMut(ValueType<'a>)) -> Result<ValueType<'a>> {
    let mut rest = descriptor.strip_prefix(b"(").ok_or(Refusal::Malformed)?;
    while !rest.starts_with(b")") {
        visit(next(&mut rest)?);
    }
    next(&mut &rest[1..])
}

fn next<'a>(rest: &mut &'a [u8]) -> Result<ValueType<'a>> {
    let element = rest.iter().position(|&byte| byte != b'[').ok_or(Refusal::Malformed)?;
    let last = match rest[element] {
        b'L' => rest.iter().position(|&byte| byte == b';').ok_or(Refusal::Malformed)?,
        b'B' | b'C' | b'D' | b'F' | b'I' | b'J' | b'S' | b'V' | b'Z' => element,
        _ => return Err(Refusal::Malformed),
    };
    rest.split_off(..=last).map(ValueType).ok_or(Refusal::Malformed)
}
