//! The symbols that std and the unwinder import but that some C library lacks, or has in an older form, and
//! the wrappers that `build.rs` asks for.
//!
//! Each is hidden, so it binds inside the agent and the application never sees it. `build.rs` does the
//! rest, and a test holds what is still imported to a list.

use std::ffi::{c_char, c_int, c_void};

use crate::allocator::malloc;

/// Defines each name, for this library only, as a jump to a function.
macro_rules! supply {
    ($($($name:literal)|+ => $function:path,)+) => {
        $($(std::arch::global_asm!(
            ".pushsection .text",
            concat!(".globl ", $name),
            concat!(".hidden ", $name),
            concat!(".type ", $name, ", @function"),
            concat!($name, ": ", crate::arch::jump_to!()),
            ".popsection",
            sym $function,
        );)+)+
    };
}

supply! {
    "stat" | "stat64" => stat,
    "lstat" | "lstat64" => lstat,
    "fstat" | "fstat64" => fstat,
    "fstatat" | "fstatat64" => fstatat,
    "realpath" => realpath,
    "sched_getaffinity" => sched_getaffinity,
    "__wrap_abort" => crate::failure::abort,
    "__wrap_malloc" => malloc::malloc,
    "__wrap_calloc" => malloc::calloc,
    "__wrap_realloc" => malloc::realloc,
    "__wrap_posix_memalign" => malloc::posix_memalign,
    "__wrap_free" => malloc::free,
    "_dl_find_object" => find_own_object,
}

/// glibc exports the `stat` family only since 2.33. Its structure is the kernel's.
unsafe extern "C" fn fstatat(directory: c_int, path: *const c_char, out: *mut c_void, flags: c_int) -> c_int {
    // SAFETY: the caller keeps the contract of fstatat(2).
    unsafe { libc::syscall(libc::SYS_newfstatat, directory, path, out, flags) as c_int }
}

unsafe extern "C" fn stat(path: *const c_char, out: *mut c_void) -> c_int {
    // SAFETY: the caller keeps the contract of stat(2).
    unsafe { fstatat(libc::AT_FDCWD, path, out, 0) }
}

unsafe extern "C" fn lstat(path: *const c_char, out: *mut c_void) -> c_int {
    // SAFETY: the caller keeps the contract of lstat(2).
    unsafe { fstatat(libc::AT_FDCWD, path, out, libc::AT_SYMLINK_NOFOLLOW) }
}

unsafe extern "C" fn fstat(descriptor: c_int, out: *mut c_void) -> c_int {
    // SAFETY: the caller keeps the contract of fstat(2).
    unsafe { libc::syscall(libc::SYS_fstat, descriptor, out) as c_int }
}

/// An import without a version gets glibc's oldest `realpath`, which refuses to allocate its result as
/// std asks it to. `dlsym` gives the current one.
unsafe extern "C" fn realpath(path: *const c_char, resolved: *mut c_char) -> *mut c_char {
    type Realpath = unsafe extern "C" fn(*const c_char, *mut c_char) -> *mut c_char;
    // SAFETY: every C library has `realpath` with this signature, and the caller keeps its contract.
    unsafe {
        let current = libc::dlsym(libc::RTLD_DEFAULT, c"realpath".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Realpath>>(current)
            .map_or(std::ptr::null_mut(), |realpath| realpath(path, resolved))
    }
}

/// glibc's oldest `sched_getaffinity` takes no size.
unsafe extern "C" fn sched_getaffinity(thread: c_int, bytes: usize, set: *mut u8) -> c_int {
    // SAFETY: the caller keeps the contract of sched_getaffinity(2), so `set` has this many bytes.
    unsafe {
        set.write_bytes(0, bytes);
        libc::syscall(libc::SYS_sched_getaffinity, thread, bytes, set).min(0) as c_int
    }
}

/// The start of glibc's `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    link_map: usize,
    eh_frame_hdr: usize,
}

/// libgcc's unwinder asks this of glibc 2.35. Every panic is caught within the agent, so it need know no other object.
unsafe extern "C" fn find_own_object(pc: usize, found: *mut FoundObject) -> c_int {
    unsafe extern "C" {
        static __ehdr_start: libc::Elf64_Ehdr;
    }
    // SAFETY: the linker puts this symbol at the agent's ELF header, which is mapped with the program headers.
    let (start, headers) = unsafe {
        let header = &raw const __ehdr_start;
        let first = header.byte_add((*header).e_phoff as usize).cast::<libc::Elf64_Phdr>();
        (header.addr(), std::slice::from_raw_parts(first, (*header).e_phnum.into()))
    };
    let end = headers.iter().map(|header| start + (header.p_vaddr + header.p_memsz) as usize).max();
    match (end, headers.iter().find(|header| header.p_type == libc::PT_GNU_EH_FRAME)) {
        (Some(end), Some(index)) if (start..end).contains(&pc) => {
            let eh_frame_hdr = start + index.p_vaddr as usize;
            // SAFETY: the caller passes room for the structure.
            unsafe { found.write(FoundObject { flags: 0, start, end, link_map: 0, eh_frame_hdr }) };
            0
        }
        _ => -1,
    }
}
