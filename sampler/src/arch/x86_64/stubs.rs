//! The bodies of naked hooks, which can see their return address and let an exception pass.

/// Jumps to `body` with the first three arguments, and with the return address as the fourth.
macro_rules! jump_with_caller {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(".cfi_startproc", "mov rcx, [rsp]", "jmp {body}", ".cfi_endproc", $($operands)*)
    };
}
pub(crate) use jump_with_caller;

/// Calls the function that `original` returns, with the first three arguments. Then jumps to `after` with the result,
/// the first argument and the return address.
macro_rules! call_then_jump {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "sub rsp, 24",
            ".cfi_adjust_cfa_offset 24",
            "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
            "call {original}",
            "mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]",
            "call rax",
            "mov rdi, rax; mov rsi, [rsp]; mov rdx, [rsp + 24]",
            "add rsp, 24",
            ".cfi_adjust_cfa_offset -24",
            "jmp {after}",
            ".cfi_endproc",
            $($operands)*
        )
    };
}
pub(crate) use call_then_jump;
