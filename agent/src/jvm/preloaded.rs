//! A JVM that is starting under `jprof run`, at the moments when the preloaded library calls the agent.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use jni::sys::JNI_EDETACHED;
use libloading::os::unix::Library;

use super::VmHandle;
use super::env::Jni;
use super::flags::Flag;
use super::jvmti::jvmti_call;

/// The first class that the `java` launcher looks for, once it has created the JVM.
const LAUNCHER_HELPER: &CStr = c"sun/launcher/LauncherHelper";

/// Whether the agent may attach to a JVM that is starting.
pub enum Readiness {
    /// It may, to this.
    Ready(VmHandle),
    /// It is too early.
    NotYet,
    /// The JVM has no JVMTI.
    Never,
}

/// A HotSpot JVM that is starting.
pub struct Starting {
    vm: VmHandle,
    libjvm: Library,
}

impl Starting {
    /// The JVM of an environment, if it is HotSpot.
    pub fn of(jni: Jni) -> Option<Starting> {
        let vm = VmHandle::of(jni)?;
        let jvm = Starting { vm, libjvm: vm.library()? };
        jvm.symbol(c"gHotSpotVMStructs").map(|_| jvm)
    }

    /// Has all code compiled with exact debug information. This works before JVMTI does.
    pub fn make_debug_info_exact(&self) {
        self.flag("DebugNonSafepoints").inspect(|flag| _ = flag.replace(true));
    }

    /// Whether the agent may attach now, while the JVM looks for this class, if for any.
    pub fn readiness(&self, class: Option<&CStr>) -> Readiness {
        // A JVM that writes a static archive loads classes and exits. Its heap goes into the archive, so it is left
        // alone. Only the training run of an AOT cache goes on to the launcher, which has no Java frames.
        let is_dumping = self.is_dumping();
        if is_dumping && class != Some(LAUNCHER_HELPER) {
            return Readiness::NotYet;
        }
        match self.has_java_frames() {
            Err(JNI_EDETACHED) => Readiness::NotYet,
            Err(_) => Readiness::Never,
            Ok(true) if is_dumping => Readiness::NotYet,
            Ok(_) => Readiness::Ready(self.vm),
        }
    }

    /// Whether Java code has called this thread's native code. Before JVMTI's live phase, it fails with `JNI_EDETACHED`.
    fn has_java_frames(&self) -> Result<bool, i32> {
        let (jvmti, mut frames) = (self.vm.new_jvmti()?, 0);
        // SAFETY: a null thread is the current one, and the environment is used only here.
        unsafe {
            let _ = jvmti_call!(jvmti, GetFrameCount, null_mut(), &mut frames);
            let _ = jvmti_call!(jvmti, DisposeEnvironment);
        }
        Ok(frames > 0)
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
