//! The JVM that the agent lives in. JNI and JVMTI are reached only through this module.

pub mod answers;
pub mod api_classes;
pub mod api_natives;
pub mod at_safepoint;
pub mod boot_field;
mod class_members;
pub mod classes;
pub mod code_map;
pub mod code_sources;
pub mod compiled;
pub mod debug_info;
pub mod direct_buffers;
mod env;
pub mod events;
pub mod exit_hook;
mod field;
pub mod flags;
pub mod flight_recorder;
pub mod gc_pauses;
pub mod headers;
pub mod heap_layout;
pub mod heap_walk;
pub mod hook;
mod java_calls;
pub mod java_thread;
pub mod jvmti;
pub mod layout;
pub mod linker;
pub mod loading_class;
pub mod locks;
mod lookup;
pub mod management;
pub mod method_ids;
pub mod methods;
mod natives;
pub mod parameters;
mod park_filter;
pub mod park_hook;
pub mod park_permit;
pub mod preloaded;
pub mod probes;
pub mod recording_class;
pub mod reentries;
mod references;
pub mod rename_hook;
pub mod safepoints;
pub mod statistics;
pub mod synchronizers;
mod task_scopes;
pub mod thread_list;
pub mod threads;
pub mod unpark_hook;
pub mod values;
pub mod virtual_threads;
pub mod white_box;

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread::JoinHandle;

pub use jni::objects::{JClass as Class, JObject as Object, JThread as ThreadObject};
use jni::sys::{JNI_ERR, JNI_OK, JNI_VERSION_1_6, JNIInvokeInterface__1_4, JavaVM, JavaVMAttachArgs};
use jvmti_bindings::sys::jvmti::JVMTI_VERSION_1_2;
use libloading::os::unix::Library;

pub use self::env::{Jni, decode_text};
use self::jvmti::{Capability, Jvmti};
pub use self::references::{Global, Weak};
use crate::failure;

/// HotSpot fails an attach when it cannot make the `Thread` object, and does not say why.
const REFUSED_THREAD: &str = "the JVM could not make a Thread object for jprof, as happens when its heap is full; \
                              try again, or start it with -agentpath";

static JVM: OnceLock<Jvm> = OnceLock::new();

/// A reference to a `Thread` object that any thread may use.
pub type GlobalThread = Global<ThreadObject<'static>>;

/// The same for any object.
pub type GlobalObject = Global<Object<'static>>;

/// The JVM as it passes itself to an entry point, which is the only way to get one from outside this module.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct VmHandle(*mut JavaVM);

// SAFETY: JNI lets every thread use the `JavaVM` pointer.
unsafe impl Send for VmHandle {}
// SAFETY: as above.
unsafe impl Sync for VmHandle {}

impl VmHandle {
    /// The JVM of an environment.
    pub fn of(jni: Jni) -> Option<VmHandle> {
        let mut vm = null_mut();
        // SAFETY: the pointer is writable.
        (unsafe { env::jni_call!(jni, v1_1.GetJavaVM, &mut vm) } == JNI_OK).then_some(VmHandle(vm))
    }

    fn functions(self) -> &'static JNIInvokeInterface__1_4 {
        // SAFETY: the table lives as long as the process, and every supported JVM has these functions.
        unsafe { &(**self.0).v1_4 }
    }

    /// The calling thread's JNI environment or a new one of JVMTI, by the version; or else the status of `GetEnv`.
    fn environment(self, version: i32) -> Result<*mut c_void, i32> {
        let mut raw = null_mut();
        // SAFETY: the first pointer is the JVM's own, and the second is writable.
        match unsafe { (self.functions().GetEnv)(self.0, &mut raw, version) } {
            JNI_OK => Ok(raw),
            status => Err(status),
        }
    }

    fn new_jvmti(self) -> Result<Jvmti, i32> {
        // SAFETY: the JVM has just made the environment.
        self.environment(JVMTI_VERSION_1_2).map(|raw| unsafe { Jvmti::from_raw(raw.cast()) })
    }

    /// The JVM's library. A custom launcher may have loaded it with `RTLD_LOCAL`.
    fn library(self) -> Option<Library> {
        // SAFETY: `dladdr` fills the plain struct, and `RTLD_NOLOAD` runs no initialiser.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            if libc::dladdr(self.functions().GetEnv as *const c_void, &mut info) == 0 {
                return None;
            }
            let handle = libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            (!handle.is_null()).then(|| Library::from_raw(handle))
        }
    }
}

/// What an entry point answers the JVM.
#[repr(i32)]
pub enum LoadStatus {
    /// The agent is loaded.
    Loaded = JNI_OK,
    /// It has not done what was asked.
    Failed = JNI_ERR,
    /// What async-profiler answers to a mistyped command.
    BadArguments = 100,
    /// And to one that fails.
    CommandFailed = 200,
}

/// What `JNI_OnLoad` answers.
pub const NATIVE_INTERFACE: i32 = JNI_VERSION_1_6;

/// The process's one JVM.
pub struct Jvm {
    vm: VmHandle,
    library: Library,
    /// 0 until it has been read. A lock here could be held by an application thread that is suspended.
    release: AtomicU32,
    /// An environment for queries. Code that handles events takes its own from [`Jvm::new_jvmti`].
    pub jvmti: Jvmti,
}

impl Jvm {
    /// Takes hold of the JVM on the agent's first load.
    pub fn adopt(vm: VmHandle) -> Result<&'static Jvm, String> {
        if let Some(jvm) = JVM.get() {
            return Ok(jvm);
        }
        let jvmti = vm.new_jvmti().map_err(|_| "this JVM has no JVMTI; use a HotSpot server VM")?;
        let library = vm.library().ok_or("cannot find the JVM's library")?;
        jvmti.add_capability(Capability::SourceInformation)?;
        Ok(JVM.get_or_init(|| Jvm { vm, library, release: AtomicU32::new(0), jvmti }))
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

    /// A new JVMTI environment, with callbacks and capabilities of its own. It is not freed by itself: keep it.
    pub fn new_jvmti(&self) -> Result<Jvmti, String> {
        self.vm.new_jvmti().map_err(|_| "the JVM gave no JVMTI environment".into())
    }

    /// The calling thread's JNI environment, if the thread is attached.
    pub fn jni(&self) -> Option<Jni> {
        // SAFETY: the environment is this thread's, and the agent detaches a thread only as it ends.
        self.vm.environment(JNI_VERSION_1_6).ok().map(|raw| unsafe { Jni::from_raw(raw.cast()) })
    }

    /// The release: 8, 11, 17 and so on.
    pub fn release(&self) -> u32 {
        if self.release.load(Relaxed) == 0 {
            let version = self.jvmti.property(c"java.vm.specification.version");
            self.release.fetch_max(version.trim_start_matches("1.").parse().unwrap_or(0), Relaxed);
        }
        self.release.load(Relaxed)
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
    /// does not change. The `jni` crate cannot attach a daemon.
    pub fn spawn_to_attach(
        &'static self,
        caller: Jni,
        name: &'static CStr,
        work: impl FnOnce(Result<Jni, String>) + Send + 'static,
    ) -> Result<JoinHandle<()>, String> {
        let group = self.jvmti.system_thread_group(caller);
        crate::threads::spawn(&name.to_string_lossy(), move || {
            let mut arguments = JavaVMAttachArgs {
                version: JNI_VERSION_1_6,
                name: name.as_ptr().cast_mut(),
                group: group.as_ref().map_or(null_mut(), |group| group.as_raw()),
            };
            let (functions, mut raw) = (self.vm.functions(), null_mut());
            let attach = functions.AttachCurrentThreadAsDaemon;
            // SAFETY: the arguments outlive the call.
            if unsafe { attach(self.vm.0, &mut raw, (&raw mut arguments).cast()) } != JNI_OK {
                return work(Err(REFUSED_THREAD.into()));
            }
            drop(group);
            // SAFETY: the environment is this thread's, and is not used after the thread has detached.
            unsafe {
                failure::catch(|| work(Ok(Jni::from_raw(raw.cast()))));
                (functions.DetachCurrentThread)(self.vm.0);
            }
        })
    }
}
