//! Call frame information on x86-64: DWARF's numbers for registers, the return address, and the linker's rule for the PLT.

use super::Registers;
use crate::memory::{Address, Memory};

/// The frame pointer.
pub(crate) const FP: u8 = 6;
const SP: u8 = 7;
/// The general registers have the numbers below this.
pub(crate) const REGISTER_COUNT: u8 = 16;
/// The processor's own `DW_CFA` instructions that have no operand, and change nothing that a walk needs.
pub(crate) const IGNORED_INSTRUCTIONS: &[u8] = &[];

/// Where a frame has its return address. A call pushes it, so it is always just below the CFA. All zeros is valid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ReturnAddress(());

impl ReturnAddress {
    /// The place of one that has not been saved, if the processor has a link register.
    pub const IN_ITS_REGISTER: Option<ReturnAddress> = None;

    /// The place at this offset from the CFA, if it can be there.
    pub fn saved_at(offset: i32) -> Option<ReturnAddress> {
        (offset == -8).then_some(ReturnAddress(()))
    }

    /// The return address of the frame from `sp` to `cfa`, if that can be a frame. The registers are known if the frame
    /// was interrupted, and `load` reads the stack.
    #[inline]
    pub fn find(
        self,
        sp: Address,
        cfa: Address,
        _registers: Option<&Registers>,
        load: impl FnOnce(Address) -> Option<Address>,
    ) -> Option<Address> {
        load(cfa.words(-1)).filter(|_| cfa > sp)
    }
}

/// If a CFA expression is the linker's for the PLT, what it adds at `pc` to its first operation, which has read `register`.
/// `rest` is the next operation.
pub(crate) fn plt_addend(memory: &impl Memory, register: u8, rest: Address, pc: Address) -> Option<i32> {
    /// `DW_OP_breg16 0; DW_OP_lit15; DW_OP_and`, in "add 8 if (pc & 15) >= N". From N on, an entry has pushed a word.
    const PC_IN_ENTRY: &[u8] = &[0x80, 0x00, 0x3f, 0x1a];
    const LITERAL_0: u8 = 0x30;
    if register != SP || !memory.holds(rest, PC_IN_ENTRY) {
        return None;
    }
    let pushed_from = memory.u8(rest.plus(PC_IN_ENTRY.len() as u64))?.checked_sub(LITERAL_0)?;
    Some(if pc.0 & 15 >= pushed_from.into() { 8 } else { 0 })
}

#[cfg(test)]
mod tests {
    use object::{Object as _, ObjectSection};

    use super::*;
    use crate::testing::{BIAS, load, system_library};

    #[test]
    fn the_numbers_are_gimlis_and_a_return_address_is_only_just_below_the_cfa() {
        assert_eq!([FP, SP].map(u16::from), [gimli::X86_64::RBP.0, gimli::X86_64::RSP.0]);
        assert!((-64..64).filter(|&offset| ReturnAddress::saved_at(offset).is_some()).eq([-8]));
    }

    #[test]
    fn a_plt_entry_has_one_more_word_on_the_stack_after_its_push() {
        let path = system_library("libc.so");
        let (image, object) = load(&path);
        let bytes = std::fs::read(path).unwrap();
        let plt = object::File::parse(&*bytes).unwrap().section_by_name(".plt").unwrap().address();
        let offset_at = |byte: u64| object.rule(&image, Address(BIAS + plt + 16 + byte)).offset;
        assert_eq!([offset_at(0), offset_at(15)], [8, 16]);
    }
}
