//! JVMTI's tags and `FollowReferences`, in an environment that lasts for one walk.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

use jni::objects::JObject;
use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory};
use jvmti_bindings::sys::jvmti::*;

use super::paths::Root;
use crate::failure;
use crate::jvm::Jvm;
use crate::jvm::jvmti::{Capability, Jvmti, jvmti_call};
use crate::jvm::methods::MethodId;

/// Where a reference comes from.
#[derive(Clone, Copy)]
pub enum Source {
    /// A root, with the tag of the thread whose stack has it, or 0.
    Root(Root, u64),
    /// One of the JVM's own roots for classes. They follow the stacks and JNI's global references.
    SystemClass,
    /// An object, to its class. Every visit of an object but a class begins with this one.
    Header,
    /// The field with this index.
    Field(u32),
    /// An array.
    Element,
    /// The static field with this index.
    Static(u32),
    /// A class, to its loader, its constants and the like.
    Class,
}

/// A reference, as the JVM reports it during the pause.
pub struct Reference<'a> {
    pub source: Source,
    /// The tag of the object that it leads to.
    pub tag: &'a Cell<u64>,
    /// The tag of that object's class.
    pub class_tag: u64,
    /// That object's elements, or 0.
    pub length: u32,
    /// The tag of the object that has it.
    pub referrer_tag: &'a Cell<u64>,
    /// The tag of the referrer's class.
    pub referrer_class_tag: u64,
    size: u64,
}

impl Reference<'_> {
    /// Where the object is. HotSpot keeps its address and its size just before the tag that it lends.
    pub fn address(&self, memory: SafeMemory) -> Option<Address> {
        let tag = Address(self.tag.as_ptr() as u64);
        memory.structure(tag.words(-2)).filter(|_| memory.u64(tag.words(-1)) == Some(self.size))
    }
}

/// What the JVM does after a reference.
#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Next {
    /// It goes on without the object.
    Skip = 0,
    /// It puts the object on its stack, unless it has visited it.
    Visit = JVMTI_VISIT_OBJECTS,
    /// It ends the walk.
    Abort = JVMTI_VISIT_ABORT,
}

/// An environment that can tag objects. It takes its tags with it when it is dropped.
pub struct Tags(Jvmti);

impl Tags {
    /// One with no tags.
    pub fn new(jvm: &Jvm) -> Result<Tags, String> {
        let tags = Tags(jvm.new_jvmti()?);
        tags.0.add_capability(Capability::Tags)?;
        Ok(tags)
    }

    /// An object's tag, or 0.
    pub fn get(&self, object: &JObject) -> u64 {
        let mut tag = 0;
        // SAFETY: the reference is valid, and the pointer is writable.
        let _ = unsafe { jvmti_call!(self.0, GetTag, object.as_raw().cast(), &mut tag) };
        tag as u64
    }

    /// Tags an object.
    pub fn set(&self, object: &JObject, tag: u64) {
        // SAFETY: the reference is valid.
        let _ = unsafe { jvmti_call!(self.0, SetTag, object.as_raw().cast(), tag as i64) };
    }

    /// Pauses the JVM, which reports the roots and then, depth first, the references of each object that is visited.
    ///
    /// `visit` runs on the VM thread, and may call neither JNI nor JVMTI.
    pub fn follow<V: FnMut(&Reference) -> Next + Send>(&self, mut visit: V) -> Result<(), String> {
        // SAFETY: a table with no callbacks is all zeros.
        let mut table: jvmtiHeapCallbacks = unsafe { std::mem::zeroed() };
        table.heap_reference_callback = Some(on_reference::<V>);
        let visit = (&raw mut visit).cast_const().cast();
        // SAFETY: the table and the closure outlive the call, and this thread waits while the closure runs.
        Ok(unsafe { jvmti_call!(self.0, FollowReferences, 0, null_mut(), null_mut(), &table, visit) }?)
    }
}

impl Drop for Tags {
    fn drop(&mut self) {
        // SAFETY: the environment is not used again.
        let _ = unsafe { jvmti_call!(self.0, DisposeEnvironment) };
    }
}

/// # Safety
/// `info` is what JVMTI has passed with this kind.
unsafe fn source(kind: jvmtiHeapReferenceKind, info: *const jvmtiHeapReferenceInfo) -> Source {
    // SAFETY: each arm reads the member that the specification gives its kind.
    unsafe {
        match kind {
            JVMTI_HEAP_REFERENCE_CLASS => Source::Header,
            JVMTI_HEAP_REFERENCE_FIELD => Source::Field((*info).field.index as u32),
            JVMTI_HEAP_REFERENCE_ARRAY_ELEMENT => Source::Element,
            JVMTI_HEAP_REFERENCE_STATIC_FIELD => Source::Static((*info).field.index as u32),
            JVMTI_HEAP_REFERENCE_STACK_LOCAL => {
                let local = (*info).stack_local;
                Source::Root(Root::Local(MethodId(local.method as u64)), local.thread_tag as u64)
            }
            JVMTI_HEAP_REFERENCE_JNI_LOCAL => {
                let local = (*info).jni_local;
                Source::Root(Root::Local(MethodId(local.method as u64)), local.thread_tag as u64)
            }
            JVMTI_HEAP_REFERENCE_THREAD => Source::Root(Root::Thread, 0),
            JVMTI_HEAP_REFERENCE_JNI_GLOBAL => Source::Root(Root::JniGlobal, 0),
            JVMTI_HEAP_REFERENCE_SYSTEM_CLASS => Source::SystemClass,
            JVMTI_HEAP_REFERENCE_MONITOR | JVMTI_HEAP_REFERENCE_OTHER => Source::Root(Root::Jvm, 0),
            _ => Source::Class,
        }
    }
}

unsafe extern "system" fn on_reference<V: FnMut(&Reference) -> Next>(
    kind: jvmtiHeapReferenceKind,
    info: *const jvmtiHeapReferenceInfo,
    class_tag: i64,
    referrer_class_tag: i64,
    size: i64,
    tag: *mut i64,
    referrer_tag: *mut i64,
    length: i32,
    visit: *mut c_void,
) -> i32 {
    let no_referrer = Cell::new(0);
    // SAFETY: JVMTI lends the tags for this call. They may be one and the same, which cells allow.
    let (source, tag, referrer_tag) =
        unsafe { (source(kind, info), &*tag.cast::<Cell<u64>>(), referrer_tag.cast::<Cell<u64>>().as_ref()) };
    let reference = Reference {
        source,
        tag,
        class_tag: class_tag as u64,
        length: length.max(0) as u32,
        referrer_tag: referrer_tag.unwrap_or(&no_referrer),
        referrer_class_tag: referrer_class_tag as u64,
        size: size as u64,
    };
    // SAFETY: this is the closure that `Tags::follow` has passed, and only the VM thread calls it.
    failure::catch(|| unsafe { (*visit.cast::<V>())(&reference) }).unwrap_or(Next::Abort) as i32
}
