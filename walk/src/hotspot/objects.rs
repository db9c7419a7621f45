//! Reads an object's class, and the object that a thread parks for, with no call into the JVM.
//!
//! A collection may move an object between two loads, so on very rare occasions an answer is garbage.

use super::references::References;
use super::tables::Tables;
use crate::memory::{Address, Memory};

/// The mark word comes first in every object.
const AFTER_MARK: u64 = 8;
/// In a compact header, the class is in the mark word's bits from this one up.
const COMPACT_SHIFT: u32 = 42;
/// Where `parkBlocker` is looked for, in bytes from the start of a `Thread`.
const THREAD_FIELDS: core::ops::Range<u64> = 8..512;

/// The bits of an object's header that tell its class from every other that is loaded. They are never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClassWord(pub u64);

#[derive(Clone, Copy, Debug)]
enum Header {
    Plain,
    Compressed,
    Compact,
}

/// The way from an object to its class's name.
#[derive(Clone, Copy, Debug)]
pub struct ObjectClasses {
    header: Header,
    shift: u32,
    base: Address,
    name: u64,
    length: u64,
    text: u64,
}

impl ObjectClasses {
    /// Finds the layout of headers, as the one that gives this `Thread` object its class.
    pub fn calibrate(tables: &Tables<impl Memory>, thread: Address) -> Option<ObjectClasses> {
        const COMPRESSION: [(&str, &str, &str); 3] = [
            ("CompressedKlassPointers", "_base", "_shift"),
            ("CompressedKlassPointers", "_narrow_klass._base", "_narrow_klass._shift"),
            ("Universe", "_narrow_klass._base", "_narrow_klass._shift"),
        ];
        let plain = ObjectClasses {
            header: Header::Plain,
            shift: 0,
            base: Address::NULL,
            name: tables.offset("Klass", "_name").ok()?,
            length: tables.offset("Symbol", "_length").ok()?,
            text: tables.offset("Symbol", "_body").ok()?,
        };
        let header =
            if tables.is_on("UseCompactObjectHeaders") { Header::Compact } else { Header::Compressed };
        let compressed = COMPRESSION.into_iter().find_map(|(owner, base, shift)| {
            let (base, shift) = (tables.pointer(owner, base).ok()?, tables.int(owner, shift).ok()? as u32);
            Some(ObjectClasses { header, base, shift, ..plain })
        });
        // Either kind of pointer can pass for the other: without CDS, a compressed one may be the address itself.
        const FLAG: &str = "UseCompressedClassPointers";
        let is_plain = tables.flag(FLAG).is_some() && !tables.is_on(FLAG);
        compressed.filter(|_| !is_plain).into_iter().chain([plain]).find(|classes| {
            let (class, buffer) = (classes.of(tables.memory, thread), &mut [0; 16]);
            class.and_then(|class| classes.name(tables.memory, class, buffer)) == Some(b"java/lang/Thread")
        })
    }

    /// An object's class.
    #[inline]
    pub fn of(&self, memory: &impl Memory, object: Address) -> Option<ClassWord> {
        let word = match self.header {
            Header::Plain => memory.u64(object.plus(AFTER_MARK))?,
            Header::Compressed => memory.u32(object.plus(AFTER_MARK))?.into(),
            Header::Compact => memory.u64(object)? >> COMPACT_SHIFT,
        };
        (word != 0).then_some(ClassWord(word))
    }

    /// The `Klass` that a word would stand for.
    #[inline]
    pub fn address_of(&self, class: ClassWord) -> Option<Address> {
        self.base.plus(class.0.wrapping_shl(self.shift)).plausible()
    }

    /// Whether the class is in the mark word.
    pub(super) fn are_compact(&self) -> bool {
        matches!(self.header, Header::Compact)
    }

    /// The offset of an array's length, which follows the header.
    #[inline]
    pub fn array_length(&self) -> u64 {
        match self.header {
            Header::Plain => 16,
            Header::Compressed => 12,
            Header::Compact => AFTER_MARK,
        }
    }

    /// Whether a class has this internal name.
    pub(super) fn is_named(&self, memory: &impl Memory, class: Address, name: &str) -> bool {
        memory.structure(class.plus(self.name)).is_some_and(|symbol| {
            memory.u16(symbol.plus(self.length)).map(usize::from) == Some(name.len())
                && memory.holds(symbol.plus(self.text), name.as_bytes())
        })
    }

    /// The internal name of a class that is still loaded, if it fits the buffer.
    pub fn name<'b>(&self, memory: &impl Memory, class: ClassWord, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let symbol = memory.structure(self.address_of(class)?.plus(self.name))?;
        let name = buffer.get_mut(..memory.u16(symbol.plus(self.length))?.into())?;
        for (index, byte) in name.iter_mut().enumerate() {
            *byte = memory.u8(symbol.plus(self.text).plus(index as u64)).filter(|&byte| byte != 0)?;
        }
        Some(name)
    }
}

/// The way from a `JavaThread` to the `parkBlocker` of its current `Thread`.
#[derive(Clone, Copy, Debug)]
pub struct ParkBlockers {
    references: References,
    object: u64,
    /// Whether the thread has a handle to its object, as in JDK 17, and not the reference itself.
    is_handle: bool,
    field: u64,
}

impl ParkBlockers {
    /// Finds the field in a thread whose blocker is its own `Thread`, which is at `object`.
    ///
    /// `None` under a collector that moves objects while threads run.
    pub fn calibrate(tables: &Tables<impl Memory>, thread: Address, object: Address) -> Option<ParkBlockers> {
        if tables.moves_objects_concurrently() {
            return None;
        }
        let current = if tables.release().ok()? >= 19 { "_vthread" } else { "_threadObj" };
        let (references, offset) = (References::read(tables)?, tables.offset("JavaThread", current).ok()?);
        let path = |is_handle, field| ParkBlockers { references, object: offset, is_handle, field };
        let is_own = |path: &ParkBlockers| path.thread_object(tables.memory, thread) == Some(object);
        let is_handle = [true, false].into_iter().find(|&is_handle| is_own(&path(is_handle, 0)))?;
        let mut paths = THREAD_FIELDS.step_by(4).map(|field| path(is_handle, field));
        paths.find(|path| path.of(tables.memory, thread) == Some(object))
    }

    #[inline]
    fn thread_object(&self, memory: &impl Memory, thread: Address) -> Option<Address> {
        let held = memory.address(thread.plus(self.object))?;
        if self.is_handle { memory.address(held) } else { Some(held) }
    }

    /// A thread's blocker, which may be null.
    #[inline]
    pub fn of(&self, memory: &impl Memory, thread: Address) -> Option<Address> {
        self.references.load(memory, self.thread_object(memory, thread)?.plus(self.field))
    }
}
