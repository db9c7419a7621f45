//! Lists the JVM's generated code in the format of `perf-<pid>.map`.

use std::ffi::{CStr, c_char, c_void};
use std::sync::{Mutex, OnceLock};

use jvmti_bindings::sys::jni::jmethodID;
use jvmti_bindings::sys::jvmti::{
    JVMTI_EVENT_COMPILED_METHOD_LOAD, JVMTI_EVENT_DYNAMIC_CODE_GENERATED, jvmtiAddrLocationMap, jvmtiEnv,
};

use super::Jvm;
use super::jni::Jni;
use super::jvmti::{Jvmti, jvmti_call};
use super::methods::MethodId;
use crate::sync::lock;

enum Code {
    Method(MethodId),
    Stub(String),
}

static FOUND: Mutex<Vec<(u64, i32, Code)>> = Mutex::new(Vec::new());

/// One line for each compiled method and stub that exists now.
pub fn lines(jvm: &Jvm, jni: Jni) -> Result<Vec<String>, String> {
    static ENVIRONMENT: OnceLock<Result<Jvmti, String>> = OnceLock::new();
    let jvmti = ENVIRONMENT.get_or_init(|| jvm.new_jvmti()).clone()?;
    jvmti.add_capabilities(|wanted| wanted.set_can_generate_compiled_method_load_events(true))?;
    jvmti.set_callbacks(|callbacks| {
        callbacks.CompiledMethodLoad = Some(on_method);
        callbacks.DynamicCodeGenerated = Some(on_stub);
    })?;
    for event in [JVMTI_EVENT_DYNAMIC_CODE_GENERATED, JVMTI_EVENT_COMPILED_METHOD_LOAD] {
        jvmti.set_events(&[event], true)?;
        // SAFETY: takes no pointer.
        let generated = unsafe { jvmti_call!(jvmti, GenerateEvents, event) };
        jvmti.set_events(&[event], false)?;
        generated?;
    }
    let found = std::mem::take(&mut *lock(&FOUND));
    let lines = found.into_iter().filter(|&(_, size, _)| size > 0).filter_map(|(start, size, code)| {
        let name = match code {
            Code::Stub(name) => name,
            Code::Method(id) => {
                let function = jvm.jvmti.method(jni, id)?.function;
                format!("{}.{}", function.class.replace('/', "."), function.name)
            }
        };
        Some(format!("{start:x} {size:x} {}\n", name.replace(char::is_control, "?")))
    });
    Ok(lines.collect())
}

extern "system" fn on_method(
    _: *mut jvmtiEnv,
    method: jmethodID,
    size: i32,
    start: *const c_void,
    _: i32,
    _: *const jvmtiAddrLocationMap,
    _: *const c_void,
) {
    lock(&FOUND).push((start as u64, size, Code::Method(MethodId(method as u64))));
}

unsafe extern "system" fn on_stub(_: *mut jvmtiEnv, name: *const c_char, start: *const c_void, size: i32) {
    // SAFETY: JVMTI passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned();
    lock(&FOUND).push((start as u64, size, Code::Stub(name)));
}
