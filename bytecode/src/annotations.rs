//! Steps through annotations. They nest without limit, so this keeps its own stack where noak's reader recurses.

use crate::bytes::Cursor;
use crate::refusal::{Refusal, Result};

/// Skips one annotation, and returns the pool index of its type's descriptor.
pub fn skip(cursor: &mut Cursor) -> Result<u16> {
    let descriptor = cursor.u16()?;
    // The values left in the current annotation or array, and whether each follows a name.
    let (mut left, mut is_named) = (cursor.u16()?, true);
    let mut enclosing = Vec::new();
    loop {
        while left == 0 {
            let Some(outer) = enclosing.pop() else { return Ok(descriptor) };
            (left, is_named) = outer;
        }
        left -= 1;
        cursor.take(if is_named { 2 } else { 0 })?;
        match cursor.u8()? {
            b'B' | b'C' | b'D' | b'F' | b'I' | b'J' | b'S' | b'Z' | b's' | b'c' => _ = cursor.take(2)?,
            b'e' => _ = cursor.take(4)?,
            tag @ (b'@' | b'[') => {
                enclosing.push((left, is_named));
                is_named = tag == b'@';
                cursor.take(if is_named { 2 } else { 0 })?;
                left = cursor.u16()?;
            }
            _ => return Err(Refusal::Malformed),
        }
    }
}

/// The pool indexes of the types in an attribute of annotations, up to the first that is malformed.
pub fn types(attribute: &[u8]) -> impl Iterator<Item = u16> {
    let mut cursor = Cursor(attribute);
    (0..cursor.u16().unwrap_or(0)).map_while(move |_| skip(&mut cursor).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_nested_arrays_need_no_stack() {
        let mut attribute = vec![0, 2, 0, 7, 0, 1, 0, 9];
        attribute.extend([b'[', 0, 1].repeat(1_000_000));
        attribute.extend([b'e', 0, 1, 0, 2, 0, 8, 0, 0]);
        assert_eq!(types(&attribute).collect::<Vec<_>>(), [7, 8]);
    }
}
