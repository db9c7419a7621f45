//! Owned references, which any attached thread may make and drop.
//!
//! The `jni` crate's own need its `Env`, and attach a thread that drops one while it is not attached.

use std::ops::Deref;

use jni::ids::JFieldID;
use jni::objects::{JClass, JObject, JObjectArray};
use jni::refs::Reference;
use jni::sys::jobject;
use jprof_walk::Address;

use super::Jvm;
use super::env::{Jni, jni_call};

/// A local reference that is deleted when it is dropped, so that a callback needs no frame.
pub(super) struct Local<T: Reference<GlobalKind = T>> {
    jni: Jni,
    reference: T,
}

impl<T: Reference<GlobalKind = T>> Local<T> {
    /// Takes over a reference, unless it is null.
    ///
    /// # Safety
    /// `raw` is a new local reference to a `T`, or null. The result is dropped before the current frame ends.
    pub unsafe fn from_raw(jni: Jni, raw: jobject) -> Option<Local<T>> {
        // SAFETY: the caller's promises. The reference can only be borrowed from the result.
        (!raw.is_null()).then(|| Local { jni, reference: unsafe { T::global_kind_from_raw(raw) } })
    }
}

impl<T: Reference<GlobalKind = T>> Deref for Local<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.reference
    }
}

impl<T: Reference<GlobalKind = T>> Drop for Local<T> {
    fn drop(&mut self) {
        // SAFETY: the reference is local and still valid, and is deleted once.
        unsafe { jni_call!(self.jni, v1_1.DeleteLocalRef, self.reference.as_raw()) };
    }
}

impl Jni {
    /// Lends an object's class to `work`, unless the object is null.
    pub fn with_class_of<T>(self, object: &JObject, work: impl FnOnce(&JClass) -> T) -> Option<T> {
        let object = Some(object.as_raw()).filter(|object| !object.is_null())?;
        // SAFETY: the reference is valid, and JNI gives a new one to a class.
        let class = unsafe { Local::<JClass>::from_raw(self, jni_call!(self, v1_1.GetObjectClass, object)) }?;
        Some(work(&class))
    }

    /// Lends a local reference to the same object to `work`.
    pub(super) fn with_local<T>(self, object: &JObject, work: impl FnOnce(&JObject) -> T) -> Option<T> {
        // SAFETY: the reference is valid, and JNI gives a new one.
        unsafe { Local::<JObject>::from_raw(self, jni_call!(self, v1_2.NewLocalRef, object.as_raw())) }
            .map(|local| work(&local))
    }

    /// Lends an element of an array to `work`, unless it is null.
    ///
    /// # Safety
    /// The array is not null, and has this index.
    pub(super) unsafe fn with_element<T>(
        self,
        array: &JObjectArray,
        index: usize,
        work: impl FnOnce(&JObject) -> T,
    ) -> Option<T> {
        // SAFETY: the caller's promise, and JNI gives a new reference.
        let element = unsafe {
            Local::<JObject>::from_raw(
                self,
                jni_call!(self, v1_1.GetObjectArrayElement, array.as_raw(), index as i32),
            )
        }?;
        Some(work(&element))
    }

    /// Lends the value of a reference field to `work`, unless the object or the value is null.
    ///
    /// # Safety
    /// The object's class has this field, and it holds a reference.
    pub(super) unsafe fn with_field<T>(
        self,
        object: &JObject,
        field: JFieldID,
        work: impl FnOnce(&JObject) -> T,
    ) -> Option<T> {
        // SAFETY: the caller's promise.
        unsafe { self.field::<JObject>(object, field) }.map(|value| work(&value))
    }

    /// The value of a reference field, unless the object or the value is null.
    ///
    /// # Safety
    /// The object's class has this field, and it holds a `T`. The result is dropped before the current frame ends.
    pub(super) unsafe fn field<T: Reference<GlobalKind = T>>(
        self,
        object: &JObject,
        field: JFieldID,
    ) -> Option<Local<T>> {
        let object = Some(object.as_raw()).filter(|object| !object.is_null())?;
        // SAFETY: the caller's promises, and JNI gives a new reference.
        unsafe { Local::from_raw(self, jni_call!(self, v1_1.GetObjectField, object, field.into_raw())) }
    }
}

/// A reference that any thread may use. It must be dropped on an attached thread, or it leaks.
pub struct Global<T: Reference>(T);

impl<T: Reference> Global<T> {
    /// Refers to the same object.
    pub fn new<O: Reference<GlobalKind = T>>(jni: Jni, object: &O) -> Option<Global<T>> {
        // SAFETY: the reference is valid.
        let raw = unsafe { jni_call!(jni, v1_1.NewGlobalRef, object.as_raw()) };
        // SAFETY: it is global, and of the object's type. It can only be borrowed from the result.
        (!raw.is_null()).then(|| Global(unsafe { O::global_kind_from_raw(raw) }))
    }
}

impl<T: Reference> Deref for Global<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Reference> Drop for Global<T> {
    fn drop(&mut self) {
        if let Some(jni) = Jvm::get().and_then(Jvm::jni) {
            // SAFETY: the reference is global, and is deleted once.
            unsafe { jni_call!(jni, v1_1.DeleteGlobalRef, self.0.as_raw()) };
        }
    }
}

/// A reference that does not keep its object alive. It must be dropped on an attached thread, or it leaks.
pub struct Weak(JObject<'static>);

impl Weak {
    /// Refers to an object.
    pub fn new(jni: Jni, object: &JObject) -> Option<Weak> {
        // SAFETY: the reference is valid.
        let raw = jni.unless_thrown(unsafe { jni_call!(jni, v1_2.NewWeakGlobalRef, object.as_raw()) })?;
        // SAFETY: it is a weak global reference, and never leaves the result.
        Some(Weak(unsafe { JObject::global_kind_from_raw(raw) }))
    }

    /// Refers to a new object of the smallest size, which is garbage from the start.
    pub fn to_garbage(jni: Jni) -> Option<Weak> {
        // SAFETY: takes no pointer.
        let raw = jni.unless_thrown(unsafe { jni_call!(jni, v1_1.NewByteArray, 0) })?;
        // SAFETY: JNI has given a new reference.
        let garbage = unsafe { Local::<JObject>::from_raw(jni, raw) }?;
        Weak::new(jni, &garbage)
    }

    /// Whether it refers to this object.
    pub fn is_of(&self, jni: Jni, object: &JObject) -> bool {
        jni.is_same(&self.0, object)
    }

    /// Lends the object to `work`, unless it has been collected.
    pub(super) fn with_object<T>(&self, jni: Jni, work: impl FnOnce(&JObject) -> T) -> Option<T> {
        jni.with_local(&self.0, work)
    }

    /// The word in which the collector keeps the object's address. The handle is that word's address, with a tag.
    pub fn slot(&self) -> Address {
        Address(self.0.as_raw() as u64 & !7)
    }

    /// A local reference to the object, unless it has been collected. It must be dropped in the current frame.
    pub(super) fn to_local(&self, jni: Jni) -> Option<Local<JObject<'static>>> {
        // SAFETY: the reference is valid, and JNI gives a new one.
        unsafe { Local::from_raw(jni, jni_call!(jni, v1_2.NewLocalRef, self.0.as_raw())) }
    }

    /// Whether a collection has found the object unreachable. Asking does not keep it alive.
    pub fn is_cleared(&self, jni: Jni) -> bool {
        jni.is_same(&self.0, &JObject::null())
    }
}

impl Drop for Weak {
    fn drop(&mut self) {
        if let Some(jni) = Jvm::get().and_then(Jvm::jni) {
            // SAFETY: the reference is weak, and is deleted once.
            unsafe { jni_call!(jni, v1_2.DeleteWeakGlobalRef, self.0.as_raw()) };
        }
    }
}
