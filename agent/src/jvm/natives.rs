//! HotSpot's native methods: finds their functions, calls them with some JNI functions replaced, and rebinds them.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use jvmti_bindings::sys::jni::{JNIEnv, JNINativeInterface_, JNINativeMethod, jclass, jobject};

use super::Jvm;
use super::jni::{Jni, Object, jni_call};
use super::jvmti::jvmti_call;

/// `final class jprof.Binder { static native void bind(); static void run() { bind(); } }`.
///
/// From JDK 15, HotSpot prints a warning to the application's stdout if a platform method is rebound,
/// unless the caller of the native method that does so is in the bootstrap loader (JDK-8238460).
const BINDER: &[u8] = b"\xca\xfe\xba\xbe\0\0\0\x34\0\x0b\
    \x01\0\x0cjprof/Binder\x07\0\x01\x01\0\x10java/lang/Object\x07\0\x03\
    \x01\0\x04bind\x01\0\x03()V\x01\0\x03run\x01\0\x04Code\x0c\0\x05\0\x06\x0a\0\x02\0\x09\
    \0\x30\0\x02\0\x04\0\0\0\0\0\x02\x01\x08\0\x05\0\x06\0\0\
    \0\x08\0\x07\0\x06\0\x01\0\x08\0\0\0\x10\0\0\0\0\0\0\0\x04\xb8\0\x0a\xb1\0\0\0\0\0\0";

thread_local! {
    static OFFERED: RefCell<Offers> = const { RefCell::new(Offers(Vec::new())) };
    /// What `bind` is to do; it takes this if it succeeds.
    static TO_BIND: Cell<Option<Binding>> = const { Cell::new(None) };
}

/// HotSpot's own functions for a class's native methods, each with its name and descriptor.
#[derive(Default)]
pub struct Offers(Vec<(Vec<u8>, Vec<u8>, *mut c_void)>);

impl Offers {
    /// The function for one method.
    pub fn address(&self, name: &str, descriptor: &str) -> Option<*mut c_void> {
        let found =
            self.0.iter().find(|offer| offer.0 == name.as_bytes() && offer.1 == descriptor.as_bytes());
        found.map(|&(.., address)| address)
    }
}

/// A function for a native method.
#[derive(Clone, Copy)]
pub struct Binding {
    /// The internal name of a class in the bootstrap loader.
    pub class: &'static CStr,
    /// The method's name.
    pub name: &'static CStr,
    /// Its descriptor.
    pub descriptor: &'static CStr,
    /// The function.
    pub function: *mut c_void,
}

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

/// Runs the class's `registerNatives` against a `RegisterNatives` that only listens, so nothing is bound.
pub fn offers(jvm: &Jvm, jni: Jni, class: Object) -> Offers {
    let register = || jni.call_static_void(class, c"registerNatives");
    with_functions(jvm, jni, |table| table.RegisterNatives = overhear, register);
    OFFERED.take()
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
        let offers = methods.map(|method| (text(method.name), text(method.signature), method.fnPtr));
        OFFERED.with_borrow_mut(|offered| offered.0.extend(offers));
    }
    0
}

/// Gives one of the JDK's native methods another function. This discards the method's compiled wrapper.
///
/// # Safety
/// The function takes the arguments that JNI passes to the method.
pub unsafe fn rebind(jni: Jni, binding: Binding) -> Option<()> {
    let binder =
        Binding { class: c"jprof/Binder", name: c"bind", descriptor: c"()V", function: bind as *mut c_void };
    let class = jni.define_class(BINDER).or_else(|| jni.class(binder.class))?;
    // SAFETY: `bind` takes what a static method without parameters is given.
    unsafe { register(jni, class, binder) }?;
    TO_BIND.set(Some(binding));
    jni.call_static_void(class, c"run");
    TO_BIND.take().is_none().then_some(())
}

unsafe extern "system" fn bind(environment: *mut JNIEnv, _binder: jobject) {
    // SAFETY: the JVM passed this thread's environment, and the caller of `rebind` answers for the function.
    let bound = TO_BIND.get().and_then(|binding| unsafe {
        let jni = Jni::from_raw(environment);
        register(jni, jni.class(binding.class)?, binding)
    });
    if bound.is_some() {
        TO_BIND.set(None);
    }
}

/// # Safety
/// As for [`rebind`].
unsafe fn register(
    jni: Jni,
    class: Object,
    Binding { name, descriptor, function, .. }: Binding,
) -> Option<()> {
    let method = JNINativeMethod { name: name.as_ptr(), signature: descriptor.as_ptr(), fnPtr: function };
    // SAFETY: the caller's promise.
    let status = unsafe { jni_call!(jni, RegisterNatives, class.raw(), &method, 1) };
    (!jni.clear_exception() && status == 0).then_some(())
}
