//! The symbols that std imports but that some C library lacks, or has in an older form.
//!
//! Each is hidden, so it binds inside the agent and the application never sees it. `build.rs` does the
//! rest, and a test holds what is still imported to a list.

use std::ffi::{c_char, c_int, c_void};

/// Defines each name, for this library only, as a jump to a function.
macro_rules! supply {
    ($($($name:literal)|+ => $function:path,)+) => {
        $($(std::arch::global_asm!(
            ".pushsection .text",
            concat!(".globl ", $name),
            concat!(".hidden ", $name),
            concat!(".type ", $name, ", @function"),
            concat!($name, ": jmp {}"),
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
    "_Unwind_Backtrace" => empty_backtrace,
    "_Unwind_Resume" | "_Unwind_RaiseException" | "_Unwind_DeleteException" => never_unwinds,
    "_Unwind_GetIP" | "_Unwind_GetIPInfo" | "_Unwind_SetIP" | "_Unwind_SetGR" | "_Unwind_GetCFA" => never_unwinds,
    "_Unwind_GetDataRelBase" | "_Unwind_GetTextRelBase" | "_Unwind_GetRegionStart" => never_unwinds,
    "_Unwind_GetLanguageSpecificData" | "_Unwind_FindEnclosingFunction" => never_unwinds,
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

/// Gives `_URC_END_OF_STACK` before the first frame.
extern "C" fn empty_backtrace() -> c_int {
    5
}

/// The agent is built with `panic=abort`, so it has no use for libgcc's unwinder.
extern "C" fn never_unwinds() -> ! {
    std::process::abort()
}
