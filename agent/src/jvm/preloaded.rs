//! The entry points of `jprof run`, which its preloaded library calls while the JVM starts.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null_mut;

use jvmti_bindings::sys::jni::{JNI_EDETACHED, JNI_OK, JNIEnv, JavaVM};
use jvmti_bindings::sys::jvmti::JVMTI_VERSION_1_2;
use libloading::os::unix::Library;

use super::flags::Flag;
use super::jvmti::{Jvmti, jvmti_call};
use super::library_at;
use crate::entry::Agent_OnAttach;
use crate::failure;

/// The first class that the `java` launcher looks for, once it has created the JVM.
const LAUNCHER_HELPER: &CStr = c"sun/launcher/LauncherHelper";

/// A HotSpot JVM that is starting, and has a `jprof run` to call.
struct Starting {
    vm: *mut JavaVM,
    libjvm: Library,
    socket: String,
}

/// Has all code compiled with exact debug information. It is too early for JVMTI, and for anything else.
///
/// # Safety
/// `jni` is this thread's environment.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jprof_prepare_v1(jni: *mut JNIEnv) {
    failure::catch(|| {
        // SAFETY: the caller's promise.
        Some(unsafe { Starting::of(jni) }?.flag("DebugNonSafepoints")?.replace(true))
    });
}

/// Calls the launcher, and returns once sampling has begun. Gives false if it is too early, and should be called again.
///
/// # Safety
/// `jni` is this thread's environment, and `class` is the name of the class that the JVM looks for, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jprof_start_v1(jni: *mut JNIEnv, class: *const c_char) -> bool {
    // SAFETY: the caller's promises.
    let start = || unsafe {
        let Some(jvm) = Starting::of(jni) else { return true };
        // A JVM that writes a static archive loads classes and exits. Its heap goes into the archive, so it is left
        // alone. Only the training run of an AOT cache goes on to the launcher, which has no Java frames.
        let is_dumping = jvm.is_dumping();
        if is_dumping && (class.is_null() || CStr::from_ptr(class) != LAUNCHER_HELPER) {
            return false;
        }
        match (has_java_frames(jvm.vm), CString::new(format!("connect={}", jvm.socket))) {
            (Err(status), _) => status != JNI_EDETACHED,
            (Ok(true), _) if is_dumping => false,
            (Ok(_), options) => {
                Agent_OnAttach(jvm.vm, options.unwrap_or_default().as_ptr(), null_mut());
                true
            }
        }
    };
    failure::catch(start).unwrap_or(true)
}

impl Starting {
    /// # Safety
    /// `jni` is this thread's environment.
    unsafe fn of(jni: *mut JNIEnv) -> Option<Starting> {
        // A JVM may start after the `jprof run` whose environment it inherited has ended.
        let socket = std::env::var("JPROF_RUN_SOCKET").ok();
        let socket =
            socket.filter(|socket| socket.starts_with('@') || std::fs::exists(socket).unwrap_or(false))?;
        let mut vm: *mut JavaVM = null_mut();
        // SAFETY: the caller's promise; `vm` is then the JVM's own pointer.
        let inside_libjvm = unsafe { (((**jni).GetJavaVM)(jni, &mut vm) == JNI_OK).then(|| (**vm).GetEnv)? };
        let jvm = Starting { vm, libjvm: library_at(inside_libjvm as *const c_void)?, socket };
        jvm.symbol(c"gHotSpotVMStructs").map(|_| jvm)
    }

    fn symbol(&self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the symbol is only taken as an address.
        unsafe { self.libjvm.get::<*mut c_void>(name.to_bytes_with_nul()) }.ok().map(|symbol| *symbol)
    }

    fn flag(&self, name: &str) -> Option<Flag> {
        // SAFETY: these are libjvm's exports.
        unsafe { Flag::among(|name| self.symbol(name), name) }
    }

    /// Whether it will write a static archive, as under `-Xshare:dump`. Older JDKs have a flag for that, and in later
    /// ones only such a JVM has this seed.
    fn is_dumping(&self) -> bool {
        // SAFETY: the function has this type, and this thread is in native code.
        unsafe {
            let seed = self.libjvm.get::<unsafe extern "C" fn() -> i64>(b"JVM_GetRandomSeedForDumping\0");
            seed.map_or_else(
                |_| self.flag("DumpSharedSpaces").is_some_and(|flag| flag.is_set()),
                |seed| seed() != 0,
            )
        }
    }
}

/// Whether Java code has called this thread's native code. Before JVMTI's live phase, it fails with `JNI_EDETACHED`.
///
/// # Safety
/// `vm` is the JVM's own pointer.
unsafe fn has_java_frames(vm: *mut JavaVM) -> Result<bool, i32> {
    let (mut raw, mut frames) = (null_mut(), 0);
    // SAFETY: the caller's promise; the environment is used only here, and a null thread is the current one.
    unsafe {
        match ((**vm).GetEnv)(vm, &mut raw, JVMTI_VERSION_1_2) {
            JNI_OK => {}
            status => return Err(status),
        }
        let jvmti = Jvmti::from_raw(raw.cast());
        let _ = jvmti_call!(jvmti, GetFrameCount, null_mut(), &mut frames);
        let _ = jvmti_call!(jvmti, DisposeEnvironment);
    }
    Ok(frames > 0)
}
