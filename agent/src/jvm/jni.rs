//! The few JNI functions that the agent needs. None leaves an exception pending.

use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null, null_mut};

use jvmti_bindings::sys::jni::{JNIEnv, jfieldID};

use super::Jvm;

/// Calls a function of the JNI table. The caller answers for the arguments.
macro_rules! jni_call {
    ($jni:expr, $function:ident $(, $argument:expr)*) => {
        ((**$jni.raw()).$function)($jni.raw() $(, $argument)*)
    };
}
pub(crate) use jni_call;

/// The local references that a frame may make without asking for more.
const FRAME_CAPACITY: i32 = 64;

/// One thread's JNI environment.
#[derive(Clone, Copy)]
pub struct Jni(*mut JNIEnv);

/// A reference that is not null. A local one is valid until its [`Jni::frame`] or callback ends.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Object(NonNull<c_void>);

impl Object {
    /// Wraps a reference that came from the JVM.
    pub fn from_raw(raw: *mut c_void) -> Option<Object> {
        NonNull::new(raw).map(Object)
    }

    /// The reference as JNI takes it.
    pub fn raw(self) -> *mut c_void {
        self.0.as_ptr()
    }
}

/// A reference that any thread may use. It must be dropped on an attached thread, or it leaks.
pub struct Global(Object);

// SAFETY: a global reference belongs to no thread.
unsafe impl Send for Global {}
// SAFETY: as above.
unsafe impl Sync for Global {}

impl Global {
    /// The reference, valid while `self` lives.
    pub fn object(&self) -> Object {
        self.0
    }
}

impl Drop for Global {
    fn drop(&mut self) {
        if let Some(jni) = Jvm::get().and_then(Jvm::jni) {
            // SAFETY: the reference is global, and is deleted once.
            unsafe { jni_call!(jni, DeleteGlobalRef, self.0.raw()) };
        }
    }
}

/// An instance field. It may be read only from instances of the class that it was found in.
#[derive(Clone, Copy)]
pub struct Field(jfieldID);

// SAFETY: a field id belongs to no thread.
unsafe impl Send for Field {}
// SAFETY: as above.
unsafe impl Sync for Field {}

impl Jni {
    /// # Safety
    /// `raw` is the calling thread's environment.
    pub unsafe fn from_raw(raw: *mut JNIEnv) -> Jni {
        Jni(raw)
    }

    /// The environment as JNI takes it.
    pub fn raw(self) -> *mut JNIEnv {
        self.0
    }

    /// Runs `work`, and frees the local references that it made.
    pub fn frame<T>(self, work: impl FnOnce() -> T) -> T {
        struct Frame(Jni);
        impl Drop for Frame {
            fn drop(&mut self) {
                // SAFETY: pops the frame that was pushed for this value.
                unsafe { jni_call!(self.0, PopLocalFrame, null_mut()) };
            }
        }
        // SAFETY: takes no pointer.
        let _frame = (unsafe { jni_call!(self, PushLocalFrame, FRAME_CAPACITY) } == 0).then(|| Frame(self));
        work()
    }

    /// Tells `-Xcheck:jni` that JVMTI has just made this many local references on purpose.
    pub fn expect_references(self, count: usize) {
        // SAFETY: takes no pointer.
        unsafe { jni_call!(self, EnsureLocalCapacity, (count as i32).saturating_add(FRAME_CAPACITY)) };
        self.clear_exception();
    }

    /// Clears the pending exception, and says whether there was one.
    pub fn clear_exception(self) -> bool {
        // SAFETY: neither takes a pointer.
        unsafe {
            let thrown = jni_call!(self, ExceptionCheck) != 0;
            if thrown {
                jni_call!(self, ExceptionClear);
            }
            thrown
        }
    }

    fn checked(self, raw: *mut c_void) -> Option<*mut c_void> {
        (!self.clear_exception() && !raw.is_null()).then_some(raw)
    }

    /// A class by its internal name. This initialises it.
    pub fn class(self, name: &CStr) -> Option<Object> {
        // SAFETY: the name is a C string.
        self.checked(unsafe { jni_call!(self, FindClass, name.as_ptr()) }).and_then(Object::from_raw)
    }

    /// Defines a class in the bootstrap loader.
    pub fn define_class(self, class_file: &[u8]) -> Option<Object> {
        let (bytes, length) = (class_file.as_ptr().cast(), class_file.len() as i32);
        // SAFETY: the JVM only reads the slice.
        self.checked(unsafe { jni_call!(self, DefineClass, null(), null_mut(), bytes, length) })
            .and_then(Object::from_raw)
    }

    /// An object's class.
    pub fn class_of(self, object: Object) -> Option<Object> {
        // SAFETY: the reference is valid.
        Object::from_raw(unsafe { jni_call!(self, GetObjectClass, object.raw()) })
    }

    /// Whether `object instanceof class`.
    pub fn is_instance(self, object: Object, class: Object) -> bool {
        // SAFETY: both references are valid.
        unsafe { jni_call!(self, IsInstanceOf, object.raw(), class.raw()) != 0 }
    }

    /// Whether two references are to the same object.
    pub fn is_same(self, first: Object, second: Object) -> bool {
        // SAFETY: both references are valid.
        unsafe { jni_call!(self, IsSameObject, first.raw(), second.raw()) != 0 }
    }

    /// An instance field of a class or of its ancestors, whatever its access.
    pub fn field(self, class: Object, name: &CStr, descriptor: &CStr) -> Option<Field> {
        // SAFETY: the reference is valid, and the texts are C strings.
        self.checked(unsafe { jni_call!(self, GetFieldID, class.raw(), name.as_ptr(), descriptor.as_ptr()) })
            .map(Field)
    }

    /// The value of a `long` field.
    pub fn long(self, object: Object, field: Field) -> i64 {
        // SAFETY: see `Field`.
        unsafe { jni_call!(self, GetLongField, object.raw(), field.0) }
    }

    /// The value of a reference field.
    pub fn object(self, object: Object, field: Field) -> Option<Object> {
        // SAFETY: see `Field`.
        Object::from_raw(unsafe { jni_call!(self, GetObjectField, object.raw(), field.0) })
    }

    /// The value of a static reference field.
    pub fn static_object(self, class: Object, name: &CStr, descriptor: &CStr) -> Option<Object> {
        // SAFETY: the field is looked up in the class that it is read from.
        unsafe {
            let field = self.checked(jni_call!(
                self,
                GetStaticFieldID,
                class.raw(),
                name.as_ptr(),
                descriptor.as_ptr()
            ))?;
            Object::from_raw(jni_call!(self, GetStaticObjectField, class.raw(), field))
        }
    }

    /// What a method that takes nothing and returns `int` gives.
    pub fn call_int(self, object: Object, name: &CStr) -> Option<i32> {
        // SAFETY: the method is looked up in the object's own class, with the type that it is called with.
        self.frame(|| unsafe {
            let class = self.class_of(object)?;
            let method =
                self.checked(jni_call!(self, GetMethodID, class.raw(), name.as_ptr(), c"()I".as_ptr()))?;
            let result = jni_call!(self, CallIntMethodA, object.raw(), method, null());
            (!self.clear_exception()).then_some(result)
        })
    }

    /// The length of an array.
    pub fn length(self, array: Object) -> usize {
        // SAFETY: the reference is valid.
        unsafe { jni_call!(self, GetArrayLength, array.raw()) as usize }
    }

    /// An element of an array of references.
    pub fn element(self, array: Object, index: usize) -> Option<Object> {
        // SAFETY: the reference is valid, and the JVM checks the index.
        self.checked(unsafe { jni_call!(self, GetObjectArrayElement, array.raw(), index as i32) })
            .and_then(Object::from_raw)
    }

    /// A global reference to the same object.
    pub fn global(self, object: Object) -> Option<Global> {
        // SAFETY: the reference is valid.
        Object::from_raw(unsafe { jni_call!(self, NewGlobalRef, object.raw()) }).map(Global)
    }
}

/// Decodes the JVM's modified UTF-8, which spells NUL in two bytes and other planes as surrogate pairs.
pub fn decode_text(bytes: &[u8]) -> String {
    simd_cesu8::mutf8::decode_lossy(bytes).into_owned()
}
