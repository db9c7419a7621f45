//! The JVM that the agent lives in. JNI and JVMTI are reached only through this module.

mod calls;
pub mod code_map;
pub mod compiled;
pub mod debug_info;
pub mod exit_hook;
pub mod flags;
pub mod hook;
pub mod java_thread;
pub mod jni;
pub mod jvmti;
pub mod layout;
pub mod method_ids;
pub mod methods;
mod natives;
pub mod park_hook;
mod preloaded;
pub mod rename_hook;
pub mod weak;
pub mod white_box;

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::thread::JoinHandle;

use jvmti_bindings::sys::jni::{JNI_OK, JNI_VERSION_1_6, JNIInvokeInterface_, JavaVM, JavaVMAttachArgs};
use jvmti_bindings::sys::jvmti::JVMTI_VERSION_1_2;
use libloading::os::unix::Library;

use self::jni::Jni;
use self::jvmti::Jvmti;
use crate::failure;
pub use crate::threads::spawn as spawn_unattached;

/// HotSpot fails an attach when it cannot make the `Thread` object, and does not say why.
const REFUSED_THREAD: &str = "the JVM could not make a Thread object for jprof, as happens when its heap is full; \
                              try again, or start it with -agentpath";

static JVM: OnceLock<Jvm> = OnceLock::new();

/// The process's one JVM.
pub struct Jvm {
    vm: *mut JavaVM,
    library: Library,
    /// An environment for queries. Code that handles events takes its own from [`Jvm::new_jvmti`].
    pub jvmti: Jvmti,
}

// SAFETY: JNI lets every thread use the `JavaVM` pointer.
unsafe impl Send for Jvm {}
// SAFETY: as above.
unsafe impl Sync for Jvm {}

impl Jvm {
    /// Takes hold of the JVM on the agent's first load.
    ///
    /// # Safety
    /// `vm` is the pointer that the JVM passed to an agent entry point.
    pub unsafe fn adopt(vm: *mut JavaVM) -> Result<&'static Jvm, String> {
        if let Some(jvm) = JVM.get() {
            return Ok(jvm);
        }
        // SAFETY: by the caller's promise, `vm` points to the invocation table.
        let (table, jvmti) = unsafe { (&**vm, environment(vm, JVMTI_VERSION_1_2)) };
        let jvmti = Jvmti::from_raw(jvmti.ok_or("this JVM has no JVMTI; use a HotSpot server VM")?.cast());
        let library = library_at(table.GetEnv as *const c_void).ok_or("cannot find the JVM's library")?;
        jvmti.add_capabilities(|wanted| {
            wanted.set_can_get_line_numbers(true);
            wanted.set_can_get_source_file_name(true);
        })?;
        Ok(JVM.get_or_init(|| Jvm { vm, library, jvmti }))
    }

    /// The JVM, once an entry point has run.
    pub fn get() -> Option<&'static Jvm> {
        JVM.get()
    }

    /// The address of one of libjvm's exports.
    pub fn symbol(&self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the symbol is only taken as an address.
        unsafe { self.library.get::<*mut c_void>(name.to_bytes_with_nul()) }.ok().map(|symbol| *symbol)
    }

    /// A new JVMTI environment, with callbacks and capabilities of its own. It is never freed: keep it.
    pub fn new_jvmti(&self) -> Result<Jvmti, String> {
        // SAFETY: `self.vm` is the JVM's own pointer.
        let raw = unsafe { environment(self.vm, JVMTI_VERSION_1_2) };
        Ok(Jvmti::from_raw(raw.ok_or("the JVM gave no JVMTI environment")?.cast()))
    }

    /// The calling thread's JNI environment, if the thread is attached.
    pub fn jni(&self) -> Option<Jni> {
        // SAFETY: `self.vm` is the JVM's own pointer, and the environment is this thread's.
        unsafe { environment(self.vm, JNI_VERSION_1_6).map(|raw| Jni::from_raw(raw.cast())) }
    }

    /// The release: 8, 11, 17 and so on.
    pub fn release(&self) -> u32 {
        let version = self.jvmti.property(c"java.vm.specification.version");
        version.trim_start_matches("1.").parse().unwrap_or(0)
    }

    /// Runs `work` on a new thread that is attached as a daemon. `work` is dropped if the JVM refuses it.
    pub fn spawn(
        &'static self,
        caller: Jni,
        name: &'static CStr,
        work: impl FnOnce(Jni) + Send + 'static,
    ) -> Result<JoinHandle<()>, String> {
        self.spawn_to_attach(caller, name, |jni| jni.map_or((), work))
    }

    /// Runs `work` on a new thread, with its environment as a daemon or the reason why it has none.
    ///
    /// The thread joins the system thread group, so that the application's `Thread.activeCount()`
    /// does not change.
    pub fn spawn_to_attach(
        &'static self,
        caller: Jni,
        name: &'static CStr,
        work: impl FnOnce(Result<Jni, String>) + Send + 'static,
    ) -> Result<JoinHandle<()>, String> {
        let group = caller.frame(|| self.jvmti.system_thread_group().and_then(|group| caller.global(group)));
        spawn_unattached(&name.to_string_lossy(), move || {
            let mut arguments = JavaVMAttachArgs {
                version: JNI_VERSION_1_6,
                name: name.as_ptr().cast_mut(),
                group: group.as_ref().map_or(null_mut(), |group| group.object().raw()),
            };
            let (attach, mut raw) = (self.table().AttachCurrentThreadAsDaemon, null_mut());
            // SAFETY: the arguments outlive the call.
            if unsafe { attach(self.vm, &mut raw, (&raw mut arguments).cast()) } != JNI_OK {
                return work(Err(REFUSED_THREAD.into()));
            }
            drop(group);
            // SAFETY: the environment is this thread's, and is not used after the thread has detached.
            unsafe {
                failure::catch(|| work(Ok(Jni::from_raw(raw.cast()))));
                (self.table().DetachCurrentThread)(self.vm);
            }
        })
    }

    fn table(&self) -> &JNIInvokeInterface_ {
        // SAFETY: the table lives as long as the JVM.
        unsafe { &**self.vm }
    }
}

/// # Safety
/// `vm` is the JVM's own pointer.
unsafe fn environment(vm: *mut JavaVM, version: i32) -> Option<*mut c_void> {
    let mut raw = null_mut();
    // SAFETY: the caller's promise.
    (unsafe { ((**vm).GetEnv)(vm, &mut raw, version) } == JNI_OK).then_some(raw)
}

/// The loaded library that holds an address. A custom launcher may have loaded libjvm with `RTLD_LOCAL`.
fn library_at(address: *const c_void) -> Option<Library> {
    // SAFETY: `dladdr` fills the plain struct, and `RTLD_NOLOAD` runs no initialiser.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address, &mut info) == 0 {
            return None;
        }
        let handle = libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        (!handle.is_null()).then(|| Library::from_raw(handle))
    }
}
