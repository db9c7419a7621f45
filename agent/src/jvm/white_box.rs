//! Drives HotSpot's compilers one method at a time, by the entry points that its own tests use.
//!
//! The standard way, `RetransformClasses`, makes the running frames of the class obsolete. An obsolete
//! frame is never compiled again, so a loop that does not return would stay in the interpreter. It also
//! runs other agents' transformers, and up to JDK 21 discards all compiled code. WhiteBox asks for an ordinary
//! compilation or deoptimisation.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::OnceLock;

use jni::objects::{JClass, JObject};
use jni::sys::{JNIEnv, jmethodID, jobject};

use super::env::Jni;
use super::flags::Flag;
use super::methods::MethodId;
use super::natives::{self, NativeFunctions};
use super::references::Global;
use super::{Jvm, lookup};

/// `final class sun.hotspot.WhiteBox { static native void registerNatives(); }`. HotSpot links
/// that method to its own code if the class is in the bootstrap loader.
const CLASS_FILE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/WhiteBox.class"));

type Deoptimize = unsafe extern "system" fn(*mut JNIEnv, jobject, jobject, u8) -> i32;
type Enqueue = unsafe extern "system" fn(*mut JNIEnv, jobject, jobject, i32, i32) -> u8;
type IsCompilable = unsafe extern "system" fn(*mut JNIEnv, jobject, jobject, i32, u8) -> u8;
type IsQueued = unsafe extern "system" fn(*mut JNIEnv, jobject, jobject) -> u8;
type QueueLength = unsafe extern "system" fn(*mut JNIEnv, jobject, i32) -> i32;

thread_local! {
    /// The method that `FromReflectedMethod` is made to give.
    static TARGET: Cell<MethodId> = const { Cell::new(MethodId(0)) };
}

/// The entry points. Each ignores its receiver.
pub struct WhiteBox {
    jvm: &'static Jvm,
    deoptimize: Deoptimize,
    enqueue: Enqueue,
    is_compilable: IsCompilable,
    is_queued: IsQueued,
    queue_length: QueueLength,
    /// Any `Executable`. Reflecting the real method would load and initialise the application's classes.
    stand_in: Global<JObject<'static>>,
}

/// A method to work on, on one thread.
pub struct TargetMethod {
    white_box: &'static WhiteBox,
    jni: Jni,
    /// The method.
    pub method: MethodId,
    /// Keeps the method loaded.
    _class: Global<JClass<'static>>,
}

impl WhiteBox {
    /// Finds the entry points, once for the life of the process. The application gains nothing that it could call.
    pub fn find(jvm: &'static Jvm, jni: Jni) -> Option<&'static WhiteBox> {
        static ONCE: OnceLock<Option<WhiteBox>> = OnceLock::new();
        let find = |env: &mut jni::Env| {
            let flag = Flag::named(jvm, "WhiteBoxAPI")?;
            let class = lookup::own_class(env, c"sun/hotspot/WhiteBox", CLASS_FILE)?;
            let was_enabled = flag.replace(true);
            let functions = NativeFunctions::of(jvm, jni, &class);
            flag.replace(was_enabled);
            // Most of the names gained a 0 after JDK 8.
            let address = |name: &str, descriptor: &str| {
                functions
                    .address(&format!("{name}0"), descriptor)
                    .or_else(|| functions.address(name, descriptor))
            };
            let of_method =
                |name, rest: &str| address(name, &format!("(Ljava/lang/reflect/Executable;{rest}"));
            let method = lookup::static_method(env, &class, c"registerNatives", c"()V")?;
            let stand_in = env.to_reflected_static_method(&class, method).ok()?;
            // SAFETY: HotSpot gave each address as a native method with the descriptor that the type spells.
            Some(unsafe {
                WhiteBox {
                    jvm,
                    deoptimize: transmute::<*mut c_void, Deoptimize>(of_method("deoptimizeMethod", "Z)I")?),
                    enqueue: transmute::<*mut c_void, Enqueue>(of_method(
                        "enqueueMethodForCompilation",
                        "II)Z",
                    )?),
                    is_compilable: transmute::<*mut c_void, IsCompilable>(of_method(
                        "isMethodCompilable",
                        "IZ)Z",
                    )?),
                    is_queued: transmute::<*mut c_void, IsQueued>(of_method(
                        "isMethodQueuedForCompilation",
                        ")Z",
                    )?),
                    queue_length: transmute::<*mut c_void, QueueLength>(address(
                        "getCompileQueueSize",
                        "(I)I",
                    )?),
                    stand_in: Global::new(jni, &stand_in)?,
                }
            })
        };
        ONCE.get_or_init(|| jni.frame(find)).as_ref()
    }

    /// How many methods wait for the compiler of a tier.
    pub fn queue_length(&self, jni: Jni, tier: u8) -> i32 {
        // SAFETY: the environment is this thread's.
        unsafe { (self.queue_length)(jni.raw(), null_mut(), tier.into()) }
    }

    /// A method that JVMTI has given as one of this class's.
    pub fn target(&'static self, jni: Jni, class: &JClass, method: MethodId) -> Option<TargetMethod> {
        Some(TargetMethod { white_box: self, jni, method, _class: Global::new(jni, class)? })
    }
}

impl TargetMethod {
    /// Calls an entry point with this thread's environment and an `Executable` that stands for the method.
    fn call<T: Default>(&self, call: impl FnOnce(*mut JNIEnv, jobject) -> T) -> T {
        let (WhiteBox { jvm, stand_in, .. }, jni) = (self.white_box, self.jni);
        TARGET.set(self.method);
        let work = || call(jni.raw(), stand_in.as_raw());
        let result = natives::with_functions(jvm, jni, |table| table.FromReflectedMethod = target_id, work);
        jni.clear_exception();
        result.unwrap_or_default()
    }

    /// Whether HotSpot is still willing to compile it at this tier, whole or as an on-stack replacement.
    pub fn is_compilable(&self, tier: u8, on_stack: bool) -> bool {
        let function = self.white_box.is_compilable;
        // SAFETY: see `call`.
        self.call(|jni, method| unsafe { function(jni, null_mut(), method, tier.into(), on_stack.into()) })
            != 0
    }

    /// Whether it waits for a compiler, or is being compiled.
    pub fn is_queued(&self) -> bool {
        // SAFETY: see `call`.
        self.call(|jni, method| unsafe { (self.white_box.is_queued)(jni, null_mut(), method) }) != 0
    }

    /// Has it compiled, unless it has code of this tier. HotSpot prints a line if it refuses, so check first.
    pub fn enqueue(&self, tier: u8, entry: i32) {
        // SAFETY: see `call`. The tier is one that this JVM has used, and the entry is a call or a loop's head.
        self.call(|jni, method| unsafe {
            (self.white_box.enqueue)(jni, null_mut(), method, tier.into(), entry)
        });
    }

    /// Discards its code, or else its on-stack replacements. Frames that run them go on in the interpreter.
    pub fn discard(&self, on_stack: bool) {
        // SAFETY: see `call`.
        self.call(|jni, method| unsafe {
            (self.white_box.deoptimize)(jni, null_mut(), method, on_stack.into())
        });
    }
}

extern "system" fn target_id(_: *mut JNIEnv, _: jobject) -> jmethodID {
    TARGET.get().raw().cast()
}
