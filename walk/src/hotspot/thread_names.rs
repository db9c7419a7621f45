//! The names that HotSpot keeps for its own threads, which JVMTI does not show and the kernel cuts to 15 bytes.
//!
//! No lock is taken, so a thread may end or its name may move while it is read. The caller checks what it gets.

use super::references::References;
use super::tables::Tables;
use crate::memory::{Address, Memory};

/// Where the fields that lead to a name are looked for, in bytes from the start of their objects.
const THREAD_FIELDS: core::ops::Range<u64> = 8..256;
const STRING_FIELDS: core::ops::Range<u64> = 8..32;
/// The offsets of an array's length and elements: with compact headers, compressed class pointers, or neither.
const ARRAY_HEADERS: [(u64, u64); 4] = [(8, 12), (12, 16), (16, 20), (16, 24)];
/// The bytes of a character, and the elements that it takes: Latin-1, a `char[]`, and UTF-16 in a `byte[]`.
const ENCODINGS: [(u64, u32); 3] = [(1, 1), (2, 1), (2, 2)];

/// The way from a `JavaThread` to the characters of `Thread.name`.
#[derive(Clone, Copy, Debug)]
struct NamePath {
    /// Whether the thread has a handle to its object, as in JDK 17, and not the reference itself.
    is_handle: bool,
    name: u64,
    value: u64,
    header: (u64, u64),
    encoding: (u64, u32),
}

/// Reads the id and name of a HotSpot `Thread`.
#[derive(Clone, Copy, Debug)]
pub struct ThreadNames {
    os_thread: u64,
    os_id: u64,
    native_name: u64,
    object: u64,
    references: References,
    path: Option<NamePath>,
}

impl ThreadNames {
    /// `None` if the tables lack what is needed.
    pub fn read(tables: &Tables<impl Memory>) -> Option<ThreadNames> {
        let os_thread = |owner| tables.offset(owner, "_osthread");
        Some(ThreadNames {
            os_thread: os_thread("JavaThread").or_else(|_| os_thread("Thread")).ok()?,
            os_id: tables.offset("OSThread", "_thread_id").ok()?,
            native_name: tables.offset("NamedThread", "_name").ok()?,
            object: tables.offset("JavaThread", "_threadObj").ok()?,
            references: References::read(tables)?,
            path: None,
        })
    }

    /// Whether [`ThreadNames::of_java_thread`] can give names.
    pub fn is_calibrated(&self) -> bool {
        self.path.is_some()
    }

    /// Finds the layout of `Thread` and `String` objects, as the one that gives this thread its known ASCII name.
    pub fn calibrate(&mut self, memory: &impl Memory, thread: Address, known: &[u8]) {
        let fields = THREAD_FIELDS.step_by(4);
        let fields = fields.flat_map(|name| STRING_FIELDS.step_by(4).map(move |value| (name, value)));
        let mut starts =
            [true, false].into_iter().flat_map(|is_handle| fields.clone().map(move |to| (is_handle, to)));
        self.path = starts.find_map(|(is_handle, (name, value))| {
            let array = self.name_array(memory, thread, is_handle, name, value)?;
            let forms =
                ARRAY_HEADERS.into_iter().flat_map(|header| ENCODINGS.map(|encoding| (header, encoding)));
            forms
                .map(|(header, encoding)| NamePath { is_handle, name, value, header, encoding })
                .find(|path| path.text(memory, array, &mut [0; 64]) == Some(known))
        });
    }

    /// The kernel's id for a `Thread`.
    pub fn os_id(&self, memory: &impl Memory, thread: Address) -> Option<u32> {
        memory.u32(memory.structure(thread.plus(self.os_thread))?.plus(self.os_id))
    }

    /// The name of a `NamedThread`, such as a collector's. Any other `Thread` gives garbage or nothing.
    pub fn of_native_thread<'b>(
        &self,
        memory: &impl Memory,
        thread: Address,
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        Some(memory.c_string(memory.structure(thread.plus(self.native_name))?, buffer))
    }

    /// The name of a `JavaThread`, such as a compiler's, if it is in ASCII and fits the buffer.
    pub fn of_java_thread<'b>(
        &self,
        memory: &impl Memory,
        thread: Address,
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        let path = self.path?;
        path.text(memory, self.name_array(memory, thread, path.is_handle, path.name, path.value)?, buffer)
    }

    fn name_array(
        &self,
        memory: &impl Memory,
        thread: Address,
        is_handle: bool,
        name: u64,
        value: u64,
    ) -> Option<Address> {
        let field = thread.plus(self.object);
        let root = if is_handle { memory.structure(field)? } else { field };
        let object = self.references.load_root(memory, root)?.plausible()?;
        let string = self.references.load(memory, object.plus(name))?.plausible()?;
        self.references.load(memory, string.plus(value))?.plausible()
    }
}

impl NamePath {
    fn text<'b>(&self, memory: &impl Memory, array: Address, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let ((length, elements), (width, per_character)) = (self.header, self.encoding);
        let text = buffer.get_mut(..memory.u32(array.plus(length))?.checked_div(per_character)? as usize)?;
        for (index, byte) in text.iter_mut().enumerate() {
            let at = array.plus(elements).element(index as u64, width);
            let character = if width == 1 { memory.u8(at)? } else { memory.u16(at)?.try_into().ok()? };
            *byte = Some(character).filter(u8::is_ascii)?;
        }
        Some(text)
    }
}
