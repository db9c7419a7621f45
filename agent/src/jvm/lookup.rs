//! Finds and defines classes and their members, on the agent's own threads. None of this leaves an exception pending.
//!
//! The `jni` crate's functions for this load exception classes by calling Java, to tell which one was thrown. With a
//! full heap that throws again, and they recurse until the stack overflows. So they are not used, and neither are its
//! calls by name, which are built on them.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use jni::Env;
use jni::ids::{JFieldID, JMethodID, JStaticFieldID, JStaticMethodID};
use jni::objects::{JClass, JObject, JString};
use jni::refs::Reference;
use jni::signature::JavaType;
use jni::sys::jvalue;

use super::env::{Jni, jni_call};

/// The environment in which to make a local reference. This panics if `env` is not of the innermost frame.
fn innermost(env: &mut Env) -> Jni {
    env.assert_top();
    Jni::of(env)
}

/// A class by its internal name. This initialises it.
pub fn class<'local>(env: &mut Env<'local>, name: &CStr) -> Option<JClass<'local>> {
    let jni = innermost(env);
    // SAFETY: the name is a C string, and the result is a new reference in this frame.
    unsafe { Some(JClass::from_raw(env, jni.unless_thrown(jni_call!(jni, v1_1.FindClass, name.as_ptr()))?)) }
}

/// A class of the bootstrap loader by its binary name, without initialising it.
pub fn uninitialised_class<'local>(env: &mut Env<'local>, name: &CStr) -> Option<JClass<'local>> {
    let (classes, name) = (class(env, c"java/lang/Class")?, string(env, name)?);
    let descriptor = c"(Ljava/lang/String;ZLjava/lang/ClassLoader;)Ljava/lang/Class;";
    let (for_name, jni) = (static_method(env, &classes, c"forName", descriptor)?, innermost(env));
    let arguments = [jvalue { l: name.as_raw() }, jvalue { z: false }, jvalue { l: null_mut() }];
    // SAFETY: the arguments fit the descriptor, and the result is a new reference in this frame.
    unsafe {
        let found = jni_call!(
            jni,
            v1_1.CallStaticObjectMethodA,
            classes.as_raw(),
            for_name.into_raw(),
            arguments.as_ptr()
        );
        jni.clear_exception();
        (!found.is_null()).then(|| JClass::from_raw(env, found))
    }
}

/// Defines a class in the bootstrap loader, or finds it if this or another copy of the agent has defined it.
pub fn own_class<'local>(env: &mut Env<'local>, name: &CStr, class_file: &[u8]) -> Option<JClass<'local>> {
    new_class(env, class_file).or_else(|| class(env, name))
}

/// Defines a class in the bootstrap loader, unless that has one of its name.
pub fn new_class<'local>(env: &mut Env<'local>, class_file: &[u8]) -> Option<JClass<'local>> {
    let (jni, bytes, length) = (innermost(env), class_file.as_ptr().cast(), class_file.len() as i32);
    // SAFETY: the JVM only reads the slice, and the result is a new reference in this frame.
    unsafe {
        let defined =
            jni.unless_thrown(jni_call!(jni, v1_1.DefineClass, null(), null_mut(), bytes, length))?;
        Some(JClass::from_raw(env, defined))
    }
}

/// A new `String`.
pub fn string<'local>(env: &mut Env<'local>, text: &CStr) -> Option<JString<'local>> {
    let jni = innermost(env);
    // SAFETY: the text is a C string, and the result is a new reference in this frame.
    unsafe {
        Some(JString::from_raw(env, jni.unless_thrown(jni_call!(jni, v1_1.NewStringUTF, text.as_ptr()))?))
    }
}

/// Defines a function that looks a member up by its name and descriptor, whatever its access.
macro_rules! member {
    ($(#[$doc:meta])* $name:ident, $function:ident, $id:ident) => {
        $(#[$doc])*
        pub fn $name(env: &Env, class: &JClass, name: &CStr, descriptor: &CStr) -> Option<$id> {
            let (jni, class) = (Jni::of(env), Some(class.as_raw()).filter(|class| !class.is_null())?);
            // SAFETY: the reference is valid, the texts are C strings, and an id that is not null is valid.
            unsafe {
                let id = jni_call!(jni, v1_1.$function, class, name.as_ptr(), descriptor.as_ptr());
                Some($id::from_raw(jni.unless_thrown(id)?))
            }
        }
    };
}

member!(
    /// An instance field of a class or of its ancestors.
    field, GetFieldID, JFieldID
);
member!(
    /// A static field.
    static_field, GetStaticFieldID, JStaticFieldID
);
member!(
    /// An instance method of a class or of its ancestors.
    method, GetMethodID, JMethodID
);
member!(
    /// A static method.
    static_method, GetStaticMethodID, JStaticMethodID
);

/// The value of a static field whose descriptor is of a class, unless it is null.
pub fn static_object<'local>(
    env: &mut Env<'local>,
    class: &JClass,
    name: &CStr,
    descriptor: &CStr,
) -> Option<JObject<'local>> {
    let field =
        static_field(env, class, name, descriptor).filter(|_| descriptor.to_bytes().starts_with(b"L"))?;
    // SAFETY: the field is this class's, and holds a reference.
    let value = unsafe { env.get_static_field_unchecked(class, field, JavaType::Object) };
    value.ok()?.l().ok().filter(|value| !value.is_null())
}

/// Where an instance field is in its object. HotSpot's id of such a field is that offset, above two flags.
pub fn offset_of(field: JFieldID) -> u64 {
    field.into_raw() as u64 >> 2
}
