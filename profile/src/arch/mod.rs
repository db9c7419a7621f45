//! All that depends on the processor. A file may come from another machine, so each processor's folder is always built.

mod x86_64;

use object::elf;

/// On each of these processors, the kernel has the upper half of the address space.
pub const FIRST_KERNEL_ADDRESS: u64 = 1 << 63;

/// How an object's procedure linkage table is laid out.
pub struct Plt {
    /// The sections that hold stubs.
    pub sections: &'static [&'static str],
    /// The size of a stub, from its section's `sh_entsize`.
    pub stub_size: fn(u64) -> usize,
    /// The address of the pointer that a stub jumps through, from the stub's bytes and its address.
    pub slot_of: fn(&[u8], u64) -> Option<u64>,
}

/// The layout for an ELF header's `e_machine`, if it is known.
pub fn plt_of(machine: elf::Machine) -> Option<Plt> {
    (machine == elf::EM_X86_64).then_some(x86_64::PLT)
}
