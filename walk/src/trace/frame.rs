//! A frame, and its form as one word.

use crate::memory::Address;

/// Names a definition. A later definition in the same [`Id::slot`] replaces it, from the next walk on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Id(pub(crate) u32);

impl Id {
    /// The id that follows this one in a cache's slot.
    pub(crate) fn next(self, slot: usize) -> Id {
        Id((self.0 & !0xffff).wrapping_add(1 << 16) | slot as u32)
    }

    /// A small number, which a reader can keep the definition under. Each kind of definition has slots of its own.
    pub fn slot(self) -> usize {
        (self.0 & 0xffff) as usize
    }
}

/// One physical frame. An address is inside the instruction that ran: a return address has had 1 taken off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// A Java method that the interpreter runs.
    Interpreted {
        /// A [`crate::Definition::Method`].
        method: Id,
        /// The bytecode index.
        bci: u16,
    },
    /// A compiled Java method, with those inlined into it: a [`crate::Definition::PcDesc`].
    Compiled(Id),
    /// A compiled Java method between two safepoints, where its code has no debug information.
    Inexact {
        /// The next safepoint, or else the method's entry. Only its outermost method is certain.
        pc_desc: Id,
        /// Whether the instruction may be of another method, which was inlined into this one.
        may_be_inlined: bool,
    },
    /// Code that may be of a method inlined into the next frame, which the JIT failed to record.
    Unrecorded,
    /// Code that the JVM generated and that is no Java method.
    Stub {
        /// A [`crate::Definition::Blob`].
        blob: Id,
        /// From the start of the blob's code.
        offset: u32,
    },
    /// Code in an ELF object.
    Library {
        /// Its [`crate::Object::number`].
        object: u32,
        /// A virtual address of its file.
        address: u64,
    },
    /// Code in no known object, and not the JVM's.
    Foreign(Address),
    /// `Continuation.enterSpecial`, where a virtual thread's frames join its carrier's.
    ContinuationEntry,
    /// Native frames are missing here, but the Java frames beyond them were found.
    Gap,
}

const TAG_SHIFT: u32 = 60;
const ADDRESS_BITS: u32 = 40;

impl Frame {
    /// The frame as one word.
    #[inline]
    pub fn word(self) -> u64 {
        let (tag, value): (u64, u64) = match self {
            Frame::Interpreted { method, bci } => (1, u64::from(bci) << 32 | u64::from(method.0)),
            Frame::Compiled(pc_desc) => (2, pc_desc.0.into()),
            Frame::Stub { blob, offset } => (3, u64::from(offset) << 32 | u64::from(blob.0)),
            Frame::Library { object, address } => {
                (4, u64::from(object) << ADDRESS_BITS | address & !(u64::MAX << ADDRESS_BITS))
            }
            Frame::Foreign(address) => (5, address.0),
            Frame::ContinuationEntry => (6, 0),
            Frame::Gap => (7, 0),
            Frame::Unrecorded => (9, 0),
            Frame::Inexact { pc_desc, may_be_inlined } => {
                (8, u64::from(may_be_inlined) << 32 | u64::from(pc_desc.0))
            }
        };
        tag << TAG_SHIFT | value & !(u64::MAX << TAG_SHIFT)
    }

    /// The frame that a word stands for.
    #[inline]
    pub fn of_word(word: u64) -> Option<Frame> {
        let value = word & !(u64::MAX << TAG_SHIFT);
        let id = Id(value as u32);
        Some(match word >> TAG_SHIFT {
            1 => Frame::Interpreted { method: id, bci: (value >> 32) as u16 },
            2 => Frame::Compiled(id),
            3 => Frame::Stub { blob: id, offset: (value >> 32) as u32 },
            4 => Frame::Library {
                object: (value >> ADDRESS_BITS) as u32,
                address: value & !(u64::MAX << ADDRESS_BITS),
            },
            5 => Frame::Foreign(Address(value)),
            6 => Frame::ContinuationEntry,
            7 => Frame::Gap,
            8 => Frame::Inexact { pc_desc: id, may_be_inlined: value >> 32 != 0 },
            9 => Frame::Unrecorded,
            _ => return None,
        })
    }
}
