//! x86-64: the stubs that its linkers make.

use super::Plt;

/// Where the opcode of `jmp *slot(%rip)` may be: first, or after `bnd`, `endbr64`, or both.
const JUMP_POSITIONS: [usize; 4] = [0, 1, 4, 5];

pub const PLT: Plt = Plt { sections: &[".plt", ".plt.sec", ".plt.got"], stub_size, slot_of };

fn stub_size(declared: u64) -> usize {
    if declared == 8 { 8 } else { 16 }
}

fn slot_of(stub: &[u8], start: u64) -> Option<u64> {
    JUMP_POSITIONS.into_iter().find_map(|position| match *stub.get(position..position + 6)? {
        [0xff, 0x25, a, b, c, d] => {
            let next = start.wrapping_add(position as u64 + 6);
            Some(next.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
        }
        _ => None,
    })
}
