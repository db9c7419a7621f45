//! Tells an object's class from its header, where the calls of JNI and JVMTI would cost ten times as much.

use jni::objects::JObject;
use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, ClassWord, Memory, ObjectClasses};

use super::env::{Jni, decode_text};
use super::{Jvm, layout};

/// Reads headers.
#[derive(Clone, Copy)]
pub struct Headers {
    pub(super) memory: SafeMemory,
    pub(super) classes: ObjectClasses,
}

/// Where the object of a local reference is now. Such a reference is the address of a plain pointer.
pub(super) fn address_of(memory: SafeMemory, local: &JObject) -> Option<Address> {
    // Other kinds of reference have a tag in their low bits.
    memory.structure(Address(Some(local.as_raw() as u64).filter(|slot| slot.is_multiple_of(8))?))
}

impl Headers {
    /// Works the layout out from the calling thread, which is one of the agent's own. `None` under a collector that
    /// moves objects while threads run.
    pub fn discover(jvm: &Jvm, jni: Jni) -> Option<Headers> {
        let moves_objects = layout::tables(jvm).ok()?.moves_objects_concurrently();
        if moves_objects { None } else { Headers::under_any_collector(jvm, jni) }
    }

    /// The same for a caller that checks each address by itself.
    pub(super) fn under_any_collector(jvm: &Jvm, jni: Jni) -> Option<Headers> {
        let (memory, tables) = (SafeMemory::get()?, layout::tables(jvm).ok()?);
        let calibrate = |thread: &JObject| ObjectClasses::calibrate(&tables, address_of(memory, thread)?);
        Some(Headers { memory, classes: jvm.jvmti.with_current_thread(jni, |thread| calibrate(thread))?? })
    }

    /// The class of a local reference's object. It is garbage if a collection has begun since the caller last left the
    /// JVM, and is moving that very object.
    pub fn class_of(&self, local: &JObject) -> Option<ClassWord> {
        self.classes.of(&self.memory, address_of(self.memory, local)?)
    }

    /// The class of the object at an address; `None` while it has none.
    pub fn class_at(&self, object: Address) -> Option<ClassWord> {
        self.classes.of(&self.memory, object)
    }

    /// The name of a class that is still loaded, as JVMTI gives it: a hidden one has a `.` before its address.
    pub fn name(&self, class: ClassWord) -> Option<String> {
        self.classes
            .name(&self.memory, class, &mut vec![0; u16::MAX.into()])
            .map(|name| decode_text(name).replace("+0x", ".0x"))
    }
}
