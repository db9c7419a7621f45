//! The way from a signal or a `Thread` object to HotSpot's `JavaThread`.

use jprof_profile::model::Thread;
use jprof_walk::{Address, Memory};

use super::jni::{Field, Jni, Object};
use super::{Jvm, layout};
use crate::signal::fault::SafeMemory;

/// glibc's `PTHREAD_KEYS_MAX`. It answers null for a key that is not in use; musl has the same table with 128.
const MOST_KEYS: libc::pthread_key_t = 1024;
/// `JNIEnv` is a member of `JavaThread`, which is a few kilobytes long.
const FARTHEST_ENVIRONMENT: u64 = 1 << 14;

/// What is needed to find a thread's `JavaThread`.
#[derive(Clone, Copy)]
pub struct JavaThreads {
    /// The pthread key under which HotSpot keeps its `Thread`.
    key: libc::pthread_key_t,
    /// The offset of the `JNIEnv`.
    environment: u64,
    /// The JNI function table, to which every `JNIEnv` points.
    functions: u64,
    /// The offset of the monitor that the thread is blocked on.
    pending_monitor: Option<u64>,
    eetop: Field,
    id: Field,
}

impl JavaThreads {
    /// Works the layout out from the calling thread.
    pub fn discover(jvm: &Jvm, jni: Jni) -> Result<JavaThreads, String> {
        let found = jni.frame(|| {
            let class = jni.class(c"java/lang/Thread")?;
            let (eetop, id) = (jni.field(class, c"eetop", c"J")?, jni.field(class, c"tid", c"J")?);
            let own = jni.long(jvm.jvmti.current_thread()?, eetop) as u64;
            let environment =
                (jni.raw() as u64).checked_sub(own).filter(|&offset| offset < FARTHEST_ENVIRONMENT)?;
            // SAFETY: see `MOST_KEYS`; the search ends at HotSpot's key, which is among the first.
            let key = (0..MOST_KEYS).find(|&key| unsafe { libc::pthread_getspecific(key) } as u64 == own)?;
            let functions = SafeMemory.u64(Address(jni.raw() as u64))?;
            let pending_monitor = layout::thread_field(jvm, "_current_pending_monitor");
            Some(JavaThreads { key, environment, functions, pending_monitor, eetop, id })
        });
        found.ok_or_else(|| {
            "its threads are not laid out as HotSpot's are; jprof supports HotSpot 8, 11, 17 and 21 to 27"
                .to_owned()
        })
    }

    /// The calling thread's `JavaThread`, if it has one. Safe in a signal handler.
    ///
    /// HotSpot sets the key after it has touched its own thread-local, so on a thread that passes
    /// this test, code in libjvm does not make the loader allocate.
    pub fn current(&self) -> Option<Address> {
        let thread = self.current_of_any_kind();
        (thread.0 != 0 && SafeMemory.u64(self.environment_of(thread)) == Some(self.functions))
            .then_some(thread)
    }

    /// The calling thread's HotSpot `Thread`, or null. Safe in a signal handler.
    pub fn current_of_any_kind(&self) -> Address {
        // SAFETY: reads the calling thread's own table, and takes no lock.
        Address(unsafe { libc::pthread_getspecific(self.key) } as u64)
    }

    /// A thread's `JNIEnv`.
    pub fn environment_of(&self, thread: Address) -> Address {
        thread.plus(self.environment)
    }

    /// Whether a thread is waiting to enter a monitor. Safe in a signal handler.
    pub fn is_entering_monitor(&self, thread: Address) -> bool {
        self.pending_monitor
            .and_then(|offset| SafeMemory.u64(thread.plus(offset)))
            .is_some_and(|monitor| monitor != 0)
    }

    /// The `JavaThread` of a live platform thread.
    pub fn address_of(&self, jni: Jni, thread: Object) -> Address {
        Address(jni.long(thread, self.eetop) as u64)
    }

    /// `Thread.getId()`, which a subclass cannot override here.
    pub fn id_of(&self, jni: Jni, thread: Object) -> u64 {
        jni.long(thread, self.id) as u64
    }

    /// The name and Java id of a `Thread` object.
    pub fn describe(&self, jvm: &Jvm, jni: Jni, thread: Object) -> Thread {
        let name = jni.frame(|| jvm.jvmti.thread_name(thread)).unwrap_or_default();
        Thread { name, java_id: self.id_of(jni, thread), ..Thread::default() }
    }
}
