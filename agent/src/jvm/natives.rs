//! Calls into HotSpot with some of this thread's JNI functions replaced by the agent's own.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::Mutex;

use jvmti_bindings::sys::jni::{JNIEnv, JNINativeInterface_, JNINativeMethod, jclass};

use super::Jvm;
use super::jni::{Jni, Object};
use super::jvmti::jvmti_call;
use crate::sync::lock;

/// A method's name, descriptor and address.
type Offer = (Vec<u8>, Vec<u8>, usize);

static OFFERED: Mutex<Vec<Offer>> = Mutex::new(Vec::new());

/// Runs `work` with a private, edited copy of the function table, which no other thread sees.
pub fn with_functions<T>(
    jvm: &Jvm,
    jni: Jni,
    edit: impl FnOnce(&mut JNINativeInterface_),
    work: impl FnOnce() -> T,
) -> Option<T> {
    let mut table = null_mut();
    // SAFETY: JVMTI gives a copy of the table, to which this thread's environment points only during `work`.
    unsafe {
        jvmti_call!(jvm.jvmti, GetJNIFunctionTable, &mut table).ok()?;
        edit(&mut *table);
        let functions = jni.raw().replace(table);
        let result = work();
        jni.raw().write(functions);
        jvmti_call!(jvm.jvmti, Deallocate, table.cast()).ok().map(|()| result)
    }
}

/// HotSpot's own function for a native method, by any of its names.
///
/// It runs the class's `registerNatives` against a `RegisterNatives` that only listens, so nothing is bound.
pub fn address_of(
    jvm: &Jvm,
    jni: Jni,
    class: Object,
    names: &[&CStr],
    descriptor: &CStr,
) -> Option<*mut c_void> {
    let called = with_functions(
        jvm,
        jni,
        |table| table.RegisterNatives = overhear,
        || jni.call_static_void(class, c"registerNatives"),
    );
    let offered = std::mem::take(&mut *lock(&OFFERED));
    called.flatten()?;
    let is_wanted = |name: &[u8]| names.iter().any(|wanted| wanted.to_bytes() == name);
    let found = offered.iter().find(|(name, its, _)| is_wanted(name) && its == descriptor.to_bytes());
    found.map(|&(.., address)| address as *mut c_void)
}

unsafe extern "system" fn overhear(
    _: *mut JNIEnv,
    _: jclass,
    methods: *const JNINativeMethod,
    count: i32,
) -> i32 {
    // SAFETY: the arguments are those of `RegisterNatives`.
    unsafe {
        let text = |text| CStr::from_ptr(text).to_bytes().to_vec();
        let methods = std::slice::from_raw_parts(methods, count as usize).iter();
        lock(&OFFERED)
            .extend(methods.map(|method| (text(method.name), text(method.signature), method.fnPtr as usize)));
    }
    0
}
