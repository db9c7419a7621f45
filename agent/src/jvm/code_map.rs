//! Lists the JVM's generated code: its stubs by name, and all of it in the format of `perf-<pid>.map`.

use std::ffi::{CStr, c_char, c_void};
use std::sync::{Mutex, OnceLock};

use jprof_walk::{Address, Memory, Span};
use jvmti_bindings::sys::jvmti::{JVMTI_EVENT_DYNAMIC_CODE_GENERATED, jvmtiEnv};

use super::jni::decode_text;
use super::jvmti::{Jvmti, jvmti_call};
use super::{Jvm, layout};
use crate::signal::fault::SafeMemory;
use crate::sync::lock;

/// A piece of generated code that is no Java method.
pub struct Stub {
    /// Its instructions.
    pub code: Span,
    /// HotSpot's name for it.
    pub name: String,
}

static FOUND: Mutex<Vec<Stub>> = Mutex::new(Vec::new());

/// The stubs that exist now. A blob that holds several is listed too.
pub fn stubs(jvm: &Jvm) -> Result<Vec<Stub>, String> {
    static ENVIRONMENT: OnceLock<Result<Jvmti, String>> = OnceLock::new();
    let jvmti = ENVIRONMENT.get_or_init(|| jvm.new_jvmti()).clone()?;
    jvmti.set_callbacks(|callbacks| callbacks.DynamicCodeGenerated = Some(on_stub))?;
    jvmti.set_events(&[JVMTI_EVENT_DYNAMIC_CODE_GENERATED], true)?;
    // SAFETY: takes no pointer.
    let generated = unsafe { jvmti_call!(jvmti, GenerateEvents, JVMTI_EVENT_DYNAMIC_CODE_GENERATED) };
    jvmti.set_events(&[JVMTI_EVENT_DYNAMIC_CODE_GENERATED], false)?;
    generated?;
    Ok(std::mem::take(&mut *lock(&FOUND)))
}

/// One line for each stub and compiled method that exists now. Where ranges overlap, the narrower comes later.
///
/// Methods are read from the code heap. JVMTI would create a jmethodID for each, and its events for them race with
/// class unloading in old JVMs (JDK-8173361).
pub fn lines(jvm: &Jvm) -> Result<Vec<String>, String> {
    crate::dispositions::guard_faults()?;
    let vm = layout::vm(jvm).map_err(|error| format!("{error}; use `jcmd PID Compiler.perfmap`"))?;
    let mut all = stubs(jvm)?;
    all.sort_by_key(|stub| (stub.code.start, std::cmp::Reverse(stub.code.end)));
    all.extend(vm.blobs(&SafeMemory).filter_map(|blob| {
        let [class, name, ..] = vm.names_of(&SafeMemory, blob)?;
        Some(Stub { code: blob.code, name: format!("{}.{}", text(class)?.replace('/', "."), text(name)?) })
    }));
    let line = |Stub { code, name }: &Stub| {
        format!(
            "{:x} {:x} {}\n",
            code.start.0,
            code.end.since(code.start),
            name.replace(char::is_control, "?")
        )
    };
    Ok(all.iter().filter(|stub| stub.code.start < stub.code.end).map(line).collect())
}

fn text(span: Span) -> Option<String> {
    let bytes: Option<Vec<u8>> = (span.start.0..span.end.0).map(|at| SafeMemory.u8(Address(at))).collect();
    Some(decode_text(&bytes?))
}

unsafe extern "system" fn on_stub(_: *mut jvmtiEnv, name: *const c_char, start: *const c_void, size: i32) {
    // SAFETY: JVMTI passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned();
    let start = Address(start as u64);
    lock(&FOUND).push(Stub { code: Span { start, end: start.offset(size.into()) }, name });
}
