//! What it takes to read the Java heap from outside the JVM, and to have the collector run.

use jni::objects::JObject;
use jni::signature::JavaType;
use jni::sys::jvalue;
use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, FrameRoots, RootSets, Shapes, Spaces};

use super::env::Jni;
use super::headers::{self, Headers};
use super::jvmti::{Jvmti, jvmti_call};
use super::references::{Global, Weak};
use super::{Jvm, layout, lookup};

/// The heap's layout.
pub struct HeapLayout {
    /// The way to read it.
    pub memory: SafeMemory,
    /// Its generations and regions.
    pub spaces: Spaces,
    /// Its objects.
    pub shapes: Shapes,
    /// The references into it.
    pub roots: RootSets,
    /// Those in frames; `None` if frames cannot be told apart.
    pub frames: Option<FrameRoots>,
}

impl HeapLayout {
    /// Works the layout out from the calling thread, which is one of the agent's own. `None` under ZGC.
    pub fn discover(jvm: &Jvm, jni: Jni) -> Option<HeapLayout> {
        let tables = layout::tables(jvm).ok()?;
        let Headers { memory, classes } = Headers::under_any_collector(jvm, jni)?;
        let global = jvm.jvmti.with_current_thread(jni, |thread| Global::new(jni, thread))??;
        Some(HeapLayout {
            memory,
            spaces: Spaces::read(&tables)?,
            shapes: Shapes::read(&tables, classes)?,
            // From JDK 21, the handle has a tag in its low bits.
            roots: RootSets::read(&tables, Address(global.as_raw() as u64 & !7))?,
            frames: layout::vm(jvm).ok().and_then(|vm| FrameRoots::read(&tables, vm)),
        })
    }
}

/// Where the object of a local reference is now.
pub fn address_of(local: &JObject) -> Option<Address> {
    headers::address_of(SafeMemory::get()?, local)
}

/// An object that a static field leads to through instances and an array, with which to test a reader of the heap.
pub fn known_reachable(jni: Jni) -> Option<Weak> {
    jni.frame(|env| {
        let (system, name) =
            (lookup::class(env, c"java/lang/System")?, lookup::string(env, c"java.vm.version")?);
        let get =
            lookup::static_method(env, &system, c"getProperty", c"(Ljava/lang/String;)Ljava/lang/String;")?;
        // SAFETY: the method is the class's, takes a string and returns one.
        let value = unsafe {
            env.call_static_method_unchecked(&system, get, JavaType::Object, &[jvalue { l: name.as_raw() }])
        };
        Weak::new(jni, &value.ok()?.l().ok().filter(|value| !value.is_null())?)
    })
}

/// Returns once the safepoint in progress has ended, if there is one: no thread can enter the JVM until then.
pub fn wait_out_safepoint(jni: Jni) {
    jni.is_same(&JObject::null(), &JObject::null());
}

impl Jvmti {
    /// Has the whole heap collected, and waits for that. Only ZGC is sure to do it while the application runs.
    pub fn collect_garbage(self) -> bool {
        // SAFETY: takes no argument.
        unsafe { jvmti_call!(self, ForceGarbageCollection) }.is_ok()
    }
}
