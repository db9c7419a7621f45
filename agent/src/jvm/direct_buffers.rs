//! The JDK's count of the memory of direct buffers, read without running any Java code.

use std::ffi::{c_char, c_void};

use jni::ids::JFieldID;
use jni::objects::{JClass, JObject};
use jni::sys::jclass;

use super::env::Jni;
use super::references::Global;
use super::{Jvm, linker, lookup};

/// The `AtomicLong` that `java.nio.Bits` counts in, and the field of its value, once that class has been initialised.
#[derive(Default)]
pub struct DirectBuffers(Option<(Global<JObject<'static>>, JFieldID)>);

impl DirectBuffers {
    /// The bytes that they have now; `None` if this JDK counts them elsewhere. Only for the agent's own threads.
    pub fn bytes(&mut self, jni: Jni) -> Option<u64> {
        if self.0.is_none() {
            let jvm = Jvm::get()?;
            let export = jvm.symbol(c"JVM_FindClassFromBootLoader")?;
            // SAFETY: the export has this type, and gives a new reference or null. Unlike `FindClass`, it neither asks
            // the application's class loader nor initialises the class.
            let bits = unsafe {
                let find = std::mem::transmute::<
                    *mut c_void,
                    unsafe extern "C" fn(Jni, *const c_char) -> jclass,
                >(export);
                linker::result::<JClass>(jni, find(jni, c"java/nio/Bits".as_ptr()))
            }?;
            if !jvm.jvmti.is_initialised(&bits) {
                return Some(0);
            }
            self.0 = jni.frame(|env| {
                let descriptor = c"Ljava/util/concurrent/atomic/AtomicLong;";
                let counter = lookup::static_object(env, &bits, c"RESERVED_MEMORY", descriptor)
                    .or_else(|| lookup::static_object(env, &bits, c"reservedMemory", descriptor))?;
                let class = env.get_object_class(&counter).ok()?;
                Some((Global::new(jni, &counter)?, lookup::field(env, &class, c"value", c"J")?))
            });
        }
        let (counter, value) = self.0.as_ref()?;
        // SAFETY: the field is a `long` of the object's class.
        u64::try_from(unsafe { jni.long_field(counter, *value) }).ok()
    }
}
