//! A JVMTI environment, with the functions for capabilities, properties and classes.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use jni::objects::{JClass, JObject};
use jni::refs::Reference;
use jvmti_bindings::sys::jni::jobject;
use jvmti_bindings::sys::jvmti::{JVMTI_CLASS_STATUS_INITIALIZED, jvmtiCapabilities, jvmtiEnv, jvmtiError};

use super::env::{Jni, decode_text};

/// Calls a function of the JVMTI table, giving a `Result`. The caller answers for the arguments.
macro_rules! jvmti_call {
    ($jvmti:expr, $function:ident $(, $argument:expr)*) => {
        $crate::jvm::jvmti::outcome(
            stringify!($function),
            (*(*$jvmti.raw()).functions).$function.map(|function| function($jvmti.raw() $(, $argument)*)),
        )
    };
}
pub(super) use jvmti_call;

/// A JVMTI function that failed.
#[derive(Debug)]
pub struct Failure(&'static str, jvmtiError);

impl From<Failure> for String {
    fn from(Failure(function, error): Failure) -> String {
        format!("the JVM refused {function} with {error}")
    }
}

/// The result of `jvmti_call!`.
pub(super) fn outcome(function: &'static str, error: Option<jvmtiError>) -> Result<(), Failure> {
    match error.unwrap_or(jvmtiError::NOT_AVAILABLE) {
        jvmtiError::NONE => Ok(()),
        error => Err(Failure(function, error)),
    }
}

/// What an environment has to ask the JVM for.
#[derive(Clone, Copy)]
pub enum Capability {
    /// Each method's line numbers, source file and bytecodes.
    SourceInformation,
    /// The events of contended monitors.
    MonitorEvents,
    /// The JVM's one allocation sampler, from JDK 11.
    AllocationSampling,
    /// The events at the start and the end of the collector's pauses.
    GarbageCollectionEvents,
    /// Retransformation and constant pools. It must be added before `ClassFileLoadHook` is first enabled.
    Retransformation,
    /// Tags on objects, and the walks of the heap.
    Tags,
}

impl Capability {
    fn bits(self) -> jvmtiCapabilities {
        let mut bits = jvmtiCapabilities::default();
        match self {
            Capability::SourceInformation => {
                bits.set_can_get_bytecodes(true);
                bits.set_can_get_line_numbers(true);
                bits.set_can_get_source_file_name(true);
            }
            Capability::MonitorEvents => bits.set_can_generate_monitor_events(true),
            Capability::AllocationSampling => bits.set_can_generate_sampled_object_alloc_events(true),
            Capability::GarbageCollectionEvents => bits.set_can_generate_garbage_collection_events(true),
            Capability::Tags => bits.set_can_tag_objects(true),
            Capability::Retransformation => {
                bits.set_can_retransform_classes(true);
                bits.set_can_get_constant_pool(true);
            }
        }
        bits
    }
}

/// A JVMTI environment. Most functions work only on attached threads.
#[derive(Clone, Copy)]
pub struct Jvmti(*mut jvmtiEnv);

// SAFETY: a JVMTI environment belongs to no thread.
unsafe impl Send for Jvmti {}
// SAFETY: as above.
unsafe impl Sync for Jvmti {}

impl Jvmti {
    /// # Safety
    /// `raw` came from the JVM, and is not disposed of while the result is in use.
    pub(super) unsafe fn from_raw(raw: *mut jvmtiEnv) -> Jvmti {
        Jvmti(raw)
    }

    /// The environment as JVMTI takes it.
    pub(super) fn raw(self) -> *mut jvmtiEnv {
        self.0
    }

    /// Adds a capability.
    pub fn add_capability(self, capability: Capability) -> Result<(), Failure> {
        // SAFETY: the JVM only reads the struct.
        unsafe { jvmti_call!(self, AddCapabilities, &capability.bits()) }
    }

    /// Gives a capability up.
    pub fn relinquish_capability(self, capability: Capability) -> Result<(), Failure> {
        // SAFETY: the JVM only reads the struct.
        unsafe { jvmti_call!(self, RelinquishCapabilities, &capability.bits()) }
    }

    /// Sets the mean bytes between allocation samples. The table has this function from JDK 11.
    pub fn set_heap_sampling_interval(self, bytes: u64) -> Result<(), Failure> {
        // SAFETY: takes no pointer.
        unsafe { jvmti_call!(self, SetHeapSamplingInterval, i32::try_from(bytes).unwrap_or(i32::MAX)) }
    }

    /// Copies and frees an array that JVMTI allocated.
    ///
    /// # Safety
    /// `items` is null, or came from this environment with `count` elements.
    pub(super) unsafe fn take_array<T: Copy>(self, items: *mut T, count: i32) -> Vec<T> {
        if items.is_null() {
            return Vec::new();
        }
        // SAFETY: the caller's promise.
        unsafe {
            let copy = std::slice::from_raw_parts(items, count as usize).to_vec();
            let _ = jvmti_call!(self, Deallocate, items.cast());
            copy
        }
    }

    /// Copies and frees a string that JVMTI allocated.
    ///
    /// # Safety
    /// `text` is null, or came from this environment.
    pub(super) unsafe fn take_text(self, text: *mut c_char) -> String {
        // SAFETY: the caller's promise.
        unsafe {
            let length = if text.is_null() { 0 } else { libc::strlen(text) };
            decode_text(&self.take_array(text.cast::<u8>(), length as i32))
        }
    }

    /// Frees an array of references that JVMTI allocated, and gives them as those of a frame.
    ///
    /// # Safety
    /// `items` is null, or JVMTI has just filled it with `count` references to a `T`, in the frame of `env`.
    pub(super) unsafe fn take_references<'local, T: Reference>(
        self,
        env: &jni::Env<'local>,
        items: *mut jobject,
        count: i32,
    ) -> Vec<T::Kind<'local>> {
        Jni::of(env).expect_references(count);
        // SAFETY: the caller's promise.
        let references = unsafe { self.take_array(items, count) }.into_iter().filter(|raw| !raw.is_null());
        // SAFETY: as above.
        references.map(|raw| unsafe { T::kind_from_raw(raw.cast()) }).collect()
    }

    /// A system property as it was at start-up; empty if there is none.
    pub fn property(self, name: &CStr) -> String {
        let mut value = null_mut();
        // SAFETY: `value` stays null on failure.
        unsafe {
            let _ = jvmti_call!(self, GetSystemProperty, name.as_ptr(), &mut value);
            self.take_text(value)
        }
    }

    /// Lends every loaded class to `work`, on one of the agent's own threads.
    pub fn with_loaded_classes<T>(self, jni: Jni, work: impl FnOnce(&[JClass]) -> T) -> Option<T> {
        jni.frame(|env| {
            let (mut count, mut classes) = (0, null_mut());
            // SAFETY: both pointers are writable, and JVMTI makes the references in this frame.
            let classes = unsafe {
                jvmti_call!(self, GetLoadedClasses, &mut count, &mut classes).ok()?;
                self.take_references::<JClass>(env, classes, count)
            };
            Some(work(&classes))
        })
    }

    /// Whether a class's initialiser has run. On failure it may have.
    pub fn is_initialised(self, class: &JClass) -> bool {
        let mut status = JVMTI_CLASS_STATUS_INITIALIZED;
        // SAFETY: the reference is valid, and the pointer is writable.
        let _ = unsafe { jvmti_call!(self, GetClassStatus, class.as_raw().cast(), &mut status) };
        status & JVMTI_CLASS_STATUS_INITIALIZED != 0
    }

    /// Lends a class's signature to `work`, as `Ljava/lang/String;` in modified UTF-8. It is empty on failure.
    pub fn with_signature<T>(self, class: &JClass, work: impl FnOnce(&[u8]) -> T) -> T {
        let mut signature = null_mut();
        // SAFETY: the reference is valid, and JVMTI gives a C string, which is freed last.
        unsafe {
            if jvmti_call!(self, GetClassSignature, class.as_raw().cast(), &mut signature, null_mut())
                .is_err()
            {
                return work(&[]);
            }
            let result = work(CStr::from_ptr(signature).to_bytes());
            let _ = jvmti_call!(self, Deallocate, signature.cast());
            result
        }
    }

    /// A class's name as `java/lang/String`; an array's is its descriptor.
    pub fn class_name(self, class: &JClass) -> Option<String> {
        let name = |signature: &[u8]| match signature {
            [] => None,
            [b'L', name @ .., b';'] | name => Some(decode_text(name)),
        };
        self.with_signature(class, name)
    }

    /// The same in modified UTF-8. It is empty on failure, and for an array or a primitive type.
    pub fn class_name_bytes(self, class: &JClass) -> Vec<u8> {
        self.with_signature(class, |signature| match signature {
            [b'L', name @ .., b';'] => name.to_vec(),
            _ => Vec::new(),
        })
    }

    /// The name of an object's class, as [`Jvmti::class_name`] spells it.
    pub fn class_name_of(self, jni: Jni, object: &JObject) -> Option<String> {
        jni.with_class_of(object, |class| self.class_name(class))?
    }
}

/// The part of a signature that [`Jvmti::class_name`] gives.
pub fn name_in_signature(signature: &str) -> &str {
    signature.strip_prefix('L').and_then(|rest| rest.strip_suffix(';')).unwrap_or(signature)
}
