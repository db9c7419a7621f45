//! Reads objects from the heap's memory. What it gives holds only while the JVM is paused.

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory, ObjectClasses, References, Span};

use crate::jvm::headers::Headers;
use crate::jvm::{Jni, Jvm, layout};

/// Shenandoah sets these bits in the mark word of an object that it has copied. The rest is the copy's address.
const FORWARDED: u64 = 3;

/// The layout of the heap and its objects.
#[derive(Clone, Copy)]
pub struct Objects {
    pub memory: SafeMemory,
    /// The addresses that are reserved for the heap.
    pub heap: Span,
    headers: ObjectClasses,
    references: References,
    may_be_forwarded: bool,
    /// Where a `Class` object points to HotSpot's own structure, and where that describes its instances.
    klass: u64,
    layout_helper: u64,
    /// The way from that structure to the handle of the objects that its constant pool has resolved.
    constants: [u64; 3],
}

impl Objects {
    /// `None` under ZGC, whose references may be stale until a barrier has loaded them, and for an unknown layout.
    pub fn discover(jvm: &Jvm, jni: Jni) -> Option<Objects> {
        let tables = layout::tables(jvm).ok().filter(|tables| !tables.is_on("UseZGC"))?;
        let Headers { memory, classes: headers } = Headers::under_any_collector(jvm, jni)?;
        let offset = |owner, field| tables.offset(owner, field).ok();
        let reserved =
            tables.pointer("Universe", "_collectedHeap").ok()?.plus(offset("CollectedHeap", "_reserved")?);
        let start = memory.structure(reserved.plus(offset("MemRegion", "_start")?))?;
        let words = memory.u64(reserved.plus(offset("MemRegion", "_word_size")?))?;
        Some(Objects {
            memory,
            heap: Span { start, end: start.element(words, 8) },
            headers,
            references: References::read(&tables)?,
            may_be_forwarded: tables.is_on("UseShenandoahGC"),
            klass: tables.int("java_lang_Class", "_klass_offset").ok()? as u64,
            layout_helper: offset("Klass", "_layout_helper")?,
            constants: [
                offset("InstanceKlass", "_constants")?,
                offset("ConstantPool", "_cache")?,
                offset("ConstantPoolCache", "_resolved_references")?,
            ],
        })
    }

    /// The bytes of the smallest object.
    pub fn least_size(&self) -> u64 {
        self.headers.array_length().next_multiple_of(8)
    }

    /// The bytes of a reference in an object.
    pub fn reference_size(&self) -> u64 {
        if matches!(self.references, References::Compressed { .. }) { 4 } else { 8 }
    }

    /// The copy of an object that is in use, unless the address is not in the heap.
    #[inline(always)]
    pub fn current(&self, object: Address) -> Option<Address> {
        if !self.heap.contains(object) {
            return None;
        }
        match self.may_be_forwarded.then(|| self.memory.u64(object)).flatten() {
            Some(mark) if mark & FORWARDED == FORWARDED && mark > FORWARDED => {
                Some(Address(mark & !FORWARDED))
            }
            _ => Some(object),
        }
    }

    /// The object in a field or an element, unless that is null.
    #[inline(always)]
    pub fn load(&self, field: Address) -> Option<Address> {
        self.current(self.references.load(&self.memory, field)?)
    }

    /// The object in a handle, which is never compressed.
    pub fn load_handle(&self, handle: Address) -> Option<Address> {
        self.current(self.memory.structure(handle)?)
    }

    /// What the bytes at an address would refer to as a whole pointer and as a compressed one.
    pub fn candidates(&self, at: Address) -> [Option<Address>; 2] {
        let whole = at.0.is_multiple_of(8).then(|| self.memory.structure(at)).flatten();
        [whole, self.references.load(&self.memory, at)].map(|it| it.filter(|&it| self.heap.contains(it)))
    }

    /// HotSpot's structure for an object's class.
    #[inline(always)]
    pub fn klass_of(&self, object: Address) -> Option<Address> {
        self.headers.of(&self.memory, object).and_then(|word| self.headers.address_of(word))
    }

    /// The same for the class that a `Class` object stands for.
    pub fn klass_in(&self, mirror: Address) -> Option<Address> {
        self.memory.structure(mirror.plus(self.klass))
    }

    /// The array of a class's string constants and call sites. The class is no array.
    pub fn constants(&self, klass: Address) -> Option<Address> {
        let follow = |at: Address, offset: &u64| self.memory.structure(at.plus(*offset));
        self.load_handle(self.constants.iter().try_fold(klass, follow)?)
    }

    /// An array's number of elements.
    #[inline(always)]
    pub fn length(&self, array: Address) -> u32 {
        self.memory.u32(array.plus(self.headers.array_length())).unwrap_or(0)
    }

    /// Where an array's elements begin, or the frames of a stack chunk.
    #[inline(always)]
    pub fn contents(&self, object: Address) -> Option<Address> {
        // An instance's size, with flags in its low bits; or, negative, an array's header size in the third byte.
        let layout = self.memory.int(self.klass_of(object)?.plus(self.layout_helper))?;
        Some(object.offset(if layout < 0 { layout >> 16 & 0xff } else { layout & !7 }))
    }
}
