//! Puts a function of the agent's in front of `Thread.setNativeName`, which `Thread.setName` calls. JVMTI has no
//! event for it.
//!
//! From JDK 19 it is called only when a platform thread renames itself. Like the hook on `park`, it stays for the
//! life of the JVM, and costs a few loads and a jump while nothing observes it.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use jni::objects::{JClass, JString, JThread};
use jni::{Env, JValue};
use jprof_sampler::clock;

use super::env::Jni;
use super::hook::{Bound, Hook, MAX_BINDINGS};
use super::java_thread::JavaThreads;
use super::natives::{Binding, VOID};
use super::{Jvm, lookup};
use crate::sync::lock;

/// Renames that come while this many bytes of them wait are dropped.
const MAX_WAITING_BYTES: usize = 4 << 20;
/// The hook is tested this often, in nanoseconds, in case another agent has bound its own function.
const TEST_EVERY: u64 = 100_000_000;

type SetNativeName = unsafe extern "system" fn(Jni, JThread, JString);

/// A thread has taken a name.
pub struct Rename {
    /// `Thread.getId()`.
    pub java_id: u64,
    /// When, by `clock::now()`.
    pub time: u64,
    /// The name.
    pub name: String,
}

static HOOK: Hook = Hook::new();
static THREADS: OnceLock<JavaThreads> = OnceLock::new();
static OBSERVED: AtomicBool = AtomicBool::new(false);
/// With their bytes.
static WAITING: Mutex<(Vec<Rename>, usize)> = Mutex::new((Vec::new(), 0));

/// While this lives, renames are kept for it.
pub struct Renames {
    jvm: &'static Jvm,
    jni: Jni,
    next_test: Cell<u64>,
    bindings: Cell<u32>,
}

impl Renames {
    /// Binds the hook.
    pub fn observe(jvm: &'static Jvm, jni: Jni) -> Option<Renames> {
        let threads = JavaThreads::discover(jvm, jni).ok()?;
        THREADS.get_or_init(|| threads);
        let renames = Renames { jvm, jni, next_test: Cell::new(0), bindings: Cell::new(0) };
        renames.bind()?;
        *lock(&WAITING) = Default::default();
        OBSERVED.store(true, SeqCst);
        Some(renames)
    }

    fn bind(&self) -> Option<()> {
        let &Renames { jvm, jni, .. } = self;
        // HotSpot leaves the name of an attached thread as it is.
        let rename_own_thread = |env: &mut Env, _: &JClass, method| {
            let name = lookup::string(env, c"jprof")?;
            let arguments = [JValue::Object(&name).as_jni()];
            jvm.jvmti.with_current_thread(jni, |thread| {
                // SAFETY: the method is `Thread`'s, and takes one string.
                unsafe { env.call_method_unchecked(thread, method, VOID, &arguments) }.ok().map(drop)
            })?
        };
        let (class, name, descriptor) = (c"java/lang/Thread", c"setNativeName", c"(Ljava/lang/String;)V");
        let binding = Binding { class, name, descriptor, function: hook as *mut c_void };
        // SAFETY: `hook` takes the arguments of `setNativeName`.
        let bound = unsafe { HOOK.bind(jvm, jni, binding, rename_own_thread) };
        self.bindings.set(self.bindings.get() + u32::from(bound != Some(Bound::Already)));
        self.next_test.set(clock::now() + TEST_EVERY);
        bound.map(drop)
    }

    /// The renames since the last call.
    pub fn take(&self) -> Vec<Rename> {
        if clock::now() >= self.next_test.get() && self.bindings.get() < MAX_BINDINGS {
            self.bind();
        }
        std::mem::take(&mut *lock(&WAITING)).0
    }
}

impl Drop for Renames {
    fn drop(&mut self) {
        OBSERVED.store(false, SeqCst);
        *lock(&WAITING) = Default::default();
    }
}

unsafe extern "system" fn hook(jni: Jni, thread: JThread, name: JString) {
    let Some(next) = HOOK.next(jni) else { return };
    if OBSERVED.load(SeqCst) {
        crate::failure::observe(|| _ = keep(jni, &thread, &name));
    }
    // SAFETY: this was the method's function before the hook was bound, and these are its arguments.
    unsafe { std::mem::transmute::<*mut c_void, SetNativeName>(next)(jni, thread, name) }
}

fn keep(jni: Jni, thread: &JThread, name: &JString) -> Option<()> {
    let (time, java_id) = (clock::now(), THREADS.get()?.id_of(jni, thread));
    let name = jni.text(name)?;
    let (renames, bytes) = &mut *lock(&WAITING);
    *bytes += size_of::<Rename>() + name.len();
    (*bytes < MAX_WAITING_BYTES).then(|| renames.push(Rename { java_id, time, name }))
}
