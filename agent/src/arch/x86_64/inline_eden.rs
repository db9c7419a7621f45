//! Finds where JDK 8's generated code allocates from eden by itself, and how to send it to the JVM instead.
//!
//! Each change is to the condition of one jump: a single byte. The code is right with any of them made or not, so
//! threads may be running it.

use memchr::memmem;

/// The second bytes of conditional jumps with 32-bit displacements.
const IF_OVERFLOW: u8 = 0x80;
const IF_BELOW: u8 = 0x82;
const IF_UNEQUAL: u8 = 0x85;
const IF_ABOVE: u8 = 0x87;
const IF_AT_MOST: u8 = 0x8e;
const JUMP_BYTES: usize = 6;

/// A byte of code to replace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detour {
    /// Its offset.
    pub at: usize,
    /// What it is.
    pub original: u8,
    /// What it becomes.
    pub replacement: u8,
}

/// Makes "call the JVM if eden lacks room" into "call the JVM unless the object exactly fills eden".
fn around_eden(at: usize) -> Detour {
    Detour { at, original: IF_ABOVE, replacement: IF_UNEQUAL }
}

/// The detour in the interpreter, whose `new` takes an object from eden if the TLAB lacks room.
pub fn interpreter_detour(code: &[u8]) -> Option<Detour> {
    // mov rax, [r10]; lea rbx, [rax + rdx]; cmp rbx, [r11]; ja
    const CHECK: [u8; 12] = [0x49, 0x8b, 0x02, 0x48, 0x8d, 0x1c, 0x10, 0x49, 0x3b, 0x1b, 0x0f, IF_ABOVE];
    let mut found = memmem::find_iter(code, &CHECK);
    found.next().filter(|_| found.next().is_none()).map(|at| around_eden(at + CHECK.len() - 1))
}

/// Where a conditional jump with this condition leads.
fn target(code: &[u8], at: usize, condition: u8) -> Option<usize> {
    let displacement = code.get(at..at + JUMP_BYTES)?.strip_prefix(&[0x0f, condition])?;
    (at + JUMP_BYTES).checked_add_signed(i32::from_le_bytes(displacement.try_into().ok()?) as isize)
}

/// The detours in one of C1's stubs, which either refills the TLAB from eden, or keeps it and takes the object from eden.
/// `waste_limit` is the offset of the TLAB's `_refill_waste_limit` in the thread.
///
/// The stub always keeps the TLAB then. If it gave up in the middle of a refill, the JVM would count that TLAB twice.
pub fn stub_detours(code: &[u8], waste_limit: u32) -> Option<[Detour; 2]> {
    // shr rcx, 3; cmp rcx, [r15 + waste_limit]; jle
    let choice =
        [&[0x48, 0xc1, 0xe9, 0x03, 0x49, 0x3b, 0x8f], &waste_limit.to_le_bytes()[..], &[0x0f, IF_AT_MOST]]
            .concat();
    let at = memmem::find(code, &choice)? + choice.len() - 1;
    // jb slow; cmp with eden's end, which is near or is first loaded into r10; ja slow
    let check_after = |wrapped: usize| {
        let slow = target(code, wrapped, IF_BELOW)?;
        let mut places = [7, 13].into_iter().map(|comparison| wrapped + JUMP_BYTES + comparison);
        places.find(|&check| target(code, check, IF_ABOVE) == Some(slow))
    };
    let [_of_refill, of_object] = (at..code.len()).filter_map(check_after).collect::<Vec<_>>()[..] else {
        return None;
    };
    // The difference of two sizes never overflows.
    Some([around_eden(of_object + 1), Detour { at, original: IF_AT_MOST, replacement: IF_OVERFLOW }])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_second_allocation_of_a_stub_is_changed_wherever_eden_is() {
        let choice = [0x48, 0xc1, 0xe9, 0x03, 0x49, 0x3b, 0x8f, 0x80, 0, 0, 0, 0x0f, 0x8e, 0x1e, 0, 0, 0];
        for length in [7, 13] {
            let check = [
                &[0x0f, 0x82, 46 + length, 0, 0, 0],
                &vec![0x90; length.into()][..],
                &[0x0f, 0x87, 40, 0, 0, 0],
            ]
            .concat();
            let code = [&choice[..], &check, &check].concat();
            let detours = stub_detours(&code, 0x80).unwrap();
            assert_eq!(detours.map(|detour| detour.at), [code.len() - 5, 12]);
            assert!(detours.iter().all(|detour| code[detour.at] == detour.original));
            assert_eq!(stub_detours(&code[..code.len() - 1], 0x80), None);
            assert_eq!(stub_detours(&code, 0x88), None);
        }
    }
}
