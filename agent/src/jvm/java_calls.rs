//! Calls Java methods by name, on a thread of the agent's, and tells what they have thrown.

use std::ffi::CStr;

use jni::Env;
use jni::objects::{JClass, JObject, JString};
use jni::refs::Reference;
use jni::sys::{jobject, jvalue};

use super::env::{Jni, encode_text, jni_call};
use super::{Global, GlobalObject, lookup};

/// A local frame, in which an exception becomes an error with its text.
pub struct Java<'a, 'local> {
    jni: Jni,
    pub env: &'a mut Env<'local>,
}

/// Runs `work` in a new one.
pub fn in_frame<T>(jni: Jni, work: impl FnOnce(&mut Java) -> Result<T, String>) -> Result<T, String> {
    jni.frame(|env| Some(work(&mut Java { jni, env })))
        .unwrap_or_else(|| Err("the JVM is out of memory".into()))
}

/// What a method is called on.
#[derive(Clone, Copy)]
pub enum Receiver<'a> {
    On(&'a JObject<'a>),
    Static(&'a JClass<'a>),
    New(&'a JClass<'a>),
}
use Receiver::{New, On, Static};

/// What a method has returned: an object or a number, and null or 0 for the other.
pub struct Returned<'local> {
    pub object: JObject<'local>,
    pub number: i64,
}

/// A reference as an argument.
pub fn object(reference: &JObject) -> jvalue {
    jvalue { l: reference.as_raw() }
}

impl<'local> Java<'_, 'local> {
    pub fn class(&mut self, name: &CStr) -> Result<JClass<'local>, String> {
        lookup::class(self.env, name).ok_or_else(|| format!("the JVM cannot load {}", name.to_string_lossy()))
    }

    pub fn string(&mut self, text: &str) -> Result<JString<'local>, String> {
        let encoded = encode_text(text);
        lookup::string(self.env, &encoded).ok_or_else(|| "the JVM's heap is full".into())
    }

    pub fn path(&mut self, text: &str) -> Result<JObject<'local>, String> {
        let (class, text) = (self.class(c"java/io/File")?, self.string(text)?);
        // SAFETY: the first takes a string, and the second nothing.
        unsafe {
            let file = self.call(New(&class), c"<init>", c"(Ljava/lang/String;)V", &[object(&text)])?.object;
            Ok(self.call(On(&file), c"toPath", c"()Ljava/nio/file/Path;", &[])?.object)
        }
    }

    pub fn keep(&self, object: &JObject) -> Result<GlobalObject, String> {
        Global::new(self.jni, object).ok_or_else(|| "the JVM is out of memory".into())
    }

    /// What an object's `toString` gives.
    pub fn describe(&mut self, object: &JObject) -> Result<String, String> {
        // SAFETY: it takes nothing, and gives a string.
        let text = unsafe {
            let returned = self.call_leaving_exception(On(object), c"toString", c"()Ljava/lang/String;", &[]);
            self.jni.clear_exception();
            JString::from_raw(self.env, returned?.object.into_raw())
        };
        self.jni.text(&text).ok_or_else(|| "the JVM has thrown an exception".into())
    }

    /// # Safety
    /// The arguments fit the descriptor.
    pub unsafe fn call(
        &mut self,
        receiver: Receiver,
        name: &CStr,
        descriptor: &CStr,
        arguments: &[jvalue],
    ) -> Result<Returned<'local>, String> {
        // SAFETY: the caller's promise, and the exception is a new reference in this frame.
        let (returned, thrown) = unsafe {
            let returned = self.call_leaving_exception(receiver, name, descriptor, arguments)?;
            let thrown: jobject = jni_call!(self.jni, v1_1.ExceptionOccurred);
            self.jni.clear_exception();
            (returned, JObject::from_raw(self.env, thrown))
        };
        if thrown.is_null() { Ok(returned) } else { Err(self.describe(&thrown)?) }
    }

    /// # Safety
    /// The arguments fit the descriptor.
    unsafe fn call_leaving_exception(
        &mut self,
        receiver: Receiver,
        name: &CStr,
        descriptor: &CStr,
        arguments: &[jvalue],
    ) -> Result<Returned<'local>, String> {
        let (jni, env, arguments) = (self.jni, &*self.env, arguments.as_ptr());
        let (target, method) = match receiver {
            On(object) => {
                let method = jni.with_class_of(object, |class| lookup::method(env, class, name, descriptor));
                (object.as_raw(), method.flatten().map(|id| id.into_raw()))
            }
            Static(class) => {
                (class.as_raw(), lookup::static_method(env, class, name, descriptor).map(|id| id.into_raw()))
            }
            New(class) => {
                (class.as_raw(), lookup::method(env, class, name, descriptor).map(|id| id.into_raw()))
            }
        };
        let method = method.ok_or_else(|| format!("the JVM lacks the method {}", name.to_string_lossy()))?;
        let (mut object, mut number) = (std::ptr::null_mut(), 0);
        // SAFETY: the method is the target's, and is called by the function for its result, which is a new reference in
        // this frame if it is one. The caller answers for the arguments.
        unsafe {
            match (receiver, descriptor.to_bytes().last()) {
                (New(_), _) => object = jni_call!(jni, v1_1.NewObjectA, target, method, arguments),
                (On(_), Some(b';')) => {
                    object = jni_call!(jni, v1_1.CallObjectMethodA, target, method, arguments)
                }
                (On(_), Some(b'Z')) => {
                    number = jni_call!(jni, v1_1.CallBooleanMethodA, target, method, arguments).into()
                }
                (On(_), Some(b'J')) => {
                    number = jni_call!(jni, v1_1.CallLongMethodA, target, method, arguments)
                }
                (On(_), Some(b'V')) => jni_call!(jni, v1_1.CallVoidMethodA, target, method, arguments),
                (Static(_), Some(b';')) => {
                    object = jni_call!(jni, v1_1.CallStaticObjectMethodA, target, method, arguments)
                }
                (Static(_), Some(b'Z')) => {
                    number = jni_call!(jni, v1_1.CallStaticBooleanMethodA, target, method, arguments).into()
                }
                (Static(_), Some(b'J')) => {
                    number = jni_call!(jni, v1_1.CallStaticLongMethodA, target, method, arguments)
                }
                _ => return Err(format!("jprof cannot call {}", name.to_string_lossy())),
            }
            Ok(Returned { object: JObject::from_raw(self.env, object), number })
        }
    }
}
