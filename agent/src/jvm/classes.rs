//! What loaded classes declare, and their retransformation.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use jni::objects::JClass;
use jni::sys::jclass;
use jvmti_bindings::sys::jvmti::{JVMTI_CLASS_STATUS_ERROR, JVMTI_CLASS_STATUS_PREPARED};

use super::Jvm;
use super::env::{Jni, jni_call};
use super::jvmti::{Failure, Jvmti, jvmti_call};
use super::methods::MethodId;

/// A method that a class declares, in modified UTF-8.
pub struct DeclaredMethod {
    /// Its id.
    pub id: MethodId,
    /// Its name.
    pub name: Vec<u8>,
    /// Its descriptor.
    pub descriptor: Vec<u8>,
    /// Its access flags.
    pub access: u16,
}

impl Jvmti {
    fn status(self, class: &JClass) -> i32 {
        let mut status = 0;
        // SAFETY: the reference is valid, and the pointer is writable.
        let _ = unsafe { jvmti_call!(self, GetClassStatus, class.as_raw().cast(), &mut status) };
        status
    }

    /// Whether a class has been linked.
    pub fn is_prepared(self, class: &JClass) -> bool {
        self.status(class) & JVMTI_CLASS_STATUS_PREPARED != 0
    }

    /// Whether the JVM would retransform a class. It refuses one whose initialiser has thrown.
    pub fn is_modifiable(self, class: &JClass) -> bool {
        let mut is_modifiable = 0;
        // SAFETY: the reference is valid, and the pointer is writable.
        let _ = unsafe { jvmti_call!(self, IsModifiableClass, class.as_raw().cast(), &mut is_modifiable) };
        is_modifiable != 0 && self.status(class) & JVMTI_CLASS_STATUS_ERROR == 0
    }

    /// A class's access flags.
    pub fn class_access(self, class: &JClass) -> u16 {
        let mut access = 0;
        // SAFETY: the reference is valid, and the pointer is writable.
        let _ = unsafe { jvmti_call!(self, GetClassModifiers, class.as_raw().cast(), &mut access) };
        access as u16
    }

    /// The methods of a prepared class. This creates their ids.
    pub fn declared_methods(self, class: &JClass) -> Vec<DeclaredMethod> {
        let describe = |id: MethodId| {
            let (mut name, mut descriptor, mut access) = (null_mut(), null_mut(), 0);
            // SAFETY: the reference keeps the method's class loaded, and the strings are JVMTI's.
            unsafe {
                jvmti_call!(self, GetMethodModifiers, id.raw(), &mut access).ok()?;
                jvmti_call!(self, GetMethodName, id.raw(), &mut name, &mut descriptor, null_mut()).ok()?;
                let take = |text: *mut c_char| self.take_array(text.cast::<u8>(), libc::strlen(text) as i32);
                Some(DeclaredMethod {
                    id,
                    name: take(name),
                    descriptor: take(descriptor),
                    access: access as u16,
                })
            }
        };
        self.methods_of(class).into_iter().filter_map(describe).collect()
    }

    /// Whether any text in a class's constant pool passes a test; true if the pool cannot be read. The pool has the names
    /// of the class's methods and annotations, and reading it neither links the class nor creates ids.
    pub fn any_constant(self, class: &JClass, mut test: impl FnMut(&[u8]) -> bool) -> bool {
        let (mut count, mut length, mut bytes) = (0, 0, null_mut());
        // SAFETY: the reference is valid, and JVMTI sets all outputs or none.
        let pool = unsafe {
            let read = jvmti_call!(
                self,
                GetConstantPool,
                class.as_raw().cast(),
                &mut count,
                &mut length,
                &mut bytes
            );
            if read.is_err() {
                return true;
            }
            self.take_array(bytes, length)
        };
        let mut rest = &pool[..];
        loop {
            let size = match *rest {
                [] => return false,
                [1, high, low, ..] => 3 + usize::from(u16::from_be_bytes([high, low])),
                [7 | 8 | 16 | 19 | 20, ..] => 3,
                [15, ..] => 4,
                [3 | 4 | 9..=12 | 17 | 18, ..] => 5,
                [5 | 6, ..] => 9,
                _ => return true,
            };
            match rest.split_at_checked(size) {
                Some(([1, _, _, text @ ..], _)) if test(text) => return true,
                Some((_, after)) => rest = after,
                None => return true,
            }
        }
    }

    /// Passes classes through every agent's `ClassFileLoadHook` again, on this thread, and then replaces them all in one
    /// pause, or none.
    pub fn retransform(self, classes: &[&JClass]) -> Result<(), Failure> {
        let classes: Vec<_> = classes.iter().map(|class| class.as_raw().cast()).collect();
        // SAFETY: the references are valid.
        unsafe { jvmti_call!(self, RetransformClasses, classes.len() as i32, classes.as_ptr()) }
    }
}

impl Jni {
    /// Whether one class is another, or extends or implements it.
    pub fn is_subtype(self, class: &JClass, of: &JClass) -> bool {
        // SAFETY: both references are valid, and are checked not to be null.
        !class.is_null()
            && !of.is_null()
            && unsafe { jni_call!(self, v1_1.IsAssignableFrom, class.as_raw(), of.as_raw()) }
    }
}

impl Jvm {
    /// A function that counts a class's methods without linking it or creating ids, which JDK 8 takes quadratic time for
    /// (JDK-8062116). HotSpot exports it for the old verifier.
    pub fn method_counter(&self, jni: Jni) -> impl Fn(&JClass) -> usize {
        const EXPORT: &CStr = c"JVM_GetClassMethodsCount";
        type Count = unsafe extern "C" fn(Jni, jclass) -> i32;
        // SAFETY: the export has this type.
        let count = self.symbol(EXPORT).map(|export| unsafe { std::mem::transmute::<*mut _, Count>(export) });
        let jvmti = self.jvmti;
        move |class| match count {
            // SAFETY: the reference is to a class that is neither an array nor primitive, since it is modifiable.
            Some(count) if jvmti.is_modifiable(class) => unsafe { count(jni, class.as_raw()) as usize },
            _ => jvmti.methods_of(class).len(),
        }
    }
}
