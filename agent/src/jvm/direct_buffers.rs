//! The JDK's count of the memory of direct buffers, read without running any Java code.

use std::ffi::c_void;

use jni::ids::JFieldID;
use jni::objects::{JClass, JObject, JString};
use jni::sys::{jclass, jobject};

use super::env::Jni;
use super::references::{Global, Local};
use super::{Jvm, linker, lookup};

type FindLoadedClass = unsafe extern "C" fn(Jni, jobject, jobject) -> jclass;

/// Where `java.nio.Bits` keeps the count.
#[derive(Default)]
pub struct DirectBuffers {
    /// Made once, since the heap may be full later.
    class_name: Option<Global<JString<'static>>>,
    /// An `AtomicLong` and the field of its value, once the class has been initialised.
    counter: Option<(Global<JObject<'static>>, JFieldID)>,
}

impl DirectBuffers {
    /// The bytes that they have now; `None` if this JDK counts them elsewhere. Only for the agent's own threads.
    pub fn bytes(&mut self, jni: Jni) -> Option<u64> {
        if self.counter.is_none() {
            let jvm = Jvm::get()?;
            let Some(bits) = self.loaded_class(jvm, jni)?.filter(|bits| jvm.jvmti.is_initialised(bits))
            else {
                return Some(0);
            };
            self.counter = jni.frame(|env| {
                let descriptor = c"Ljava/util/concurrent/atomic/AtomicLong;";
                let counter = lookup::static_object(env, &bits, c"RESERVED_MEMORY", descriptor)
                    .or_else(|| lookup::static_object(env, &bits, c"reservedMemory", descriptor))?;
                let class = env.get_object_class(&counter).ok()?;
                Some((Global::new(jni, &counter)?, lookup::field(env, &class, c"value", c"J")?))
            });
        }
        let (counter, value) = self.counter.as_ref()?;
        // SAFETY: the field is a `long` of the object's class.
        u64::try_from(unsafe { jni.long_field(counter, *value) }).ok()
    }

    /// To load the class would run the application's class loader or its agents' transformers.
    fn loaded_class(&mut self, jvm: &Jvm, jni: Jni) -> Option<Option<Local<JClass<'static>>>> {
        if self.class_name.is_none() {
            self.class_name = jni.frame(|env| Global::new(jni, &lookup::string(env, c"java.nio.Bits")?));
        }
        let (export, name) = (jvm.symbol(c"JVM_FindLoadedClass")?, self.class_name.as_ref()?);
        // SAFETY: the export has this type, takes null for the bootstrap loader, and gives a new reference or null.
        unsafe {
            let find = std::mem::transmute::<*mut c_void, FindLoadedClass>(export);
            Some(linker::result(jni, find(jni, std::ptr::null_mut(), name.as_raw())))
        }
    }
}
