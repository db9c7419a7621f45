//! The reference fields of every loaded class, read before the pause, since no JVMTI function works during it.

use std::ptr::null_mut;

use jni::ids::JFieldID;
use jni::objects::JClass;
use jprof_walk::{Address, Memory};
use jvmti_bindings::sys::jni::jfieldID;

use super::fields::{Field, FieldId, Role};
use super::follow::Tags;
use crate::jvm::env::{Jni, jni_call};
use crate::jvm::jvmti::{Jvmti, jvmti_call, name_in_signature};
use crate::jvm::references::Local;
use crate::jvm::{decode_text, layout, lookup};

const ACC_STATIC: i32 = 8;
/// The id of a static field points to its class, the next id, and its offset in the `Class` object.
const STATIC_OFFSET: u64 = 16;

/// A reference field, as a class has it.
#[derive(Clone, Copy)]
pub struct Slot {
    pub field: FieldId,
    pub role: Role,
    /// Its bytes from the start of its object.
    pub offset: u32,
    /// Its position among all fields of its class and of the superclasses, from `Object` on.
    position: u32,
}

/// What a class's instances are.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Shape {
    /// The class was not prepared, so its fields are not known.
    #[default]
    Unknown,
    Instance,
    /// Arrays of primitives.
    Leaf,
    /// Arrays of references.
    Array,
    /// The frames of a virtual thread that is not mounted, with the offsets of the fields that bound them.
    StackChunk {
        top: u32,
        size: u32,
    },
}

/// A loaded class.
#[derive(Default)]
pub struct Class {
    pub shape: Shape,
    /// Its instances' fields, with the inherited ones.
    pub slots: Box<[Slot]>,
    pub statics: Box<[Slot]>,
    is_read: bool,
    /// The fields of every type that it declares, and that it has with those of its superclasses.
    declared: u32,
    fields: u32,
    /// The interfaces that have fields, of all that it implements.
    interfaces: Box<[u32]>,
    /// Their fields, which come first in JVMTI's numbering.
    interface_fields: u32,
}

impl Class {
    /// The instance field with an index of JVMTI's.
    pub fn slot(&self, index: u32) -> Option<Slot> {
        self.find(&self.slots, index)
    }

    /// The static field with an index of JVMTI's.
    pub fn static_slot(&self, index: u32) -> Option<Slot> {
        self.find(&self.statics, index)
    }

    fn find(&self, slots: &[Slot], index: u32) -> Option<Slot> {
        let position = index.checked_sub(self.interface_fields)?;
        slots.binary_search_by_key(&position, |slot| slot.position).ok().map(|at| slots[at])
    }
}

/// The classes, in the order of the references that they were read from.
#[derive(Default)]
pub struct Classes {
    pub classes: Vec<Class>,
    pub fields: Vec<Field>,
    /// The position of `java.lang.Class`.
    pub mirror: usize,
    /// About the bytes that they take.
    pub bytes: usize,
}

impl Classes {
    /// Reads them, or gives `None` once they take more than `memory`. Each gets its position plus 1 as its tag.
    pub fn read(jvmti: Jvmti, jni: Jni, tags: &Tags, loaded: &[JClass], memory: usize) -> Option<Classes> {
        let mut reader = Reader { jvmti, jni, tags, loaded, table: Classes::default() };
        (1..).zip(loaded).for_each(|(tag, class)| tags.set(class, tag));
        reader.table.classes.resize_with(loaded.len(), Class::default);
        for position in 0..loaded.len() {
            reader.read(position);
            if reader.table.bytes > memory {
                return None;
            }
        }
        Some(reader.table)
    }
}

/// A field's name and its type's signature.
pub fn describe_field(jvmti: Jvmti, class: &JClass, id: u64) -> (String, String) {
    let (mut name, mut signature) = (null_mut(), null_mut());
    let (class, id) = (class.as_raw().cast(), id as jfieldID);
    // SAFETY: the id is of this class, which the reference keeps loaded. The strings stay null on failure.
    unsafe {
        let _ = jvmti_call!(jvmti, GetFieldName, class, id, &mut name, &mut signature, null_mut());
        (jvmti.take_text(name), jvmti.take_text(signature))
    }
}

struct Reader<'a> {
    jvmti: Jvmti,
    jni: Jni,
    tags: &'a Tags,
    loaded: &'a [JClass<'a>],
    table: Classes,
}

impl Reader<'_> {
    fn read(&mut self, position: usize) {
        if std::mem::replace(&mut self.table.classes[position].is_read, true) {
            return;
        }
        let signature = self.jvmti.with_signature(&self.loaded[position], decode_text);
        let class = match signature.as_bytes() {
            [b'[', _] => Class { shape: Shape::Leaf, ..Class::default() },
            [b'[', ..] => Class { shape: Shape::Array, ..Class::default() },
            _ => self.instance_class(position, name_in_signature(&signature)).unwrap_or_default(),
        };
        if signature == "Ljava/lang/Class;" {
            self.table.mirror = position;
        }
        self.table.bytes +=
            2 * size_of::<Class>() + size_of_val(&*class.slots) + size_of_val(&*class.statics);
        self.table.classes[position] = Class { is_read: true, ..class };
    }

    /// The position of a class that another derives from, which is then read.
    ///
    /// # Safety
    /// `raw` is a new local reference to a class, or null.
    unsafe fn base(&mut self, raw: jni::sys::jobject) -> Option<usize> {
        // SAFETY: the caller's promise.
        let class = unsafe { Local::<JClass>::from_raw(self.jni, raw) }?;
        let position = (self.tags.get(&class) as usize).checked_sub(1)?;
        self.read(position);
        Some(position)
    }

    fn instance_class(&mut self, position: usize, name: &str) -> Option<Class> {
        let (jvmti, reference) = (self.jvmti, &self.loaded[position]);
        let (raw, mut count, mut ids) = (reference.as_raw(), 0, null_mut());
        // SAFETY: the reference is valid, and the array is JVMTI's.
        let ids = unsafe {
            jvmti_call!(jvmti, GetClassFields, raw.cast(), &mut count, &mut ids).ok()?;
            jvmti.take_array(ids, count)
        };
        // SAFETY: the reference is valid, and JNI gives a new one.
        let parent = unsafe { self.base(jni_call!(self.jni, v1_1.GetSuperclass, raw)) };
        let interfaces = self.interfaces(reference, parent);
        let parent = parent.map(|parent| &self.table.classes[parent]);
        let (mut slots, first) = parent.map_or((Vec::new(), 0), |it| (it.slots.to_vec(), it.fields));
        let (mut statics, mut bounds) = (Vec::new(), [0; 2]);
        slots.iter_mut().for_each(|slot| slot.role = slot.role.inherited_by(name));
        for (at, &id) in (first..).zip(&ids) {
            let (field_name, signature) = describe_field(jvmti, reference, id as u64);
            // SAFETY: JVMTI has given the id.
            let offset = lookup::offset_of(unsafe { JFieldID::from_raw(id.cast()) }) as u32;
            if name == "jdk/internal/vm/StackChunk" {
                let bound = ["sp", "size"].iter().position(|it| *it == field_name);
                bound.inspect(|&bound| bounds[bound] = offset);
            }
            if !signature.starts_with(['L', '[']) {
                continue;
            }
            let mut modifiers = 0;
            // SAFETY: the id is of this class, and the pointer is writable.
            unsafe { jvmti_call!(jvmti, GetFieldModifiers, raw.cast(), id, &mut modifiers) }.ok()?;
            let field = FieldId(self.table.fields.len() as u32);
            let role = if modifiers & ACC_STATIC == 0 {
                let role = Role::of(name, &field_name, &signature);
                slots.push(Slot { field, role, offset, position: at });
                role
            } else {
                let offset = layout::memory().ok()?.u32(Address(id as u64).plus(STATIC_OFFSET)).unwrap_or(0);
                let role = Role::of_static(&signature);
                statics.push(Slot { field, role, offset, position: at });
                role
            };
            self.table.fields.push(Field { class: position as u32, id: id as u64, role });
            self.table.bytes += 2 * size_of::<Field>();
        }
        Some(Class {
            shape: match bounds {
                [top @ (1..), size @ (1..)] => Shape::StackChunk { top, size },
                _ => Shape::Instance,
            },
            slots: slots.into(),
            statics: statics.into(),
            is_read: true,
            declared: ids.len() as u32,
            fields: first + ids.len() as u32,
            interface_fields: interfaces.iter().map(|&it| self.table.classes[it as usize].declared).sum(),
            interfaces: interfaces.into(),
        })
    }

    /// Each interface with fields that a class implements in any way, once.
    fn interfaces(&mut self, class: &JClass, parent: Option<usize>) -> Vec<u32> {
        let (mut count, mut direct) = (0, null_mut());
        // SAFETY: the reference is valid, and the array stays null on failure.
        let direct = unsafe {
            let _ = jvmti_call!(
                self.jvmti,
                GetImplementedInterfaces,
                class.as_raw().cast(),
                &mut count,
                &mut direct
            );
            self.jvmti.take_array(direct, count)
        };
        let mut all = parent.map_or(Vec::new(), |parent| self.table.classes[parent].interfaces.to_vec());
        for raw in direct {
            // SAFETY: JVMTI has given a new reference.
            let Some(position) = (unsafe { self.base(raw.cast()) }) else { continue };
            let interface = &self.table.classes[position];
            all.extend(
                interface
                    .interfaces
                    .iter()
                    .copied()
                    .chain((interface.declared > 0).then_some(position as u32)),
            );
        }
        all.sort_unstable();
        all.dedup();
        all
    }
}
