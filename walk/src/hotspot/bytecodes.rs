//! Whether a method's bytecodes call anything. One that calls nothing has nothing inlined into it.

use crate::memory::{Memory, Span};

/// The length of an instruction that is no call. HotSpot has rewritten some, to opcodes of its own from 203 on.
/// A switch, `wide` and unknown opcodes have none.
fn plain_length(opcode: u8) -> Option<u64> {
    match opcode {
        16 | 18 | 21..=25 | 54..=58 | 169 | 188 | 224..=226 | 230 | 237 => Some(2),
        17 | 19 | 20 | 132 | 153..=168 | 178..=181 | 187 | 189 | 192 | 193 | 198 | 199 => Some(3),
        203..=219 | 231 | 234 | 235 => Some(3),
        197 => Some(4),
        200 | 201 => Some(5),
        0..=152 | 172..=177 | 190 | 191 | 194 | 195 => Some(1),
        // `aload_0`, alone or fused with a `getfield` that is still there after it.
        220..=223 | 236 => Some(1),
        _ => None,
    }
}

/// Whether these bytecodes are known to hold no call.
pub(crate) fn calls_nothing(memory: &impl Memory, code: Span) -> bool {
    let next = |at: &crate::memory::Address| Some(at.plus(plain_length(memory.u8(*at)?)?));
    core::iter::successors(Some(code.start), next).find(|&at| at >= code.end) == Some(code.end)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Address;
    use crate::testing::Image;

    fn is_leaf(code: &[u8]) -> bool {
        let start = Address(0x10000);
        calls_nothing(&Image::of(start, code.to_vec()), Span { start, end: start.plus(code.len() as u64) })
    }

    #[test]
    fn an_operand_is_no_call_and_a_call_is_never_skipped() {
        // sipush 0xb6b8; pop; goto -4
        assert!(is_leaf(&[17, 0xb6, 0xb8, 87, 167, 0xff, 0xfc]));
        // fast_iaccess_0; fast_igetfield; ireturn
        assert!(is_leaf(&[221, 208, 0, 1, 172]));
        for call in [182, 183, 184, 185, 186, 227, 233] {
            assert!(!is_leaf(&[42, call, 0, 1, 177]));
        }
        assert!(!is_leaf(&[17, 0]));
    }
}
