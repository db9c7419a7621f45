//! The library that `jprof run` puts in `LD_PRELOAD`, to start the agent in each JVM of a command.
//!
//! An option would change how a JVM starts: it refuses to start if it cannot load an `-agentpath` or is to write a
//! class-data archive, it prints `JAVA_TOOL_OPTIONS`, and JDK 8 ignores all of that variable beyond 1,023 bytes.
//! This library instead stands in front of two functions of libjvm's. Java's first classes call one before
//! anything is compiled. The `java` launcher and every class loader call the other before they load a class of the
//! application.
//!
//! It is loaded into every other process of the command too. So it has no constructor, needs no library, and
//! replaces no function of libc's.

// Only its own profile aborts on a panic. Any other build is for the linters.
#![cfg_attr(panic = "abort", no_std)]

#[cfg(panic = "abort")]
mod arch;

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::transmute;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;

type FindClass = unsafe extern "C" fn(jni: *mut c_void, name: *const c_char) -> *mut c_void;
type PrepareAgent = unsafe extern "C" fn(jni: *mut c_void);
/// It says whether it is done, or should be called again.
type StartAgent = unsafe extern "C" fn(jni: *mut c_void, name: *const c_char) -> bool;

static FIND_PRIMITIVE_CLASS: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static FIND_BOOT_CLASS: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static IS_PREPARED: AtomicBool = AtomicBool::new(false);
/// Set while a thread is starting the agent, which loads classes itself, and for good once that is done.
static IS_CLAIMED: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn getenv(name: *const c_char) -> *const c_char;
}

// Before glibc 2.34, a program without libdl would not start if these had to be found. A JVM always has them.
core::arch::global_asm!(".weak dlopen, dlsym, getenv");

/// Lets the agent prepare the JIT, and then calls libjvm's function.
///
/// # Safety
/// As for libjvm's function: `jni` is this thread's environment, and `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn JVM_FindPrimitiveClass(jni: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the agent's export has that type, and the arguments are passed on as they came.
    unsafe {
        if !IS_PREPARED.swap(true, Ordering::Relaxed)
            && let Some(prepare) = transmute::<*mut c_void, Option<PrepareAgent>>(agent(c"jprof_prepare_v1"))
        {
            prepare(jni);
        }
        original(c"JVM_FindPrimitiveClass", &FIND_PRIMITIVE_CLASS).map_or(null_mut(), |find| find(jni, name))
    }
}

/// Starts the agent as soon as the JVM can take one, and then calls libjvm's function.
///
/// # Safety
/// As for libjvm's function: `jni` is this thread's environment, and `name` is a C string or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn JVM_FindClassFromBootLoader(jni: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the agent's export has that type, and the arguments are passed on as they came.
    unsafe {
        if !IS_CLAIMED.load(Ordering::Relaxed) && !IS_CLAIMED.swap(true, Ordering::Acquire) {
            let start = transmute::<*mut c_void, Option<StartAgent>>(agent(c"jprof_start_v1"));
            let is_done = start.is_none_or(|start| start(jni, name));
            IS_CLAIMED.store(is_done, Ordering::Release);
        }
        original(c"JVM_FindClassFromBootLoader", &FIND_BOOT_CLASS).map_or(null_mut(), |find| find(jni, name))
    }
}

/// A program that is built with AddressSanitizer would otherwise refuse to start behind a preloaded library.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// libjvm's function of this name, which `known` remembers.
fn original(name: &CStr, known: &AtomicPtr<c_void>) -> Option<FindClass> {
    let mut function = known.load(Ordering::Relaxed);
    // SAFETY: the names are C strings, `RTLD_NOLOAD` runs no code, and the symbol has that type or is null.
    unsafe {
        if function.is_null() {
            function = dlsym(RTLD_NEXT, name.as_ptr());
            if function.is_null() {
                // A program that embeds the JVM may have loaded it with RTLD_LOCAL.
                function = symbol(dlopen(c"libjvm.so".as_ptr(), RTLD_LAZY | RTLD_NOLOAD), name);
            }
            known.store(function, Ordering::Relaxed);
        }
        transmute::<*mut c_void, Option<FindClass>>(function)
    }
}

/// An export of the agent's; null where that cannot be loaded. The JVM then runs without it.
fn agent(name: &CStr) -> *mut c_void {
    // SAFETY: the arguments are C strings.
    unsafe {
        let path = getenv(c"JPROF_RUN_AGENT".as_ptr());
        if path.is_null() { null_mut() } else { symbol(dlopen(path, RTLD_LAZY), name) }
    }
}

/// # Safety
/// `library` is from `dlopen`, or null.
unsafe fn symbol(library: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: the caller's promise.
    if library.is_null() { null_mut() } else { unsafe { dlsym(library, name.as_ptr()) } }
}

#[cfg(panic = "abort")]
#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    arch::trap()
}
