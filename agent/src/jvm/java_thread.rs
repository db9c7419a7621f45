//! The way from a `Thread` object or the calling thread to HotSpot's `JavaThread`.

use jni::ids::JFieldID;
use jni::objects::{JString, JThread};
use jprof_profile::model::Thread;
use jprof_sampler::fault::SafeMemory;
use jprof_sampler::java_thread::JavaThreadLayout;
use jprof_walk::{Address, Memory, MountedThreads};

use super::env::{Jni, decode_text};
use super::{Jvm, layout, lookup};

/// glibc's `PTHREAD_KEYS_MAX`. It answers null for a key that is not in use; musl has the same table with 128.
const MAX_KEYS: libc::pthread_key_t = 1024;
/// `JNIEnv` is a member of `JavaThread`, which is a few kilobytes long.
const FARTHEST_ENVIRONMENT: u64 = 1 << 14;
/// The first supported release that has virtual threads.
pub const FIRST_WITH_VIRTUAL_THREADS: u32 = 21;

/// What is needed to find a thread's `JavaThread`.
#[derive(Clone, Copy)]
pub struct JavaThreads {
    /// The part that handlers use.
    pub layout: JavaThreadLayout,
    eetop: JFieldID,
    id: JFieldID,
    /// `None` in the first updates of JDK 8, where it is a `char[]`.
    name: Option<JFieldID>,
}

impl JavaThreads {
    /// Works the layout out from the calling thread, which is one of the agent's own.
    pub fn discover(jvm: &Jvm, jni: Jni) -> Result<JavaThreads, String> {
        let found = jni.frame(|env| {
            let class = lookup::class(env, c"java/lang/Thread")?;
            let long_field = |name| lookup::field(env, &class, name, c"J");
            let (eetop, id) = (long_field(c"eetop")?, long_field(c"tid")?);
            // SAFETY: both fields are `long`s of `Thread`.
            let read =
                |field| jvm.jvmti.with_current_thread(jni, |thread| unsafe { jni.long_field(thread, field) });
            let (own, own_id) = (read(eetop)? as u64, read(id)? as u64);
            let environment =
                (jni.raw() as u64).checked_sub(own).filter(|&offset| offset < FARTHEST_ENVIRONMENT)?;
            // SAFETY: see `MAX_KEYS`; the search ends at HotSpot's key, which is among the first.
            let key = (0..MAX_KEYS).find(|&key| unsafe { libc::pthread_getspecific(key) } as u64 == own)?;
            let memory = SafeMemory::get()?;
            let functions = memory.u64(Address(jni.raw() as u64))?;
            let pending_monitor = layout::thread_field(jvm, "_current_pending_monitor");
            // SAFETY: HotSpot never deletes its key.
            let mut layout =
                unsafe { JavaThreadLayout::new(memory, key, environment, functions, pending_monitor) };
            let tables = layout::tables(jvm).ok().filter(|_| jvm.release() >= FIRST_WITH_VIRTUAL_THREADS);
            layout.mounted = tables.and_then(|tables| {
                MountedThreads::calibrate(&tables, Address(own), own_id, lookup::offset_of(id))
            });
            let name = lookup::field(env, &class, c"name", c"Ljava/lang/String;");
            Some(JavaThreads { layout, eetop, id, name })
        });
        found.ok_or_else(|| {
            "its threads are not laid out as HotSpot's are; jprof supports HotSpot 8, 11, 17 and 21 to 27"
                .to_owned()
        })
    }

    /// The calling thread's `JavaThread`, if it has one.
    pub fn current(&self) -> Option<Address> {
        self.layout.current()
    }

    /// The `JavaThread` of a live platform thread.
    pub fn address_of(&self, jni: Jni, thread: &JThread) -> Address {
        // SAFETY: the field is a `long` of `Thread`.
        Address(unsafe { jni.long_field(thread, self.eetop) } as u64)
    }

    /// Whether a thread is virtual. JNI reads a `long` without entering the JVM, which settles it for most threads.
    pub fn is_virtual(&self, jvm: &Jvm, jni: Jni, thread: &JThread) -> bool {
        self.address_of(jni, thread) == Address::NULL && jvm.is_virtual(jni, thread)
    }

    /// `Thread.getId()`, which a subclass cannot override here.
    pub fn id_of(&self, jni: Jni, thread: &JThread) -> u64 {
        // SAFETY: the field is a `long` of `Thread`.
        unsafe { jni.long_field(thread, self.id) as u64 }
    }

    /// Lends a thread's name to `work`, in modified UTF-8.
    ///
    /// It is read from the field, because from JDK 21 `GetThreadInfo` holds up the switches of all virtual threads.
    pub fn with_name<T>(&self, jvm: &Jvm, jni: Jni, thread: &JThread, work: impl FnOnce(&[u8]) -> T) -> T {
        let Some(field) = self.name else {
            return work(&simd_cesu8::mutf8::encode(&jvm.jvmti.thread_name(jni, thread).unwrap_or_default()));
        };
        // SAFETY: the field is `Thread`'s, and holds a `String`.
        match unsafe { jni.field::<JString>(thread, field) } {
            Some(name) => jni.with_bytes(&name, work),
            None => work(&[]),
        }
    }

    /// The name and Java id of a `Thread` object.
    pub fn describe(&self, jvm: &Jvm, jni: Jni, thread: &JThread) -> Thread {
        let name = self.with_name(jvm, jni, thread, decode_text);
        Thread { name, java_id: self.id_of(jni, thread), ..Thread::default() }
    }
}
