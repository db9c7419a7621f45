//! Where the objects of each class hold their references, as the collectors know it.

use super::fields::Class;
use super::objects::{ClassWord, ObjectClasses};
use super::references::References;
use super::tables::Tables;
use crate::memory::{Address, Memory, Span};

/// Deeper than any hierarchy of classes; ends the search in one that is garbage.
const MAX_ANCESTORS: usize = 256;
/// An oop map is a list of `OopMapBlock`s: an offset and a count, of four bytes each.
const BLOCK_BYTES: u64 = 8;
const MAX_BLOCKS: u32 = 1 << 16;
/// A frame's saved frame pointer and return address are just below its stack pointer.
const BELOW_STACK_POINTER: i64 = -2;
/// In the mark word of an object that has been copied elsewhere, both of these bits are set.
const FORWARDED: u64 = 3;

/// Consecutive places that may each refer to an object. Those in a stack may also hold anything else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slots {
    /// The first.
    pub start: Address,
    /// How many there are.
    pub count: u32,
    /// Whether each is a compressed reference of four bytes.
    pub is_narrow: bool,
}

impl Slots {
    /// One reference outside the heap.
    pub fn root(start: Address) -> Slots {
        Slots { start, count: 1, is_narrow: false }
    }

    /// The first `count` of them, and the rest.
    #[inline]
    pub fn split(self, count: u32) -> (Slots, Slots) {
        let count = count.min(self.count);
        let start = self.start.element(count.into(), if self.is_narrow { 4 } else { 8 });
        (Slots { count, ..self }, Slots { start, count: self.count.wrapping_sub(count), ..self })
    }
}

/// What an instance holds beyond the fields in its oop map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Extra {
    Nothing,
    /// A soft reference keeps its referent. Those of the other references do not count.
    Referent,
    /// A `java.lang.Class` has the static fields of its class.
    Statics,
    /// A `StackChunk` has a virtual thread's frames.
    Frames,
}

#[derive(Clone, Copy, Debug)]
enum Body {
    Primitives,
    References { header: u8 },
    Instance { oop_map: Address, blocks: u32, size: u32, extra: Extra },
}

/// The layout of one class's objects.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The `Klass`.
    pub class: Address,
    body: Body,
}

/// The offsets that lead from an object to its references.
#[derive(Clone, Copy, Debug)]
pub struct Shapes {
    classes: ObjectClasses,
    references: References,
    layout_helper: u64,
    mirror: u64,
    parent: u64,
    vtable_length: u64,
    itable_length: u64,
    oop_map_length: u64,
    instance_class_size: u64,
    /// The tag in the top bits of the layout helper of an array of references.
    reference_array: (u32, i64),
    array_header_shift: u32,
    class_of_mirror: u64,
    static_count: u64,
    /// The fields `sp` and `size` of a `StackChunk`.
    chunk: Option<(u64, u64)>,
}

impl Shapes {
    /// Finds the offsets. `None` before JDK 11.
    pub fn read(tables: &Tables<impl Memory>, classes: ObjectClasses) -> Option<Shapes> {
        let offset = |owner, field| tables.offset(owner, field).ok();
        let in_mirror = |field| tables.int("java_lang_Class", field).ok().map(|offset| offset as u64);
        let chunk = Class::well_known(tables, "jdk/internal/vm/StackChunk");
        Some(Shapes {
            classes,
            references: References::read(tables)?,
            layout_helper: offset("Klass", "_layout_helper")?,
            mirror: offset("Klass", "_java_mirror")?,
            parent: offset("Klass", "_super")?,
            vtable_length: offset("Klass", "_vtable_len")?,
            itable_length: offset("InstanceKlass", "_itable_len")?,
            oop_map_length: offset("InstanceKlass", "_nonstatic_oop_map_size")?,
            instance_class_size: tables.size("InstanceKlass").ok()?,
            reference_array: (
                tables.constant("Klass::_lh_array_tag_shift").ok()? as u32,
                tables.constant("Klass::_lh_array_tag_obj_value").ok()?,
            ),
            array_header_shift: tables.constant("Klass::_lh_header_size_shift").ok()? as u32,
            class_of_mirror: in_mirror("_klass_offset")?,
            static_count: in_mirror("_static_oop_field_count_offset")?,
            chunk: chunk.and_then(|chunk| chunk.field("sp").zip(chunk.field("size"))),
        })
    }

    /// The least size of an object.
    pub fn least_size(&self) -> u64 {
        if self.classes.are_compact() { 8 } else { 16 }
    }

    fn are_narrow(&self) -> bool {
        matches!(self.references, References::Compressed { .. })
    }

    /// What the first of the slots holds, which may be null.
    #[inline]
    pub fn load(&self, memory: &impl Memory, slots: Slots) -> Option<Address> {
        if slots.is_narrow { self.references.load(memory, slots.start) } else { memory.address(slots.start) }
    }

    /// The class of the object at an address, unless that is a copy that a collection has left behind.
    #[inline]
    pub fn class_of(&self, memory: &impl Memory, object: Address) -> Option<ClassWord> {
        (memory.u64(object)? & FORWARDED != FORWARDED).then(|| self.classes.of(memory, object))?
    }

    /// The shape of a class; `None` if the word is not that of a class.
    pub fn shape(&self, memory: &impl Memory, word: ClassWord) -> Option<Shape> {
        let class = self.classes.address_of(word)?;
        let mirror = memory.structure(memory.structure(class.plus(self.mirror))?)?;
        if memory.address(mirror.plus(self.class_of_mirror))? != class {
            return None;
        }
        let (tag_shift, tag) = self.reference_array;
        let body = match memory.int(class.plus(self.layout_helper))? {
            helper @ ..0 if helper.wrapping_shr(tag_shift) == tag => {
                Body::References { header: helper.wrapping_shr(self.array_header_shift) as u8 }
            }
            ..0 => Body::Primitives,
            size => {
                let length = |field| memory.int(class.plus(field));
                let after_class = class.plus(self.instance_class_size);
                Body::Instance {
                    oop_map: after_class
                        .words(length(self.vtable_length)?)
                        .words(length(self.itable_length)?),
                    blocks: memory.u32(class.plus(self.oop_map_length)).filter(|&it| it <= MAX_BLOCKS)?,
                    size: size as u32 & !7,
                    extra: self.extra_of(memory, class),
                }
            }
        };
        Some(Shape { class, body })
    }

    fn extra_of(&self, memory: &impl Memory, class: Address) -> Extra {
        const SPECIAL: [(&str, Extra); 3] = [
            ("java/lang/ref/SoftReference", Extra::Referent),
            ("java/lang/Class", Extra::Statics),
            ("jdk/internal/vm/StackChunk", Extra::Frames),
        ];
        let ancestors =
            core::iter::successors(Some(class), |class| memory.structure(class.plus(self.parent)));
        let special =
            |class| SPECIAL.into_iter().find(|(name, _)| self.classes.is_named(memory, class, name));
        ancestors.take(MAX_ANCESTORS).find_map(special).map_or(Extra::Nothing, |(_, extra)| extra)
    }

    /// The `Klass` that a `java.lang.Class` stands for; `None` for any other object.
    #[inline]
    pub fn mirrored(&self, memory: &impl Memory, object: Address, shape: &Shape) -> Option<Address> {
        let is_mirror = matches!(shape.body, Body::Instance { extra: Extra::Statics, .. });
        is_mirror.then(|| memory.structure(object.plus(self.class_of_mirror)))?
    }

    /// Visits the slots through which an object keeps others alive. Some may be empty.
    #[inline]
    pub fn each_slots(
        &self,
        memory: &impl Memory,
        object: Address,
        shape: &Shape,
        mut visit: impl FnMut(Slots),
    ) -> Option<()> {
        let is_narrow = self.are_narrow();
        let fields = |offset, count| Slots { start: object.plus(offset), count, is_narrow };
        match shape.body {
            Body::Primitives => {}
            Body::References { header } => {
                visit(fields(header.into(), memory.u32(object.plus(self.classes.array_length()))?))
            }
            Body::Instance { oop_map, blocks, size, extra } => {
                for block in 0..blocks {
                    let block = oop_map.element(block.into(), BLOCK_BYTES);
                    visit(fields(memory.u32(block)?.into(), memory.u32(block.plus(4))?));
                }
                match extra {
                    Extra::Nothing => {}
                    // The map of a `Reference` begins at the field after `referent`.
                    Extra::Referent => visit(fields(
                        memory.u32(oop_map)?.checked_sub(if is_narrow { 4 } else { 8 })?.into(),
                        1,
                    )),
                    Extra::Statics => visit(fields(size.into(), memory.u32(object.plus(self.static_count))?)),
                    Extra::Frames => {
                        let ((sp, length), frames) = (self.chunk?, object.plus(size.into()));
                        let place = |field| Some(frames.words(memory.int(object.plus(field))?));
                        let start = place(sp)?.words(BELOW_STACK_POINTER).max(frames);
                        self.ambiguous(Span { start, end: place(length)? }).for_each(visit);
                    }
                }
            }
        }
        Some(())
    }

    /// Every place among frames that could hold a reference. Compiled code spills compressed ones too.
    pub fn ambiguous(&self, frames: Span) -> impl Iterator<Item = Slots> + use<> {
        let words = (frames.end.0.saturating_sub(frames.start.0) / 8).min(1 << 30) as u32;
        let wide = Slots { start: frames.start, count: words, is_narrow: false };
        let narrow = Slots { count: words.saturating_mul(2), is_narrow: true, ..wide };
        [Some(wide), self.are_narrow().then_some(narrow)].into_iter().flatten()
    }
}
