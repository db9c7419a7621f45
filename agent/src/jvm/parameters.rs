//! Reads the names of methods' parameters as reflection has them. Any Java thread may do so.

use jni::ids::{JFieldID, JMethodID};
use jni::objects::{JClass, JObject, JObjectArray, JString};
use jprof_bytecode::{AccessFlags, Parameter};

use super::classes::DeclaredMethod;
use super::env::{Jni, jni_call};
use super::linker::result;
use super::lookup;

/// The members of `Executable` and `Parameter` that it takes.
pub struct Parameters {
    of_executable: JMethodID,
    name: JFieldID,
    modifiers: JFieldID,
}

impl Parameters {
    /// Looks them up, on one of the agent's own threads.
    pub fn new(jni: Jni) -> Option<Parameters> {
        jni.frame(|env| {
            let executable = lookup::class(env, c"java/lang/reflect/Executable")?;
            let parameter = lookup::class(env, c"java/lang/reflect/Parameter")?;
            Some(Parameters {
                of_executable: lookup::method(
                    env,
                    &executable,
                    c"getParameters0",
                    c"()[Ljava/lang/reflect/Parameter;",
                )?,
                name: lookup::field(env, &parameter, c"name", c"Ljava/lang/String;")?,
                modifiers: lookup::field(env, &parameter, c"modifiers", c"I")?,
            })
        })
    }

    /// Those of one of a class's methods, if its class file named them. This loads the classes in its descriptor.
    pub fn of(&self, jni: Jni, class: &JClass, method: &DeclaredMethod) -> Option<Vec<Parameter>> {
        if method.descriptor.starts_with(b"()") {
            return None;
        }
        let is_static = AccessFlags::from_bits_retain(method.access).contains(AccessFlags::STATIC);
        // SAFETY: the method is the class's, which the reference keeps loaded. `getParameters0` takes no argument, and each
        // result is a new reference or null.
        let parameters = unsafe {
            let reflected =
                jni_call!(jni, v1_2.ToReflectedMethod, class.as_raw(), method.id.raw().cast(), is_static);
            let (reflected, id) = (result::<JObject>(jni, reflected)?, self.of_executable.into_raw());
            result::<JObjectArray>(
                jni,
                jni_call!(jni, v1_1.CallObjectMethodA, reflected.as_raw(), id, std::ptr::null()),
            )?
        };
        // SAFETY: the object is a `Parameter`, which has both fields.
        let read = |parameter: &JObject| unsafe {
            let name =
                jni.field::<JString>(parameter, self.name).map(|name| jni.with_bytes(&name, <[u8]>::to_vec));
            let flags = jni_call!(jni, v1_1.GetIntField, parameter.as_raw(), self.modifiers.into_raw());
            (name.unwrap_or_default(), flags as u16)
        };
        // SAFETY: the array is not null, and has each index.
        unsafe {
            let count = jni_call!(jni, v1_1.GetArrayLength, parameters.as_raw()) as usize;
            (0..count).map(|index| jni.with_element(&parameters, index, read)).collect()
        }
    }
}
