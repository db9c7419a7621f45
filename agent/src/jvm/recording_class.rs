//! Binds async-profiler's class `Recording`, under any package and loader, and keeps its field `state` up to date.

use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use jni::ids::JStaticFieldID;
use jni::objects::JClass;

use super::api_natives::Native;
use super::class_members::{register, static_field};
use super::env::{Jni, jni_call};
use super::loading_class::{NativeMethod, with_loading_class};
use super::references::Local;
use super::{Jvm, Weak};
use crate::sync::lock;

/// The class under its own name.
pub(super) const SIGNATURE: &[u8] = b"Lone/profiler/Recording;";
/// The state of a class that no library has bound.
pub const UNAVAILABLE: i32 = 0;
const STOPPED: i32 = 1;
const RUNNING: i32 = 2;

static OFFER: OnceLock<([Native; 3], fn())> = OnceLock::new();
static BOUND: Mutex<Bound> = Mutex::new(Bound { classes: Vec::new(), awaited: Vec::new(), state: STOPPED });
/// Whether a class is awaited, or its initialiser may yet store a state that it was given before the last change.
static IS_UNSETTLED: AtomicBool = AtomicBool::new(false);

struct Bound {
    /// Each with its field `state`.
    classes: Vec<(Weak, JStaticFieldID)>,
    /// Those that have not been initialised, and may then find no library.
    awaited: Vec<Weak>,
    state: i32,
}

/// What a class is bound to.
pub struct Binding {
    /// Its native methods.
    pub natives: [NativeMethod; 3],
    /// Runs once a class is in use.
    pub on_use: fn(),
}

/// Says what classes are bound to.
///
/// # Safety
/// Each function takes what JNI passes to a static method of its descriptor.
pub unsafe fn offer(Binding { natives, on_use }: Binding) {
    OFFER.get_or_init(|| (natives.map(|(name, descriptor, it)| (name, descriptor, it as usize)), on_use));
}

/// Binds a class, and gives its state. There is none until it has been prepared, and it then asks for that itself.
pub fn bind(jvm: &Jvm, jni: Jni, class: &JClass) -> Option<i32> {
    let (natives, on_use) = OFFER.get()?;
    natives.iter().all(|native| register(jni, class, native)).then_some(())?;
    let (field, weak) = (static_field(jvm.jvmti, class, "state", "I")?, Weak::new(jni, class)?);
    on_use();
    let mut bound = lock(&BOUND);
    bound.classes.retain(|(other, _)| !other.is_of(jni, class));
    bound.classes.push((weak, field));
    bound.tell(jvm, jni);
    Some(bound.state)
}

/// Binds the class in the package of the one that is loading the library, if there is one. It is not initialised for that.
pub fn bind_beside_loading_class(jvm: &Jvm, jni: Jni) {
    with_loading_class(jvm, jni, |loading| {
        let name = jvm.jvmti.class_name_bytes(loading);
        let package = &name[..name.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)];
        // `FindClass` initialises what it finds, unless that is an array. In `JNI_OnLoad` it asks the library's loader.
        let array = CString::new([b"[L", package, b"Recording;"].concat()).ok()?;
        // SAFETY: the name is a C string, and JNI gives a new reference to a class.
        let array = unsafe {
            Local::<JClass>::from_raw(jni, jni.unless_thrown(jni_call!(jni, v1_1.FindClass, array.as_ptr()))?)
        }?;
        bind(jvm, jni, &*component_of(jni, &array)?)
    });
}

fn component_of(jni: Jni, array: &JClass) -> Option<Local<JClass<'static>>> {
    jni.with_class_of(array, |classes| {
        let (name, descriptor) = (c"getComponentType".as_ptr(), c"()Ljava/lang/Class;".as_ptr());
        // SAFETY: the method is one of `Class`, takes no argument, and gives a new reference to a class.
        unsafe {
            let method =
                jni.unless_thrown(jni_call!(jni, v1_1.GetMethodID, classes.as_raw(), name, descriptor))?;
            let component = jni_call!(jni, v1_1.CallObjectMethodA, array.as_raw(), method, std::ptr::null());
            jni.clear_exception();
            Local::from_raw(jni, component)
        }
    })?
}

/// Binds a class that has found no library, as when jprof attaches later. One that has found another is left to that.
///
/// A class that is yet to look is awaited, since it will not find the library of `jprof run`.
pub(super) fn adopt(jvm: &Jvm, jni: Jni, class: &JClass) {
    if !jvm.jvmti.is_initialised(class) {
        lock(&BOUND).awaited.extend(Weak::new(jni, class));
        return IS_UNSETTLED.store(true, Relaxed);
    }
    let field = static_field(jvm.jvmti, class, "state", "I");
    // SAFETY: the field is a static `int` of this class.
    let state =
        field.map(|it| unsafe { jni_call!(jni, v1_1.GetStaticIntField, class.as_raw(), it.into_raw()) });
    if state == Some(UNAVAILABLE) {
        bind(jvm, jni, class);
    }
}

/// Tells the classes that a recording has begun, or ended.
pub fn set_running(jvm: &Jvm, jni: Jni, is_running: bool) {
    let mut bound = lock(&BOUND);
    bound.state = if is_running { RUNNING } else { STOPPED };
    // Each recording looks for them again.
    bound.awaited.clear();
    bound.tell(jvm, jni);
}

/// Catches up with the classes that had not been initialised the last time.
pub fn settle(jvm: &Jvm, jni: Jni) {
    if IS_UNSETTLED.swap(false, Relaxed) {
        let awaited = std::mem::take(&mut lock(&BOUND).awaited);
        awaited.iter().for_each(|class| _ = with_class(class, jni, |class| adopt(jvm, jni, class)));
        lock(&BOUND).tell(jvm, jni);
    }
}

fn with_class<T>(class: &Weak, jni: Jni, work: impl FnOnce(&JClass) -> T) -> Option<T> {
    // SAFETY: every weak reference here is to a class, and both types are transparent over a reference.
    class.with_object(jni, |object| work(unsafe { &*std::ptr::from_ref(object).cast::<JClass>() }))
}

impl Bound {
    fn tell(&mut self, jvm: &Jvm, jni: Jni) {
        let state = self.state;
        self.classes.retain(|(class, field)| {
            let set = |class: &JClass| {
                IS_UNSETTLED.fetch_or(!jvm.jvmti.is_initialised(class), Relaxed);
                // SAFETY: the field is a static `int` of this class, which the local reference keeps loaded.
                unsafe { jni_call!(jni, v1_1.SetStaticIntField, class.as_raw(), field.into_raw(), state) };
            };
            with_class(class, jni, set).is_some()
        });
    }
}

/// Whether the calling thread is virtual.
pub fn is_on_virtual_thread(jvm: &Jvm, jni: Jni) -> bool {
    jvm.jvmti.with_current_thread(jni, |thread| jvm.is_virtual(jni, thread)) == Some(true)
}
