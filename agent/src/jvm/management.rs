//! Asks `java.lang.management` what JVMTI tells only to agents that were there at start-up.

use std::ffi::CStr;

use jni::objects::{JObject, JString};
use jni::signature::JavaType;
use jni::sys::jvalue;
use jni::{Env, JValue};

use super::env::Jni;
use super::lookup;

/// The class of the monitor that a platform thread is blocked on, as `java.lang.Object` or `[I`.
///
/// This loads the management classes, which could block, so it needs a thread of the agent's that nothing waits for
/// without a limit.
pub fn contended_monitor_class(jni: Jni, java_id: u64) -> Option<String> {
    jni.frame(|env| {
        let factory = lookup::class(env, c"java/lang/management/ManagementFactory")?;
        let descriptor = c"()Ljava/lang/management/ThreadMXBean;";
        let get_bean = lookup::static_method(env, &factory, c"getThreadMXBean", descriptor)?;
        let id = [JValue::Long(java_id as i64).as_jni()];
        // SAFETY: each method is given the arguments that its descriptor names, and returns a reference, the last to
        // a `String`.
        let name = unsafe {
            let bean =
                env.call_static_method_unchecked(&factory, get_bean, JavaType::Object, &[]).ok()?.l().ok()?;
            let thread = call(env, &bean, c"getThreadInfo", c"(J)Ljava/lang/management/ThreadInfo;", &id)?;
            let monitor = call(env, &thread, c"getLockInfo", c"()Ljava/lang/management/LockInfo;", &[])?;
            let name = call(env, &monitor, c"getClassName", c"()Ljava/lang/String;", &[])?;
            JString::from_raw(env, name.into_raw())
        };
        jni.text(&name)
    })
}

/// Calls an instance method; `None` if the object is null or the method throws.
///
/// # Safety
/// The arguments fit the descriptor, and the method returns a reference.
unsafe fn call<'local>(
    env: &mut Env<'local>,
    object: &JObject,
    name: &CStr,
    descriptor: &CStr,
    arguments: &[jvalue],
) -> Option<JObject<'local>> {
    let class = env.get_object_class(object).ok()?;
    let method = lookup::method(env, &class, name, descriptor)?;
    // SAFETY: the method is the object's, and the caller answers for the rest.
    unsafe { env.call_method_unchecked(object, method, JavaType::Object, arguments) }.ok()?.l().ok()
}
