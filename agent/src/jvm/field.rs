//! A reference field that may be asked of any object.

use std::ffi::CStr;

use jni::Env;
use jni::ids::JFieldID;
use jni::objects::{JClass, JObject, JThread};
use jni::refs::Reference;
use jprof_sampler::fault::SafeMemory;
use jprof_walk::Memory;

use super::env::{Jni, jni_call};
use super::headers::address_of;
use super::references::{Global, Local};
use super::{GlobalThread, Jvm, lookup};

/// The descriptor of a field that holds a thread.
pub const THREAD: &CStr = c"Ljava/lang/Thread;";
/// Where the fields of a small object can be, after a header of any kind.
const OFFSETS: std::ops::Range<u64> = 8..64;

/// A field, with the class that has it.
pub struct Field {
    pub class: Global<JClass<'static>>,
    id: JFieldID,
}

impl Field {
    /// The descriptor is of a class. Looking the field up initialises its own.
    pub fn find(env: &mut Env, class: &CStr, name: &CStr, descriptor: &CStr) -> Option<Field> {
        let class = lookup::class(env, class)?;
        let id = lookup::field(env, &class, name, descriptor)?;
        Some(Field { class: Global::new(Jni::of(env), &class)?, id })
    }

    /// `None` if the object is of another class, or the value is null.
    pub fn object(&self, jni: Jni, object: &JObject) -> Option<Local<JObject<'static>>> {
        // SAFETY: the object's class has the field, which holds a reference. Callers drop the result in the same frame.
        jni.is_instance(object, &self.class).then(|| unsafe { jni.field(object, self.id) })?
    }

    /// The same for a field that was found with the descriptor [`THREAD`].
    pub fn thread(&self, jni: Jni, object: &JObject) -> Option<GlobalThread> {
        let value = self.object(jni, object)?;
        // SAFETY: the value is a `Thread`, and the reference outlives this second name for it.
        Global::new(jni, &unsafe { JThread::kind_from_raw(value.as_raw()) })
    }

    /// The offset of such a field: of the word that points to a thread once it is set in a new object of class `example`.
    pub fn offset_of_thread(&self, jvm: &Jvm, env: &mut Env, example: &CStr) -> Option<u64> {
        let (class, jni, memory) = (lookup::class(env, example)?, Jni::of(env), SafeMemory::get()?);
        // SAFETY: the reference is valid, and JNI gives a new one.
        let object = unsafe {
            Local::<JObject>::from_raw(
                jni,
                jni.unless_thrown(jni_call!(jni, v1_1.AllocObject, class.as_raw()))?,
            )
        };
        let object = object.filter(|object| jni.is_instance(object, &self.class))?;
        let word = |offset| memory.u32(address_of(memory, &object)?.plus(offset));
        let before: Vec<_> = OFFSETS.step_by(4).map(|offset| (offset, word(offset))).collect();
        // SAFETY: the object's class has the field, which holds a `Thread`.
        jvm.jvmti.with_current_thread(jni, |thread| unsafe {
            jni_call!(jni, v1_1.SetObjectField, object.as_raw(), self.id.into_raw(), thread.as_raw())
        });
        before.into_iter().find(|&(offset, former)| word(offset) != former).map(|(offset, _)| offset)
    }
}
