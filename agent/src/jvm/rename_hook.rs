//! Puts a function of the agent's in front of `Thread.setNativeName`, which `Thread.setName` calls. JVMTI has no
//! event for it.
//!
//! From JDK 19 it is called only when a platform thread renames itself. Like the hook on `park`, it stays for the
//! life of the JVM, and costs a load and a jump while nothing observes it.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use jvmti_bindings::sys::jni::{JNIEnv, jobject};

use super::Jvm;
use super::java_thread::JavaThreads;
use super::jni::{Jni, Object};
use super::natives::{self, Binding};
use crate::signal::clock;
use crate::sync::lock;

/// Renames that come while this many bytes of them wait are dropped.
const MOST_WAITING_BYTES: usize = 4 << 20;

type SetNativeName = unsafe extern "system" fn(*mut JNIEnv, jobject, jobject);

/// A thread has taken a name.
pub struct Rename {
    /// `Thread.getId()`.
    pub java_id: u64,
    /// When, by `clock::now()`.
    pub time: u64,
    /// The name.
    pub name: String,
}

static ORIGINAL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static THREADS: OnceLock<JavaThreads> = OnceLock::new();
static OBSERVED: AtomicBool = AtomicBool::new(false);
/// With their bytes.
static WAITING: Mutex<(Vec<Rename>, usize)> = Mutex::new((Vec::new(), 0));

/// While this lives, renames are kept for it.
pub struct Renames(());

impl Renames {
    /// Binds the hook, anew in case another profiler has put the original back.
    pub fn observe(jvm: &Jvm, jni: Jni) -> Option<Renames> {
        let threads = JavaThreads::discover(jvm, jni).ok()?;
        THREADS.get_or_init(|| threads);
        let (class, name, descriptor) = (c"java/lang/Thread", c"setNativeName", c"(Ljava/lang/String;)V");
        jni.frame(|| {
            let offers = natives::offers(jvm, jni, jni.class(class)?);
            ORIGINAL.store(offers.address(name.to_str().ok()?, descriptor.to_str().ok()?)?, SeqCst);
            // SAFETY: `hook` takes the arguments of `setNativeName`.
            unsafe {
                natives::rebind(jni, Binding { class, name, descriptor, function: hook as *mut c_void })
            }
        })?;
        *lock(&WAITING) = Default::default();
        OBSERVED.store(true, SeqCst);
        Some(Renames(()))
    }

    /// The renames since the last call.
    pub fn take(&self) -> Vec<Rename> {
        std::mem::take(&mut *lock(&WAITING)).0
    }
}

impl Drop for Renames {
    fn drop(&mut self) {
        OBSERVED.store(false, SeqCst);
        self.take();
    }
}

unsafe extern "system" fn hook(environment: *mut JNIEnv, thread: jobject, name: jobject) {
    if OBSERVED.load(SeqCst) {
        // SAFETY: the JVM passed this thread's environment.
        crate::failure::observe(|| _ = keep(unsafe { Jni::from_raw(environment) }, thread, name));
    }
    // SAFETY: the JVM offered this address for the method before the hook was bound, and these are its arguments.
    unsafe {
        std::mem::transmute::<*mut c_void, SetNativeName>(ORIGINAL.load(SeqCst))(environment, thread, name)
    }
}

fn keep(jni: Jni, thread: jobject, name: jobject) -> Option<()> {
    let (time, java_id) = (clock::now(), THREADS.get()?.id_of(jni, Object::from_raw(thread)?));
    let name = jni.text(Object::from_raw(name)?)?;
    let (renames, bytes) = &mut *lock(&WAITING);
    *bytes += size_of::<Rename>() + name.len();
    (*bytes < MOST_WAITING_BYTES).then(|| renames.push(Rename { java_id, time, name }))
}
