//! The code by which a sampling signal enters, before there is a stack to run Rust on.

/// Puts the processor's number into ecx, and changes eax.
///
/// Linux keeps the number in the low 12 bits of a segment's limit, for the vDSO's `getcpu`. Where there is no such
/// segment, `lsl` leaves its destination alone.
macro_rules! read_processor {
    () => {
        "mov eax, 0x7b; xor ecx, ecx; lsl ecx, eax; and ecx, 0xfff"
    };
}
pub(crate) use read_processor;

/// The body of a naked handler that takes `SA_SIGINFO`'s arguments. It writes nothing to the stack that it is entered on.
///
/// It claims the first free stack from the processor's own on, and there calls `handle` with those arguments and the
/// processor's number. With no stack free, it counts a signal of the agent's in `dropped`. Any other signal, and one for
/// which `handle` gives false, goes to its handler in `previous`, with the stack and the arguments as they came.
macro_rules! signal_entry {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            // r10 is the processor, rcx a stack's index, and r8 its flag.
            $crate::arch::read_processor!(),
            "mov r10d, ecx",
            "mov r9d, {stack_count}",
            "2: and ecx, {stack_count} - 1",
            "imul rax, rcx, {claim_size}",
            "lea r8, [rip + {claimed}]",
            "add r8, rax",
            "cmp byte ptr [r8], 0",
            "jne 3f",
            "mov al, 1",
            "xchg [r8], al",
            "test al, al",
            "jz 4f",
            "3: inc ecx",
            "dec r9d",
            "jnz 2b",
            // None is free. The signal is dropped if it is a timer's with the signature, or from a perf event with a timer.
            "cmp dword ptr [rsi + {code}], {poll_in}",
            "je 5f",
            "cmp dword ptr [rsi + {code}], {si_timer}",
            "jne 7f",
            "lea rax, [rip + {previous}]",
            "shr rax, {signature_shift}",
            "cmp eax, [rsi + {value} + 4]",
            "je 6f",
            "jmp 7f",
            "5: mov eax, [rsi + {value}]",
            "and eax, {timer_count} - 1",
            "imul rax, rax, {slot_size}",
            "lea rcx, [rip + {perf_timers}]",
            "cmp byte ptr [rcx + rax + {slot_state}], {free}",
            "je 7f",
            "6: mov eax, edi",
            "and eax, 31",
            "lea rcx, [rip + {dropped}]",
            "lock inc qword ptr [rcx + rax * 8]",
            "ret",
            // Take the sample. The stack is released only once the stack pointer has left it.
            "4: lea r9, [rcx + 1]",
            "imul r9, [rip + {stride}]",
            "add r9, [rip + {base}]",
            "mov ecx, r10d",
            "xchg r9, rsp",
            "push r9; push r8; push rdi; push rsi; push rdx; push rdx",
            "call {handle}",
            "pop rdx; pop rdx; pop rsi; pop rdi; pop r8; pop rsp",
            "mov byte ptr [r8], 0",
            "test al, al",
            "jnz 8f",
            // Pass it on, unless it had no handler.
            "7: mov eax, edi",
            "and eax, 31",
            "lea rcx, [rip + {previous}]",
            "mov rcx, [rcx + rax * 8]",
            "cmp rcx, {ignore}",
            "jbe 8f",
            "xor eax, eax",
            "jmp rcx",
            "8: ret",
            $($operands)*
        )
    };
}
pub(crate) use signal_entry;
