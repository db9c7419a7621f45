//! HotSpot's native methods: finds their functions, calls them with some JNI functions replaced, and rebinds them.
//!
//! All of this is for the agent's own threads.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use jni::objects::JClass;
use jni::signature::{JavaType, Primitive};
use jni::sys::{JNI_OK, JNIEnv, JNINativeInterface_, JNINativeInterface__1_2, JNINativeMethod, jclass};

use super::env::{Jni, jni_call};
use super::jvmti::jvmti_call;
use super::{Jvm, lookup};

/// `final class jprof.Binder { static native void bind(); static void run() { bind(); } }`.
///
/// From JDK 15, HotSpot prints a warning to the application's stdout if a platform method is rebound,
/// unless the caller of the native method that does so is in the bootstrap loader (JDK-8238460).
const BINDER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/Binder.class"));

/// What a method returns that returns nothing.
pub const VOID: JavaType = JavaType::Primitive(Primitive::Void);

thread_local! {
    static RECORDED: RefCell<NativeFunctions> = const { RefCell::new(NativeFunctions(Vec::new())) };
    /// What `bind` is to do; it takes this if it succeeds.
    static TO_BIND: Cell<Option<Binding>> = const { Cell::new(None) };
}

/// HotSpot's own functions for a class's native methods, each with its name and descriptor.
#[derive(Default)]
pub struct NativeFunctions(Vec<(Vec<u8>, Vec<u8>, *mut c_void)>);

impl NativeFunctions {
    /// Runs the class's `registerNatives` against a `RegisterNatives` that only records, so nothing is bound.
    pub fn of(jvm: &Jvm, jni: Jni, class: &JClass) -> NativeFunctions {
        let register = || call_static_void(jni, class, c"registerNatives");
        with_functions(jvm, jni, |table| table.RegisterNatives = record_natives, register);
        RECORDED.take()
    }

    /// The function for one method.
    pub fn address(&self, name: &str, descriptor: &str) -> Option<*mut c_void> {
        let found =
            self.0.iter().find(|native| native.0 == name.as_bytes() && native.1 == descriptor.as_bytes());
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
    edit: impl FnOnce(&mut JNINativeInterface__1_2),
    work: impl FnOnce() -> T,
) -> Option<T> {
    let mut copy = null_mut();
    // SAFETY: JVMTI gives a copy of the table, to which this thread's environment points only during `work`.
    unsafe {
        jvmti_call!(jvm.jvmti, GetJNIFunctionTable, &mut copy).ok()?;
        let table = copy.cast::<JNINativeInterface_>();
        edit(&mut (*table).v1_2);
        let functions = jni.raw().replace(table);
        let result = work();
        jni.raw().write(functions);
        jvmti_call!(jvm.jvmti, Deallocate, table.cast()).ok().map(|()| result)
    }
}

/// Calls a static method that takes and returns nothing.
fn call_static_void(jni: Jni, class: &JClass, name: &CStr) -> Option<()> {
    jni.frame(|env| {
        let method = lookup::static_method(env, class, name, c"()V")?;
        // SAFETY: the method is the class's, and takes and returns nothing.
        unsafe { env.call_static_method_unchecked(class, method, VOID, &[]) }.ok().map(drop)
    })
}

unsafe extern "system" fn record_natives(
    _: *mut JNIEnv,
    _: jclass,
    methods: *const JNINativeMethod,
    count: i32,
) -> i32 {
    // SAFETY: the arguments are those of `RegisterNatives`.
    unsafe {
        let text = |text| CStr::from_ptr(text).to_bytes().to_vec();
        let methods = std::slice::from_raw_parts(methods, count as usize).iter();
        let natives = methods.map(|method| (text(method.name), text(method.signature), method.fnPtr));
        RECORDED.with_borrow_mut(|recorded| recorded.0.extend(natives));
    }
    JNI_OK
}

/// Gives one of the JDK's native methods another function. This discards the method's compiled wrapper.
///
/// # Safety
/// The function takes the arguments that JNI passes to the method.
pub unsafe fn rebind(jni: Jni, binding: Binding) -> Option<()> {
    let binder =
        Binding { class: c"jprof/Binder", name: c"bind", descriptor: c"()V", function: bind as *mut c_void };
    jni.frame(|env| {
        let class = lookup::own_class(env, binder.class, BINDER)?;
        // SAFETY: `bind` takes what a static method without parameters is given.
        unsafe { register(jni, &class, binder) }?;
        TO_BIND.set(Some(binding));
        call_static_void(jni, &class, c"run");
        TO_BIND.take().is_none().then_some(())
    })
}

extern "system" fn bind(jni: Jni, _binder: jclass) {
    let Some(binding) = TO_BIND.get() else { return };
    // SAFETY: the caller of `rebind` answers for the function.
    if jni.frame(|env| unsafe { register(jni, &lookup::class(env, binding.class)?, binding) }).is_some() {
        TO_BIND.set(None);
    }
}

/// # Safety
/// As for [`rebind`].
unsafe fn register(jni: Jni, class: &JClass, binding: Binding) -> Option<()> {
    let (name, signature) = (binding.name.as_ptr().cast_mut(), binding.descriptor.as_ptr().cast_mut());
    let method = JNINativeMethod { name, signature, fnPtr: binding.function };
    // SAFETY: the caller's promise.
    let status = unsafe { jni_call!(jni, v1_1.RegisterNatives, class.as_raw(), &method, 1) };
    jni.clear_exception();
    (status == JNI_OK).then_some(())
}
