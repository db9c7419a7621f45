//! Reads the application's objects on its own threads, by the names of their fields.
//!
//! Nothing here runs Java code, loads or initialises a class, or can throw. What is missing or of another type reads as
//! null, so a version of a library that lacks a field does no harm.

mod collections;
mod site;

use std::marker::PhantomData;
use std::ptr::null_mut;

use jni::objects::{JClass, JObject, JString};
use jni::refs::Reference;
use jni::sys::jobject;

pub use self::site::Site;
use self::site::{Member, Resolved};
use super::Jvm;
use super::env::{Jni, jni_call};

const STRING: &str = "Ljava/lang/String;";
/// More local references than any hook makes. Only `-Xcheck:jni` counts them, and only past 32. JDK 8 grants up to 4,096.
const MANY_REFERENCES: i32 = 2048;
/// A chain of wrappers is followed for this many links.
const MAX_WRAPPERS: usize = 32;

/// `field!(value, a.b)` is the object in `value.a.b`, and `field!(value, int a)` is a number. A name that Rust lacks is quoted.
macro_rules! field {
    (@site $name:expr) => {{
        static SITE: $crate::jvm::values::Site = $crate::jvm::values::Site::new($name);
        &SITE
    }};
    ($value:expr, int $name:ident) => { $value.int($crate::jvm::values::field!(@site stringify!($name))) };
    ($value:expr, $name:literal) => { $value.object($crate::jvm::values::field!(@site $name)) };
    ($value:expr, $($name:ident).+) => { $value$(.object($crate::jvm::values::field!(@site stringify!($name))))+ };
}
pub(crate) use field;

/// An object or null, for the length of one native call. Its local reference ends with that call, which costs nothing.
#[derive(Clone, Copy)]
pub struct Value<'call> {
    jni: Jni,
    raw: jobject,
    /// The field that it was read from.
    source: Option<&'static Resolved>,
    call: PhantomData<&'call ()>,
}

impl<'call> Value<'call> {
    /// An argument of the native call.
    #[inline(always)]
    pub fn of(jni: Jni, object: &'call JObject) -> Value<'call> {
        Value { jni, raw: object.as_raw(), source: None, call: PhantomData }
    }

    #[inline(always)]
    fn with(self, raw: jobject, source: Option<&'static Resolved>) -> Value<'call> {
        Value { raw, source, ..self }
    }

    /// Null.
    #[inline(always)]
    pub fn null(self) -> Value<'call> {
        self.with(null_mut(), None)
    }

    /// Itself, unless it is null.
    #[inline(always)]
    pub fn some(self) -> Option<Value<'call>> {
        (!self.raw.is_null()).then_some(self)
    }

    /// Itself, or another if it is null.
    pub fn or(self, other: impl FnOnce() -> Value<'call>) -> Value<'call> {
        self.some().unwrap_or_else(other)
    }

    fn class(self) -> Option<JClass<'static>> {
        // SAFETY: the reference is valid and not null, and JNI gives one to a class. No caller keeps it.
        Some(unsafe {
            JClass::global_kind_from_raw(jni_call!(self.jni, v1_1.GetObjectClass, self.some()?.raw))
        })
    }

    /// The object in one of its fields.
    pub fn object(self, site: &'static Site) -> Value<'call> {
        let Some((resolved, member)) = site.resolve(self).and_then(|it| Some((it, it.member.as_ref()?)))
        else {
            return self.null();
        };
        if !matches!(member.descriptor.as_bytes(), [b'L' | b'[', ..]) {
            return self.null();
        }
        // SAFETY: the object is not null, and its class has this field, which holds a reference.
        self.with(
            unsafe { jni_call!(self.jni, v1_1.GetObjectField, self.raw, member.id.into_raw()) },
            Some(resolved),
        )
    }

    /// The `int` in one of its fields.
    pub fn int(self, site: &'static Site) -> Option<i32> {
        let member = site.resolve(self)?.member.as_ref().filter(|member| member.descriptor == "I")?;
        // SAFETY: the object is not null, and its class has this field, of that type.
        Some(unsafe { jni_call!(self.jni, v1_1.GetIntField, self.raw, member.id.into_raw()) })
    }

    /// The descriptor of the field that it was read from, unless it is null.
    fn declared_type(self) -> Option<&'static str> {
        self.some()?.source?.member.as_ref().map(|Member { descriptor, .. }| descriptor.as_str())
    }

    /// Lends its characters to `work` in modified UTF-8, if it is a `String`.
    pub fn text<T>(self, work: impl FnOnce(&[u8]) -> T) -> Option<T> {
        static CLASS: Site = Site::new("");
        let is_string = self.declared_type() == Some(STRING) || CLASS.resolve(self)?.is_string;
        // SAFETY: the reference is valid, and to a `String`.
        is_string.then(|| self.jni.with_bytes(&unsafe { JString::global_kind_from_raw(self.raw) }, work))
    }

    /// Its length, if it is an array whose descriptor starts in this way.
    fn length(self, descriptor: &str) -> Option<usize> {
        self.declared_type().filter(|declared| declared.starts_with(descriptor))?;
        // SAFETY: the reference is valid, and to an array.
        Some(unsafe { jni_call!(self.jni, v1_1.GetArrayLength, self.raw) } as usize)
    }

    /// Copies part of a `byte[]`, or all from `start` on, if that is in bounds and fits the buffer.
    pub fn bytes(self, start: i32, count: Option<i32>, buffer: &mut [u8]) -> Option<&[u8]> {
        let rest = self.length("[B")?.checked_sub(start.try_into().ok()?)?;
        let count = count.map_or(Some(rest), |count| count.try_into().ok()).filter(|&count| count <= rest)?;
        let buffer = buffer.get_mut(..count)?;
        // SAFETY: the array has these bytes, and the buffer has room for them.
        unsafe {
            jni_call!(
                self.jni,
                v1_1.GetByteArrayRegion,
                self.raw,
                start,
                count as i32,
                buffer.as_mut_ptr().cast()
            )
        };
        Some(buffer)
    }

    /// The length of an array of objects, and a function that gives its elements.
    fn elements(self) -> (usize, impl Fn(usize) -> Value<'call>) {
        let length = self.length("[L").unwrap_or(0);
        (length, move |index| match index < length {
            // SAFETY: it is an array of references, and has this index.
            true => self.with(
                unsafe { jni_call!(self.jni, v1_1.GetObjectArrayElement, self.raw, index as i32) },
                None,
            ),
            false => self.null(),
        })
    }

    fn expect_many_references(self) {
        self.jni.expect_references(MANY_REFERENCES);
    }

    /// What `find` gives for it, or else for the first of the objects that it wraps.
    pub fn unwrap(self, inner: impl Fn(Self) -> Self, find: impl Fn(Self) -> Self) -> Value<'call> {
        find(self).or(|| {
            self.expect_many_references();
            let chain = std::iter::successors(inner(self).some(), |&outer| inner(outer).some());
            chain.take(MAX_WRAPPERS).find_map(|value| find(value).some()).unwrap_or(self.null())
        })
    }

    /// Its identity hash.
    pub fn identity(self) -> Option<u32> {
        // SAFETY: the reference is valid, and is not kept.
        self.jni.identity_hash(&unsafe { JObject::global_kind_from_raw(self.some()?.raw) })
    }

    /// Lends the name of its class to `work`, as `java/lang/String`. A hidden class's has no address.
    pub fn class_name<T>(self, work: impl FnOnce(&[u8]) -> T) -> Option<T> {
        Jvm::get()?.jvmti.with_signature(&self.class()?, |signature| {
            let name = signature.strip_prefix(b"L")?.strip_suffix(b";")?;
            name.split(|&byte| byte == b'.').next().map(work)
        })
    }
}
