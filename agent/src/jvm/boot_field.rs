//! Reads the identity and the fields of the JDK's objects on an application's thread. It runs no code of theirs.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use jni::ids::JFieldID;
use jni::objects::{JClass, JObject};
use jni::refs::Reference;
use jni::sys::jobject;

use super::Jvm;
use super::env::{Jni, jni_call};
use super::references::{Global, Local};

impl Jni {
    /// `System.identityHashCode`, unless the object is null. It is never 0.
    pub fn identity_hash(self, object: &JObject) -> Option<u32> {
        static FUNCTION: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
        if FUNCTION.load(Relaxed).is_null() {
            FUNCTION.store(Jvm::get()?.symbol(c"JVM_IHashCode")?, Relaxed);
        }
        // SAFETY: the function has this type in every release, takes null, and throws nothing.
        let hash = unsafe {
            let function: unsafe extern "system" fn(Jni, jobject) -> u32 =
                std::mem::transmute(FUNCTION.load(Relaxed));
            function(self, object.as_raw())
        };
        Some(hash).filter(|&hash| hash != 0)
    }
}

/// An instance field of a class of the bootstrap loader. Reading it gives `None` for an object of another class, and
/// in a JDK that lacks it.
///
/// The first read initialises the class, so it should be of an instance. It must come from a bootstrap class's native.
pub struct BootField {
    class: &'static CStr,
    name: &'static CStr,
    descriptor: &'static CStr,
    found: OnceLock<Option<(Global<JClass<'static>>, JFieldID)>>,
}

impl BootField {
    /// A field that the class has or inherits.
    pub const fn new(class: &'static CStr, name: &'static CStr, descriptor: &'static CStr) -> BootField {
        BootField { class, name, descriptor, found: OnceLock::new() }
    }

    /// Its class's internal name.
    pub fn class(&self) -> &'static [u8] {
        self.class.to_bytes()
    }

    fn find(&self, jni: Jni) -> Option<(Global<JClass<'static>>, JFieldID)> {
        // SAFETY: the texts are C strings, JNI gives a new reference to a class, and an id that is not null is valid.
        unsafe {
            let class = jni.unless_thrown(jni_call!(jni, v1_1.FindClass, self.class.as_ptr()))?;
            let class = Local::<JClass>::from_raw(jni, class)?;
            let id =
                jni_call!(jni, v1_1.GetFieldID, class.as_raw(), self.name.as_ptr(), self.descriptor.as_ptr());
            let id = JFieldID::from_raw(jni.unless_thrown(id)?);
            Some((Global::new(jni, &*class)?, id))
        }
    }

    fn id_in(&self, jni: Jni, object: &JObject) -> Option<JFieldID> {
        // A thread can be suspended in any JNI call, so none is made while others may wait for the cell.
        if self.found.get().is_none() {
            _ = self.found.set(self.find(jni));
        }
        let (class, id) = self.found.get()?.as_ref()?;
        (!object.is_null() && jni.is_instance(object, class)).then_some(*id)
    }

    /// Lends the value of a field of a class type to `work`, unless it is null.
    pub fn with_value<T>(&self, jni: Jni, object: &JObject, work: impl FnOnce(&JObject) -> T) -> Option<T> {
        let id = self.id_in(jni, object).filter(|_| self.descriptor.to_bytes().starts_with(b"L"))?;
        // SAFETY: the object's class has the field, which holds a reference.
        unsafe { jni.with_field(object, id, work) }
    }

    /// Whether such a field has a value.
    pub fn is_set(&self, jni: Jni, object: &JObject) -> bool {
        self.with_value(jni, object, |_| ()).is_some()
    }

    /// The value of a `long` field.
    pub fn long(&self, jni: Jni, object: &JObject) -> Option<i64> {
        let id = self.id_in(jni, object).filter(|_| self.descriptor == c"J")?;
        // SAFETY: the object's class has the field, which is a `long`.
        Some(unsafe { jni.long_field(object, id) })
    }
}
